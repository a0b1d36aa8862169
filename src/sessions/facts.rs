//! Listing sessions with their facts.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use utoipa::ToSchema;

use super::{CachedItem, SessionFilter, Sessions};
use crate::{
    error::Result,
    facts::{EndState, Facts, FactsState, FilterableFacts, Workspace},
    model::{Owner, Owners, SessionId, Spend, Time, UserId},
    store::{Item, ItemKey, ListedItem, Metadata, Page, Status},
};

/// How many sessions' facts are read at once, so that their saves share a commit.
const MAX_CONCURRENT_READS: usize = 8;

#[derive(Debug, Serialize, ToSchema)]
pub struct SessionEntry {
    /// With `all_users`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_id: Option<UserId>,
    pub session_id: SessionId,
    /// The caller's own, or else the summary's.
    pub title: Option<String>,
    pub tldr: Option<String>,
    /// Null for a session without turns.
    pub ending: Option<EndState>,
    /// How many of its calls failed.
    pub error_count: usize,
    /// With the filter `error` or `failed_tool`: the turn of the latest such failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_at: Option<usize>,
    pub turn_count: usize,
    /// With their own subagents.
    pub subagent_count: usize,
    /// Its own, without its subagents'. Null if its source reports no tokens.
    pub spend: Option<Spend>,
    /// From the turns' timestamps, or from their arrival if none has one.
    pub started_at: Time,
    pub ended_at: Time,
    pub status: Status,
    pub metadata: Metadata,
}

impl Sessions {
    pub async fn facts_state(&self, owner: &Owner, item: &Item) -> Result<FactsState> {
        self.items.facts_state(owner, item).await
    }

    pub async fn facts(&self, owner: &Owner, item: &Item) -> Result<Facts> {
        Ok(self.items.facts_state(owner, item).await?.facts(&Workspace::of(&item.metadata)))
    }

    pub(super) async fn with_facts(
        &self,
        owner: &Owner,
        sessions: Vec<ListedItem>,
    ) -> Result<Vec<(ListedItem, FilterableFacts)>> {
        let keys: Vec<_> = sessions.iter().map(|listed| listed.item.key).collect();
        let mut filterable_facts = self.items.store.filterable_facts(&keys).await?;
        let complete = |listed: ListedItem| {
            let stored = filterable_facts.remove(&listed.item.key);
            async move {
                let filterable = match stored {
                    Some(filterable) => filterable,
                    None => self.items.facts_state(owner, &listed.item).await?.filterable(),
                };
                Ok((listed, filterable))
            }
        };
        let work: Vec<_> = sessions.into_iter().map(complete).collect();
        stream::iter(work).buffered(MAX_CONCURRENT_READS).try_collect().await
    }

    /// One session, as a list shows it.
    pub async fn session_entry(&self, owner: &Owner, session: &SessionId) -> Result<SessionEntry> {
        let (listed, facts) =
            self.with_facts(owner, vec![self.entry(owner, session).await?]).await?.remove(0);
        self.describe(&owner.into(), &CachedItem { owner: owner.clone(), listed, facts }).await
    }

    pub async fn entries(
        &self,
        owners: &Owners,
        filter: &SessionFilter,
        page: &Page,
    ) -> Result<(Vec<SessionEntry>, Option<String>)> {
        let (sessions, next) = self.page(owners, filter, page).await?;
        let mut entries = Vec::new();
        for session in sessions {
            let failed_at = filter.facts.cause_in(&session.facts).map(|cause| cause.turn);
            entries.push(SessionEntry { failed_at, ..self.describe(owners, &session).await? });
        }
        Ok((entries, next))
    }

    async fn describe(&self, owners: &Owners, session: &CachedItem) -> Result<SessionEntry> {
        let ListedItem { item, title, tldr } = session.listed.clone();
        let facts = &session.facts;
        Ok(SessionEntry {
            user_id: owners.label(&session.owner),
            session_id: item.id.session(),
            title,
            tldr,
            ending: facts.ending,
            error_count: facts.error_count,
            failed_at: None,
            turn_count: item.turn_count,
            subagent_count: self.items.store.subagents(&session.owner, &item).await?.len(),
            started_at: item.period.start,
            ended_at: item.period.end,
            status: item.status(),
            spend: item.spend,
            metadata: item.metadata,
        })
    }

    /// One page of the sessions that pass `filter`, newest conversation first, and the next page's cursor.
    pub(super) async fn page(
        &self,
        owners: &Owners,
        filter: &SessionFilter,
        page: &Page,
    ) -> Result<(Vec<Arc<CachedItem>>, Option<String>)> {
        // The database can page this without a look at the other sessions.
        if let Owners::One(owner) = owners
            && !filter.needs_cache()
        {
            let (sessions, next) = self.list(owner, &filter.items, page).await?;
            let whole = |(listed, facts)| Arc::new(CachedItem { owner: owner.clone(), listed, facts });
            return Ok((self.with_facts(owner, sessions).await?.into_iter().map(whole).collect(), next));
        }
        let before = page.position()?.unwrap_or([i64::MAX; 2]);
        let selection = self.select(owners, self.items.namespace, filter, false).await?;
        let later = selection.items().skip_while(|cached| cached.listed.position() >= before);
        let mut found = later.take(page.rows_to_read()).cloned().collect();
        let next = page.finish(&mut found, |cached| cached.listed.position());
        Ok((found, next))
    }

    /// Reads the facts of the sessions that an earlier release stored without them, newest first.
    pub async fn backfill_facts(&self) -> Result<()> {
        let mut before = ItemKey(i64::MAX);
        loop {
            let items = self.items.store.items_without_facts(self.items.namespace, before).await?;
            let Some((_, last)) = items.last() else { return Ok(()) };
            before = last.key;
            for (owner, item) in &items {
                self.items.facts_state(owner, item).await?;
            }
        }
    }
}
