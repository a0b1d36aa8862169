//! Themes: clustering sessions by what was requested and done in them.
//!
//! Themes are found among all of the owners' sessions, whatever the filter, so that a theme and a filter combine.
//! They are kept, and new sessions join them, so that a dashboard holds still while agents write.

use std::{sync::Arc, time::Duration};

use rustc_hash::FxHashMap;

use super::{CachedItem, cache::ItemCache};
use crate::{
    error::Result,
    model::{Digest, Owners},
    runtime::{cache::Cache, cpu},
    store::ItemKey,
    summarize::SESSIONS,
    text::{
        clusters::{Clusters, Subject},
        head,
    },
};

const MAX_TLDR_CHARS: usize = 1000;
const MAX_CACHED: u64 = 64;
const CACHE_TTL: Duration = Duration::from_secs(3600);

/// An item's key and the version of its turns, which changes when they are replaced.
type Version = (ItemKey, i64);

/// The themes of some owners.
struct OwnerThemes {
    clusters: Clusters,
    /// The sessions that the clusters were found in, each with its theme.
    known: FxHashMap<Version, KnownTheme>,
}

/// A session's theme as of one version of its summary.
struct KnownTheme {
    tree_version: i64,
    theme: Option<Arc<str>>,
}

/// The cache of themes, by owners.
pub(super) struct Themes(Cache<OwnerThemes>);

impl Default for Themes {
    fn default() -> Self {
        Self(Cache::with_lifetime(MAX_CACHED, CACHE_TTL))
    }
}

fn version(cached: &CachedItem) -> Version {
    (cached.listed.item.key, cached.listed.item.turns_version)
}

/// The text by which a session is clustered; `None` until it has a summary.
fn subject(CachedItem { listed, facts, .. }: &CachedItem) -> Option<Subject<'_>> {
    let tldr = listed.tldr.as_ref().filter(|_| listed.item.namespace == SESSIONS)?;
    let mut requests = facts.requests.iter().map(String::as_str);
    let main = listed.title.as_deref().into_iter().chain(requests.next()).collect();
    let rest = if facts.requests.is_empty() { vec![head(tldr, MAX_TLDR_CHARS)] } else { requests.collect() };
    Some(Subject { main, rest, actions: &facts.action_tools })
}

impl OwnerThemes {
    fn cluster(items: &[Arc<CachedItem>]) -> Self {
        let (summarized, subjects): (Vec<_>, Vec<_>) =
            items.iter().filter_map(|cached| Some((cached, subject(cached)?))).unzip();
        let clusters = Clusters::among(&subjects);
        let known_theme = |(cached, subject): (&Arc<CachedItem>, Subject)| {
            (
                version(cached),
                KnownTheme {
                    tree_version: cached.listed.item.tree_version,
                    theme: clusters.name_for(&subject),
                },
            )
        };
        Self { known: summarized.into_iter().zip(subjects).map(known_theme).collect(), clusters }
    }

    /// Whether the clusters still serve for `items`. They do not once a tenth is new, nor once any session has
    /// gone, whose words may be in a name.
    fn is_current_for(&self, items: &[Arc<CachedItem>]) -> bool {
        let known = items.iter().filter(|cached| self.known.contains_key(&version(cached))).count();
        let is_summarized = |cached: &&Arc<CachedItem>| {
            cached.listed.tldr.is_some() && cached.listed.item.namespace == SESSIONS
        };
        known == self.known.len() && items.iter().filter(is_summarized).count() * 10 <= known * 11
    }

    fn theme_of(&self, cached: &CachedItem) -> Option<Arc<str>> {
        match self.known.get(&version(cached)) {
            Some(known) if known.tree_version == cached.listed.item.tree_version => known.theme.clone(),
            _ => self.clusters.name_for(&subject(cached)?),
        }
    }
}

impl Themes {
    /// The theme of each of the `cache`'s items, in their order.
    pub async fn of(&self, owners: &Owners, cache: Arc<ItemCache>) -> Result<Vec<Option<Arc<str>>>> {
        let key = Digest::default().text(&owners.key());
        let found = match self.0.get(key).filter(|found| found.is_current_for(&cache.items)) {
            Some(found) => found,
            None => {
                let cache = cache.clone();
                self.0.insert(key, cpu::bulk(move || Ok(OwnerThemes::cluster(&cache.items))).await?)
            }
        };
        cpu::query(move || Ok(cache.items.iter().map(|cached| found.theme_of(cached)).collect())).await
    }
}
