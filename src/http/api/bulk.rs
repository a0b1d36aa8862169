//! The routes that summarize many things at once: web pages, briefings and `/resummarize`.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{Router, Shared, input::Input, limits::tokens};
use crate::{
    error::Result,
    model::{EngineName, Identity, SessionId, Time},
    sessions::Backlog,
    store::{ItemFilter, Metadata},
    summarize::PageResults,
    text::Tokens,
};

pub(super) fn routes() -> Router {
    Router::new().routes(routes!(summarize_pages)).routes(routes!(briefing)).routes(routes!(resummarize))
}

summarizing_request! {
    #[schema(example = json!({"pages": [{
        "url": "https://example.com/ferry",
        "title": "Ferry timetable changes",
        "text": "Harbour Lines will run the island ferry every 30 minutes from 1 June. The fare stays at $12.",
    }]}))]
    struct PagesRequest {
        /// At most 100 of `{url, title?, text?, html?}`. Without `text`, the main text is taken from `html`.
        #[schema(value_type = Vec<Object>)]
        pages: Vec<Box<RawValue>>,
    }
}

/// Summarize web pages that the caller has fetched
///
/// recap never fetches a URL. Each page gets a summary, entities and key claims, or its own error. Results
/// are cached in memory by owner, URL and content for `RECAP_PAGE_TTL`. They cannot be searched, or read with
/// `/drill_tree`.
///
/// A page's `html` is refused if it has over 100,000 elements, an element with over 500 attributes, nesting
/// deeper than 512, or tags whose depths add up to over 5 million. Send `text` for such a page. The
/// extractive engine reads at most 1.5 million characters of a page, spread evenly over it.
#[utoipa::path(post, path = "/pages/summarize", tag = "Pages", request_body = PagesRequest,
    responses((status = 200, description = "A summary or an error for each page", body = PageResults)))]
async fn summarize_pages(
    State(app): Shared,
    identity: Identity,
    Input(request): Input<PagesRequest>,
) -> Result<Json<PageResults>> {
    app.compositions.pages.run(identity, request.options(), request.pages).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct BriefingRequest {
    /// Only sessions that ended at or after this time.
    since: Option<Time>,
    #[param(ignore)]
    #[param(value_type = Option<String>)]
    metadata: Option<Metadata>,
    /// A session to leave out, such as the one that is being briefed.
    exclude: Option<SessionId>,
    /// Summarize this one session, as a compaction would, instead of the recent sessions.
    session_id: Option<SessionId>,
    /// Default 1000.
    max_tokens: Option<Tokens>,
}

#[derive(Serialize, ToSchema)]
struct Briefing {
    /// Markdown; empty if there is no session.
    text: String,
}

/// Describe recent sessions, as opening context for an agent
///
/// Gives each session's id and title, what the agent last reported, and what was left open. Subagents are
/// left out. `metadata.KEY=VALUE` selects the sessions with that value.
#[utoipa::path(get, path = "/briefing", tag = "Sessions", params(BriefingRequest),
    responses((status = 200, description = "Newest first, within `max_tokens`", body = Briefing)))]
async fn briefing(
    State(app): Shared,
    identity: Identity,
    Input(request): Input<BriefingRequest>,
) -> Result<Json<Briefing>> {
    let budget = tokens(request.max_tokens.unwrap_or(Tokens(1000)), "max_tokens")?;
    let filter = ItemFilter {
        since: request.since,
        metadata: request.metadata.unwrap_or_default(),
        ..ItemFilter::default()
    };
    let text = match request.session_id {
        Some(session) => app.sessions.reminder(&identity.owner, &session, budget).await?,
        None => app.sessions.briefing(&identity.owner, &filter, request.exclude.as_ref(), budget).await?,
    };
    Ok(Json(Briefing { text }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"since": "2026-01-01", "dry_run": true}))]
struct ResummarizeRequest {
    /// Default: `llm` where a model is configured, or else `extractive`.
    engine: Option<EngineName>,
    /// Only sessions that ended at or after this time.
    since: Option<Time>,
    /// Only count and estimate.
    dry_run: Option<bool>,
}

/// Queue the sessions that another engine, model or prompt summarized
///
/// Changing the engine, model or prompt does not summarize old sessions again, and so spends nothing until
/// you call this route. Use `dry_run` to estimate the tokens first. Extractive summaries are updated
/// automatically when that engine has a new version.
#[utoipa::path(post, path = "/resummarize", tag = "Sessions", request_body = Option<ResummarizeRequest>,
    responses((status = 200, description = "What is queued", body = Backlog)))]
async fn resummarize(
    State(app): Shared,
    identity: Identity,
    Input(request): Input<ResummarizeRequest>,
) -> Result<Json<Backlog>> {
    let dry_run = request.dry_run.unwrap_or(false);
    app.sessions.resummarize(identity, request.engine, request.since, dry_run).await.map(Json)
}
