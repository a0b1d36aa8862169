//! Reading Codex's logs (rollouts). The conversation is in the response items. The events repeat it, and add
//! only what a script does.

mod home;
mod script;
mod usage;

use std::{fs::File, ops::ControlFlow};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{
    Output,
    records::{self, Record},
};
use crate::{
    error::{Error, Result},
    model::{NoteKind, Role, Time},
    transcript::{
        Block, Message,
        json::{self, Object},
        wrappers::{self, CODEX_OPENINGS},
    },
};

/// Types of lines and items that hold no conversation. The earliest logs have lines without one.
const IGNORED_KINDS: &[&str] = &[
    "",
    "turn_context",
    "world_state",
    "inter_agent_communication_metadata",
    "security_risk_score",
    "reasoning",
    "compaction",
    "ghost_snapshot",
    "additional_tools",
    "token_usage_record",
    "message",
];

pub(super) fn recognizes(line: &Object<'_>) -> bool {
    let kind = line.hint("type").unwrap_or_default();
    let kinds = ["session_meta", "response_item", "event_msg", "turn_context"];
    line.has("payload") && kinds.contains(&kind.as_str()) || line.has("record_type") || is_bare_header(line)
}

/// The session id at the end of the file's name, for a rollout that has lost its header.
pub(super) fn id_in_name(first_line: &Object<'_>, stem: &str) -> Option<String> {
    let has_header = first_line.hint("type").as_deref() == Some("session_meta") || is_bare_header(first_line);
    let id = stem.get(stem.len().checked_sub(uuid::fmt::Hyphenated::LENGTH)?..)?;
    (!has_header && uuid::Uuid::try_parse(id).is_ok()).then(|| id.to_owned())
}

/// Whether `line` is the header of an early rollout, whose lines have no `payload` envelope.
fn is_bare_header(line: &Object<'_>) -> bool {
    let has_header_keys_only =
        line.fields().all(|(key, _)| ["id", "timestamp", "instructions", "git", "cwd"].contains(&key));
    line.has("id") && line.has("timestamp") && has_header_keys_only
}

/// The reader of one Codex thread.
#[derive(Default)]
pub(super) struct Log {
    /// The number of the line in its thread, which may span files.
    ordinal: u64,
    /// The ordinal of the thread's first own line. A subagent's rollout begins with a copy of its parent's.
    first_own: u64,
    /// The ordinal of each user turn that is not taken back.
    prompts: Vec<u64>,
    names: home::NameIndexCursor,
    script_events: script::PendingEvents,
    usage: usage::Usage,
}

/// The part of a [`Log`] that a position saves. It lacks the prompts, so a revert needs the whole log.
#[derive(Serialize, Deserialize)]
pub(super) struct State {
    ordinal: u64,
    first_own: u64,
    names: home::NameIndexCursor,
    usage: usage::Usage,
}

impl From<State> for Log {
    fn from(State { ordinal, first_own, names, usage }: State) -> Self {
        Self { ordinal, first_own, names, usage, ..Self::default() }
    }
}

impl Log {
    pub fn read(&mut self, line: &Object<'_>, raw: &RawValue, out: &mut Output) -> Result<()> {
        let time = line.get("timestamp").ok().flatten();
        let prompts_before = out.session.prompt_count;
        self.ordinal = line.get("ordinal").ok().flatten().unwrap_or(self.ordinal.saturating_add(1));
        let payload = |value| Object::parse(value, "payload");
        match (line.hint("type").as_deref(), line.raw("payload")) {
            (Some("session_meta"), Some(meta)) => return self.read_header(&payload(meta)?, time, out),
            _ if self.ordinal < self.first_own && line.has("ordinal") => out.skipped += 1,
            (Some("response_item"), Some(item)) => read_item(item, time, &mut self.script_events, out)?,
            (Some("event_msg"), Some(event)) => self.read_event(&payload(event)?, time, out),
            (Some("turn_context"), Some(context)) => {
                let context = payload(context)?;
                self.usage.model = context.hint("model").or(self.usage.model.take());
                out.set_model(context.hint("model"));
                out.session.folders.extend(context.hint("cwd"));
                out.skipped += 1;
            }
            (Some("compacted"), Some(summary)) => {
                out.add_note(NoteKind::Compaction, &payload(summary)?.hint("message").unwrap_or_default());
            }
            (Some("inter_agent_communication"), Some(message)) => {
                out.push_notice(&payload(message)?.hint("content").unwrap_or_default(), time);
            }
            (Some(_), None) => read_item(raw, time, &mut self.script_events, out)?,
            (None, None) if is_bare_header(line) => read_session_info(line, out),
            (kind, _) => out.skip_kind(kind.unwrap_or_default(), IGNORED_KINDS),
        }
        self.prompts.extend(std::iter::repeat_n(self.ordinal, out.session.prompt_count - prompts_before));
        Ok(())
    }

    fn read_header(&mut self, meta: &Object<'_>, time: Option<Time>, out: &mut Output) -> Result<()> {
        let is_first = out.session.id.is_none();
        if out.is_resumed() && (is_first || meta.has("history_base")) {
            out.needs_whole_log = true;
            return Ok(());
        }
        // A fork repeats its parent's header after its own.
        self.usage.thread = meta.hint("id");
        if is_first {
            read_session_info(meta, out);
            self.first_own = meta.get("subagent_history_start_ordinal").ok().flatten().unwrap_or(0);
        }
        let Some(base) = meta.object("history_base")?.filter(|_| meta.hint("id") == out.session.id) else {
            return Ok(());
        };
        if is_first {
            self.read_earlier_rollouts(out)?;
        }
        let end: u64 = base.get("end_ordinal_exclusive")?.unwrap_or(u64::MAX);
        let reverted = self.prompts.iter().filter(|ordinal| **ordinal >= end).count();
        self.roll_back(reverted, time, out);
        Ok(())
    }

    /// Reads the thread's earlier files. After a revert, a thread goes on in a file that has only the new
    /// lines. Read after the earlier files, it continues their session, in whatever order they are imported.
    fn read_earlier_rollouts(&mut self, out: &mut Output) -> Result<()> {
        for path in home::earlier_rollouts(&out.path, out.session.id.as_deref().unwrap_or_default()) {
            // What is wrong with a line is reported when its own file is imported.
            let mut on_record = |record: Record<'_>| {
                if let Record::Value(_, value) = record {
                    let _ = Object::parse(value, "").and_then(|line| self.read(&line, value, out));
                }
                ControlFlow::Continue(())
            };
            let read = File::open(&path)
                .map_err(Into::into)
                .and_then(|file| records::read_all(file, true, &mut on_record));
            read.map_err(|_| {
                Error::invalid(format!("cannot read {}, which this continues", path.display()))
            })?;
        }
        Ok(())
    }

    fn read_event(&mut self, event: &Object<'_>, time: Option<Time>, out: &mut Output) {
        match event.hint("type").as_deref() {
            Some("thread_name_updated") => out.session.title = event.hint("thread_name"),
            Some("thread_rolled_back") => {
                self.roll_back(event.get("num_turns").ok().flatten().unwrap_or(1), time, out)
            }
            kind => {
                if kind == Some("token_count") {
                    self.usage.read(event, time, out);
                }
                self.script_events.read(event);
                out.skipped += 1;
            }
        }
    }

    fn roll_back(&mut self, turns: usize, time: Option<Time>, out: &mut Output) {
        self.prompts.truncate(self.prompts.len().saturating_sub(turns));
        if turns > 0 {
            out.push(super::output::rollback_notice(turns, time));
        }
    }

    /// Ends the log and returns the state to resume from. `None` while events wait for their script's result.
    pub fn end(self, out: &mut Output) -> Option<State> {
        let Self { ordinal, first_own, mut names, script_events, usage, .. } = self;
        let name = out.session.id.as_ref().and_then(|thread| names.read_new_name(&out.path, thread));
        // A name in the index wins over one in the rollout, also if an earlier reading found it.
        out.session.title = name.or(out.session.title.take().filter(|_| !names.has_named_thread));
        script_events.is_empty().then_some(State { ordinal, first_own, names, usage })
    }
}

fn read_session_info(meta: &Object<'_>, out: &mut Output) {
    if out.session.id.is_some() {
        return;
    }
    out.needs_whole_log |= out.is_resumed();
    out.session.id = meta.hint("id");
    out.add_folder(meta.hint("cwd"));
    out.set_branch(meta.object("git").ok().flatten().and_then(|git| git.hint("branch")));
    let source: Value = meta.get("source").ok().flatten().unwrap_or_default();
    let spawner = source["subagent"]["thread_spawn"]["parent_thread_id"].as_str().map(Into::into);
    out.mark_subagent_of(meta.hint("parent_thread_id").or(spawner));
    out.add_metadata("parent_session_id", meta.hint("forked_from_id"));
}

fn read_item(
    value: &RawValue,
    time: Option<Time>,
    events: &mut script::PendingEvents,
    out: &mut Output,
) -> Result<()> {
    let item = Object::parse(value, "payload")?;
    let kind = item.hint("type").unwrap_or_default();
    match item.hint("role").as_deref() {
        Some("user") => {
            let mut blocks = Block::read_all(&item, "content")?;
            for block in &mut blocks {
                if let Block::Text(text) = block {
                    *text = typed_text(text, time, out);
                }
            }
            out.push_blocks(Role::User, blocks, time);
        }
        Some("assistant") => out.push_blocks(Role::Assistant, Block::read_all(&item, "content")?, time),
        None if kind == "agent_message" => {
            let texts = item.objects("content")?.into_iter().filter_map(|block| block.hint("text"));
            out.push_blocks(Role::System, texts.map(Block::Text).collect(), time);
        }
        None if kind.ends_with("_call") => {
            out.push(Message { timestamp: time, ..Message::read(value, "payload")? });
        }
        None if kind.ends_with("_output") => {
            let mut result = Block::result(&item, if item.has("tools") { "tools" } else { "output" }, 0)?;
            unwrap_output(&mut result);
            events.add_to(&mut result);
            out.push_blocks(Role::Tool, vec![result], time);
        }
        _ => out.skip_kind(&kind, IGNORED_KINDS),
    }
    Ok(())
}

/// Replaces a result of the form `{"output": …}` with the output and its exit code. JSON's escapes would hide
/// words from search.
fn unwrap_output(result: &mut Block) -> Option<()> {
    let Block::Result { content, failed, .. } = result else { return None };
    let [Block::Text(text)] = &mut content[..] else { return None };
    let mut wrapped = text.starts_with(r#"{"output":"#).then(|| parse_embedded_json(text))??;
    let exit_code = wrapped["metadata"]["exit_code"].as_i64()?;
    *failed |= exit_code != 0;
    if let Value::String(output) = wrapped["output"].take() {
        *text = super::output::with_exit_code(Some(exit_code), output);
    }
    Some(())
}

fn parse_embedded_json(text: &str) -> Option<Value> {
    serde_json::from_str(&json::replace_broken_escapes(text)).ok()
}

/// The part of `text` that the user typed. What the harness reports in it is pushed as a notice.
fn typed_text(mut text: &str, time: Option<Time>, out: &mut Output) -> String {
    let is_image_frame =
        text == "</image>" || text.starts_with("<image") && text.find('>') == Some(text.len() - 1);
    if is_image_frame || CODEX_OPENINGS.iter().any(|opening| text.starts_with(opening)) {
        return String::new();
    }
    text = wrappers::after_preamble(text).unwrap_or(text);
    while let Some(element) = wrappers::leading(text) {
        match element.name {
            "user_shell_command" => {
                let [command, result] =
                    ["command", "result"].map(|name| wrappers::inner(element.inner, name));
                out.push_blocks(
                    Role::User,
                    vec![Block::Text(format!("! {}", command.unwrap_or_default()))],
                    time,
                );
                out.push_notice(result.unwrap_or_default(), time);
            }
            "subagent_notification" => {
                let notice = parse_embedded_json(element.inner).unwrap_or_default();
                out.push_notice(notice["status"]["completed"].as_str().unwrap_or(element.inner), time);
            }
            "turn_aborted" => out.push_notice("[Request interrupted by user]", time),
            "user_action" => out.push_notice(element.inner, time),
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
