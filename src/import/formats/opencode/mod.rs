//! Reading opencode's sessions, from its database or as `opencode export` prints one. A tool part holds both
//! the call and its result.

pub(super) mod database;

use super::{
    Output,
    output::{INTERRUPTED, api_error_notice, with_exit_code},
};
use crate::{
    error::{Error, Result},
    model::{NoteKind, Role},
    transcript::{Block, json::Object, usage},
};

/// Parts that hold no words of the conversation, or repeat what a call has.
const IGNORED_KINDS: &[&str] = &[
    "reasoning",
    "step-start",
    "step-finish",
    "snapshot",
    "patch",
    "agent",
    "subtask",
    "retry",
    "compaction",
];

/// A session's own fields, without its messages.
struct Header {
    id: Option<String>,
    parent: Option<String>,
    folder: Option<String>,
    title: Option<String>,
}

pub(super) fn recognizes(export: &Object<'_>) -> bool {
    let has_opencode_shape =
        |messages: Vec<Object<'_>>| messages.first().is_some_and(|it| it.has("info") && it.has("parts"));
    export.has("info") && export.objects("messages").is_ok_and(has_opencode_shape)
}

pub(super) fn read(export: &Object<'_>, out: &mut Output) -> Result<()> {
    let info = required(export, "info")?;
    let [id, parent, folder, title] = ["id", "parentID", "directory", "title"].map(|key| info.hint(key));
    start_session(Header { id, parent, folder, title }, out);
    for message in export.objects("messages")? {
        required(&message, "info")
            .and_then(|info| read_message(&info, &message.objects("parts")?, false, out))
            .unwrap_or_else(|error| out.report_problem(error.detail));
    }
    Ok(())
}

fn start_session(Header { id, parent, folder, title }: Header, out: &mut Output) {
    out.session.id = id;
    // Until its model has named it, a session is called after the time.
    let is_placeholder =
        |title: &str| ["New session - ", "Child session - "].iter().any(|it| title.starts_with(it));
    out.session.title = title.filter(|title| !is_placeholder(title));
    out.add_metadata("source", Some("opencode".into()));
    out.add_folder(folder);
    out.mark_subagent_of(parent);
}

fn required<'a>(holder: &Object<'a>, key: &str) -> Result<Object<'a>> {
    holder.object(key)?.ok_or_else(|| Error::invalid(format!("`{}` is missing", holder.path_of(key))))
}

/// Reads a message with its parts. `may_grow` marks the last of its session in the database, which opencode
/// may still be writing.
fn read_message(info: &Object<'_>, parts: &[Object<'_>], may_grow: bool, out: &mut Output) -> Result<()> {
    let role = info.hint("role").and_then(|role| Role::read(&role)).unwrap_or(Role::System);
    let time = info.object("time")?.and_then(|time| time.get("created").ok()?);
    out.set_model(info.hint("modelID"));
    // A fork's copy has a new id, but the same time and counts.
    let tokens = usage::opencode(&info.value("tokens"));
    let identity = time
        .map_or_else(|| Err((out.session.id.clone(), out.turn_count())), |time| Ok((time, tokens.prompt())));
    out.add_charge(("opencode", identity), time, info.hint("modelID"), tokens);
    let mut blocks = Vec::new();
    let mut results = Vec::new();
    for part in parts {
        let text = || part.hint("text").unwrap_or_default();
        match part.hint("type").unwrap_or_default().as_str() {
            "text" if info.is_true("summary") => out.add_note(NoteKind::Compaction, &text()),
            "text" if part.is_true("synthetic") || part.is_true("ignored") => {}
            "text" => blocks.push(Block::Text(text())),
            "file" => blocks.push(super::chat_exports::file_attachment(part.hint("filename"))),
            "tool" => {
                let id = part.hint("callID");
                let state = required(part, "state")?;
                // Its arguments are still arriving.
                if may_grow && state.hint("status").as_deref() == Some("pending") {
                    break;
                }
                let name = part.hint("tool").unwrap_or_default();
                let arguments = state.text(&["input"]).unwrap_or_default();
                blocks.push(Block::Call { id: id.clone(), name, arguments, awaits_result: true });
                results.push(read_result(&state, id)?);
            }
            kind => out.skip_kind(kind, IGNORED_KINDS),
        }
    }
    out.push_blocks(role, blocks, time);
    // Results are stored in their calls' order, so those behind a running call wait for it.
    let ready = results.into_iter().take_while(|result| result.is_some() || !may_grow);
    ready.flatten().for_each(|result| out.push_blocks(Role::Tool, vec![result], time));
    match info.object("error").ok().flatten() {
        Some(error) if error.hint("name").as_deref() == Some("MessageAbortedError") => {
            out.push_notice(INTERRUPTED, time);
        }
        Some(error) => {
            let message = error.object("data").ok().flatten().and_then(|data| data.hint("message"));
            out.push_notice(&api_error_notice(message.or(error.hint("name"))), time);
        }
        None => {}
    }
    Ok(())
}

fn read_result(state: &Object<'_>, call_id: Option<String>) -> Result<Option<Block>> {
    let exit_code = state.object("metadata")?.and_then(|metadata| metadata.get::<i64>("exit").ok()?);
    let failed = state.has("error") || exit_code.is_some_and(|code| code != 0);
    let output = state.text(&["output", "error"]);
    Ok(output.map(|output| Block::plain_result(call_id, with_exit_code(exit_code, output), failed)))
}
