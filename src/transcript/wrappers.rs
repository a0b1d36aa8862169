//! The tags and headings in which harnesses wrap their own text.

pub const ROLLED_BACK: &str = "[The user took back the last turns]";
/// What Codex's editors and app put before a request, and the headings under which it follows.
const PREAMBLES: [&str; 3] =
    ["# Context from my IDE setup", "# Files mentioned by the user:", "# Response annotations:"];
const REQUEST_HEADINGS: [&str; 2] = ["## My request for Codex:", "## My request:"];
/// Claude Code's preview of an output that it keeps in a file.
pub const PREVIEW: &str = "<persisted-output>";
/// How Codex's user-role messages start, where no tag marks them.
pub const CODEX_OPENINGS: [&str; 3] = [
    "# AGENTS.md instructions",
    "Another language model started to solve this problem",
    "Warning: apply_patch was requested via",
];

/// The element that a text starts with.
pub struct Element<'a> {
    pub name: &'a str,
    pub inner: &'a str,
    pub rest: &'a str,
}

pub fn leading(text: &str) -> Option<Element<'_>> {
    let (tag, after) = text.trim_start().strip_prefix('<')?.split_once('>')?;
    let name = tag.split(' ').next()?;
    let (inner, rest) = after.split_once(&format!("</{name}>"))?;
    Some(Element { name, inner, rest })
}

/// What the first element of that name holds, anywhere in the text.
pub fn inner<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let (_, after) = text.split_once(&format!("<{name}>"))?;
    let (inner, _) = after.split_once(&format!("</{name}>"))?;
    Some(inner.trim())
}

/// The text without the elements of that name at its two ends. One in the middle is a quotation.
pub fn trim<'a>(mut text: &'a str, name: &str) -> &'a str {
    let (open, close) = (format!("<{name}>"), format!("</{name}>"));
    while let Some((_, rest)) = text.trim_start().strip_prefix(&open).and_then(|rest| rest.split_once(&close))
    {
        text = rest.trim_start_matches('\n');
    }
    while let Some((rest, _)) = text.trim_end().strip_suffix(&close).and_then(|rest| rest.rsplit_once(&open))
    {
        text = rest.trim_end();
    }
    text
}

/// What the user typed, if Codex has put a preamble before it.
pub fn after_preamble(text: &str) -> Option<&str> {
    PREAMBLES.iter().find(|preamble| text.trim_start().starts_with(*preamble))?;
    REQUEST_HEADINGS.iter().find_map(|heading| text.split_once(heading).map(|(_, request)| request))
}
