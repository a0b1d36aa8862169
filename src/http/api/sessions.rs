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
    /// Keeps the turns before this index, so that a long session can be replaced in parts. An index past the
    /// end is a 409.
    start_index: Option<usize>,
    /// If absent, the stored title is kept.
    title: Option<String>,
    /// If absent, the stored metadata is kept. Briefings and `--project PATH` select by its `repository`.
    #[schema(value_type = Option<HashMap<String, String>>)]
    metadata: Option<Metadata>,
    /// The engine that summarizes this change in the background. Default: the server's.
    engine: Option<EngineName>,
}

/// Store a session
///
/// Replaces the session's turns. Sending the same turns changes nothing, and sending them with more at the
/// end appends those. The session is summarized in the background once it has been idle for
/// `RECAP_SUMMARIZE_AFTER`.
///
/// A request that removes turns also removes the TL;DR and the topics that covered them, until the next
/// summary, and the notes that were imported from the agent's log. Removed text leaves the disk as it does
/// after a delete. The session's memory and runs keep their own copies of the turns.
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
    /// The index of the first turn sent, which makes a retry safe. It is a 409 if this leaves a gap, or if
    /// different turns are stored there.
    start_index: Option<usize>,
    /// The engine that summarizes this change in the background. Default: the server's.
    engine: Option<EngineName>,
}

/// Append turns, and create the session if it does not exist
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

/// Get a session's entry
///
/// `spend` has the tokens that the agent's provider reported, in a log or through the proxy. It is null if
/// none were reported, as in Cursor's logs, or in Copilot CLI's before it has shut down. It does not include
/// subagents. Each answer counts once, even if a resumed log copies it or the proxy has also seen it. What
/// recap's own model spent is called `usage` instead.
///
/// `cost_usd` uses the standard list price for each answer's model and day, from the
/// [genai-prices](https://github.com/pydantic/genai-prices) table in this release. It is not what a
/// subscription plan bills. It leaves out the `unpriced_models`, and is null if no model has a price.
///
/// `saved_tokens` and `saved_usd` are the proxy's estimate, compared with sending each request in full. The
/// estimate includes cache prices, so it can be negative: each new summary must be written to the prompt
/// cache.
#[utoipa::path(get, path = "/sessions/{id}", tag = "Sessions",
    responses((status = 200, description = "The entry", body = SessionEntry)))]
async fn get_session(
    State(app): Shared,
    identity: Identity,
    PathId(id): PathId<SessionId>,
) -> Result<Json<SessionEntry>> {
    app.sessions.session_entry(&identity.owner, &id).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct CompleteId {
    /// A session, item or node id, in which the session's id may be cut to a prefix.
    #[param(example = "s")]
    id: String,
}

#[derive(Serialize, ToSchema)]
struct CompletedId {
    /// The full id, or the id as it was sent if no session's id has that prefix.
    id: String,
    /// A short form to type. No other session's id starts with it at present.
    short_id: String,
}

/// Expand a prefix to a full session id
///
/// If several ids have the prefix, the response is a 400 that names some of them. The other routes accept
/// only full ids.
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
/// Removes the turns, summaries, memory, runs, jobs and index entries of the session and of its subagents. At
/// once, no search or spelling correction finds them. The time that a delete takes depends on the size of the
/// session.
///
/// A sweep then removes the text from the disk. A service sweeps every 5 s and when it stops. Without a
/// service each command sweeps, but a hook does not make its agent wait for that.
///
/// - The SQLite file and its WAL are cleared by the next sweep. A long read, such as an index rebuild or a
///   backup, delays this until the read ends. The file does not shrink, but its free pages are reused.
/// - Each running replica clears its index within a minute, for an owner with up to a million turns. It
///   merges the affected segments in the background, while searches and writes continue. A stopped replica
///   does this when it starts.
/// - PostgreSQL keeps the text until `VACUUM` reuses the space.
///
/// Hooks, `--watch` and requests in progress do not bring the session back. If a client continues the
/// conversation through the proxy or with `record`, only its new turns are stored. The summary that the agent
/// then gets still covers the deleted turns. recap keeps that summary to send it again, but no search finds
/// it. `recap import PATH`, a restore, a `PUT` and a `/compact` without `record` do bring the turns back.
///
/// Some traces remain. The session's id stays in the audit rows, and in a list that stops hooks from
/// importing it again. An id whose delete returned 404 is also added to that list. The list keeps hashes of
/// the agent and tool turns among the session's last eight turns, until the user is erased. Backups are not
/// changed.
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
/// Removes everything that this user of the tenant has stored: sessions, memories, runs and audit rows. The
/// user's keys stay valid. The caller must be that user, or hold a key for the whole tenant.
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

/// Read a session's turns in full
///
/// A page ends before its `limit` once it has 16 MiB of text. Read on until `next_cursor` is null.
///
/// A turn's `text` has the speaker's words, followed by a `[tool call] name arguments` or `[tool result] …`
/// line for each call and result. An image or file appears as a placeholder, and reasoning is left out.
///
/// With `parts=true`, each turn also has its `parts`, in the order of the message: `{type: "text", text}`,
/// `{type: "attachment", text}`, `{type: "call", id, name, arguments}` and `{type: "result", call_id, text,
/// is_error}`. Typed text that looks like a call is still a text part. A turn that was stored in database
/// format 1 has its parts parsed from its text until it is sent again, so their ids are null, and parallel
/// results are one part.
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

/// Get a whole session as Markdown
///
/// The document starts with the title and the card. Tool calls and results are folded.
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
        /// Rewrite every topic, even if the summary is up to date.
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
    let sessions = &app.sessions;
    let options = request.options();
    let rewrite = match request.force {
        Some(true) => Rewrite::Always,
        _ if options == Default::default() => Rewrite::Never,
        _ => Rewrite::IfOtherStyle,
    };
    let usage = sessions.summarize(identity.clone().or_in(id.clone()), options, id.item(), rewrite).await?;
    Ok(Json(FreshSummary { row: sessions.row(&identity.owner, &id).await?, usage }))
}

/// Get a session's current summary and facts
///
/// **Title.** For an agent's session, the candidates are its requests, commit subjects, pull request titles
/// and plan headings, and the title is the one whose words recur most. A review that Codex asked for is
/// titled by its first finding. For a chat or meeting, the title is the request, or key phrases if nobody
/// made one.
///
/// **TL;DR.** For an agent's session, it has the card's lines, with a label for each turn, and then the
/// commits, actions, last check, files and ending. For a chat or meeting, it has the subjects and their key
/// sentences. `provenance.from_agent` lists `title` or `tldr` if that text was taken from the agent's own
/// log.
///
/// **Topics.** A topic is a request with its outcome, or in a chat or meeting a subject with its key
/// sentences. There are at most eight, and they cover every summarized turn exactly once. A longer session
/// has subtopics under them. As a session grows, settled topics keep their text and ids, and only the end is
/// summarized again.
///
/// **Card.** The extractive engine quotes whole passages, and changes only their markup and white space.
///
/// - `asked` has the first request that names something, and a later request if the title comes from it.
/// - `outcome` has the agent's last answer, and earlier answers that report changes. Earlier opinions are
///   left out, since the agent may have withdrawn them.
/// - `open` has a question that awaits a reply, a request without an answer, or a step that the last answer
///   says was not taken.
///
/// A model writes its own sentences for the card. A line is dropped unless it cites a turn that exists, and
/// its identifiers occur in the session.
///
/// **Facts** are read from the turns by code. They need no model and no summary, and always cover every
/// stored turn. Each entry has the `message_index` of its turn, and each list keeps its newest 200 entries.
///
/// - `requests` has what a person typed, also when refusing a call, or the task at the start of a teammate
///   agent's log. It leaves out text that the agent's program added, quotations, pasted logs, and a bare
///   "yes" or "thanks".
/// - `files_changed` has each file that a successful call wrote, edited, patched or removed, including by a
///   plain `rm`, `mv`, `sed -i` or `>`. Paths use forward slashes, and are relative to `metadata.cwd`, or
///   else to the folder named `metadata.project`.
/// - `checks` has the last run of each test, build or lint command. `passed` comes from the exit code if that
///   belongs to the check, or else from the runner's total, such as `12 pass, 0 fail`. Otherwise it is null.
///   Commands joined by `&&` are one entry if the result does not say which of them failed.
/// - `commits` has those made in the session's repository or its worktrees. An amended commit appears once.
///   `sha` is empty if the exit code shows that the commit was made, but nothing printed its hash.
/// - `actions` has other calls that change something, such as `cancel_reservation`, a hand-over or `git
///   push`. A function counts unless its verb means looking something up. An MCP tool counts only if its verb
///   means changing something. The built-in tools of the agent's program never count.
/// - `errors` has the calls that failed, judged by their error flag, exit code, total or first words. `text`
///   is the line that says what went wrong, or else the exit code. A call that the user refused is not an
///   error.
/// - `links` has the address that a call returned when it created a pull request, an issue or the like.
/// - `ending` says how the session stopped. It is still `answered` if only thanks or a goodbye followed the
///   agent's answer.
///
/// Codex runs its tools from a script. recap reads the commands and patches that Codex recorded, or else the
/// script's literal `tools.…` calls. It never runs a script, so a computed or conditional call gives no fact.
///
/// Facts do not include changes made by a subagent, a formatter or another program, or commits in other
/// repositories. Only in English can recap tell "yes" from a request, and recognize a question without a
/// question mark or most errors without a flag.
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

/// Get a session's TL;DR and topics, for dashboards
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
