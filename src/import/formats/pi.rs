//! Reading pi's sessions: a header, then entries that form a tree. They are read in file order.

use super::{
    Output,
    branches::Branches,
    output::{INTERRUPTED, api_error_notice, rollback_notice, with_exit_code},
};
use crate::{
    error::{Error, Result},
    model::{NoteKind, Role, Time},
    transcript::{Block, json::Object, usage, wrappers},
};

const IGNORED_KINDS: &[&str] = &["model_change", "thinking_level_change", "label", "custom"];

pub(super) fn recognizes(line: &Object<'_>) -> bool {
    match line.hint("type").as_deref() {
        Some("session") => line.has("id") && line.has("cwd"),
        Some("message") => {
            !line.has("role") && line.object("message").ok().flatten().is_some_and(|it| it.has("role"))
        }
        _ => false,
    }
}

/// The reader of one pi session.
#[derive(Default)]
pub(super) struct Log {
    branches: Branches,
}

impl Log {
    pub fn read(&mut self, line: &Object<'_>, out: &mut Output) -> Result<()> {
        let kind = line.hint("type").unwrap_or_default();
        let time = line.get("timestamp").ok().flatten();
        if kind == "session" {
            read_header(line, out);
            return Ok(());
        }
        // The first version of the format has no ids, and no branches.
        if line.has("id") {
            let taken_back = self.branches.go_to(line.hint("parentId").as_deref());
            if taken_back > 0 {
                out.push(rollback_notice(taken_back, time));
            }
        }
        let prompts_before = out.session.prompt_count;
        let outcome = read_entry(&kind, line, time, out);
        self.branches.add(line.hint("id"), out.session.prompt_count > prompts_before);
        outcome
    }
}

fn read_header(header: &Object<'_>, out: &mut Output) {
    out.session.id = out.session.id.take().or(header.hint("id"));
    out.add_folder(header.hint("cwd"));
    out.set_model(header.hint("modelId"));
    // A fork names the file that it came from, `TIME_ID.jsonl`.
    let file = header.text(&["parentSession", "branchedFrom"]).unwrap_or_default();
    let parent = file.strip_suffix(".jsonl").and_then(|path| path.rsplit_once('_'));
    out.add_metadata("parent_session_id", parent.map(|(_, id)| id.into()));
}

fn read_entry(kind: &str, entry: &Object<'_>, time: Option<Time>, out: &mut Output) -> Result<()> {
    match kind {
        "message" => {
            let message = entry.object("message")?.ok_or_else(|| Error::invalid("`message` is missing"))?;
            let time = time.or(message.get("timestamp").ok().flatten());
            let tokens = usage::pi(&message.value("usage"));
            out.add_charge(("pi", entry.hint("id"), time, tokens), time, message.hint("model"), tokens);
            read_message(&message, time, out)?;
        }
        "compaction" | "branch_summary" => read_summary(entry, out),
        "custom_message" => read_extension_message(entry, time, out)?,
        "session_info" => out.session.title = entry.hint("name"),
        _ => out.skip_kind(kind, IGNORED_KINDS),
    }
    Ok(())
}

fn read_message(message: &Object<'_>, time: Option<Time>, out: &mut Output) -> Result<()> {
    match message.hint("role").unwrap_or_default().as_str() {
        "user" => {
            let mut blocks = Block::read_all(message, "content")?;
            if let Some(Block::Text(text)) = blocks.first_mut()
                && let Some(command) = skill_command(text)
            {
                *text = command;
            }
            out.push_blocks(Role::User, blocks, time);
        }
        "assistant" => {
            let blocks =
                Block::read_with(message, "content", 0, |block| match block.hint("type").as_deref() {
                    Some("toolCall") => Ok(vec![Block::call(block, "")?]),
                    _ => Block::read_block(block, 0),
                })?;
            out.set_model(message.hint("model"));
            out.push_blocks(Role::Assistant, blocks, time);
            match message.hint("stopReason").as_deref() {
                Some("aborted") => out.push_notice(INTERRUPTED, time),
                Some("error") => out.push_notice(&api_error_notice(message.hint("errorMessage")), time),
                _ => {}
            }
        }
        "toolResult" => {
            let call_id = message.hint("toolCallId");
            let mut content = Block::read_all(message, "content")?;
            // Any other exit code is an error, and is named at the output's end.
            if message.hint("toolName").as_deref() == Some("bash") && !message.is_true("isError") {
                content.insert(0, Block::Text(with_exit_code(Some(0), String::new())));
            }
            let result = Block::Result { call_id, content, failed: message.is_true("isError"), slot: None };
            out.push_blocks(Role::Tool, vec![result], time);
        }
        // A command that the user ran with `!`.
        "bashExecution" => {
            let command = format!("! {}", message.hint("command").unwrap_or_default());
            out.push_blocks(Role::User, vec![Block::Text(command)], time);
            let output = message.hint("output").unwrap_or_default();
            out.push_notice(&with_exit_code(message.get("exitCode").ok().flatten(), output), time);
        }
        "custom" | "hookMessage" => read_extension_message(message, time, out)?,
        "compactionSummary" | "branchSummary" => read_summary(message, out),
        role => out.skip_kind(role, &["system"]),
    }
    Ok(())
}

fn read_summary(holder: &Object<'_>, out: &mut Output) {
    out.add_note(NoteKind::Compaction, &holder.hint("summary").unwrap_or_default());
}

/// Reads an extension's message. One that the user was not shown is only context for the model, and is
/// skipped.
fn read_extension_message(message: &Object<'_>, time: Option<Time>, out: &mut Output) -> Result<()> {
    if message.is_true("display") {
        out.push_blocks(Role::System, Block::read_all(message, "content")?, time);
    } else {
        out.skipped += 1;
    }
    Ok(())
}

/// What the user typed, where pi has replaced `/skill:NAME` with the skill's text.
fn skill_command(text: &str) -> Option<String> {
    let (name, _) = text.strip_prefix("<skill name=\"")?.split_once('"')?;
    Some(format!("/skill:{name} {}", wrappers::leading(text)?.rest.trim()).trim_end().into())
}
