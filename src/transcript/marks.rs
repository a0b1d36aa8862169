//! A turn's text: the speaker's words, then a marked line for each call and result.
//!
//! Fingerprints are made of this text, and rows without parts are read by its marks, so neither
//! direction may ever change.

use super::{Block, Part, PartKind, Role};

const CALL: &str = "[tool call] ";
const RESULT: &str = "[tool result] ";
const ERROR: &str = "[error] ";

/// The text, and its parts in the order of `blocks`. A `tool` turn is all result, and has no such mark.
pub(super) fn render(role: Role, blocks: Vec<Block>) -> (String, Vec<Part>) {
    let is_traffic = |block: &Block| matches!(block, Block::Call { .. } | Block::Result { .. });
    let (traffic, prose): (Vec<_>, Vec<_>) =
        blocks.into_iter().enumerate().partition(|(_, block)| is_traffic(block));
    let (mut text, mut parts) = (String::new(), Vec::new());
    for (place, block) in prose.into_iter().chain(traffic) {
        let (kind, mark, body) = match block {
            Block::Text(words) | Block::Attachment(words) if words.is_empty() => continue,
            Block::Reasoning(_) => continue,
            Block::Text(words) => (PartKind::Text, String::new(), words),
            Block::Attachment(words) => (PartKind::Attachment, String::new(), words),
            Block::Image => (PartKind::Attachment, String::new(), "[image]".into()),
            Block::Call { id, name, arguments, .. } => {
                let mark = format!("{CALL}{name}{}", if arguments.is_empty() { "" } else { " " });
                (PartKind::Call(id, name), mark, arguments)
            }
            Block::Result { call_id, content, failed } => {
                let mark = [if role == Role::Tool { "" } else { RESULT }, if failed { ERROR } else { "" }];
                (PartKind::Result(call_id, failed), mark.concat(), render(Role::Tool, content).0)
            }
        };
        if !text.is_empty() && mark.len() + body.len() > 0 {
            text.push('\n');
        }
        text += &mark;
        parts.push((place, Part::new(kind, text.len()..text.len() + body.len())));
        text = if text.is_empty() { body } else { text + &body };
    }
    parts.sort_by_key(|(place, _)| *place);
    (text, parts.into_iter().map(|(_, part)| part).collect())
}

/// The parts of a text that has lost its own. A marked line is a call only if it names the next of `tools`.
pub(super) fn parse(role: Role, text: &str, tools: &[String]) -> Vec<Part> {
    let result = |start: usize| {
        let failed = text[start..].starts_with(ERROR);
        Part::new(PartKind::Result(None, failed), start + usize::from(failed) * ERROR.len()..text.len())
    };
    if role == Role::Tool {
        return vec![result(0)];
    }
    let (mut parts, mut tools) = (vec![Part::new(PartKind::Text, 0..text.len())], tools.iter().peekable());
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
