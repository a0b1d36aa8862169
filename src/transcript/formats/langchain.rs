//! LangChain's messages, from `model_dump` or from `messages_to_dict`, which puts each under `data`.

use std::collections::HashSet;

use crate::{
    error::Result,
    transcript::{Block, Message, json::Object},
};

fn role(message: &Object<'_>) -> Option<&'static str> {
    Some(match message.hint("type")?.trim_end_matches("MessageChunk").to_lowercase().as_str() {
        "human" | "chat" => "user",
        "ai" => "assistant",
        "system" => "system",
        "tool" | "function" => "tool",
        _ => return None,
    })
}

pub(super) fn recognizes(message: &Object<'_>) -> bool {
    // Of its kinds, only `chat` has a role.
    let has_own_role = message.has("role") && !message.has("additional_kwargs");
    let is_wrapped = || message.object("data").ok().flatten().is_some_and(|data| data.has("content"));
    !has_own_role && role(message).is_some() && (message.has("content") || is_wrapped())
}

pub fn read(entry: &Object<'_>) -> Result<Message> {
    let data = entry.object("data").ok().flatten().filter(|_| !entry.has("content"));
    let fields = data.as_ref().unwrap_or(entry);
    let speaker = fields.hint("role");
    let mut message = Message::with_role(fields, speaker.as_deref().or(role(entry)).unwrap_or_default())?;
    // The model's provider wants an answer to these too.
    for call in fields.objects("invalid_tool_calls")?.iter().filter(|call| call.has("id")) {
        let name = call.hint("name").unwrap_or("unnamed".into());
        let arguments = call.text(&["args"]);
        let arguments = arguments.unwrap_or_default();
        message.blocks.push(Block::Call { id: call.hint("id"), name, arguments, awaits_result: true });
    }
    // `content` may have the calls as well, in the provider's format.
    let mut ids = HashSet::new();
    message
        .blocks
        .retain(|block| !matches!(block, Block::Call { id: Some(id), .. } if !ids.insert(id.clone())));
    if let Some(Block::Result { failed, .. }) = message.blocks.first_mut() {
        *failed |= fields.hint("status").as_deref() == Some("error");
    }
    Ok(message)
}
