//! The routes for operators: health, metrics, jobs, usage, the audit log and rebuilding the index.

use std::time::Duration;

use axum::{Json, extract::State, http::header, response::IntoResponse};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Router, Shared,
    input::{Input, PathId},
    limits::page,
    search::Domain,
};
use crate::{
    app::OwnerStatus,
    error::{Code, Error, Result},
    llm::Usage,
    model::{Identity, Time},
    runtime::metrics::METRICS,
    store::{AuditEntry, DayUsage, JobEntry},
};

const DAYS_OF_USAGE: usize = 90;

pub(super) fn routes() -> Router {
    Router::new()
        .routes(routes!(healthz))
        .routes(routes!(readyz))
        .routes(routes!(metrics))
        .routes(routes!(status))
        .routes(routes!(list_jobs))
        .routes(routes!(retry_job))
        .routes(routes!(usage))
        .routes(routes!(audit))
        .routes(routes!(rebuild_index))
}

#[derive(Serialize, ToSchema)]
struct Alive {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "Health", responses((status = 200, description = "It is", body = Alive)))]
async fn healthz() -> Json<Alive> {
    Json(Alive { status: "ok" })
}

/// Whether the database takes writes, and the server is not shutting down
///
/// Makes a small write, at most once a second. The response is 503 while that write fails or takes over 5 s.
#[utoipa::path(get, path = "/readyz", tag = "Health", responses((status = 200, description = "It is ready", body = Alive)))]
async fn readyz(State(app): Shared) -> Result<Json<Alive>> {
    if app.stopping.is_cancelled() {
        return Err(Error::new(Code::Overloaded, "the server is shutting down"));
    }
    app.store.ping().await.map(|()| Json(Alive { status: "ok" }))
}

/// This process's metrics, for Prometheus
///
/// No label names a tenant, user or session. Every name starts with `recap_`.
///
/// - `http_requests_total` has the labels `route`, `method` and `status`, and `http_request_duration_seconds`
///   has `route`.
/// - `llm_calls_total` has `purpose` and `outcome`, and `llm_call_duration_seconds` has `purpose`.
/// - `llm_tokens_total` has `purpose` and `direction`.
/// - `proxy_skipped_total` has `reason`, with the values of the `X-Recap-Skipped` header.
/// - `proxy_events_total` has `event`: `overflow`, `truncated`, `tight_budget`, `side_request` or
///   `unrecorded`.
/// - `jobs` has `lane` and `state`, and counts the jobs of all replicas.
/// - `index_lag_seconds` is the age of this process's oldest write that background indexing has not reached.
///   A search still finds that write.
#[utoipa::path(get, path = "/metrics", tag = "Health",
    responses((status = 200, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")))]
async fn metrics(State(app): Shared) -> impl IntoResponse {
    // While the database is down, the other figures matter most.
    let jobs = tokio::time::timeout(Duration::from_secs(1), app.store.queue_lengths()).await;
    let text = METRICS.render(&jobs.ok().and_then(Result::ok).unwrap_or_default(), app.search.indexes.lag());
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}

/// What the owner has stored, and what work is waiting
///
/// `outages` lists each model whose provider is failing every call. An entry stays until a call succeeds or
/// the process restarts. The message of a provider's 5xx error may quote a prompt, so only the owner who made
/// that call sees it.
#[utoipa::path(get, path = "/status", tag = "Operations", responses((status = 200, description = "The counts", body = OwnerStatus)))]
async fn status(State(app): Shared, Identity { owner, .. }: Identity) -> Result<Json<OwnerStatus>> {
    app.status(&(&owner).into()).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Paging {
    /// Default 50, at most 1000.
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct JobList {
    jobs: Vec<JobEntry>,
    next_cursor: Option<String>,
}

/// The owner's background jobs, oldest first
///
/// A job that fails three times stays in the list as `failed`, until you retry it or its session changes. An
/// outage, a bad key or a spent budget does not count as an attempt. Model jobs pause instead, and `GET
/// /status` gives the reason in `paused` and `outages`.
#[utoipa::path(get, path = "/jobs", tag = "Operations", params(Paging), responses((status = 200, description = "One page", body = JobList)))]
async fn list_jobs(
    State(app): Shared,
    identity: Identity,
    Input(paging): Input<Paging>,
) -> Result<Json<JobList>> {
    let (jobs, next_cursor) = app
        .store
        .list_jobs(&identity.owner, app.search.embedder.will_embed(), &page(paging.limit, paging.cursor)?)
        .await?;
    Ok(Json(JobList { jobs, next_cursor }))
}

/// Run a failed or waiting job now
#[utoipa::path(post, path = "/jobs/{id}/retry", tag = "Operations", responses((status = 200, description = "The job, queued", body = JobEntry)))]
async fn retry_job(
    State(app): Shared,
    identity: Identity,
    PathId(id): PathId<String>,
) -> Result<Json<JobEntry>> {
    let id = id.parse().map_err(|_| Error::not_found("this owner has no such job; GET /jobs lists them"))?;
    app.worker.retry(&identity.owner, id).await.map(Json)
}

#[derive(Serialize, ToSchema)]
struct TenantUsage {
    today: Usage,
    /// Input plus output tokens for a UTC day; null for no limit.
    daily_token_budget: Option<usize>,
    /// The last 90 days with any use, newest first.
    days: Vec<DayUsage>,
}

/// What the tenant has spent on the model
#[utoipa::path(get, path = "/usage", tag = "Operations", responses((status = 200, description = "By UTC day", body = TenantUsage)))]
async fn usage(State(app): Shared, identity: Identity) -> Result<Json<TenantUsage>> {
    let days = app.store.usage_by_day(identity.owner.tenant(), DAYS_OF_USAGE).await?;
    let today = days.iter().find(|day| day.day == Time::now().date().to_string()).map(|day| day.usage);
    Ok(Json(TenantUsage {
        today: today.unwrap_or_default(),
        daily_token_budget: app.settings.llm.daily_token_budget,
        days,
    }))
}

#[derive(Serialize, ToSchema)]
struct AuditList {
    calls: Vec<AuditEntry>,
    next_cursor: Option<String>,
}

/// The owner's model calls, newest first
///
/// There is one row for each attempt. Rows contain no conversation text.
#[utoipa::path(get, path = "/audit", tag = "Operations", params(Paging), responses((status = 200, description = "One page", body = AuditList)))]
async fn audit(
    State(app): Shared,
    identity: Identity,
    Input(paging): Input<Paging>,
) -> Result<Json<AuditList>> {
    let (calls, next_cursor) = app.store.audit(&identity.owner, &page(paging.limit, paging.cursor)?).await?;
    Ok(Json(AuditList { calls, next_cursor }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"source": "summary"}))]
struct RebuildIndex {
    source: Option<Domain>,
}

#[derive(Serialize, ToSchema)]
struct Rebuilt {
    source: Domain,
    /// One for each turn and each node.
    documents: u64,
}

/// Rebuild the owner's search index from the database
///
/// An index that is missing, damaged or out of step with the database is rebuilt automatically. This route
/// forces a rebuild.
#[utoipa::path(post, path = "/ir_index", tag = "Operations", request_body = Option<RebuildIndex>,
    responses((status = 200, description = "The index is whole", body = Rebuilt)))]
async fn rebuild_index(
    State(app): Shared,
    identity: Identity,
    Input(request): Input<RebuildIndex>,
) -> Result<Json<Rebuilt>> {
    let documents = app.search.indexes.rebuild(&(&identity.owner).into()).await?;
    Ok(Json(Rebuilt { source: request.source.unwrap_or_default(), documents }))
}
