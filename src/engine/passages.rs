//! A message as the passages that can be quoted whole. Only their markup and white space change.

use super::extractive::{sentences, without_inline_markup, without_marker};
use crate::{
    events::without_markers,
    text::{GAP, single_line},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    Sentence,
    /// A sentence of a list item or a quotation.
    Item,
    Heading,
    /// A line of code or of a table.
    Code,
    /// Something was left out here before.
    Gap,
}

#[derive(Clone, Debug)]
pub(super) struct Passage {
    pub text: String,
    pub form: Form,
}

impl Passage {
    /// Whether it says nothing without what follows.
    pub fn leads_on(&self) -> bool {
        self.form == Form::Heading
            || self.text.ends_with([':', '：'])
            || !self.text.contains(char::is_alphabetic)
    }

    pub fn is_prose(&self) -> bool {
        matches!(self.form, Form::Sentence | Form::Item)
    }
}

pub(super) fn passages(message: &str) -> Vec<Passage> {
    let (mut blocks, mut in_code, mut is_wrapped) = (Vec::<Passage>::new(), false, false);
    for line in without_markers(message).lines().map(str::trim) {
        let is_fence = line.starts_with("~~~") || line.starts_with("```") && !line[3..].contains("```");
        let is_tag = line.starts_with('<') && line.ends_with('>') && !line.contains(' ');
        let bare = without_marker(line);
        in_code ^= is_fence;
        let form = match line {
            GAP => Form::Gap,
            _ if is_fence || is_tag || !line.contains(char::is_alphanumeric) => {
                is_wrapped = false;
                continue;
            }
            _ if in_code || line.starts_with(['|', '│', '{']) => Form::Code,
            _ if line.starts_with('#') && bare.len() < line.len() => Form::Heading,
            _ if bare.starts_with("**")
                && bare.ends_with("**")
                && bare.len() < 50
                && !bare.contains(['.', '?']) =>
            {
                Form::Heading
            }
            _ if bare.len() < line.len() => Form::Item,
            _ => Form::Sentence,
        };
        let text =
            single_line(&if form == Form::Code { line.to_owned() } else { without_inline_markup(bare) });
        match blocks
            .last_mut()
            .filter(|_| is_wrapped && form == Form::Sentence && text.starts_with(char::is_lowercase))
        {
            Some(last) => last.text.extend([" ", &text]),
            None => blocks.push(Passage { text, form }),
        }
        is_wrapped = matches!(form, Form::Sentence | Form::Item)
            && line.len() > 50
            && !line.ends_with(['.', ':', '?', '!']);
    }
    let split = |block: Passage| match block.is_prose() {
        true => sentences(&block.text)
            .into_iter()
            .map(|text| Passage { text: text.into(), form: block.form })
            .collect(),
        false => vec![block],
    };
    blocks.into_iter().flat_map(split).filter(|passage| !passage.text.is_empty()).collect()
}

/// Adds a passage to a line, so that it does not run into the one before.
pub(super) fn join(line: &mut String, passage: &str) {
    let has_ended = line
        .trim_end_matches(['"', '”', ')'])
        .ends_with(['.', ':', ';', ',', '?', '!', '…', ']', '。', '：', '？', '！']);
    line.extend([
        if line.is_empty() {
            ""
        } else if has_ended || passage == GAP {
            " "
        } else {
            "; "
        },
        passage,
    ]);
}
