//! Every item of some owners with its facts, in memory, for what looks at all of them at once.
//!
//! It follows the log of changes as an index does, so it has every write that was acknowledged.

use std::{collections::HashMap, sync::Arc, time::Duration};

use moka::future::Cache;
use rustc_hash::FxHashMap;
use tokio::sync::Mutex;

use super::Sessions;
use crate::{
    error::Result,
    facts::{FactFilter, Filterable},
    model::{Owner, Owners, SessionId, UserId},
    store::{ItemFilter, ItemKey, Listed, Standing},
    summarize::MEMORIES,
};

const MOST_KEPT: u64 = 128;
const KEPT_FOR: Duration = Duration::from_secs(600);

pub struct CachedItem {
    pub owner: Owner,
    pub listed: Listed,
    pub facts: Filterable,
}

/// The filters of the list of sessions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SessionFilter {
    pub items: ItemFilter,
    pub facts: FactFilter,
}

impl CachedItem {
    /// Its session, as a search among `owners` knows it.
    pub fn session_among(&self, owners: &Owners) -> (Option<UserId>, SessionId) {
        (owners.label(&self.owner), self.listed.item.id.session())
    }
}

impl SessionFilter {
    fn passes(&self, one: &CachedItem) -> bool {
        self.items.passes(&one.listed.item) && self.facts.passes(&one.facts)
    }
}

#[derive(Default)]
pub struct ItemCache {
    /// Newest conversation first.
    pub items: Vec<Arc<CachedItem>>,
    /// The parent of each subagent that has one here.
    parents: FxHashMap<ItemKey, ItemKey>,
    subagents: FxHashMap<ItemKey, Vec<Arc<CachedItem>>>,
}

impl ItemCache {
    fn new(mut items: Vec<Arc<CachedItem>>) -> Self {
        items.sort_by_cached_key(|one| std::cmp::Reverse(one.listed.position()));
        let mut by_parent = FxHashMap::<_, Vec<_>>::default();
        for (one, parent) in items.iter().filter_map(|one| Some((one, one.listed.item.parent()?))) {
            by_parent.entry((&one.owner, parent.item())).or_default().push(one.clone());
        }
        let (mut parents, mut subagents) = (FxHashMap::default(), FxHashMap::default());
        for CachedItem { owner, listed: Listed { item, .. }, .. } in items.iter().map(AsRef::as_ref) {
            if !by_parent.is_empty()
                && let Some(mut own) = by_parent.remove(&(owner, item.id.clone()))
            {
                own.retain(|one| one.listed.item.key != item.key);
                parents.extend(own.iter().map(|one| (one.listed.item.key, item.key)));
                subagents.insert(item.key, own);
            }
        }
        Self { items, parents, subagents }
    }

    pub fn passing<'c>(
        &'c self,
        namespace: &'c str,
        filter: &'c SessionFilter,
    ) -> impl Iterator<Item = &'c Arc<CachedItem>> {
        self.items.iter().filter(move |one| {
            let item = &one.listed.item;
            item.namespace == namespace
                && filter.passes(one)
                && !(filter.items.without_subagents && self.parents.contains_key(&item.key))
        })
    }
}

#[derive(Default)]
struct Followed {
    standing: Standing,
    cache: Arc<ItemCache>,
}

pub(super) struct ItemCaches(Cache<Owners, Arc<Mutex<Followed>>>);

impl Default for ItemCaches {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(MOST_KEPT).time_to_idle(KEPT_FOR).build())
    }
}

impl Sessions {
    /// With their memories and runs.
    pub async fn cached(&self, owners: &Owners) -> Result<Arc<ItemCache>> {
        let Some(mark) = self.items.store.mark(owners).await? else { return Ok(Arc::default()) };
        let followed = self.caches.0.get_with_by_ref(owners, async { Arc::default() }).await;
        let mut followed = followed.lock().await;
        if followed.standing.mark() != mark {
            *followed = self.follow(owners, &followed).await?;
        }
        Ok(followed.cache.clone())
    }

    /// Newest conversation first.
    pub async fn passing(
        &self,
        owners: &Owners,
        namespace: &str,
        filter: &SessionFilter,
    ) -> Result<Vec<Arc<CachedItem>>> {
        Ok(self.cached(owners).await?.passing(namespace, filter).cloned().collect())
    }

    async fn follow(&self, owners: &Owners, mut earlier: &Followed) -> Result<Followed> {
        let blank = Followed::default();
        let Some(mut snapshot) = self.items.store.snapshot(owners).await? else { return Ok(blank) };
        if !snapshot.descends_from(&earlier.standing).await? {
            earlier = &blank;
        }
        let mut changes = Vec::new();
        for owner in snapshot.writers_since(&earlier.standing) {
            changes.push((snapshot.changed_since(&owner, earlier.standing.of(&owner)).await?, owner));
        }
        // Reading facts may take long, and needs connections of its own.
        let standing = snapshot.standing.clone();
        drop(snapshot);

        let mut by_key: HashMap<ItemKey, _> =
            earlier.cache.items.iter().map(|one| (one.listed.item.key, one.clone())).collect();
        for (changed, owner) in changes {
            changed.iter().for_each(|changed| drop(by_key.remove(&changed.key)));
            let present = changed.into_iter().filter_map(|changed| changed.now).collect();
            for (mut listed, mut facts) in self.with_facts(&owner, present).await? {
                // A memory breaks off where its agent's context begins.
                facts.ending.take_if(|_| listed.item.namespace == MEMORIES);
                listed.item.state = None;
                by_key.insert(listed.item.key, Arc::new(CachedItem { owner: owner.clone(), listed, facts }));
            }
        }
        Ok(Followed { standing, cache: Arc::new(ItemCache::new(by_key.into_values().collect())) })
    }
}
