//! Splitting a message into sentences and other passages that can be quoted whole. Only their markup and white
//! space change.

use unicode_segmentation::UnicodeSegmentation;

use super::without_markers;
use crate::text::{GAP, single_line};

const ABBREVIATIONS: [&str; 12] =
    ["mr", "mrs", "ms", "dr", "prof", "st", "vs", "etc", "approx", "inc", "hon", "cf"];

/// The Markdown construct that a passage comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Sentence,
    /// A sentence of a list item or a quotation.
    Item,
    Heading,
    /// A line of code or of a table.
    Code,
    /// Something was left out here before.
    Gap,
}

/// A sentence, heading or line of code of a message.
#[derive(Clone, Debug)]
pub struct Passage {
    pub text: String,
    pub form: Form,
}

impl Passage {
    /// Whether the passage says nothing without what follows.
    pub fn is_lead_in(&self) -> bool {
        self.form == Form::Heading
            || self.text.ends_with([':', '：'])
            || !self.text.contains(char::is_alphabetic)
    }

    pub fn is_prose(&self) -> bool {
        matches!(self.form, Form::Sentence | Form::Item)
    }
}

/// A message's paragraphs, items and lines, not yet split into sentences.
pub fn blocks(message: &str) -> Vec<Passage> {
    let mut blocks = Vec::<Passage>::new();
    let mut in_code = false;
    let mut is_wrapped = false;
    for line in without_markers(message).lines().map(str::trim) {
        let is_fence = line.starts_with("~~~") || line.starts_with("```") && !line[3..].contains("```");
        let is_tag = line.starts_with('<') && line.ends_with('>') && !line.contains(' ');
        let bare = without_list_marker(line);
        in_code ^= is_fence;
        let form = match line {
            GAP => Form::Gap,
            _ if is_fence || is_tag || !line.contains(char::is_alphanumeric) => {
                is_wrapped = false;
                continue;
            }
            _ if in_code
                || line.starts_with(['|', '│'])
                || line.starts_with("{\"")
                || line.starts_with("{ ")
                || line.ends_with(['{', '['])
                || line.ends_with(");") && !line.contains(". ") =>
            {
                Form::Code
            }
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
    blocks
}

pub fn passages(message: &str) -> Vec<Passage> {
    let split = |block: Passage| match block.is_prose() {
        true => sentences(&block.text)
            .into_iter()
            .map(|text| Passage { text: text.into(), form: block.form })
            .collect(),
        false => vec![block],
    };
    blocks(message).into_iter().flat_map(split).filter(|passage| !passage.text.is_empty()).collect()
}

/// Adds a passage to a line, so that it does not run into the one before.
pub fn join(line: &mut String, passage: &str) {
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

/// Splits one line into sentences. Unicode's rules are corrected for URLs, abbreviations and lower-case chat.
pub fn sentences(line: &str) -> Vec<&str> {
    let pieces = line.split_sentence_bounds().flat_map(|piece| piece.split_inclusive(". "));
    let mut found = Vec::new();
    let mut start = 0;
    let mut end = 0;
    let mut in_code = false;
    for piece in pieces {
        end += piece.len();
        in_code ^= piece.matches('`').count() % 2 == 1;
        let inside_word = piece.ends_with(|c: char| c.is_ascii_graphic());
        if end == line.len() || !(in_code || inside_word || ends_in_abbreviation(piece)) {
            found.push(line[start..end].trim());
            start = end;
        }
    }
    found
}

fn ends_in_abbreviation(piece: &str) -> bool {
    let Some(before) = piece.strip_suffix(". ") else { return false };
    let word = before.rsplit([' ', '(']).next().unwrap_or_default();
    let is_dotted = word.contains('.') && word.split('.').all(|part| part.len() <= 1);
    is_dotted || ABBREVIATIONS.iter().any(|known| word.eq_ignore_ascii_case(known))
}

fn without_list_marker(mut line: &str) -> &str {
    while let Some((marker, rest)) = line.split_once(' ') {
        let number = marker.strip_suffix(['.', ')']).filter(|number| (1..=2).contains(&number.len()));
        let is_marker = marker.chars().all(|c| "#>-*+•✅✓✔❌".contains(c))
            || matches!(marker, "[" | "]" | "[x]")
            || number.is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()));
        if !is_marker {
            break;
        }
        line = rest.trim_start();
    }
    line
}

/// Strips bold and links. Code spans stay as they are. Underscores stay too: `__init__` is more common than
/// that emphasis.
fn without_inline_markup(line: &str) -> String {
    static MARKUP: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        let pattern =
            r"(`[^`]*`)|\*\*([^*/\s](?:[^*]*[^*/\s])?)\*\*|!?\[([^\[\]]+)\]\( ?[^()\s]*[/.#][^()\s]* ?\)";
        regex::Regex::new(pattern).expect("the pattern is valid")
    });
    MARKUP.replace_all(line, "$1$2$3").into_owned()
}
