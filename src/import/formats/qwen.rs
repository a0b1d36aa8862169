//! Reading Qwen Code's chats: lines like Claude Code's, with messages in Gemini's format.

use super::{Output, branches::Branches, output::rollback_notice};
use crate::{
    error::{Error, Result},
    model::{NoteKind, Role, Time},
    transcript::{Block, Message, json::Object, usage},
};

const IGNORED_KINDS: &[&str] =
    &["ui_telemetry", "slash_command", "at_command", "attribution_snapshot", "rewind"];

pub(super) fn recognizes(line: &Object<'_>) -> bool {
    let has_parts = || line.object("message").ok().flatten().is_some_and(|message| message.has("parts"));
    line.has("sessionId") && (line.has("systemPayload") || has_parts())
}

/// The reader of one Qwen Code chat.
#[derive(Default)]
pub(super) struct Log {
    branches: Branches,
}

impl Log {
    pub fn read(&mut self, line: &Object<'_>, out: &mut Output) -> Result<()> {
        read_session_info(line, out);
        let time = line.get("timestamp").ok().flatten();
        let prompts_before = out.session.prompt_count;
        out.add_charge(
            ("qwen-code", line.hint("uuid"), time),
            time,
            line.hint("model"),
            usage::qwen(&line.value("usageMetadata")),
        );
        let subtype = line.hint("subtype").unwrap_or_default();
        if subtype == "rewind" {
            let taken_back = self.branches.go_to(line.hint("parentUuid").as_deref());
            if taken_back > 0 {
                out.push(rollback_notice(taken_back, time));
            }
        }
        let outcome = read_line(line, &subtype, time, out);
        self.branches.add(line.hint("uuid"), out.session.prompt_count > prompts_before);
        outcome
    }
}

fn read_session_info(line: &Object<'_>, out: &mut Output) {
    if out.session.id.is_none() {
        // A subagent's lines carry its parent's session id.
        let agent = line.hint("agentId").filter(|_| line.is_true("isSidechain"));
        out.mark_subagent_of(agent.as_ref().and(line.hint("sessionId")));
        out.session.id = agent.map(|agent| format!("agent-{agent}")).or(line.hint("sessionId"));
    }
    out.add_folder(line.hint("cwd"));
    out.set_branch(line.hint("gitBranch"));
    out.set_model(line.hint("model"));
}

fn read_line(line: &Object<'_>, subtype: &str, time: Option<Time>, out: &mut Output) -> Result<()> {
    let payload = line.object("systemPayload")?;
    let payload_text = |key| payload.as_ref().and_then(|payload| payload.hint(key));
    let blocks = || {
        let message = line.object("message")?.ok_or_else(|| Error::invalid("`message` is missing"))?;
        Block::read_gemini(&message, "parts")
    };
    match (line.hint("type").unwrap_or_default().as_str(), subtype) {
        ("user", _) => {
            let role =
                if matches!(subtype, "" | "mid_turn_user_message") { Role::User } else { Role::System };
            let shown = payload_text("displayText").map(|text| Ok(vec![Block::Text(text)]));
            out.push_blocks(role, shown.unwrap_or_else(blocks)?, time);
        }
        ("assistant", _) if line.has("message") => out.push_blocks(Role::Assistant, blocks()?, time),
        ("tool_result", _) => {
            let status = line.object("toolCallResult")?.and_then(|result| result.hint("status"));
            for mut block in blocks()? {
                if let Block::Result { content, failed, .. } = &mut block {
                    *failed |= matches!(status.as_deref(), Some("error" | "cancelled"))
                        || content.first().and_then(exit_code).is_some_and(|code| code != 0);
                }
                out.push_blocks(Role::Tool, vec![block], time);
            }
        }
        ("system", "custom_title") => out.session.title = payload_text("customTitle"),
        ("system", "chat_compression") => {
            let history = payload.map(|payload| payload.objects("compressedHistory")).transpose()?;
            if let Some(first) = history.unwrap_or_default().first() {
                let summary = Message::new(Role::User, Block::read_gemini(first, "parts")?).words();
                out.add_note(NoteKind::Compaction, &summary.unwrap_or_default());
            }
        }
        ("system", _) => out.skip_kind(subtype, IGNORED_KINDS),
        (kind, _) => out.skip_kind(kind, &["assistant"]),
    }
    Ok(())
}

/// The exit code in the shell tool's report, which opens with the command and gives the code after the
/// output.
fn exit_code(block: &Block) -> Option<i64> {
    let Block::Text(text) = block else { return None };
    let (_, rest) = text.strip_prefix("Command: ")?.rsplit_once("\nExit Code: ")?;
    rest.lines().next()?.parse().ok()
}
