//! The routes of stored sessions.

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Router, Shared,
    access::AccessScope,
    input::{Input, PathId},
    limits::page,
    spec::TurnInput,
};
use crate::{
    align::Policy,
    error::{Code, Error, Result},
    llm::Usage,
    model::{EngineName, Identity, NumberedTurn, Owner, SessionId, UserId},
    sessions::{SessionEntry, SessionRow, SessionWrite, TopicRow, Written},
    store::{Metadata, Status},
    summarize::Rewrite,
};

pub(super) fn routes() -> Router {
    Router::new()
        .routes(routes!(put_session, get_session, delete_session))
        .routes(routes!(append_turns, list_turns))
        .routes(routes!(summarize_session, get_summary))
        .routes(routes!(get_markdown))
        .routes(routes!(get_topics))
        .routes(routes!(complete_id))
        .routes(routes!(delete_user))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({
    "title": "Login timeouts",
    "metadata": {"project": "shop"},
    "turns": [
        {"role": "user", "content": "Logins time out since Tuesday's deploy. Can you find out why?"},
        {"role": "assistant", "content": "The pool in src/db.rs held 2 connections. I raised it to 20, and logins work again."},
    ],
}))]
struct PutSession {
    #[schema(value_type = Vec<TurnInput>)]
    turns: Vec<Box<RawValue>>,
    /// Keeps the turns before this index, so that a long session can be replaced in parts. A gap is 409.
    start_index: Option<usize>,
    /// Kept if absent.
    title: Option<String>,
    /// Kept if absent.
    #[schema(value_type = Option<HashMap<String, String>>)]
    metadata: Option<Metadata>,
    /// The engine that summarizes this change in the background. Default: the server's.
    engine: Option<EngineName>,
}

/// Store a session
///
/// Replaces its turns. The same turns change nothing, and more of them are an append. Text that it removes
/// leaves the summary at once, and the disk as after a delete.
#[utoipa::path(put, path = "/sessions/{id}", tag = "Sessions", request_body = PutSession,
    responses((status = 200, description = "The session is on disk", body = Written)))]
async fn put_session(
    State(app): Shared,
    identity: Identity,
    PathId(id): PathId<SessionId>,
    Input(PutSession { turns, start_index, title, metadata, engine }): Input<PutSession>,
) -> Result<Json<Written>> {
    let policy = Policy::Replace { start: start_index.unwrap_or(0), has_more: false };
    let write = SessionWrite { turns, policy, title, metadata, engine };
    app.sessions.write(&identity.owner, id, write).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"turns": [{"role": "user", "content": "Please add a test for the pool size."}]}))]
struct AppendTurns {
    #[schema(value_type = Vec<TurnInput>)]
    turns: Vec<Box<RawValue>>,
    /// The index of the first turn sent. It makes a retry harmless; a gap or other content is 409.
    start_index: Option<usize>,
    /// The engine that summarizes this change in the background. Default: the server's.
    engine: Option<EngineName>,
}

/// Append turns, creating the session if need be
#[utoipa::path(post, path = "/sessions/{id}/turns", tag = "Sessions", request_body = AppendTurns,
    responses((status = 200, description = "The turns are on disk", body = Written)))]
async fn append_turns(
    State(app): Shared,
    identity: Identity,
    PathId(id): PathId<SessionId>,
    Input(AppendTurns { turns, start_index, engine }): Input<AppendTurns>,
) -> Result<Json<Written>> {
    let write = SessionWrite {
        turns,
        policy: Policy::Append { start: start_index },
        title: None,
        metadata: None,
        engine,
    };
    app.sessions.write(&identity.owner, id, write).await.map(Json)
}

/// One session's entry
#[utoipa::path(get, path = "/sessions/{id}", tag = "Sessions",
    responses((status = 200, description = "The entry", body = SessionEntry)))]
async fn get_session(
    State(app): Shared,
    identity: Identity,
    PathId(id): PathId<SessionId>,
) -> Result<Json<SessionEntry>> {
    app.sessions.described(&identity.owner, &id).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct CompleteId {
    /// A session's, an item's or a node's id, in which a beginning may stand for the session's.
    #[param(example = "s")]
    id: String,
}

#[derive(Serialize, ToSchema)]
struct CompletedId {
    /// As it was sent, if no session's id begins so.
    id: String,
    /// For people to type: at present, no other session's id begins with it.
    short_id: String,
}

/// Complete the beginning of a session's id
///
/// If several begin so, the 400 names some. The other routes take only whole ids.
#[utoipa::path(get, path = "/complete_id", tag = "Sessions", params(CompleteId),
    responses((status = 200, description = "The id, whole and short", body = CompletedId)))]
async fn complete_id(
    State(app): Shared,
    Identity { owner, .. }: Identity,
    Input(CompleteId { id }): Input<CompleteId>,
) -> Result<Json<CompletedId>> {
    let id = app.store.complete_id(&owner, &id).await?;
    Ok(Json(CompletedId { short_id: app.store.short_id(&owner, &id).await?.to_owned(), id }))
}

/// Delete a session
///
/// Removes its turns, summaries, memory, runs, jobs and index entries, and those of its subagents.
#[utoipa::path(delete, path = "/sessions/{id}", tag = "Sessions", responses((status = 204, description = "It is gone")))]
async fn delete_session(
    State(app): Shared,
    identity: Identity,
    PathId(id): PathId<SessionId>,
) -> Result<StatusCode> {
    app.store.delete_session(&identity.owner, &id).await.map(|()| StatusCode::NO_CONTENT)
}

/// Erase a user
///
/// Removes all that this user of the tenant has stored: sessions, memories, runs and audit rows. The caller is
/// that user, or holds a key for the whole tenant.
#[utoipa::path(delete, path = "/users/{id}", tag = "Sessions", responses((status = 204, description = "It is gone")))]
async fn delete_user(
    State(app): Shared,
    caller: AccessScope,
    PathId(user): PathId<UserId>,
) -> Result<StatusCode> {
    let own = &caller.identity.owner;
    if user != *own.user() && !caller.has_tenant_key {
        return Err(Error::new(Code::Forbidden, "erasing another user needs a key for the whole tenant"));
    }
    app.store.delete_user(&Owner::new(own.tenant().clone(), user)).await.map(|()| StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ListTurns {
    /// The first turn. Default 0.
    span_start: Option<usize>,
    /// The last turn, inclusive. Default: the session's last.
    span_end: Option<usize>,
    /// Add each turn's `parts`.
    parts: Option<bool>,
    /// Default 50, at most 1000.
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct TurnList {
    turns: Vec<NumberedTurn>,
    next_cursor: Option<String>,
}

/// Read a session's turns, whole
#[utoipa::path(get, path = "/sessions/{id}/turns", tag = "Sessions", params(ListTurns),
    responses((status = 200, description = "One page", body = TurnList)))]
async fn list_turns(
    State(app): Shared,
    identity: Identity,
    PathId(id): PathId<SessionId>,
    Input(list): Input<ListTurns>,
) -> Result<Json<TurnList>> {
    let (first, last) = (list.span_start.unwrap_or(0), list.span_end.unwrap_or(usize::MAX));
    if first > last {
        return Err(Error::invalid("`span_start` must not be after `span_end`"));
    }
    let page = page(list.limit, list.cursor)?;
    let (mut turns, next_cursor) = app.sessions.turns(&identity.owner, &id, first..=last, &page).await?;
    if list.parts == Some(true) {
        turns.iter_mut().for_each(NumberedTurn::show_parts);
    }
    Ok(Json(TurnList { turns, next_cursor }))
}

/// A whole session as Markdown
///
/// It opens with the title and the card. Calls and results are folded.
#[utoipa::path(get, path = "/sessions/{id}/markdown", tag = "Sessions",
    responses((status = 200, description = "The document", body = String, content_type = "text/markdown")))]
async fn get_markdown(
    State(app): Shared,
    identity: Identity,
    PathId(id): PathId<SessionId>,
) -> Result<impl IntoResponse> {
    let document = app.sessions.markdown(&identity.owner, &id).await?;
    Ok(([(header::CONTENT_TYPE, "text/markdown; charset=utf-8")], Body::from_stream(document)))
}

summarizing_request! {
    #[schema(example = json!({"force": false}))]
    struct SummaryRequest {
        /// Write every topic anew, even if the summary is up to date.
        force: Option<bool>,
    }
}

#[derive(Serialize, ToSchema)]
struct FreshSummary {
    #[serde(flatten)]
    row: SessionRow,
    /// What this request spent.
    usage: Usage,
}

/// Bring a session's summary up to date now
///
/// Settled topics are kept, unless `force` is set or the request names an engine, prompt, focus or
/// language other than the one they were written with.
#[utoipa::path(post, path = "/sessions/{id}/summary", tag = "Sessions", request_body = Option<SummaryRequest>,
    responses((status = 200, description = "The summary", body = FreshSummary)))]
async fn summarize_session(
    State(app): Shared,
    identity: Identity,
    PathId(id): PathId<SessionId>,
    Input(request): Input<SummaryRequest>,
) -> Result<Json<FreshSummary>> {
    let (sessions, options) = (&app.sessions, request.options());
    let rewrite = match request.force {
        Some(true) => Rewrite::Always,
        _ if options == Default::default() => Rewrite::Never,
        _ => Rewrite::IfOtherStyle,
    };
    let usage = sessions.summarize(identity.clone().or_in(id.clone()), options, id.item(), rewrite).await?;
    Ok(Json(FreshSummary { row: sessions.row(&identity.owner, &id).await?, usage }))
}

/// A session's summary as it stands
#[utoipa::path(get, path = "/sessions/{id}/summary", tag = "Sessions",
    responses((status = 200, description = "The summary", body = SessionRow)))]
pub async fn get_summary(
    State(app): Shared,
    identity: Identity,
    PathId(id): PathId<SessionId>,
) -> Result<Json<SessionRow>> {
    app.sessions.row(&identity.owner, &id).await.map(Json)
}

#[derive(Serialize, ToSchema)]
struct ChatTopics {
    tldr: Option<String>,
    topics: Vec<TopicRow>,
    status: Status,
    error: Option<Error>,
}

/// A session's TL;DR and topics, for dashboards
#[utoipa::path(get, path = "/api/chats/{id}/topics", tag = "Sessions",
    responses((status = 200, description = "The topics", body = ChatTopics)))]
async fn get_topics(
    State(app): Shared,
    identity: Identity,
    PathId(id): PathId<SessionId>,
) -> Result<Json<ChatTopics>> {
    let SessionRow { tldr, topics, status, error, .. } = app.sessions.row(&identity.owner, &id).await?;
    Ok(Json(ChatTopics { tldr, topics, status, error }))
}
