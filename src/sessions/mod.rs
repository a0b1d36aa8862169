//! Stored sessions: writing their turns, and reading their summaries.

mod briefing;
mod cache;
mod facts;
mod filter;
mod job_choice;
mod logs;
mod markdown;
mod overview;
mod record;
mod reminder;
mod report;
mod resummarize;
mod search_scope;
mod summary_jobs;
mod themes;

use std::{marker::PhantomData, ops::RangeInclusive};

pub use cache::{CachedItem, ItemCache};
pub use facts::SessionEntry;
pub use filter::{Amount, GroupBy, InGroup, SessionFilter};
use futures_util::future::BoxFuture;
pub use logs::{Imported, LogPart, Progress};
pub use overview::{Group, Selection};
pub use record::{Continuation, RecordedResponse};
pub use resummarize::Backlog;
use serde::Serialize;
use serde_json::value::RawValue;
use summary_jobs::SummaryJobs;
use utoipa::ToSchema;

use crate::{
    align::Policy,
    config::{Provider, QuietTime, Settings},
    engine::{Grounding, Options},
    error::{Code, Error, Result},
    facts::Facts,
    llm::Usage,
    model::{
        Card, EngineName, Identity, ItemId, Node, NodeId, NodeNumber, NumberedTurn, Owner, Owners,
        Provenance, SessionId, Time,
    },
    repository::Exclusions,
    runtime::cpu,
    store::{
        Edit, ItemFilter, ListedItem, MAX_TURNS, Metadata, NewTurn, Page, Precondition, Status, Store,
        Totals, no_such_item,
    },
    summarize::{
        Composition, ContextInput, DurableStore, Layered, Rewrite, SESSIONS, StoredSession, SummarizeContext,
        Transcript, TreeState, Windowed, json_bytes, read_turns,
    },
    text::Redactor,
};

/// A request to append or replace a session's turns.
pub struct SessionWrite {
    pub turns: Vec<Box<RawValue>>,
    /// [`Policy::Append`] or [`Policy::Replace`].
    pub policy: Policy,
    pub title: Option<String>,
    pub metadata: Option<Metadata>,
    /// The engine that summarizes the change in the background.
    pub engine: Option<EngineName>,
}

/// What a write has sent, with its secrets masked.
struct MaskedWrite {
    pub turns: Vec<NewTurn>,
    pub title: Option<String>,
    pub metadata: Option<Metadata>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Written {
    pub session_id: SessionId,
    pub turn_count: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SessionRow {
    pub session_id: SessionId,
    /// A sentence or three; null until there is a summary.
    pub tldr: Option<String>,
    /// Null until there is a summary.
    pub card: Option<Card>,
    pub topic_count: usize,
    /// At most eight, in order, covering every summarized turn exactly once.
    pub topics: Vec<TopicRow>,
    /// What happened, read by code from all the turns that there are now.
    pub facts: Facts,
    pub status: Status,
    pub error: Option<Error>,
    pub turn_count: usize,
    pub drill_node_id: NodeId,
    pub provenance: Option<Provenance>,
    pub grounding: Grounding,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct TopicRow {
    pub topic_index: usize,
    pub title: String,
    pub summary: String,
    pub keywords: Vec<String>,
    pub span_start: usize,
    pub span_end: usize,
    pub ts_start: Option<Time>,
    pub ts_end: Option<Time>,
    pub drill_node_id: NodeId,
}

/// The service that writes, lists and summarizes sessions. Each file of this folder adds methods to it.
pub struct Sessions {
    items: DurableStore,
    summarizing: SummarizeContext,
    summaries: Composition<StoredSession<Transcript>, Layered>,
    pub context: Composition<StoredSession<ContextInput>, Windowed>,
    quiet: QuietTime,
    /// Whether the model also summarizes the sessions that hooks bring.
    model_follows_hooks: bool,
    pub exclusions: Exclusions,
    caches: cache::ItemCaches,
    themes: themes::Themes,
}

impl Sessions {
    pub fn new(summarizing: &SummarizeContext, store: &Store, settings: &Settings) -> Result<Self> {
        let items = DurableStore::claim(store, SESSIONS)?;
        Ok(Self {
            summaries: summarizing.compose(StoredSession(PhantomData), Layered, items.clone()),
            context: summarizing.compose(StoredSession(PhantomData), Windowed, items.clone()),
            items,
            summarizing: summarizing.clone(),
            quiet: settings.quiet_time(),
            model_follows_hooks: settings.llm.provider == Provider::ClaudeCode,
            exclusions: settings.store.exclusions(),
            caches: Default::default(),
            themes: Default::default(),
        })
    }

    pub async fn write(&self, owner: &Owner, session_id: SessionId, write: SessionWrite) -> Result<Written> {
        let SessionWrite { turns, policy, title, metadata, engine } = write;
        if turns.len() > MAX_TURNS {
            return Err(Error::invalid(format!("`turns`: a session holds at most {MAX_TURNS} turns")));
        }
        let turns = (json_bytes(&turns), move |redactor: &Redactor| read_turns(&turns, redactor));
        let MaskedWrite { turns, title, metadata } = self.mask_write(turns, title, metadata).await?;
        let jobs = self.jobs_for(engine)?;
        let edit = self.edit_session(owner, &session_id, Precondition::None, jobs, move |edit| {
            Box::pin(async move {
                edit.store_turns(&turns, policy).await?;
                let old_title = title.and_then(|title| {
                    std::mem::replace(&mut edit.item.title, Some(title).filter(|title| !title.is_empty()))
                });
                let old_metadata =
                    metadata.map(|metadata| std::mem::replace(&mut edit.item.metadata, metadata));
                let is_gone = |(key, value): (&String, &String)| edit.item.metadata.get(key) != Some(value);
                if old_title.is_some() && old_title != edit.item.title
                    || old_metadata.iter().flatten().any(is_gone)
                {
                    edit.note_erasure();
                }
                Ok(edit.item.turn_count)
            })
        });
        Ok(Written { turn_count: edit.await?, session_id })
    }

    /// Masks a write's secrets in a CPU lane. `read` gives the turns, from about `bytes` of text.
    async fn mask_write(
        &self,
        (bytes, read): (usize, impl FnOnce(&Redactor) -> Result<Vec<NewTurn>> + Send + 'static),
        title: Option<String>,
        metadata: Option<Metadata>,
    ) -> Result<MaskedWrite> {
        let redactor = self.summarizing.redactor.clone();
        cpu::over(bytes, move || {
            let mask_values = |pairs: Metadata| {
                pairs.into_iter().map(|(key, value)| (key, redactor.masked(value))).collect()
            };
            Ok(MaskedWrite {
                turns: read(&redactor)?,
                title: title.map(|title| redactor.masked(title)),
                metadata: metadata.map(mask_values),
            })
        })
        .await
    }

    /// Runs `work` on the session, and queues its `jobs` if its turns have changed.
    async fn edit_session<T, F>(
        &self,
        owner: &Owner,
        id: &SessionId,
        precondition: Precondition,
        jobs: SummaryJobs,
        work: F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: for<'e> FnOnce(&'e mut Edit<'_>) -> BoxFuture<'e, Result<T>> + Send + 'static,
    {
        let exclusions = self.exclusions.clone();
        let id = id.item();
        let edit = self.items.edit(owner, &id, precondition, move |edit| {
            Box::pin(async move {
                let before = (edit.item.turn_count, edit.item.turns_version, edit.item.intact_turns);
                let value = work(edit).await?;
                if exclusions.covers_session(&edit.item.metadata) {
                    let detail = "this session ran in a folder of RECAP_EXCLUDE, so nothing was stored";
                    return Err(Error::new(Code::Excluded, detail));
                }
                if before != (edit.item.turn_count, edit.item.turns_version, edit.item.intact_turns) {
                    jobs.queue(edit)?;
                }
                Ok(value)
            })
        });
        edit.await
    }

    /// Brings the summary up to date, and says what that cost.
    pub async fn summarize(
        &self,
        identity: Identity,
        options: Options,
        item: ItemId,
        rewrite: Rewrite,
    ) -> Result<Usage> {
        self.summaries.run(identity, options, Transcript { item, turns: None, rewrite }).await
    }

    /// The stored session with its title and TL;DR, or a 404.
    pub async fn entry(&self, owner: &Owner, session: &SessionId) -> Result<ListedItem> {
        let listed = self.items.store.existing_item(owner, &session.item()).await?;
        (listed.item.namespace == self.items.namespace)
            .then_some(listed)
            .ok_or_else(|| no_such_item(&session.item()))
    }

    pub async fn list(
        &self,
        owner: &Owner,
        filter: &ItemFilter,
        page: &Page,
    ) -> Result<(Vec<ListedItem>, Option<String>)> {
        self.items.store.list_items(owner, self.items.namespace, filter, page).await
    }

    /// One page of the turns in `span`. It ends before its limit where the turns are very long.
    pub async fn turns(
        &self,
        owner: &Owner,
        session: &SessionId,
        span: RangeInclusive<usize>,
        page: &Page,
    ) -> Result<(Vec<NumberedTurn>, Option<String>)> {
        let item = self.entry(owner, session).await?.item;
        let resumed = page.position()?.map_or(0, |[read]| usize::try_from(read).unwrap_or(0));
        let start = resumed.max(*span.start()).min(item.turn_count);
        let end = span.end().saturating_add(1).min(item.turn_count);
        let batches = self.items.store.turn_batches(&item, start..end.min(start + page.limit)).await?;
        let Some(batch) = batches.into_iter().next() else { return Ok((Vec::new(), None)) };
        let next = (batch.end < end).then(|| Page::cursor([batch.end as i64]));
        Ok((NumberedTurn::from(start, self.items.store.turns(item.key, batch).await?), next))
    }

    /// How many sessions there are, and how many turns they have.
    pub async fn totals(&self, owners: &Owners) -> Result<Totals> {
        self.items.store.totals(owners, self.items.namespace).await
    }

    pub async fn row(&self, owner: &Owner, session: &SessionId) -> Result<SessionRow> {
        let listed = self.entry(owner, session).await?;
        let facts = self.facts(owner, &listed.item).await?;
        self.row_of(listed, facts).await
    }

    async fn row_of(&self, ListedItem { item, .. }: ListedItem, facts: Facts) -> Result<SessionRow> {
        let mut nodes = self.items.store.nodes(item.key, 1).await?.into_iter();
        let is_shown = |node: &Node| item.has_tree() && !node.label.is_erased();
        let root = nodes.next().filter(is_shown);
        let spanned = nodes.filter(is_shown).filter_map(|node| Some((node.span?, node)));
        let topics: Vec<_> = (spanned.enumerate())
            .map(|(topic_index, (span, node))| TopicRow {
                topic_index,
                title: node.label.title,
                summary: node.label.summary,
                keywords: node.label.keywords,
                span_start: span.start,
                span_end: span.end,
                ts_start: node.period.map(|period| period.start),
                ts_end: node.period.map(|period| period.end),
                drill_node_id: item.node_id(node.number),
            })
            .collect();
        let TreeState { grounding, from_agent, card, .. } = item.state()?.unwrap_or_default();
        let (tldr, provenance) =
            root.map(|root| (root.label.summary, Provenance { from_agent, ..root.provenance })).unzip();
        Ok(SessionRow {
            session_id: item.id.session(),
            card: card.filter(|_| tldr.is_some()),
            tldr,
            topic_count: topics.len(),
            topics,
            facts,
            status: item.status(),
            turn_count: item.turn_count,
            drill_node_id: item.node_id(NodeNumber::ROOT),
            provenance,
            grounding,
            error: item.error,
        })
    }
}
