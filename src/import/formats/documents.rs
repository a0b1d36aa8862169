//! Formats in which one record is a whole session.

use serde_json::value::RawValue;

use super::{Output, chat_exports, gemini, opencode};
use crate::{
    error::Result,
    model::Role,
    transcript::{
        Block, Message, Trajectory,
        json::{self, Object},
        wrappers,
    },
};

/// Bounds the recursion; real runs nest a few levels.
const DEEPEST_SUBAGENT: usize = 16;

type Read = fn(&Object<'_>, &RawValue, &mut Output) -> Result<()>;

pub(super) fn reader_for(record: &Object<'_>) -> Option<Read> {
    let is_list = |key| record.raw(key).is_some_and(|value| value.get().starts_with('['));
    Some(if record.has("mapping") && ["current_node", "create_time"].iter().any(|key| record.has(key)) {
        |chat, _, out| chat_exports::chatgpt(chat, out)
    } else if is_list("chat_messages") {
        |chat, _, out| chat_exports::claude_ai(chat, out)
    } else if record.hint("schema_version").is_some_and(|version| version.starts_with("ATIF")) {
        |run, whole, out| atif(run, whole, 0, out)
    } else if is_list("trajectory") && (record.has("history") || record.has("info")) {
        |_, whole, out| swe_agent(whole, out)
    } else if opencode::recognizes(record) {
        |export, _, out| opencode::read(export, out)
    } else if gemini::recognizes(record) {
        return None;
    } else if is_list("turns") || is_list("messages") {
        |chat, _, out| conversation(chat, out)
    } else {
        return None;
    })
}

/// The body of `PUT /sessions/{id}`, or of a request to a provider.
fn conversation(chat: &Object<'_>, out: &mut Output) -> Result<()> {
    out.session.id = chat.text(&["session_id", "conversation_id", "id"]);
    out.session.title = chat.hint("title");
    for (key, value) in chat.object("metadata")?.iter().flat_map(Object::fields) {
        out.note(key, Some(json::to_text(value)));
    }
    out.note("source", Some("messages".into()));
    out.say(Role::System, Block::read_all(chat, "system")?, None);
    let key = if chat.raw("turns").is_some_and(|turns| turns.get().starts_with('[')) {
        "turns"
    } else {
        "messages"
    };
    for (at, value) in chat.get::<Vec<&RawValue>>(key)?.into_iter().flatten().enumerate() {
        match Message::read(value, format!("{key}[{at}]")) {
            Ok(message) => out.push_whole(message),
            Err(error) => out.problem(error.detail),
        }
    }
    Ok(())
}

fn atif(run: &Object<'_>, whole: &RawValue, depth: usize, out: &mut Output) -> Result<()> {
    // Subagents may share their parent's session id.
    let id = run.text(if depth == 0 {
        &["session_id", "trajectory_id"]
    } else {
        &["trajectory_id", "session_id"]
    });
    out.session.id = id.clone();
    out.note("source", Some("atif".into()));
    for (mut message, step) in
        Trajectory::read(whole, run.path())?.steps.into_iter().zip(run.objects("steps")?)
    {
        if message.role == Role::User && step.is_true("is_copied_context") {
            message.role = Role::System;
        }
        out.push(message);
    }
    let subagents: Vec<&RawValue> = run.get("subagent_trajectories")?.unwrap_or_default();
    for (at, subagent) in subagents.into_iter().enumerate().filter(|_| depth < DEEPEST_SUBAGENT) {
        out.end_session(true);
        out.note_spawner(id.clone());
        let path = run.path_of(&format!("subagent_trajectories[{at}]"));
        atif(&Object::parse(subagent, path)?, subagent, depth + 1, out)?;
    }
    Ok(())
}

fn swe_agent(whole: &RawValue, out: &mut Output) -> Result<()> {
    let run = Trajectory::read(whole, "")?;
    out.note("source", Some("swe-agent".into()));
    // The harness sets the issue into a page of its own instructions.
    let under_heading = || Some(run.query.split_once("\nISSUE:\n")?.1.rsplit_once("\nINSTRUCTIONS:\n")?.0);
    let issue = wrappers::inner(&run.query, "pr_description").or_else(under_heading).unwrap_or(&run.query);
    out.say(Role::User, vec![Block::Text(issue.trim().into())], None);
    run.steps.into_iter().for_each(|step| out.push(step));
    Ok(())
}
