//! What `opencode export` prints: one session, whose tool parts hold both the call and its result.

use super::Output;
use crate::{
    error::{Error, Result},
    model::{NoteKind, Role},
    transcript::{Block, json::Object},
};

pub(super) fn recognizes(export: &Object<'_>) -> bool {
    let is_its =
        |messages: Vec<Object<'_>>| messages.first().is_some_and(|it| it.has("info") && it.has("parts"));
    export.has("info") && export.objects("messages").is_ok_and(is_its)
}

pub(super) fn read(export: &Object<'_>, out: &mut Output) -> Result<()> {
    let info = required(export, "info")?;
    out.session.id = info.hint("id");
    // Until its model has named it, a session is called after the time.
    let is_stock =
        |title: &str| ["New session - ", "Child session - "].iter().any(|it| title.starts_with(it));
    out.session.title = info.hint("title").filter(|title| !is_stock(title));
    out.note("source", Some("opencode".into()));
    out.note_folder(info.hint("directory"));
    out.note_spawner(info.hint("parentID"));
    for message in export.objects("messages")? {
        read_message(&message, out).unwrap_or_else(|error| out.problem(error.detail));
    }
    Ok(())
}

fn required<'a>(holder: &Object<'a>, key: &str) -> Result<Object<'a>> {
    holder.object(key)?.ok_or_else(|| Error::invalid(format!("`{}` is missing", holder.path_of(key))))
}

fn read_message(message: &Object<'_>, out: &mut Output) -> Result<()> {
    let info = required(message, "info")?;
    let role = info.hint("role").and_then(|role| Role::read(&role)).unwrap_or(Role::System);
    let time = info.object("time")?.and_then(|time| time.get("created").ok()?);
    let (mut said, mut results) = (Vec::new(), Vec::new());
    for part in message.objects("parts")? {
        let text = || part.hint("text").unwrap_or_default();
        match part.hint("type").as_deref() {
            Some("text") if info.is_true("summary") => out.agent_wrote(NoteKind::Compaction, &text()),
            Some("text") if !part.is_true("synthetic") && !part.is_true("ignored") => {
                said.push(Block::Text(text()))
            }
            Some("file") => said.push(super::chat_exports::file(part.hint("filename"))),
            Some("tool") => {
                let (id, state) = (part.hint("callID"), required(&part, "state")?);
                let (name, arguments) =
                    (part.hint("tool").unwrap_or_default(), state.text(&["input"]).unwrap_or_default());
                said.push(Block::Call { id: id.clone(), name, arguments, awaits_result: true });
                let exit = state.object("metadata")?.and_then(|metadata| metadata.get::<i64>("exit").ok()?);
                let failed = state.has("error") || exit.is_some_and(|code| code != 0);
                results.extend(
                    state.text(&["output", "error"]).map(|output| Block::plain_result(id, output, failed)),
                );
            }
            _ => {}
        }
    }
    out.say(role, said, time);
    results.into_iter().for_each(|result| out.say(Role::Tool, vec![result], time));
    Ok(())
}
