//! The blocks of Bedrock's Converse API: objects of one key, which says their kind.

use crate::{
    error::Result,
    transcript::{
        Block, TextSlot,
        json::{Object, to_text},
    },
};

pub fn recognizes(message: &Object<'_>) -> bool {
    let has_its_shape = |block: &Object<'_>| !block.has("type") && block.fields().count() == 1;
    let blocks = message.objects("content").unwrap_or_default();
    message.hint("role").as_deref() != Some("tool") && !blocks.is_empty() && blocks.iter().all(has_its_shape)
}

pub fn block(block: &Object<'_>) -> Result<Vec<Block>> {
    let Some((kind, value)) = block.fields().next().filter(|_| block.fields().count() == 1) else {
        return Ok(Vec::new());
    };
    let Ok(inner) = Object::parse(value, block.path_of(kind)) else { return Ok(Vec::new()) };
    Ok(match kind {
        "toolUse" => vec![Block::Call {
            id: inner.hint("toolUseId"),
            name: inner.get("name")?.unwrap_or_default(),
            arguments: inner.text(&["input"]).unwrap_or_default(),
            awaits_result: inner.hint("type").as_deref() != Some("server_tool_use"),
        }],
        "toolResult" => vec![Block::Result {
            call_id: inner.hint("toolUseId"),
            content: Block::read_with(&inner, "content", 1, content)?,
            failed: inner.hint("status").as_deref() == Some("error"),
            slot: inner.raw("content").map(|output| TextSlot::of(output, [r#"[{"text":"#, "}]"])),
        }],
        "reasoningContent" => match inner.object("reasoningText")? {
            Some(shown) => Block::reasoning(shown.hint("text"), shown.raw("signature")),
            None => Block::reasoning(None, inner.raw("redactedContent")),
        },
        "citationsContent" => Block::read_with(&inner, "content", 1, content)?,
        "guardContent" => {
            inner.object("text")?.and_then(|text| text.hint("text")).map(Block::Text).into_iter().collect()
        }
        "cachePoint" => vec![Block::Text(String::new())],
        _ => content(block)?,
    })
}

/// Parses the blocks that a message and a tool's result may both hold.
fn content(block: &Object<'_>) -> Result<Vec<Block>> {
    let Some((kind, value)) = block.fields().next() else { return Ok(Vec::new()) };
    let inner = || Object::parse(value, block.path_of(kind));
    Ok(match kind {
        "text" | "json" => vec![Block::Text(to_text(value))],
        "image" => vec![Block::Image],
        "audio" | "video" => Block::recording(&format!("[{kind}]"), &inner()?),
        "document" => {
            let document = inner()?;
            let source = inner()?.object("source")?;
            match source.as_ref().and_then(|source| source.text(&["text", "content"])) {
                Some(text) => vec![Block::Text(text)],
                None => Block::file(document.hint("name"), source.and_then(|source| source.hint("bytes"))),
            }
        }
        _ => Vec::new(),
    })
}
