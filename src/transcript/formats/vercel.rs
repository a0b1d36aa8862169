//! The parts of the Vercel AI SDK's `ModelMessage` that differ from every provider's.

use crate::{
    error::Result,
    transcript::{Block, TextSlot, Unseen, json::Object},
};

/// Whether a message is in this format. Only its tool parts show that.
pub fn recognizes(message: &Object<'_>) -> bool {
    let has_its_shape = |part: &Object<'_>| part.has("toolCallId") || part.has("approvalId");
    !message.has("tool_call_id")
        && message.objects("content").is_ok_and(|parts| parts.iter().any(has_its_shape))
}

pub fn part(kind: &str, part: &Object<'_>) -> Result<Vec<Block>> {
    let id = part.hint("toolCallId");
    let approval = part.hint("approvalId").unwrap_or_default();
    Ok(match kind {
        "tool-call" => vec![Block::Call {
            id,
            name: part.get("toolName")?.unwrap_or_default(),
            arguments: part.text(&["input", "args"]).unwrap_or_default(),
            awaits_result: !part.is_true("providerExecuted"),
        }],
        "tool-result" => vec![result(part, id)?],
        "tool-approval-request" => {
            [Unseen::Anchor(approval)].into_iter().chain(id.map(Unseen::Tie)).map(Block::Unseen).collect()
        }
        "tool-approval-response" => {
            let answer = if part.is_true("approved") { "[approved]" } else { "[denied]" };
            vec![Block::Attachment(answer.into()), Block::Unseen(Unseen::Tie(approval))]
        }
        _ => Vec::new(),
    })
}

fn result(part: &Object<'_>, call_id: Option<String>) -> Result<Block> {
    let Some(output) = part.object("output").ok().flatten() else {
        return Ok(Block::plain_result(
            call_id,
            part.text(&["result", "output"]).unwrap_or_default(),
            part.is_true("isError"),
        ));
    };
    let kind = output.hint("type").unwrap_or_default();
    let content = match kind.as_str() {
        "content" => Block::read_with(&output, "value", 1, |item| {
            Ok(match item.hint("type").unwrap_or_default().as_str() {
                "text" | "custom" => item.hint("text").map(Block::Text).into_iter().collect(),
                kind if kind.starts_with("image") => vec![Block::Image],
                _ => Block::media(item),
            })
        })?,
        _ => vec![Block::Text(output.text(&["value", "reason"]).unwrap_or(kind.clone()))],
    };
    let failed = kind.starts_with("error") || kind == "execution-denied";
    let opening = if failed { r#"{"type":"error-text","value":"# } else { r#"{"type":"text","value":"# };
    let slot = part.raw("output").map(|output| TextSlot::of(output, [opening, "}"]));
    Ok(Block::Result { call_id, content, failed, slot })
}
