//! Sessions with their facts.

use std::collections::HashSet;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{SessionEntry, Sessions};
use crate::{
    error::Result,
    facts::{FactFilter, Facts, Filterable},
    model::{ItemId, Owner, SessionId},
    store::{Item, ItemFilter, ItemKey, Listed, Page},
};

/// Their saves share a commit.
const AT_ONCE: usize = 8;
const SCANNED_AT_ONCE: usize = 200;

impl Sessions {
    pub(super) async fn facts(&self, owner: &Owner, item: &Item) -> Result<Facts> {
        let [folder, project] = ["cwd", "project"].map(|key| item.metadata.get(key).map(String::as_str));
        Ok(self.items.tally(owner, item).await?.facts().relative_to(folder, project))
    }

    async fn with_facts(&self, owner: &Owner, sessions: Vec<Listed>) -> Result<Vec<(Listed, Filterable)>> {
        let keys: Vec<_> = sessions.iter().map(|listed| listed.item.key).collect();
        let mut filterables = self.items.store.filterables(&keys).await?;
        let complete = |listed: Listed| {
            let stored = filterables.remove(&listed.item.key);
            async move {
                let filterable = match stored {
                    Some(filterable) => filterable,
                    None => self.items.tally(owner, &listed.item).await?.filterable(),
                };
                Ok((listed, filterable))
            }
        };
        let work: Vec<_> = sessions.into_iter().map(complete).collect();
        stream::iter(work).buffered(AT_ONCE).try_collect().await
    }

    pub async fn described(&self, owner: &Owner, session: &SessionId) -> Result<SessionEntry> {
        Ok(self.with_facts(owner, vec![self.entry(owner, session).await?]).await?.remove(0).into())
    }

    /// One page of the sessions that pass both filters.
    pub async fn entries(
        &self,
        owner: &Owner,
        (filter, by_facts): (&ItemFilter, &FactFilter),
        page: &Page,
    ) -> Result<(Vec<SessionEntry>, Option<String>)> {
        let limit = if *by_facts == FactFilter::default() { page.rows_to_read() } else { SCANNED_AT_ONCE };
        let (mut scan, mut found) = (Page { limit, cursor: page.cursor.clone() }, Vec::new());
        loop {
            let sessions;
            (sessions, scan.cursor) = self.list(owner, filter, &scan).await?;
            found.extend(
                self.with_facts(owner, sessions)
                    .await?
                    .into_iter()
                    .filter(|(_, filterable)| by_facts.passes(filterable)),
            );
            if scan.cursor.is_none() || found.len() >= page.rows_to_read() {
                let next = page.finish(&mut found, |(listed, _)| listed.position());
                return Ok((found.into_iter().map(Into::into).collect(), next));
            }
        }
    }

    /// All that pass `filter` and have changed a path which ends in `file`.
    pub async fn that_changed(
        &self,
        owner: &Owner,
        filter: &ItemFilter,
        file: &str,
    ) -> Result<HashSet<ItemId>> {
        let by_facts = FactFilter { file: Some(file.to_owned()), ..FactFilter::default() };
        let all = Page { limit: i32::MAX as usize, cursor: None };
        let (sessions, _) = self.entries(owner, (filter, &by_facts), &all).await?;
        Ok(sessions.iter().map(|entry| entry.session_id.item()).collect())
    }

    /// Reads the sessions that an earlier release stored, newest first.
    pub async fn tally_backlog(&self) -> Result<()> {
        let mut before = ItemKey(i64::MAX);
        loop {
            let items = self.items.store.items_without_facts(self.items.namespace, before).await?;
            let Some((_, last)) = items.last() else { return Ok(()) };
            before = last.key;
            for (owner, item) in &items {
                self.items.tally(owner, item).await?;
            }
        }
    }
}
