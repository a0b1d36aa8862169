//! A turn's parts as a person would want to read them.

use std::borrow::Cow;

use crate::{
    events::Call,
    model::{Part, PartKind, Role, ToolCall, Turn},
    text::readable,
};

/// One piece of a turn, made readable: what is said, a call or a result.
pub(super) struct Readable<'a> {
    /// A call's tool and main argument.
    pub heading: Option<String>,
    pub text: Cow<'a, str>,
    /// The stored text that `text` was made from.
    pub source: &'a str,
    /// The byte of the turn at which `source` starts.
    pub offset: usize,
}

/// The pieces of `turn`. What is said comes first, and is there even if it is empty. Then come calls and
/// results.
pub(super) fn pieces(turn: &Turn) -> impl Iterator<Item = Readable<'_>> {
    let said = Readable { heading: None, text: readable(turn.prose()), source: turn.prose(), offset: 0 };
    let tool_parts = turn.parts.iter().filter_map(|part| {
        let source = part.of(&turn.text);
        let heading = match part.kind() {
            PartKind::Call(_, name) => {
                let shown = Call::read(0, ToolCall { id: None, name, arguments: source }).shown;
                Some(if shown.starts_with(name) { shown } else { format!("{name} {shown}") })
            }
            PartKind::Result(..) => None,
            PartKind::Text | PartKind::Attachment if turn.role == Role::Tool => None,
            _ => return None,
        };
        let Part(_, offset, _) = *part;
        Some(Readable { heading, text: readable(source), source, offset })
    });
    [said].into_iter().chain(tool_parts)
}
