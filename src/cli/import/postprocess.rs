//! Summarizing, indexing and embedding after an import, which a service would do in the background. If this
//! is cut short, the next import finishes it.

use std::time::Duration;

use anyhow::bail;
use indicatif::ProgressBar;
use reqwest::Method;

use crate::{
    cli::{
        client::Client,
        local::Local,
        terminal::{entries, line, report_problem},
    },
    model::EngineName,
    runtime::data_folder::DataFolder,
    store::Lane,
};

/// Shows a spinner on a terminal, until it is dropped.
fn spinner(doing: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(doing);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

pub(super) async fn summarize(Local { app, .. }: &Local, engine: EngineName) -> anyhow::Result<()> {
    let _shown = spinner("Summarizing");
    app.sessions.queue_outdated_extractive().await?;
    app.worker.drain(Lane::Extractive).await?;
    if engine == EngineName::Llm {
        app.worker.drain(Lane::Llm).await?;
    }
    Ok(())
}

/// Brings the index up to date, so that the next search need not. If another process has the indexes open,
/// that one does it.
pub(super) async fn index(client: &Client, Local { app, .. }: &Local) -> anyhow::Result<()> {
    let Some(_lock) = DataFolder(app.settings.store.data_dir()?).try_lock_indexes()? else { return Ok(()) };
    let _shown = spinner("Indexing");
    let any_search = [("query", "recap"), ("method", "keyword")];
    let searched = client.send(client.request(Method::GET, &["context_search"]).query(&any_search)).await;
    app.search.indexes.close().await;
    Ok(searched.map(drop)?)
}

/// Embeds what has no vectors yet. Only an import with new sessions tries to download the model, since the
/// machine may be offline.
pub(super) async fn embed(Local { app, .. }: &Local, has_new_sessions: bool) -> anyhow::Result<()> {
    app.store.queue_missing_embeddings().await?;
    if !has_new_sessions && app.store.owners_with_due_jobs(Lane::Embedder).await?.is_empty() {
        return Ok(());
    }
    let shown = spinner("Preparing search by meaning; search by keyword works already");
    match app.search.embedder.load(has_new_sessions).await {
        Ok(()) => app.worker.drain(Lane::Embedder).await?,
        Err(reason) if has_new_sessions => {
            shown.suspend(|| report_problem("recap: search goes by keyword only", reason))
        }
        Err(_) => {}
    }
    Ok(())
}

/// Fails if a summary could not be written.
pub(super) async fn check_summaries(client: &Client) -> anyhow::Result<()> {
    let jobs = client.send(client.request(Method::GET, &["jobs"]).query(&[("limit", 1000)])).await?;
    let mut failed =
        entries(&jobs["jobs"]).iter().filter(|job| !job["error"].is_null() && job["kind"] == "summary");
    match failed.next() {
        Some(job) => bail!(
            "the turns are stored, but {} has no summary: {}",
            line(&job["item_id"]),
            line(&job["error"]["detail"])
        ),
        None => Ok(()),
    }
}
