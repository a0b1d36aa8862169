//! Gemini's `contents`, in the API's camel case or the Python SDK's snake case.

use crate::{
    error::Result,
    transcript::{Block, Message, TextSlot, json::Object},
};

/// Whether a message is in this format. recap's own `parts` have a `type`.
pub(super) fn recognizes(message: &Object<'_>) -> bool {
    let has_its_shape = |parts: Vec<Object<'_>>| parts.first().is_some_and(|part| !part.has("type"));
    let is_silent = || message.fields().count() == 1 && message.hint("role").as_deref() == Some("model");
    !message.has("content")
        && !message.has("text")
        && (message.objects("parts").is_ok_and(has_its_shape) || is_silent())
}

pub fn read(content: &Object<'_>, role: &str) -> Result<Message> {
    Ok(Message::from_speaker(role, None, Block::read_with(content, "parts", 0, read_part)?))
}

impl Block {
    /// Reads `holder[key]` as Gemini's SDKs take content: a string, a part, or a list of either.
    pub fn read_gemini(holder: &Object<'_>, key: &str) -> Result<Vec<Self>> {
        match holder.object(key) {
            Ok(Some(part)) => read_part(&part),
            _ => Self::read_with(holder, key, 0, read_part),
        }
    }
}

fn read_part(part: &Object<'_>) -> Result<Vec<Block>> {
    let mut blocks = Vec::new();
    for (key, value) in part.fields() {
        let inner = || Object::parse(value, part.path_of(key));
        match key.replace('_', "").to_lowercase().as_str() {
            "text" if part.is_true("thought") => blocks.extend(part.get("text")?.map(Block::Reasoning)),
            "text" => blocks.extend(part.get("text")?.map(Block::Text)),
            "thoughtsignature" => blocks.extend(Block::encrypted(Some(value))),
            "inlinedata" | "filedata" => blocks.extend(Block::media(&inner()?)),
            "functioncall" => blocks.push(Block::call(&inner()?, "")?),
            "toolcall" | "executablecode" => {
                let call = inner()?;
                let name = call.text(&["toolType", "tool_type"]).unwrap_or("code_execution".into());
                let arguments = call.text(&["args", "code"]).unwrap_or_default();
                blocks.push(Block::Call { id: call.hint("id"), name, arguments, awaits_result: false });
            }
            "functionresponse" => blocks.push(function_response(&inner()?)?),
            "toolresponse" | "codeexecutionresult" => {
                let result = inner()?;
                let failed = result.hint("outcome").is_some_and(|outcome| outcome != "OUTCOME_OK");
                let output = result.text(&["response", "output"]).unwrap_or_default();
                blocks.push(Block::plain_result(result.hint("id"), output, failed));
            }
            _ => {}
        }
    }
    Ok(blocks)
}

/// Parses a tool result. `response` is always an object. By convention a lone value stands under `output`,
/// `result` or `error`.
fn function_response(result: &Object<'_>) -> Result<Block> {
    let response = result.object("response").ok().flatten();
    let failed = response.as_ref().is_some_and(|response| response.has("error"));
    let lone = response.filter(|response| response.fields().count() == 1);
    let text = lone
        .and_then(|lone| lone.text(&["output", "result", "error"]))
        .or_else(|| result.text(&["response"]));
    let mut content: Vec<_> = text.map(Block::Text).into_iter().collect();
    for media in result.objects("parts")? {
        let data = media.fields().next().map(|(key, _)| media.object(key)).transpose()?.flatten();
        content.extend(data.iter().flat_map(Block::media));
    }
    let wrapping = [if failed { r#"{"error":"# } else { r#"{"output":"# }, "}"];
    let slot =
        result.raw("response").filter(|_| content.len() == 1).map(|output| TextSlot::of(output, wrapping));
    Ok(Block::Result { call_id: result.hint("id"), content, failed, slot })
}
