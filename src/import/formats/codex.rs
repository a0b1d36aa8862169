//! Codex's rollouts. The conversation is in the response items, which the events only repeat.

use serde_json::{Value, value::RawValue};

use super::Output;
use crate::{
    error::Result,
    model::{NoteKind, Role, Time},
    transcript::{
        Block, Message,
        json::{self, Object},
        wrappers::{self, CODEX_OPENINGS, IDE_CONTEXT, IDE_REQUEST, ROLLED_BACK},
    },
};

pub(super) fn recognizes(line: &Object<'_>) -> bool {
    let kind = line.hint("type").unwrap_or_default();
    let kinds = ["session_meta", "response_item", "event_msg", "turn_context"];
    line.has("payload") && kinds.contains(&kind.as_str()) || line.has("record_type") || is_bare_header(line)
}

/// A rollout that has lost its header still has its id at the end of its name.
pub(super) fn id_in_name(first_line: &Object<'_>, stem: &str) -> Option<String> {
    let has_header = first_line.hint("type").as_deref() == Some("session_meta") || is_bare_header(first_line);
    let id = stem.get(stem.len().checked_sub(uuid::fmt::Hyphenated::LENGTH)?..)?;
    (!has_header && uuid::Uuid::try_parse(id).is_ok()).then(|| id.to_owned())
}

/// Early rollouts have no envelope, and begin with this.
fn is_bare_header(line: &Object<'_>) -> bool {
    let has_header_keys_only =
        line.fields().all(|(key, _)| ["id", "timestamp", "instructions", "git", "cwd"].contains(&key));
    line.has("id") && line.has("timestamp") && has_header_keys_only
}

pub(super) fn read(line: &Object<'_>, whole: &RawValue, out: &mut Output) -> Result<()> {
    let time = line.get("timestamp").ok().flatten();
    match (line.hint("type").as_deref(), line.raw("payload")) {
        (Some("session_meta"), Some(meta)) => identify(&Object::parse(meta, "payload")?, out),
        (Some("response_item"), Some(item)) => read_item(item, time, out)?,
        (Some("event_msg"), Some(event)) => read_event(&Object::parse(event, "payload")?, time, out),
        (Some("compacted"), Some(summary)) => {
            out.agent_wrote(
                NoteKind::Compaction,
                &Object::parse(summary, "payload")?.hint("message").unwrap_or_default(),
            );
        }
        (Some(_), None) => read_item(whole, time, out)?,
        (None, None) if is_bare_header(line) => identify(line, out),
        _ => out.passed_over += 1,
    }
    Ok(())
}

/// A fork repeats its parent's header after its own.
fn identify(meta: &Object<'_>, out: &mut Output) {
    if out.session.id.is_some() {
        return;
    }
    out.session.id = meta.hint("id");
    out.note_folder(meta.hint("cwd"));
    out.note_branch(meta.object("git").ok().flatten().and_then(|git| git.hint("branch")));
    let source: Value = meta.get("source").ok().flatten().unwrap_or_default();
    let spawner = source["subagent"]["thread_spawn"]["parent_thread_id"].as_str().map(Into::into);
    out.note("parent_session_id", meta.hint("parent_thread_id").or(spawner).or(meta.hint("forked_from_id")));
}

fn read_event(event: &Object<'_>, time: Option<Time>, out: &mut Output) {
    match event.hint("type").as_deref() {
        Some("thread_name_updated") => out.session.title = event.hint("thread_name"),
        Some("thread_rolled_back") => {
            let notice = Message::new(Role::System, vec![Block::Text(ROLLED_BACK.into())]);
            let takes_back = event.get("num_turns").ok().flatten().unwrap_or(1);
            out.push(Message { timestamp: time, takes_back, ..notice });
        }
        _ => out.passed_over += 1,
    }
}

fn read_item(value: &RawValue, time: Option<Time>, out: &mut Output) -> Result<()> {
    let item = Object::parse(value, "payload")?;
    let kind = item.hint("type").unwrap_or_default();
    match item.hint("role").as_deref() {
        Some("user") => {
            let mut parts = Block::read_all(&item, "content")?;
            for part in &mut parts {
                if let Block::Text(text) = part {
                    *text = typed(text, time, out);
                }
            }
            out.say(Role::User, parts, time);
        }
        Some("assistant") => out.say(Role::Assistant, Block::read_all(&item, "content")?, time),
        None if kind == "agent_message" => {
            let texts = item.objects("content")?.into_iter().filter_map(|block| block.hint("text"));
            out.say(Role::System, texts.map(Block::Text).collect(), time);
        }
        None if kind.ends_with("_call") => {
            out.push(Message { timestamp: time, ..Message::read(value, "payload")? });
        }
        None if kind.ends_with("_output") => {
            let mut result = Block::result(&item, if item.has("tools") { "tools" } else { "output" }, 0)?;
            unwrap_output(&mut result);
            out.say(Role::Tool, vec![result], time);
        }
        _ => out.passed_over += 1,
    }
    Ok(())
}

/// Some tools answer with JSON inside the string, whose escapes would hide words from search.
fn unwrap_output(result: &mut Block) -> Option<()> {
    let Block::Result { content, failed, .. } = result else { return None };
    let [Block::Text(text)] = &mut content[..] else { return None };
    let mut wrapped = text.starts_with(r#"{"output":"#).then(|| embedded(text))??;
    *failed |= wrapped["metadata"]["exit_code"].as_i64()? != 0;
    if let Value::String(output) = wrapped["output"].take() {
        *text = output;
    }
    Some(())
}

fn embedded(text: &str) -> Option<Value> {
    serde_json::from_str(&json::replace_broken_escapes(text)).ok()
}

/// What the user typed of `text`. What the harness reports in it becomes a remark.
fn typed(mut text: &str, time: Option<Time>, out: &mut Output) -> String {
    let is_image_frame =
        text == "</image>" || text.starts_with("<image") && text.find('>') == Some(text.len() - 1);
    if is_image_frame || CODEX_OPENINGS.iter().any(|opening| text.starts_with(opening)) {
        return String::new();
    }
    if text.trim_start().starts_with(IDE_CONTEXT) {
        text = text.split_once(IDE_REQUEST).map_or(text, |(_, request)| request);
    }
    while let Some(element) = wrappers::leading(text) {
        match element.name {
            "user_shell_command" => {
                let [command, result] =
                    ["command", "result"].map(|name| wrappers::inner(element.inner, name));
                out.say(Role::User, vec![Block::Text(format!("! {}", command.unwrap_or_default()))], time);
                out.remark(result.unwrap_or_default(), time);
            }
            "subagent_notification" => {
                let notice = embedded(element.inner).unwrap_or_default();
                out.remark(notice["status"]["completed"].as_str().unwrap_or(element.inner), time);
            }
            "turn_aborted" => out.remark("[Request interrupted by user]", time),
            "user_action" => out.remark(element.inner, time),
            "environment_context"
            | "user_instructions"
            | "skill"
            | "goal_context"
            | "recommended_plugins"
            | "codex_internal_context"
            | "hook_prompt" => {}
            _ => break,
        }
        text = element.rest;
    }
    text.trim().into()
}
