//! The item cache: every item of some owners with its facts, in memory, for what looks at all of them at once.
//!
//! It follows the log of changes as an index does, so it has every write that was acknowledged.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::{Mutex, OnceCell};

use super::{SessionFilter, Sessions};
use crate::{
    error::Result,
    facts::FilterableFacts,
    model::{Digest, Owner, Owners, SessionId, Spend, UserId},
    runtime::cache::Cache,
    store::{Item, ItemKey, ListedItem, Revisions},
    summarize::MEMORIES,
};

const MAX_PROJECTS: usize = 200;
const MAX_CACHES: u64 = 128;
const CACHE_IDLE_TIME: Duration = Duration::from_secs(600);

/// An item with its title, its TL;DR and the facts that filters read.
pub struct CachedItem {
    pub owner: Owner,
    pub listed: ListedItem,
    pub facts: FilterableFacts,
}

impl CachedItem {
    /// The item's user and session, as a search among `owners` identifies them.
    pub fn session_among(&self, owners: &Owners) -> (Option<UserId>, SessionId) {
        (owners.label(&self.owner), self.listed.item.id.session())
    }
}

/// All the items of some owners as of one moment.
#[derive(Default)]
pub struct ItemCache {
    /// The items, newest conversation first.
    pub items: Vec<Arc<CachedItem>>,
    /// The theme of each item, once themes have been asked for.
    pub(super) themes: OnceCell<Vec<Option<Arc<str>>>>,
    /// Each session's subagents, by the parent's key.
    families: FxHashMap<ItemKey, Family>,
    /// The subagents whose parent is here.
    nested: FxHashSet<ItemKey>,
    projects: OnceLock<Vec<String>>,
}

/// A session's subagents, to any depth.
pub struct Family {
    pub subagents: Vec<Arc<CachedItem>>,
    /// The spend of the subagents and the session together.
    pub spend: Option<Spend>,
}

impl ItemCache {
    fn new(mut items: Vec<Arc<CachedItem>>) -> Self {
        items.sort_by_cached_key(|cached| std::cmp::Reverse(cached.listed.position()));
        let mut by_parent = FxHashMap::<_, Vec<_>>::default();
        for (cached, parent) in items.iter().filter_map(|cached| Some((cached, cached.listed.item.parent()?)))
        {
            by_parent.entry((cached.owner.key(), parent.to_string())).or_default().push(cached);
        }
        let children = |cached: &CachedItem| {
            by_parent.get(&(cached.owner.key(), cached.listed.item.id.to_string())).cloned()
        };
        let mut families = FxHashMap::default();
        let mut nested = FxHashSet::default();
        for parent in items.iter().filter(|_| !by_parent.is_empty()) {
            let Some(mut waiting) = children(parent) else { continue };
            let mut seen = FxHashSet::from_iter([parent.listed.item.key]);
            let mut subagents = Vec::new();
            while let Some(cached) = waiting.pop() {
                if seen.insert(cached.listed.item.key) {
                    waiting.extend(children(cached).unwrap_or_default());
                    subagents.push(cached.clone());
                }
            }
            nested.extend(subagents.iter().map(|cached| cached.listed.item.key));
            let spend = Spend::total(
                subagents.iter().chain([parent]).filter_map(|cached| cached.listed.item.spend.as_ref()),
            );
            families.insert(parent.listed.item.key, Family { subagents, spend });
        }
        Self { items, families, nested, ..Self::default() }
    }

    pub fn family(&self, parent: &Item) -> Option<&Family> {
        self.families.get(&parent.key)
    }

    /// What `item` spent, if it reports any tokens.
    pub(super) fn spend<'s>(&'s self, item: &'s Item, with_subagents: bool) -> Option<&'s Spend> {
        let family = self.family(item).filter(|_| with_subagents);
        family.map_or(item.spend.as_ref(), |family| family.spend.as_ref())
    }

    pub(super) fn passes(&self, cached: &CachedItem, filter: &SessionFilter) -> bool {
        filter.items.passes(&cached.listed.item)
            && filter.facts.passes(&cached.facts)
            && filter.user.as_ref().is_none_or(|user| user == cached.owner.user())
            && !(filter.items.without_subagents && self.nested.contains(&cached.listed.item.key))
    }

    /// The names of the projects that were worked on last.
    pub fn projects(&self) -> &[String] {
        self.projects.get_or_init(|| {
            let names = self.items.iter().filter_map(|cached| cached.listed.item.metadata.get("project"));
            let mut seen = FxHashSet::default();
            names.filter(|name| seen.insert(*name)).take(MAX_PROJECTS).cloned().collect()
        })
    }
}

/// An item cache, with the revisions that it is current for.
#[derive(Default)]
struct CacheState {
    revisions: Revisions,
    cache: Arc<ItemCache>,
}

/// The item caches, by owners.
pub(super) struct ItemCaches(Cache<Mutex<CacheState>>);

impl Default for ItemCaches {
    fn default() -> Self {
        Self(Cache::with_idle_time(MAX_CACHES, CACHE_IDLE_TIME))
    }
}

impl Sessions {
    /// The up-to-date cache of `owners`' sessions, memories and runs.
    pub async fn cached(&self, owners: &Owners) -> Result<Arc<ItemCache>> {
        let Some(checksum) = self.items.store.checksum(owners).await? else { return Ok(Arc::default()) };
        let cache_state =
            self.caches.0.get_or_insert_with(Digest::default().text(&owners.key()), Mutex::default);
        let mut cache_state = cache_state.lock().await;
        if cache_state.revisions.checksum() != checksum {
            *cache_state = self.catch_up(owners, &cache_state).await?;
        }
        Ok(cache_state.cache.clone())
    }

    /// Applies the changes since `earlier`. It starts afresh if the database does not descend from that state.
    async fn catch_up(&self, owners: &Owners, mut earlier: &CacheState) -> Result<CacheState> {
        let blank = CacheState::default();
        let Some(mut snapshot) = self.items.store.snapshot(owners).await? else { return Ok(blank) };
        if !snapshot.descends_from(&earlier.revisions).await? {
            earlier = &blank;
        }
        let mut changes = Vec::new();
        for owner in snapshot.writers_since(&earlier.revisions) {
            changes.push((snapshot.changed_since(&owner, earlier.revisions.of(&owner)).await?, owner));
        }
        // Reading facts may take long, and needs connections of its own.
        let revisions = snapshot.revisions.clone();
        drop(snapshot);

        let mut by_key: HashMap<ItemKey, _> =
            earlier.cache.items.iter().map(|cached| (cached.listed.item.key, cached.clone())).collect();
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
        Ok(CacheState { revisions, cache: Arc::new(ItemCache::new(by_key.into_values().collect())) })
    }
}
