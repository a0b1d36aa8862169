//! Reading GitHub Copilot CLI's logs. Subagents' events are in the same file, and are sent after the
//! session's own.

use std::{
    collections::{BTreeMap, HashMap},
    sync::LazyLock,
};

use regex::Regex;

use super::{
    Output,
    chat_exports::file_attachment,
    output::{INTERRUPTED, api_error_notice, rollback_notice, with_exit_code},
};
use crate::{
    error::{Error, Result},
    model::{NoteKind, Role},
    transcript::{Block, Message, json::Object, usage, wrappers},
};

/// Events that repeat a message or say nothing of the conversation. A dot at the end stands for a family.
const IGNORED_KINDS: &[&str] = &[
    "session.",
    "hook.",
    "permission.",
    "subagent.",
    "skill.",
    "external_tool.",
    "system.message",
    "assistant.turn_start",
    "assistant.turn_end",
    "assistant.reasoning",
    "assistant.intent",
    "assistant.usage",
    "tool.execution_start",
];

pub(super) fn recognizes(line: &Object<'_>) -> bool {
    let is_copilot_event = |kind: String| {
        matches!(&*kind, "session.start" | "session.resume" | "user.message" | "assistant.message")
    };
    line.has("data") && line.hint("type").is_some_and(is_copilot_event)
}

/// The reader of one Copilot CLI log.
#[derive(Default)]
pub(super) struct Log {
    /// The event ids of the user's messages that are not rewound.
    prompts: Vec<Option<String>>,
    subagents: BTreeMap<String, Subagent>,
    /// The subagent that each call has started.
    started_by: HashMap<String, String>,
}

/// A subagent's messages, held until the log ends.
#[derive(Default)]
struct Subagent {
    model: Option<String>,
    messages: Vec<Message>,
}

impl Log {
    pub fn read(&mut self, event: &Object<'_>, out: &mut Output) -> Result<()> {
        let kind = event.hint("type").unwrap_or_default();
        let timestamp = event.get("timestamp").ok().flatten();
        let Some(data) = event.object("data")? else {
            out.skip_kind(&kind, IGNORED_KINDS);
            return Ok(());
        };
        // Earlier versions name only the call that started a subagent.
        let by_call = |call: String| self.started_by.get(&call).cloned().unwrap_or(call);
        let agent = event.hint("agentId").or_else(|| data.hint("parentToolCallId").map(by_call));
        match (kind.as_str(), &agent) {
            ("subagent.started", _) => self.started_by.extend(data.hint("toolCallId").zip(agent)),
            ("session.start" | "session.resume", None) => {
                out.session.id = out.session.id.take().or(data.hint("sessionId"));
                out.set_model(data.hint("selectedModel"));
                data.object("context")?.iter().for_each(|context| read_context(context, out));
            }
            // Only these events have the input tokens. Each counts from the start or the last resume.
            ("session.shutdown", None) => {
                for (model, metrics) in data.value("modelMetrics").as_object().into_iter().flatten() {
                    let identity = ("copilot-cli", event.hint("id"), timestamp, model);
                    out.add_charge(
                        identity,
                        timestamp,
                        Some(model.clone()),
                        usage::copilot(&metrics["usage"]),
                    );
                }
            }
            ("session.context_changed", None) => read_context(&data, out),
            ("session.model_change", None) => out.set_model(data.hint("newModel")),
            ("session.title_changed", None) => out.session.title = data.hint("title"),
            ("session.compaction_complete", None) => {
                out.add_note(NoteKind::Compaction, &data.hint("summaryContent").unwrap_or_default());
            }
            ("session.snapshot_rewind", None) => {
                let first = data.hint("upToEventId");
                if let Some(kept) = self.prompts.iter().rposition(|id| id.is_some() && *id == first) {
                    out.push(rollback_notice(self.prompts.drain(kept..).count(), timestamp));
                }
            }
            _ => match (read_message(&kind, &data, agent.is_some())?, agent) {
                (None, _) => out.skip_kind(&kind, IGNORED_KINDS),
                (Some(message), Some(agent)) => {
                    let subagent = self.subagents.entry(agent).or_default();
                    subagent.model = data.hint("model").or(subagent.model.take());
                    subagent.messages.push(Message { timestamp, ..message });
                }
                (Some(message), None) => {
                    let prompts_before = out.session.prompt_count;
                    out.set_model(data.hint("model"));
                    out.push(Message { timestamp, ..message });
                    self.prompts
                        .extend((out.session.prompt_count > prompts_before).then(|| event.hint("id")));
                }
            },
        }
        Ok(())
    }

    /// Writes each subagent as a session of its own. The caller ends the last session.
    pub fn end(self, out: &mut Output) {
        let parent = out.session.id.clone();
        let metadata = out.session.metadata.clone();
        let folders = out.session.folders.clone();
        for (agent, Subagent { model, messages }) in self.subagents {
            out.end_session(true);
            out.session.id = parent.as_ref().map(|parent| format!("{parent}-agent-{agent}"));
            out.session.metadata = metadata.clone();
            out.session.folders = folders.clone();
            out.mark_subagent_of(parent.clone());
            out.set_model(model);
            messages.into_iter().for_each(|message| out.push(message));
        }
    }
}

fn read_context(context: &Object<'_>, out: &mut Output) {
    out.add_folder(context.hint("cwd"));
    out.set_branch(context.hint("branch"));
}

/// Reads an event as a message; `None` if it is no message.
fn read_message(kind: &str, data: &Object<'_>, is_subagent: bool) -> Result<Option<Message>> {
    let notice = |text: &str| Message::new(Role::System, vec![Block::Text(text.trim().into())]);
    Ok(Some(match kind {
        "user.message" => read_prompt(data, is_subagent)?,
        "assistant.message" => {
            let mut blocks = Block::read_all(data, "content")?;
            blocks.retain(|block| !matches!(block, Block::Text(text) if text.trim().is_empty()));
            for call in data.objects("toolRequests")? {
                let missing = || Error::invalid(format!("`{}` is missing", call.path_of("name")));
                blocks.push(Block::Call {
                    id: call.hint("toolCallId"),
                    name: call.hint("name").ok_or_else(missing)?,
                    arguments: call.text(&["arguments"]).unwrap_or_default(),
                    awaits_result: true,
                });
            }
            Message::new(Role::Assistant, blocks)
        }
        // A command that the user ran with `!`.
        "tool.user_requested" => {
            let command = data.object("arguments").ok().flatten().and_then(|it| it.hint("command"));
            let command = command.or_else(|| data.hint("toolName")).unwrap_or_default();
            Message::new(Role::User, vec![Block::Text(format!("! {command}"))])
        }
        "tool.execution_complete" => {
            let text_of = |key, field| match data.object(key) {
                Ok(holder) => holder?.text(&[field]),
                Err(_) => data.text(&[key]),
            };
            let output = [text_of("result", "content"), text_of("error", "message")];
            let output = output.into_iter().flatten().collect::<Vec<_>>().join("\n");
            let in_output = exit_code_in(&output);
            let beside = data.object("shellExecution")?.and_then(|shell| shell.get("exitCode").ok()?);
            let failed =
                data.get::<bool>("success")? == Some(false) || beside.or(in_output).is_some_and(|it| it != 0);
            let output = with_exit_code(beside.filter(|_| in_output.is_none()), output);
            if data.is_true("isUserRequested") {
                notice(&output)
            } else {
                Message::new(Role::Tool, vec![Block::plain_result(data.hint("toolCallId"), output, failed)])
            }
        }
        "system.notification" => {
            let text = data.hint("content").unwrap_or_default();
            notice(wrappers::inner(&text, "system_notification").unwrap_or(&text))
        }
        // In autopilot, the closing answer is only in this event and in a call's arguments.
        "session.task_complete" => Message::new(Role::Assistant, Block::read_all(data, "summary")?),
        "abort" => notice(INTERRUPTED),
        "session.error" => notice(&api_error_notice(data.hint("message"))),
        _ => return Ok(None),
    }))
}

/// Reads a `user.message`. The harness also sends these in the user's place (a skill's text, a nudge, another
/// agent's words), and those are dropped or get the role `system`.
fn read_prompt(data: &Object<'_>, is_subagent: bool) -> Result<Message> {
    let source = data.hint("source").unwrap_or_default();
    if source.starts_with("skill") || data.is_true("isAutopilotContinuation") {
        return Ok(Message::new(Role::System, Vec::new()));
    }
    let is_request = matches!(&*source, "" | "user") || is_subagent && source.starts_with("agent");
    let mut blocks = Block::read_all(data, "content")?;
    blocks.extend(
        data.objects("attachments")?.iter().map(|it| file_attachment(it.text(&["displayName", "path"]))),
    );
    Ok(Message::new(if is_request { Role::User } else { Role::System }, blocks))
}

/// The exit code at the end of a shell's output, as in `<shellId: 6 completed with exit code 1>` or `<exited
/// with exit code 1>`.
fn exit_code_in(output: &str) -> Option<i64> {
    static LAST_LINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<[^<>]* with exit code (-?\d+)>$").expect("a valid pattern"));
    LAST_LINE.captures(output.trim_end().lines().next_back()?)?[1].parse().ok()
}
