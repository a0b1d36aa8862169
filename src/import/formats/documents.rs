//! Formats in which one JSON record is a whole session: lists of messages, ATIF and SWE-agent trajectories,
//! and the choice of a reader for chat exports.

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

/// How deep subagents are followed, which bounds the recursion. Real runs nest a few levels.
const MAX_SUBAGENT_DEPTH: usize = 16;

type ReadDocument = fn(&Object<'_>, &RawValue, &mut Output) -> Result<()>;

pub(super) fn reader_for(record: &Object<'_>) -> Option<ReadDocument> {
    let is_list = |key| record.raw(key).is_some_and(|value| value.get().starts_with('['));
    Some(if record.has("mapping") && ["current_node", "create_time"].iter().any(|key| record.has(key)) {
        |chat, _, out| chat_exports::read_chatgpt(chat, out)
    } else if is_list("chat_messages") {
        |chat, _, out| chat_exports::read_claude_ai(chat, out)
    } else if record.hint("schema_version").is_some_and(|version| version.starts_with("ATIF")) {
        |run, raw, out| read_atif(run, raw, 0, out)
    } else if is_list("trajectory") && (record.has("history") || record.has("info")) {
        |_, raw, out| read_swe_agent(raw, out)
    } else if opencode::recognizes(record) {
        |export, _, out| opencode::read(export, out)
    } else if gemini::recognizes(record) {
        return None;
    } else if is_list("turns") || is_list("messages") {
        |chat, _, out| read_conversation(chat, out)
    } else {
        return None;
    })
}

/// Reads the body of `PUT /sessions/{id}`, or of a request to a provider.
fn read_conversation(chat: &Object<'_>, out: &mut Output) -> Result<()> {
    out.session.id = chat.text(&["session_id", "conversation_id", "id"]);
    out.session.title = chat.hint("title");
    for (key, value) in chat.object("metadata")?.iter().flat_map(Object::fields) {
        out.add_metadata(key, Some(json::to_text(value)));
    }
    out.add_metadata("source", Some("messages".into()));
    out.push_blocks(Role::System, Block::read_all(chat, "system")?, None);
    let key = if chat.raw("turns").is_some_and(|turns| turns.get().starts_with('[')) {
        "turns"
    } else {
        "messages"
    };
    for (at, value) in chat.get::<Vec<&RawValue>>(key)?.into_iter().flatten().enumerate() {
        match Message::read(value, format!("{key}[{at}]")) {
            Ok(message) => out.push_counting_empty(message),
            Err(error) => out.report_problem(error.detail),
        }
    }
    Ok(())
}

fn read_atif(run: &Object<'_>, raw: &RawValue, depth: usize, out: &mut Output) -> Result<()> {
    // Subagents may share their parent's session id.
    let id = run.text(if depth == 0 {
        &["session_id", "trajectory_id"]
    } else {
        &["trajectory_id", "session_id"]
    });
    out.session.id = id.clone();
    out.add_metadata("source", Some("atif".into()));
    for (mut message, step) in Trajectory::read(raw, run.path())?.steps.into_iter().zip(run.objects("steps")?)
    {
        if message.role == Role::User && step.is_true("is_copied_context") {
            message.role = Role::System;
        }
        out.push(message);
    }
    let subagents: Vec<&RawValue> = run.get("subagent_trajectories")?.unwrap_or_default();
    for (at, subagent) in subagents.into_iter().enumerate().filter(|_| depth < MAX_SUBAGENT_DEPTH) {
        out.end_session(true);
        out.mark_subagent_of(id.clone());
        let path = run.path_of(&format!("subagent_trajectories[{at}]"));
        read_atif(&Object::parse(subagent, path)?, subagent, depth + 1, out)?;
    }
    Ok(())
}

fn read_swe_agent(raw: &RawValue, out: &mut Output) -> Result<()> {
    let run = Trajectory::read(raw, "")?;
    out.add_metadata("source", Some("swe-agent".into()));
    // The harness sets the issue into a page of its own instructions.
    let under_heading = || {
        let (_, rest) = run.query.split_once("\nISSUE:\n")?;
        rest.rsplit_once("\nINSTRUCTIONS:\n").map(|(issue, _)| issue)
    };
    let issue = wrappers::inner(&run.query, "pr_description").or_else(under_heading).unwrap_or(&run.query);
    out.push_blocks(Role::User, vec![Block::Text(issue.trim().into())], None);
    run.steps.into_iter().for_each(|step| out.push(step));
    Ok(())
}
