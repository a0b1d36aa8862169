//! Pydantic AI's requests and responses, as `ModelMessagesTypeAdapter` writes them in JSON.

use serde::Serialize;
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};

use crate::{
    error::{Error, Result},
    model::Role,
    transcript::{
        Block, Message, TextSlot,
        json::{Object, to_text},
    },
};

/// The kinds of part that must survive compaction. Without them an agent would lose its system prompt, and the
/// tools that it has loaded.
const LASTING: [&str; 4] = ["system-prompt", "tool-availability-delta", "instruction-baseline", "capability"];

pub(super) fn recognizes(message: &Object<'_>) -> bool {
    !message.has("role")
        && message.has("parts")
        && matches!(message.hint("kind").as_deref(), Some("request" | "response"))
}

fn kind(part: &Object<'_>) -> String {
    part.hint("part_kind").unwrap_or_default()
}

pub fn read(message: &Object<'_>) -> Result<Message> {
    let parts = message.objects("parts")?;
    let role = match message.hint("kind").as_deref() {
        Some("response") => Role::Assistant,
        _ if !parts.is_empty() && parts.iter().all(|part| kind(part) == "system-prompt") => Role::System,
        _ => Role::User,
    };
    // A request gets its own time only when it is sent, which may be after recap has first seen it.
    let dated = if role == Role::Assistant { Some(message) } else { parts.last() };
    let blocks = Block::read_with(message, "parts", 0, |part| read_part(part, role))?;
    let timestamp = dated.map(|dated| dated.get("timestamp")).transpose()?.flatten();
    Ok(Message { timestamp, ..Message::new(role, blocks) })
}

fn read_part(part: &Object<'_>, role: Role) -> Result<Vec<Block>> {
    let kind = kind(part);
    let id = part.hint("tool_call_id");
    let content = || Block::read_with(part, "content", 0, |item| Ok(read_content(item)));
    Ok(match kind.as_str() {
        kind if LASTING.contains(&kind) && role != Role::System => {
            let words = part.text(&["content", "instructions", "tools_added"]).unwrap_or_default();
            vec![Block::Lasting(format!("[{kind}] {words}"))]
        }
        "thinking" => Block::reasoning(part.hint("content"), part.raw("signature")),
        "tool-call" | "builtin-tool-call" => {
            let name = part.get("tool_name")?.unwrap_or_default();
            let arguments = part.text(&["args"]).unwrap_or_default();
            vec![Block::Call { id, name, arguments, awaits_result: kind == "tool-call" }]
        }
        "tool-return" | "builtin-tool-return" | "retry-prompt" if part.has("tool_name") => {
            let is_free_text = kind == "tool-return" && !part.has("tool_kind");
            vec![Block::Result {
                call_id: id,
                content: content()?,
                failed: kind == "retry-prompt"
                    || part.hint("outcome").is_some_and(|outcome| outcome != "success"),
                slot: part
                    .raw("content")
                    .filter(|_| is_free_text)
                    .map(|output| TextSlot::of(output, TextSlot::BARE)),
            }]
        }
        // The framework's words to the model, not the user's.
        "retry-prompt" | "retry-feedback" => {
            vec![Block::Attachment(format!("[retry] {}", part.text(&["content"]).unwrap_or_default()))]
        }
        "file" => part.object("content")?.as_ref().map(Block::media).unwrap_or_default(),
        "speech" => vec![Block::Text(part.hint("transcript").unwrap_or_default())],
        "compaction" if !part.has("content") => [Block::Attachment("[compaction]".into())]
            .into_iter()
            .chain(Block::encrypted(part.raw("encrypted_content")))
            .collect(),
        _ => content()?,
    })
}

fn read_content(item: &Object<'_>) -> Vec<Block> {
    match item.hint("kind").unwrap_or_default().as_str() {
        "image-url" => vec![Block::Image],
        "binary" | "audio-url" | "video-url" | "document-url" | "uploaded-file" => Block::media(item),
        "cache-point" => vec![Block::Text(String::new())],
        "text-content" => item.raw("content").map(|text| Block::Text(to_text(text))).into_iter().collect(),
        _ => Vec::new(),
    }
}

/// A user's prompt with `text`, after the parts of `evicted` that must last.
pub(super) fn request(
    text: &str,
    evicted: &[&RawValue],
    instructions: Option<String>,
) -> Result<Box<RawValue>> {
    #[derive(Serialize)]
    struct Request<'a> {
        kind: &'static str,
        parts: Vec<&'a RawValue>,
        instructions: Option<String>,
    }
    let prompt =
        to_raw_value(&json!({"part_kind": "user-prompt", "content": text})).map_err(Error::internal)?;
    let mut parts: Vec<&RawValue> = Vec::new();
    for message in evicted {
        parts.extend(Object::parse(message, "")?.get::<Vec<&RawValue>>("parts")?.into_iter().flatten());
    }
    parts.retain(|part| Object::parse(part, "").is_ok_and(|part| LASTING.contains(&&*kind(&part))));
    parts.push(&prompt);
    to_raw_value(&Request { kind: "request", parts, instructions }).map_err(Error::internal)
}
