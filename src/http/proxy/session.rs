//! Which session a request belongs to.

use axum::http::HeaderMap;
use serde_json::Value;

use super::request::Asked;
use crate::{
    app::App,
    error::Result,
    model::{Digest, Identity, Role, SessionId},
    store::Metadata,
    text::head,
    transcript::Message,
};

/// Enough to tell openings apart, with their lengths.
const OPENING_CHARS: usize = 2000;
const MOST_OPENING_MESSAGES: usize = 16;

pub(super) struct Named {
    pub session: SessionId,
    pub metadata: Metadata,
}

/// `None` for what a harness asks beside its conversation, such as a title.
pub(super) async fn of(
    app: &App,
    caller: &Identity,
    headers: &HeaderMap,
    asked: &Asked,
) -> Result<Option<Named>> {
    let header = |names: &[&str]| {
        names.iter().find_map(|name| headers.get(*name)?.to_str().ok().filter(|value| !value.is_empty()))
    };
    let (source, own, parent) = if let Some(session) = header(&["x-claude-code-session-id"]) {
        let of_agent = |name| header(&[name]).map(|agent| format!("{session}-agent-{agent}"));
        let own = of_agent("x-claude-code-agent-id");
        let parent =
            own.as_ref().map(|_| of_agent("x-claude-code-parent-agent-id").unwrap_or(session.into()));
        ("claude-code", Some(own.unwrap_or(session.into())), parent)
    } else if let Some(thread) = header(&["thread-id", "thread_id", "session-id", "session_id"]) {
        let root = header(&["session-id", "session_id"]).unwrap_or(thread);
        let own = header(&["x-openai-subagent"])
            .filter(|_| root == thread)
            .map_or(thread.into(), |kind| format!("{thread}-{kind}"));
        ("codex", Some(own.clone()), (own != root).then(|| root.into()))
    } else {
        ("proxy", None, None)
    };
    let session = match (&caller.session, own) {
        (Some(given), _) => given.clone(),
        (None, Some(own)) => SessionId::likeness_of(&own),
        (None, None) => by_opening(app, asked),
    };

    let turn = header(&["x-codex-turn-metadata"]).or(asked.client_metadata["x-codex-turn-metadata"].as_str());
    let turn: Value = turn.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    // Claude Code's conversations have tools, and what it asks on the side is one message without
    // any, perhaps with the start of its answer.
    let is_lone = source == "claude-code"
        && asked.messages.len() <= 2
        && asked.tools.as_ref().is_none_or(|tools| tools.get() == "[]");
    if turn["request_kind"].as_str().is_some_and(|kind| kind != "turn")
        || is_lone
            && (asked.system.is_some()
                || asked.max_tokens == Some(1)
                || app.store.item(&caller.owner, &session.item()).await?.is_some())
    {
        return Ok(None);
    }
    let parent = parent.map(|parent: String| SessionId::likeness_of(&parent).to_string());
    let model = asked.model.as_deref().map(|model| head(model, 200).into());
    let metadata = [("source", Some(source.into())), ("model", model), ("parent_session_id", parent)];
    let metadata = metadata.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
    Ok(Some(Named { session, metadata }))
}

/// By what is said before the first answer. System prompts are left out, since many tell the time.
fn by_opening(app: &App, asked: &Asked) -> SessionId {
    let mut digest = Digest::default();
    for raw in asked.messages.iter().take(MOST_OPENING_MESSAGES) {
        let message = Message::read_somehow(raw);
        match message.role {
            Role::System => {}
            Role::User => {
                let words = message.words().unwrap_or_else(|| raw.get().into());
                let masked = app.summarizing.redactor.masked(head(&words, OPENING_CHARS));
                digest = digest.text(&masked).number(words.len() as i64);
            }
            // A greeting may come first.
            Role::Assistant | Role::Tool if digest == Digest::default() => {}
            Role::Assistant | Role::Tool => break,
        }
    }
    SessionId::likeness_of(&format!("chat-{}", &digest.hex()[..16]))
}
