//! Sessions with their facts.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{CachedItem, SessionEntry, SessionFilter, Sessions};
use crate::{
    error::Result,
    facts::{FactFilter, Facts, Filterable, Place},
    model::{Owner, Owners, SessionId},
    store::{Item, ItemKey, Listed, Page},
};

/// Their saves share a commit.
const AT_ONCE: usize = 8;

impl Sessions {
    pub async fn facts(&self, owner: &Owner, item: &Item) -> Result<Facts> {
        Ok(self.items.tally(owner, item).await?.facts(&Place::of(&item.metadata)))
    }

    pub(super) async fn with_facts(
        &self,
        owner: &Owner,
        sessions: Vec<Listed>,
    ) -> Result<Vec<(Listed, Filterable)>> {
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

    pub async fn entries(
        &self,
        owners: &Owners,
        filter: &SessionFilter,
        page: &Page,
    ) -> Result<(Vec<SessionEntry>, Option<String>)> {
        // The database can page this without a look at the other sessions.
        if let Owners::One(owner) = owners
            && filter.facts == FactFilter::default()
        {
            let (sessions, next) = self.list(owner, &filter.items, page).await?;
            return Ok((self.with_facts(owner, sessions).await?.into_iter().map(Into::into).collect(), next));
        }
        let (before, mut found) = (
            page.position()?.unwrap_or([i64::MAX; 2]),
            self.passing(owners, self.items.namespace, filter).await?,
        );
        found.retain(|one| one.listed.position() < before);
        let next = page.finish(&mut found, |one| one.listed.position());
        let entry = |one: &CachedItem| SessionEntry {
            user_id: owners.label(&one.owner),
            ..(one.listed.clone(), one.facts.clone()).into()
        };
        Ok((found.iter().map(|one| entry(one)).collect(), next))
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
