//! Resummarizing: queueing old summaries to be written anew. Nothing else spends tokens on a change of engine or
//! prompt.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use utoipa::ToSchema;

use super::Sessions;
use crate::{
    engine::{EXTRACTIVE_VERSION, Options, Summarizer},
    error::{Code, Result},
    llm::Usage,
    model::{EngineName, Identity, Owner, Time},
    store::{Item, ItemKey, JobKind, JobOrder, Precondition},
    summarize::TreeState,
    text::Tokens,
};

/// About how long a session's topics are, for the estimate of the cost.
const SUMMARY_LENGTH: Tokens = Tokens(900);
/// How many jobs are queued at once: enough for the writes to share their commits.
const MAX_CONCURRENT_WRITES: usize = 8;

#[derive(Debug, Serialize, ToSchema)]
pub struct Backlog {
    /// How many were queued, or with `dry_run` would be.
    pub sessions: usize,
    /// An estimate of what they will cost, from their length.
    pub usage: Usage,
}

impl Sessions {
    /// Queues the summaries of an older extractive engine, since redoing them costs no tokens. One that was written
    /// with a focus stays.
    pub async fn queue_outdated_extractive(&self) -> Result<()> {
        let store = &self.items.store;
        let mut before = ItemKey(i64::MAX);
        let order =
            JobOrder { kind: JobKind::Resummarize, engine: EngineName::Extractive, quiet: Duration::ZERO };
        while self.quiet.0.is_some() {
            let items =
                store.items_of_older_extractive(self.items.namespace, EXTRACTIVE_VERSION, before).await?;
            let Some((_, last)) = items.last() else { break };
            before = last.key;
            for (owner, item) in &items {
                let style = item.state::<TreeState>()?.and_then(|state| state.style);
                if style.is_none_or(|style| style == Summarizer::plain_style().hex()) {
                    self.queue(owner, item, order).await?;
                }
            }
        }
        Ok(())
    }

    pub async fn queue_summary(&self, owner: &Owner, item: &Item) -> Result<()> {
        let engine = self.summarizing.engines.default_engine();
        self.queue(owner, item, JobOrder { kind: JobKind::Summary, engine, quiet: Duration::ZERO }).await
    }

    async fn queue(&self, owner: &Owner, item: &Item, order: JobOrder) -> Result<()> {
        let queued = self.items.edit(owner, &item.id, Precondition::Item(item.key), move |edit| {
            edit.queue_job(order);
            Box::pin(async { Ok(()) })
        });
        // A session that was deleted meanwhile needs nothing.
        queued.await.or_else(|error| if error.code == Code::Conflict { Ok(()) } else { Err(error) })
    }

    /// Queues the sessions of which any part was written by another engine, model or prompt.
    pub async fn resummarize(
        &self,
        identity: Identity,
        engine: Option<EngineName>,
        since: Option<Time>,
        dry_run: bool,
    ) -> Result<Backlog> {
        let summarizer =
            self.summarizing.engines.summarizer(identity, Options { engine, ..Options::default() })?;
        let owner = summarizer.owner();
        let wanted = summarizer.provenance();
        let items =
            self.items.store.items_by_other_summarizer(owner, self.items.namespace, &wanted, since).await?;
        let cost = |item: &Item| {
            summarizer.estimate(Tokens(item.text_bytes / 4 + item.turn_count * 6), SUMMARY_LENGTH)
        };
        let backlog = Backlog {
            sessions: items.len(),
            usage: items.iter().map(cost).fold(Usage::default(), |sum, one| sum + one),
        };
        if dry_run {
            return Ok(backlog);
        }
        let order = JobOrder { kind: JobKind::Resummarize, engine: wanted.engine, quiet: Duration::ZERO };
        let queue = async |item: Item| self.queue(owner, &item, order).await;
        stream::iter(items).map(queue).buffer_unordered(MAX_CONCURRENT_WRITES).try_collect::<()>().await?;
        Ok(backlog)
    }
}
