//! The items of OpenAI's Responses API other than messages. They have a `type` and no role.

use serde_json::value::RawValue;

use crate::{
    error::{Error, Result},
    model::Role,
    transcript::{
        Block, Message, Unseen,
        json::{self, Object},
    },
};

/// Whether this is `additional_tools`, the one item that has a role and no content.
pub fn adds_tools(item: &Object<'_>) -> bool {
    item.has("tools") && item.hint("type").as_deref() == Some("additional_tools")
}

pub fn read(item: &Object<'_>, whole: &RawValue) -> Result<Message> {
    let kind = kind_of(item)?;
    let as_json = || Block::Text(json::to_text(whole));
    let anchor = |name: &str| Block::Unseen(Unseen::Anchor(name.into()));
    let tie = |key| item.hint(key).map(|id| Block::Unseen(Unseen::Tie(id)));
    let lasting = |role, unseen: Option<Block>| {
        let blocks = [Block::Attachment(format!("[{kind}]"))].into_iter().chain(unseen);
        Ok(Message { survives_compaction: true, ..Message::new(role, blocks.collect()) })
    };
    let mut blocks = match kind.as_str() {
        "reasoning" => return reasoning(item),
        // It is the only copy of the history before it.
        "compaction" if item.has("encrypted_content") => {
            return lasting(Role::Assistant, Block::encrypted(item.raw("encrypted_content")));
        }
        "additional_tools" | "configuration_update" => {
            return lasting(Role::System, Some(Block::Unseen(Unseen::Text(json::to_text(whole)))));
        }
        "agent_message" => Block::read_all(item, "content")?,
        "item_reference" => vec![as_json(), anchor(Unseen::ANY_CALL)],
        "mcp_approval_request" => vec![as_json(), anchor(&item.hint("id").unwrap_or_default())],
        "program" => vec![Block::call(item, "program").map(as_hosted)?],
        "program_output" => vec![Block::result(item, "result", 0)?],
        // A search that the provider ran itself has no id.
        "tool_search_call" if !item.has("call_id") => vec![Block::call(item, "tool_search")?, anchor(&kind)],
        "tool_search_output" if !item.has("call_id") => {
            let blocks =
                vec![Block::result(item, "tools", 0)?, Block::Unseen(Unseen::Tie("tool_search_call".into()))];
            return Ok(Message::new(Role::Assistant, blocks));
        }
        "tool_search_output" => vec![Block::result(item, "tools", 0)?],
        _ => Block::read_block(item, 0)?,
    };
    match blocks.first() {
        Some(Block::Result { .. }) => return Ok(Message::new(Role::Tool, blocks)),
        // The provider ran these tools itself, and put the outcome into the call.
        Some(Block::Call { .. }) => {
            let outcome = ["output", "outputs", "results", "error"].into_iter().find(|key| item.has(key));
            blocks.extend(outcome.map(|key| Block::result(item, key, 0)).transpose()?);
        }
        Some(_) => {}
        None if item.has("encrypted_content") => {
            blocks.push(Block::Attachment(format!("[{kind}]")));
            blocks.extend(Block::encrypted(item.raw("encrypted_content")));
        }
        None => blocks.push(as_json()),
    }
    blocks.extend(tie("approval_request_id"));
    Ok(Message::new(Role::Assistant, blocks))
}

fn kind_of(item: &Object<'_>) -> Result<String> {
    let is_message = item.has("content") || item.hint("text").is_some();
    match item.hint("type") {
        Some(kind) if matches!(&*kind, "reasoning" | "agent_message") || kind != "message" && !is_message => {
            Ok(kind)
        }
        None if item.has("id") && item.fields().count() == 1 => Ok("item_reference".into()),
        _ => Err(Error::invalid(format!(
            "`{}` is missing: give user, assistant, system, tool or a speaker's name",
            item.path_of("role")
        ))),
    }
}

fn reasoning(item: &Object<'_>) -> Result<Message> {
    let blocks = [Block::read_all(item, "summary")?, Block::read_all(item, "content")?].concat();
    let texts = blocks
        .into_iter()
        .filter_map(|block| if let Block::Reasoning(text) = block { Some(text) } else { None });
    Ok(Message::new(Role::Assistant, Block::reasoning(Some(texts.collect()), item.raw("encrypted_content"))))
}

/// Marks a call as run by the provider, so that the list may go on without its result.
fn as_hosted(mut call: Block) -> Block {
    if let Block::Call { awaits_result, .. } = &mut call {
        *awaits_result = false;
    }
    call
}
