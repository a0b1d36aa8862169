//! The dashboard's usage page: what the model has cost, and the jobs that wait or have failed.

use std::sync::Arc;

use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};

use super::{render, visitor::Visitor};
use crate::{
    app::{App, OwnerStatus},
    error::Result,
    http::api::input::PathId,
    model::Owner,
    store::{DayUsage, JobFilter, TitledJob},
    text::clip,
};

const DAYS: usize = 30;
const MAX_TITLE_CHARS: usize = 100;
const MAX_JOBS: usize = 100;

#[derive(Template)]
#[template(path = "usage.html")]
struct UsagePage {
    visitor: Visitor,
    status: OwnerStatus,
    budget: Option<usize>,
    days: Vec<DayUsage>,
    job_lists: [JobList; 2],
}

/// The failed or the waiting jobs.
struct JobList {
    heading: &'static str,
    /// How many there are, listed or not.
    total: usize,
    jobs: Vec<TitledJob>,
}

pub(super) async fn page(State(app): State<Arc<App>>, visitor: Visitor) -> Result<Html<String>> {
    let owners = &visitor.owners;
    let with_embeddings = app.search.embedder.will_embed();
    let (status, days, mut failed, mut waiting) = tokio::try_join!(
        app.status(owners),
        app.store.usage_by_day(owners.tenant(), DAYS),
        app.store.titled_jobs(owners, JobFilter { failed: true, with_embeddings }, MAX_JOBS),
        app.store.titled_jobs(owners, JobFilter { failed: false, with_embeddings }, MAX_JOBS),
    )?;
    // While a provider is down, a new session has no summary to take a title from.
    for TitledJob { job, user, title } in
        failed.iter_mut().chain(&mut waiting).filter(|one| one.title.is_none())
    {
        let owner = Owner::new(owners.tenant().clone(), user.clone());
        let Some(item) = app.store.item(&owner, &job.item_id).await? else { continue };
        let requests = app.sessions.facts(&owner, &item).await?.requests;
        *title = requests.first().map(|request| clip(&request.text, MAX_TITLE_CHARS).into());
    }
    let job_lists = [
        JobList { heading: "Failed", total: status.failed_jobs, jobs: failed },
        JobList { heading: "Waiting", total: status.pending_jobs, jobs: waiting },
    ];
    render(&UsagePage { status, budget: app.settings.llm.daily_token_budget, days, job_lists, visitor })
}

pub(super) async fn retry(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    PathId(id): PathId<i64>,
) -> Result<Redirect> {
    visitor.may_write()?;
    app.worker.retry(&visitor.identity.owner, id).await?;
    Ok(Redirect::to(&visitor.menu("/ui/usage").to_string()))
}

pub(super) async fn retry_all(State(app): State<Arc<App>>, visitor: Visitor) -> Result<Redirect> {
    visitor.may_write()?;
    app.worker.retry_all(&visitor.owners).await?;
    Ok(Redirect::to(&visitor.menu("/ui/usage").to_string()))
}
