//! What the model has cost, and the jobs that have failed.

use std::sync::Arc;

use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};

use super::{render, visitor::Visitor};
use crate::{
    app::{App, OwnerStatus},
    error::{Code, Error, Result},
    http::api::input::PathId,
    store::{DayUsage, JobEntry},
};

const DAYS: usize = 30;
const MOST_JOBS: usize = 100;

#[derive(Template)]
#[template(path = "usage.html")]
struct UsagePage {
    visitor: Visitor,
    query: String,
    status: OwnerStatus,
    budget: Option<usize>,
    days: Vec<DayUsage>,
    failed: Vec<JobEntry>,
}

pub(super) async fn page(State(app): State<Arc<App>>, visitor: Visitor) -> Result<Html<String>> {
    let owner = &visitor.identity.owner;
    let (status, days, failed) = tokio::try_join!(
        app.status(owner),
        app.store.usage_by_day(owner.tenant(), DAYS),
        app.store.failed_jobs(owner, MOST_JOBS)
    )?;
    render(&UsagePage {
        query: String::new(),
        status,
        budget: app.settings.llm.daily_token_budget,
        days,
        failed,
        visitor,
    })
}

pub(super) async fn retry(
    State(app): State<Arc<App>>,
    visitor: Visitor,
    PathId(id): PathId<i64>,
) -> Result<Redirect> {
    if visitor.read_only {
        return Err(Error::new(Code::Forbidden, "this key is read-only"));
    }
    app.worker.retry(&visitor.identity.owner, id).await.map(|_| Redirect::to("/ui/usage"))
}
