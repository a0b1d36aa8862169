//! Detecting the format of a message or a block, and parsing it.

use serde_json::value::RawValue;

use super::{
    Message, Unseen,
    block::Block,
    formats::{MessageFormat, bedrock, gemini, langchain, pydantic, responses, vercel},
    json::Object,
};
use crate::error::{Error, Result};

impl Block {
    /// Parses one content block. The list is empty for a block of no known kind, such as a row of a tool's own
    /// data.
    pub fn read_block(block: &Object<'_>, depth: usize) -> Result<Vec<Self>> {
        let kind = block.hint("type").unwrap_or_default();
        let mut blocks = match kind.as_str() {
            "text" | "input_text" | "output_text" => match block.get("text")? {
                Some(text) => vec![Self::Text(text)],
                None if depth > 0 => Vec::new(),
                None => return Err(Error::invalid(format!("`{}` is missing", block.path_of("text")))),
            },
            "refusal" => vec![Self::Text(block.hint("refusal").unwrap_or_default())],
            "image" | "image_url" | "input_image" | "computer_screenshot" | "image_generation_call" => {
                vec![Self::Image]
            }
            "input_audio" | "audio" | "output_audio" => Self::recording("[audio]", block),
            "file" | "input_file" | "document" if is_upload(block) => Self::upload(block, depth)?,
            "thinking" | "redacted_thinking" | "reasoning" | "reasoning_text" | "summary_text" => {
                let encrypted =
                    ["signature", "data", "encrypted_content"].iter().find_map(|key| block.raw(key));
                Self::reasoning(block.text(&["thinking", "text", "reasoning"]), encrypted)
            }
            "compaction" => match block.hint("content") {
                Some(summary) => vec![Self::Text(summary), Self::Unseen(Unseen::Restart)],
                None => vec![Self::Attachment("[compaction]".into())],
            },
            "function_call" => vec![Self::call(block, "")?],
            kind if kind.ends_with("tool_use") => vec![Self::call(block, kind)?],
            kind if kind.ends_with("_call") => vec![Self::call(block, kind.trim_end_matches("_call"))?],
            kind if kind.ends_with("tool_result") => vec![Self::result(block, "content", depth)?],
            kind if kind.ends_with("_call_output") => vec![Self::result(block, "output", depth)?],
            "web_search_result" => {
                let found = ["title", "url"].map(|key| block.hint(key).unwrap_or_default()).join(" ");
                [Self::Text(found)]
                    .into_iter()
                    .chain(Self::encrypted(block.raw("encrypted_content")))
                    .collect()
            }
            "" if block.fields().count() == 1 && block.hint("text").is_some() => {
                block.hint("text").map(Self::Text).into_iter().collect()
            }
            // What only resembles one of these is a program's own data.
            "" if depth == 0 => bedrock::block(block).unwrap_or_default(),
            kind if depth == 0 => vercel::part(kind, block).unwrap_or_default(),
            _ => Vec::new(),
        };
        // A call that a program made is valid only while that program is in the list.
        if let Some(caller) = block.object("caller").ok().flatten().filter(|_| !blocks.is_empty()) {
            blocks.extend(caller.text(&["caller_id", "tool_id"]).map(|id| Self::Unseen(Unseen::Tie(id))));
        }
        Ok(blocks)
    }
}

/// Whether a block is an attached file. Tools also return rows such as `{"type": "file", "path": …}`, which are
/// data to keep.
fn is_upload(block: &Object<'_>) -> bool {
    ["file", "source", "file_data", "file_id", "file_url", "data", "base64"].iter().any(|key| block.has(key))
}

impl Message {
    /// Parses a message of any format. `path` is what errors call this message.
    pub fn read(value: &RawValue, path: impl Into<String>) -> Result<Self> {
        let object = Object::parse(value, path)?;
        let role = object.get::<String>("role")?.filter(|role| !role.trim().is_empty());
        let mut message = match (MessageFormat::by_fields(&object), role) {
            (MessageFormat::LangChain | MessageFormat::WrappedLangChain, _) => langchain::read(&object)?,
            (MessageFormat::Pydantic, _) => return pydantic::read(&object).map(Self::with_role_of_content),
            (MessageFormat::Gemini, role) => gemini::read(&object, role.as_deref().unwrap_or("user"))?,
            (_, Some(role)) if !responses::adds_tools(&object) => Self::with_role(&object, &role)?,
            _ => Self { is_item: true, ..responses::read(&object, value)? },
        };
        if object.hint("timestamp").is_none_or(|text| !text.is_empty()) {
            message.timestamp = object.get("timestamp")?;
        }
        Ok(message.with_role_of_content())
    }
}
