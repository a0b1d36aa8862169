//! Extracting the main text of an HTML page. A page that would take too long to parse is refused early.

use std::{cell::Cell, sync::LazyLock};

use dom_query::{Document, NodeId};
use dom_smoothie::{Config, Readability, ReadabilityError, TextMode};
use html5ever::{
    ParseOpts,
    tendril::TendrilSink,
    tree_builder::{Tracer, TreeBuilderOpts},
};
use regex::Regex;

use crate::summarize::flat::Content;

const MAX_ELEMENTS: usize = 100_000;
/// The deepest nesting of elements. Browsers flatten at about this depth.
const MAX_DEPTH: usize = 512;
/// The limit for one element. The parser compares each of its attributes with all before it.
const MAX_ATTRIBUTES: usize = 500;
/// The limit on the sum of a page's tags' depths. That sum is its cost, since whatever a page holds is read again
/// for each element around it. This allows the most elements at a depth of 25.
const MAX_WORK: usize = 2 * MAX_ELEMENTS * 25;
/// This much text counts as one more tag towards [`MAX_WORK`].
const BYTES_PER_TAG: usize = 256;

/// The title and the main text, without menus, scripts and footers.
pub(super) fn main_text(html: &str) -> Result<Content, String> {
    let document = parse(html).map_err(|excess| format!("{excess}; send its `text`"))?;
    let config =
        Config { text_mode: TextMode::Formatted, max_elements_to_parse: MAX_ELEMENTS, ..Config::default() };
    match Readability::with_document(document, None, Some(config)).and_then(|mut page| page.parse()) {
        Ok(article) if !article.text_content.trim().is_empty() => {
            Ok(Content { title: article.title, text: article.text_content.to_string() })
        }
        Err(ReadabilityError::TooManyElements(..)) => {
            Err(format!("has more than {MAX_ELEMENTS} elements; send its `text`"))
        }
        _ => Err("has no readable text".into()),
    }
}

/// Parses a page within the limits. It goes a tag at a time, since only the parser knows which elements are open.
fn parse(html: &str) -> Result<Document, String> {
    if has_too_many_attributes(html) {
        return Err(format!("has an element with more than {MAX_ATTRIBUTES} attributes"));
    }
    let tree_builder = TreeBuilderOpts { scripting_enabled: false, ..TreeBuilderOpts::default() };
    let mut parser =
        html5ever::parse_document(Document::default(), ParseOpts { tree_builder, ..ParseOpts::default() });
    let mut work = 0;
    for piece in html.split_inclusive('<') {
        parser.process(piece.into());
        let open = OpenElements::default();
        parser.tokenizer.sink.trace_handles(&open);
        work += open.0.get() * (1 + piece.len() / BYTES_PER_TAG);
        if open.0.get() > MAX_DEPTH {
            return Err(format!("is nested more than {MAX_DEPTH} deep"));
        } else if work > MAX_WORK {
            return Err("has too many elements for how deeply they are nested".into());
        }
    }
    Ok(parser.finish())
}

/// Counts the elements that the parser has open.
#[derive(Default)]
struct OpenElements(Cell<usize>);

impl Tracer for OpenElements {
    type Handle = NodeId;

    fn trace_handle(&self, _: &NodeId) {
        self.0.set(self.0.get() + 1);
    }
}

/// Checks [`MAX_ATTRIBUTES`] by patterns, which is close enough. The parser cannot be asked: it shows a tag only
/// when it is whole.
fn has_too_many_attributes(html: &str) -> bool {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let tag = r#"(?s)<!--.*?(?:-->|$)|</?[a-zA-Z](?:=\s*"[^"]*"|=\s*'[^']*'|[^>])*"#;
        let word = r#"[^\s/<=]+(?:\s*=\s*(?:"[^"]*"|'[^']*'|\S*))?"#;
        [tag, word, "(?i)</script"].map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let [tag, word, script_end] = &*PATTERNS;
    let mut at = 0;
    let mut merged = 0;
    while let Some(found) = tag.find_at(html, at) {
        at = found.end();
        let mut words = word.find_iter(found.as_str()).map(|word| word.as_str());
        let name = words.next().unwrap_or_default().to_ascii_lowercase();
        let attributes = if name.starts_with('!') { 0 } else { words.take(MAX_ATTRIBUTES + 1).count() };
        match &*name {
            // All tags of these names add to one element.
            "html" | "body" => merged += attributes,
            // In a script, `<` is as often a comparison.
            "script" if !found.as_str().starts_with("</") => {
                at = script_end.find_at(html, at).map_or(html.len(), |end| end.start());
            }
            _ => {}
        }
        if attributes.max(merged) > MAX_ATTRIBUTES {
            return true;
        }
    }
    false
}
