//! Formats 1 and 2 did not know Bedrock's and the Vercel AI SDK's parts, and stored each as a line of JSON.

use serde_json::{Value, json, value::to_raw_value};

use crate::{
    model::{Part, PartKind, Turn},
    transcript::Message,
};

/// The turn as its message reads today, if it has such a line.
pub(super) fn reparse(stored: &Turn) -> Option<Turn> {
    let has_id = |part: &Part| matches!(part.kind(), PartKind::Result(Some(_), _));
    if !stored.tools.is_empty() || stored.parts.iter().any(has_id) || !stored.text.split('\n').any(is_part) {
        return None;
    }
    let mut content = Vec::<Value>::new();
    for lines in stored.text.split('\n').collect::<Vec<_>>().chunk_by(|a, b| !is_part(a) && !is_part(b)) {
        let part = serde_json::from_str(lines[0]).ok().filter(|_| is_part(lines[0]));
        content.push(part.unwrap_or_else(|| json!({"text": lines.join("\n")})));
    }
    let message = json!({"role": stored.role, "name": stored.name, "content": content});
    let message = to_raw_value(&message).ok()?;
    let message = Message::read(&message, "").ok()?;
    Some(Message { timestamp: stored.timestamp, ..message }.into_turn())
}

/// Whether `line` is such a part. A Bedrock block is named by its one key, and a Vercel part by its `type`.
fn is_part(line: &str) -> bool {
    const BEDROCK: [&str; 7] =
        ["toolUse", "toolResult", "image", "document", "video", "reasoningContent", "cachePoint"];
    let key = line.strip_prefix("{\"").and_then(|rest| rest.split_once('"')).map(|(key, _)| key);
    key.is_some_and(|key| {
        BEDROCK.contains(&key) || line.contains("\"toolCallId\":") || line.contains("\"approvalId\":")
    })
}
