//! Keeping sessions' facts up to date. Whoever needs them first reads the turns that are new.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{SessionEntry, Sessions};
use crate::{
    error::Result,
    facts::{FactFilter, Facts, Filterable, Tally},
    model::{Digest, Owner, SessionId},
    runtime::cpu,
    store::{Item, ItemFilter, ItemKey, Listed, Page},
};

/// Their saves share a commit.
const AT_ONCE: usize = 8;
const SCANNED_AT_ONCE: usize = 200;

impl Sessions {
    pub(super) async fn tally(&self, owner: &Owner, item: &Item) -> Result<Tally> {
        let _lock = self.items.lock(owner, &item.id, Digest::default().text("facts")).await;
        let store = &self.items.store;
        let stored = store.tally(item).await?;
        let mut tally = match stored {
            Some(tally) if tally.turns_read >= item.turn_count => return Ok(tally),
            behind => behind.unwrap_or_default(),
        };
        while tally.turns_read < item.turn_count || tally.restart_if_rolled_back() {
            let turns = store.abridged_turns(item.key, tally.turns_read..item.turn_count).await?;
            if turns.is_empty() {
                // They were deleted or replaced meanwhile.
                return Ok(tally);
            }
            let bytes = turns.iter().map(|turn| turn.text.len()).sum();
            tally = cpu::over(bytes, move || {
                tally.read(&turns);
                Ok(tally)
            })
            .await?;
        }
        // A read must work while writes fail.
        if let Err(error) = store.save_tally(item, &tally).await {
            tracing::warn!(%error, "cannot save a session's facts");
        }
        Ok(tally)
    }

    pub(super) async fn facts(&self, owner: &Owner, item: &Item) -> Result<Facts> {
        let [folder, project] = ["cwd", "project"].map(|key| item.metadata.get(key).map(String::as_str));
        Ok(self.tally(owner, item).await?.facts().relative_to(folder, project))
    }

    async fn with_facts(&self, owner: &Owner, sessions: Vec<Listed>) -> Result<Vec<(Listed, Filterable)>> {
        let keys: Vec<_> = sessions.iter().map(|listed| listed.item.key).collect();
        let mut filterables = self.items.store.filterables(&keys).await?;
        let complete = |listed: Listed| {
            let stored = filterables.remove(&listed.item.key);
            async move {
                let filterable = match stored {
                    Some(filterable) => filterable,
                    None => self.tally(owner, &listed.item).await?.filterable(),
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

    /// Reads the sessions that an earlier release stored, newest first.
    pub async fn tally_backlog(&self) -> Result<()> {
        let mut before = ItemKey(i64::MAX);
        loop {
            let items = self.items.store.items_without_facts(self.items.namespace, before).await?;
            let Some((_, last)) = items.last() else { return Ok(()) };
            before = last.key;
            for (owner, item) in &items {
                self.tally(owner, item).await?;
            }
        }
    }
}
