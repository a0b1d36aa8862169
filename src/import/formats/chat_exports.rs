//! The account exports of ChatGPT and Claude.ai. Edits and regenerations fork a conversation, and
//! the branch that the user last saw is the session.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;
use serde_json::value::RawValue;

use super::Output;
use crate::{
    error::Result,
    model::{Role, Time},
    transcript::{
        Block, Message,
        json::{self, Object},
    },
};

/// The nodes from the root to `leaf`. Each is taken once, which ends a cycle.
fn branch<'a>(mut nodes: HashMap<String, Object<'a>>, leaf: String, parent_key: &str) -> Vec<Object<'a>> {
    let last = nodes.remove(&leaf);
    let mut branch: Vec<_> =
        std::iter::successors(last, |node| nodes.remove(&node.hint(parent_key)?)).collect();
    branch.reverse();
    branch
}

fn time(object: &Object<'_>, key: &str) -> Option<Time> {
    object.get(key).ok().flatten()
}

pub(super) fn file_attachment(name: Option<String>) -> Block {
    Block::Attachment(
        name.filter(|name| !name.is_empty()).map_or("[file]".into(), |name| format!("[file: {name}]")),
    )
}

pub(super) fn read_chatgpt(chat: &Object<'_>, out: &mut Output) -> Result<()> {
    out.session.id = chat.text(&["conversation_id", "id"]);
    out.session.title = chat.hint("title");
    out.add_metadata("source", Some("chatgpt".into()));
    let mut nodes = HashMap::new();
    for (id, node) in chat.object("mapping")?.iter().flat_map(Object::fields) {
        nodes.insert(id.to_owned(), Object::parse(node, format!("mapping.{id}"))?);
    }
    let created_at = |node: &Object<'_>| time(&node.object("message").ok()??, "create_time");
    let newest = || nodes.iter().max_by_key(|(id, node)| (created_at(node), *id)).map(|(id, _)| id.clone());
    let leaf = chat.hint("current_node").filter(|id| nodes.contains_key(id)).or_else(newest);
    let mut latest = time(chat, "create_time");
    for node in branch(nodes, leaf.unwrap_or_default(), "parent") {
        latest = created_at(&node).or(latest);
        match read_chatgpt_message(&node, out) {
            Ok(Some(message)) => out.push(Message { timestamp: latest, ..message }),
            Ok(None) => out.skipped += 1,
            Err(error) => out.report_problem(error.detail),
        }
    }
    Ok(())
}

fn read_chatgpt_message(node: &Object<'_>, out: &mut Output) -> Result<Option<Message>> {
    static CITATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\x{e200}\w*cite\x{e202}[^\x{e201}]*\x{e201}").expect("a valid pattern")
    });
    let Some(message) = node.object("message")? else { return Ok(None) };
    let (Some(author), Some(content)) = (message.object("author")?, message.object("content")?) else {
        return Ok(None);
    };
    let metadata = message.object("metadata")?;
    let is_hidden =
        metadata.as_ref().is_some_and(|data| data.is_true("is_visually_hidden_from_conversation"));
    let kind = content.hint("content_type").unwrap_or_default();
    if is_hidden || matches!(&*kind, "thoughts" | "reasoning_recap") || kind.ends_with("_editable_context") {
        return Ok(None);
    }
    let mut blocks: Vec<_> = ["title", "url", "text", "result"]
        .iter()
        .filter_map(|key| content.hint(key))
        .map(Block::Text)
        .collect();
    for part in content.get::<Vec<&RawValue>>("parts")?.into_iter().flatten() {
        blocks.push(match Object::parse(part, "") {
            Err(_) => Block::Text(CITATION.replace_all(&json::to_text(part), "").into_owned()),
            Ok(block) => match (block.hint("text"), block.hint("content_type").unwrap_or_default()) {
                (Some(text), _) => Block::Text(text),
                (None, kind) if kind.starts_with("image") => Block::Image,
                (None, kind) if kind.contains("audio") => Block::Attachment("[audio]".into()),
                (None, _) => file_attachment(None),
            },
        });
    }
    if blocks.is_empty() && !content.has("parts") {
        out.skip_kind(&kind, &["text", "tether_browsing_display"]);
    }
    let attachments = metadata.and_then(|data| data.objects("attachments").ok()).unwrap_or_default();
    blocks.extend(attachments.iter().map(|attachment| file_attachment(attachment.hint("name"))));
    let role = author.hint("role").and_then(|role| Role::read(&role)).unwrap_or(Role::System);
    if let Some(name) = message.hint("recipient").filter(|name| name != "all" && role == Role::Assistant) {
        let arguments = Message::new(role, blocks).into_turn().text;
        blocks = vec![Block::Call { id: None, name, arguments, awaits_result: false }];
    }
    Ok(Some(Message {
        name: author.hint("name").filter(|_| role == Role::Tool),
        ..Message::new(role, blocks)
    }))
}

pub(super) fn read_claude_ai(chat: &Object<'_>, out: &mut Output) -> Result<()> {
    const PARENT: &str = "parent_message_uuid";
    out.session.id = chat.hint("uuid");
    out.session.title = chat.hint("name");
    out.add_metadata("source", Some("claude-ai".into()));
    out.add_metadata(
        "project",
        chat.object("project").ok().flatten().and_then(|project| project.hint("name")),
    );
    let mut messages = chat.objects("chat_messages")?;
    let id = |message: &Object<'_>| message.hint("uuid").unwrap_or_default();
    if messages.iter().skip(1).all(|message| message.has(PARENT)) {
        let is_known = |leaf: &String| messages.iter().any(|message| id(message) == *leaf);
        let leaf = chat.hint("current_leaf_message_uuid").filter(is_known).or(messages.last().map(id));
        let nodes = messages.into_iter().map(|message| (id(&message), message)).collect();
        messages = branch(nodes, leaf.unwrap_or_default(), PARENT);
    }
    for message in messages {
        if let Err(error) = read_claude_ai_message(&message, out) {
            out.report_problem(error.detail);
        }
    }
    Ok(())
}

fn read_claude_ai_message(message: &Object<'_>, out: &mut Output) -> Result<()> {
    static THINKING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)<antThinking>.*?</antThinking>\s*").expect("a valid pattern"));
    static ARTIFACT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)<antArtifact[^>]*? title="([^"]*)"[^>]*>(.*?)</antArtifact>"#)
            .expect("a valid pattern")
    });
    let role = message.hint("sender").and_then(|sender| Role::read(&sender)).unwrap_or(Role::System);
    let mut blocks = Vec::new();
    for block in message.objects("content")? {
        let read = Block::read_block(&block, 1)?;
        if read.is_empty() {
            out.skip_kind(&block.hint("type").unwrap_or_default(), &["text", "token_budget"]);
        }
        blocks.extend(read);
    }
    if blocks.is_empty() {
        blocks.extend(message.hint("text").map(Block::Text));
    }
    for block in blocks.iter_mut().filter(|_| role == Role::Assistant) {
        if let Block::Text(text) = block {
            *text = ARTIFACT.replace_all(&THINKING.replace_all(text, ""), "$1\n```$2```").trim().into();
        }
    }
    let attachments = message.objects("attachments")?;
    let said_at = time(message, "created_at");
    blocks.extend(
        attachments
            .iter()
            .chain(&message.objects("files")?)
            .map(|entry| file_attachment(entry.hint("file_name"))),
    );
    out.push_blocks(role, blocks, said_at);
    for content in attachments.iter().filter_map(|attachment| attachment.hint("extracted_content")) {
        out.push_notice(&content, said_at);
    }
    Ok(())
}
