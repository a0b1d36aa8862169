//! The marks in a turn's text, such as `[tool call]`. The text is the speaker's words, then a marked line for
//! each call and result.
//!
//! Fingerprints are made of this text, and rows without parts are read by its marks, so neither
//! direction may ever change.

use super::{Part, PartKind, Role};

pub const CALL: &str = "[tool call] ";
pub const RESULT: &str = "[tool result] ";
pub const ERROR: &str = "[error] ";

/// Parses the parts out of a text that has no stored ones. A marked line is a call only if it names the next of
/// `tools`.
pub fn parse(role: Role, text: &str, tools: &[String]) -> Vec<Part> {
    let result = |start: usize| {
        let failed = text[start..].starts_with(ERROR);
        Part::new(PartKind::Result(None, failed), start + usize::from(failed) * ERROR.len()..text.len())
    };
    if role == Role::Tool {
        return vec![result(0)];
    }
    let mut parts = vec![Part::new(PartKind::Text, 0..text.len())];
    let mut tools = tools.iter().peekable();
    let starts_a_line = |at: &usize| *at == 0 || text.as_bytes()[at - 1] == b'\n';
    for at in text.match_indices("[tool ").map(|(at, _)| at).filter(starts_a_line) {
        let arguments = |tool: &str| {
            let rest = text[at..].strip_prefix(CALL)?.strip_prefix(tool)?;
            rest.strip_prefix(' ').or((rest.is_empty() || rest.starts_with('\n')).then_some(rest))
        };
        let part = match tools.peek().and_then(|tool| Some((tool.to_string(), arguments(tool)?))) {
            Some((tool, rest)) => {
                tools.next();
                Part::new(PartKind::Call(None, tool), text.len() - rest.len()..text.len())
            }
            None if text[at..].starts_with(RESULT) => result(at + RESULT.len()),
            None => continue,
        };
        parts.last_mut().into_iter().for_each(|Part(_, start, end)| *end = at.saturating_sub(1).max(*start));
        parts.push(part);
    }
    parts.retain(|Part(kind, start, end)| *kind != PartKind::Text || start < end);
    parts
}
