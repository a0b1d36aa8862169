//! Finding the session that a proxied request belongs to, and recognizing side requests.

use axum::http::HeaderMap;
use serde_json::Value;

use super::{conversations::Claim, request::ConversationRequest, state::Proxy};
use crate::{
    error::{Error, Result},
    llm::claude_code::OWN_SESSION_PREFIX,
    model::{Identity, PARENT_SESSION, Role, SUBAGENT, SessionId},
    store::{DeleteGuard, Metadata},
    text::head,
    transcript::Message,
};

/// The most messages in a side request: a system prompt, an instruction, and the text that it is about or the
/// start of an answer.
const MAX_SIDE_MESSAGES: usize = 3;

/// A request's session.
pub(super) struct RequestSession {
    pub session: SessionId,
    pub metadata: Metadata,
    pub guard: DeleteGuard,
    /// Set if the request has no session id.
    pub claim: Option<Claim>,
}

/// Finds the request's session. `None` for a side request: what a harness asks beside its conversation, such
/// as a title.
pub(super) async fn of(
    proxy: &Proxy,
    caller: &Identity,
    headers: &HeaderMap,
    request: &ConversationRequest,
) -> Result<Option<RequestSession>> {
    let header = |names: &[&str]| {
        names.iter().find_map(|name| headers.get(*name)?.to_str().ok().filter(|value| !value.is_empty()))
    };
    if header(&["x-claude-code-session-id"]).is_some_and(|id| id.starts_with(OWN_SESSION_PREFIX)) {
        return Ok(None);
    }
    let store = &proxy.app.store;
    let owner = &caller.owner;
    let (source, own, parent) = if let Some(session) = header(&["x-claude-code-session-id"]) {
        // A subagent's log names it without its parent, and may have been stored first.
        let id_of = async |agent: Option<&str>| {
            let Some(agent) = agent else { return Ok(session.to_owned()) };
            let logged = format!("agent-{agent}");
            let is_logged = store.knows_session(owner, &SessionId::sanitized(&logged)).await?;
            Ok::<_, Error>(if is_logged { logged } else { format!("{session}-{logged}") })
        };
        let agent = header(&["x-claude-code-agent-id"]);
        let parent = id_of(header(&["x-claude-code-parent-agent-id"])).await?;
        ("claude-code", Some(id_of(agent).await?), agent.map(|_| parent))
    } else if let Some(thread) = header(&["thread-id", "thread_id", "session-id", "session_id"]) {
        let root = header(&["session-id", "session_id"]).unwrap_or(thread);
        let own = header(&["x-openai-subagent"])
            .filter(|_| root == thread)
            .map_or(thread.into(), |kind| format!("{thread}-{kind}"));
        ("codex", Some(own.clone()), (own != root).then(|| root.into()))
    } else {
        ("proxy", None, None)
    };
    let session = caller.session.clone().or(own.as_deref().map(SessionId::sanitized));

    let turn =
        header(&["x-codex-turn-metadata"]).or(request.client_metadata["x-codex-turn-metadata"].as_str());
    let turn: Value = turn.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    // A coding agent's conversation has tools, and what it asks on the side is a message or two without any.
    let is_lone = !request.has_tools() && request.messages.len() <= MAX_SIDE_MESSAGES;
    let has_answer = || {
        request.messages.iter().rev().skip(1).any(|raw| Message::parse_lenient(raw).role == Role::Assistant)
    };
    let is_side_request = match &session {
        _ if turn["request_kind"].as_str().is_some_and(|kind| kind != "turn") => true,
        Some(session) if is_lone && source != "codex" && !has_answer() => {
            header(&["user-agent"]).is_some_and(|agent| agent.starts_with("opencode"))
                || proxy.calibrations.get(owner, session).has_tools
                || source == "claude-code"
                    && (request.system.is_some()
                        || request.max_tokens == Some(1)
                        || store.item(owner, &session.item()).await?.is_some())
        }
        _ => false,
    };
    if is_side_request {
        return Ok(None);
    }
    let (session, claim) = match session {
        Some(session) => (session, None),
        None => proxy
            .conversations
            .claim(owner, request)
            .await
            .map(|claim| (claim.session.clone(), Some(claim)))?,
    };
    // With one `X-Session-Id` on all its requests, a harness's subagents share their parent's session.
    let parent =
        parent.filter(|_| caller.session.is_none()).map(|parent: String| SessionId::sanitized(&parent));
    let metadata = [
        ("source", Some(source.into())),
        ("model", request.model.as_deref().map(|model| head(model, 200).into())),
        (PARENT_SESSION, parent.as_ref().map(SessionId::to_string)),
        (SUBAGENT, parent.as_ref().map(|_| "true".into())),
    ];
    let metadata = metadata.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
    let guard = store.delete_guard(owner, &session, parent).await?;
    Ok(Some(RequestSession { session, metadata, guard, claim }))
}
