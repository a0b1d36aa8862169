//! A turn's parts as a person would want to read them.

use std::borrow::Cow;

use serde_json::Value;

use crate::{
    events::Call,
    model::{PartKind, Role, ToolCall, Turn},
    text::unescaped,
};

pub(super) struct Readable<'a> {
    /// A call's tool and main argument.
    pub heading: Option<String>,
    pub text: Cow<'a, str>,
    /// What it was made from, and the byte of the turn at which that starts.
    pub source: (&'a str, usize),
}

/// What is said comes first, and is there even if it is empty. Then come calls and results.
pub(super) fn pieces(turn: &Turn) -> impl Iterator<Item = Readable<'_>> {
    let said = Readable { heading: None, text: readable(turn.prose()), source: (turn.prose(), 0) };
    let traffic = turn.parts.iter().filter_map(|part| {
        let source = part.of(&turn.text);
        let heading = match &part.0 {
            PartKind::Call(_, name) => {
                let shown = Call::read(0, ToolCall { id: None, name, arguments: source }).shown;
                Some(if shown.starts_with(name) { shown } else { format!("{name} {shown}") })
            }
            PartKind::Result(..) => None,
            PartKind::Text | PartKind::Attachment if turn.role == Role::Tool => None,
            _ => return None,
        };
        Some(Readable { heading, text: readable(source), source: (source, part.1) })
    });
    [said].into_iter().chain(traffic)
}

/// Without escapes, and JSON as lines.
pub fn readable(source: &str) -> Cow<'_, str> {
    match source.starts_with(['{', '[']).then(|| serde_json::from_str(source).ok()).flatten() {
        Some(json) => unescaped(&lines(&json, "")).trim_end().to_owned().into(),
        None => unescaped(source),
    }
}

/// A line for each value, after its key.
fn lines(json: &Value, key: &str) -> String {
    let value = match json {
        Value::Object(fields) if !fields.is_empty() => {
            return fields.iter().map(|(key, value)| lines(value, key)).collect();
        }
        Value::Array(values) if !values.is_empty() => {
            return values.iter().map(|value| lines(value, key)).collect();
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    if key.is_empty() { value + "\n" } else { format!("{key}: {value}\n") }
}
