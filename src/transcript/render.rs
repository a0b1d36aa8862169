//! Flattening a message into the text that [`crate::model::marks`] describes.

use super::Block;
use crate::model::{
    Part, PartKind, Role,
    marks::{CALL, ERROR, RESULT},
};

/// A turn's text, and its parts in the order of the message's blocks.
pub(super) struct Rendered {
    pub text: String,
    pub parts: Vec<Part>,
}

/// Flattens `blocks`. A `tool` turn is all result, and has no such mark.
pub(super) fn render(role: Role, blocks: Vec<Block>) -> Rendered {
    let is_tool_block = |block: &Block| matches!(block, Block::Call { .. } | Block::Result { .. });
    let (tool_blocks, prose): (Vec<_>, Vec<_>) =
        blocks.into_iter().enumerate().partition(|(_, block)| is_tool_block(block));
    let mut text = String::new();
    let mut parts = Vec::new();
    for (index, block) in prose.into_iter().chain(tool_blocks) {
        let (kind, mark, body) = match block {
            Block::Text(words) | Block::Attachment(words) if words.is_empty() => continue,
            Block::Reasoning(_) | Block::Unseen(_) => continue,
            Block::Text(words) => (PartKind::Text, String::new(), words),
            Block::Attachment(words) | Block::Lasting(words) => (PartKind::Attachment, String::new(), words),
            Block::Image => (PartKind::Attachment, String::new(), "[image]".into()),
            Block::Call { id, name, arguments, .. } => {
                let mark = format!("{CALL}{name}{}", if arguments.is_empty() { "" } else { " " });
                (PartKind::Call(id, name), mark, arguments)
            }
            Block::Result { call_id, content, failed, .. } => {
                let mark = [if role == Role::Tool { "" } else { RESULT }, if failed { ERROR } else { "" }];
                (PartKind::Result(call_id, failed), mark.concat(), render(Role::Tool, content).text)
            }
        };
        if !text.is_empty() && mark.len() + body.len() > 0 {
            text.push('\n');
        }
        text += &mark;
        parts.push((index, Part::new(kind, text.len()..text.len() + body.len())));
        text = if text.is_empty() { body } else { text + &body };
    }
    parts.sort_by_key(|(index, _)| *index);
    Rendered { text, parts: parts.into_iter().map(|(_, part)| part).collect() }
}
