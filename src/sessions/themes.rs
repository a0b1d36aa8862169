//! The theme of each session, from its title and TL;DR.
//!
//! Themes that have been found are kept, and new sessions join them, so that a dashboard holds
//! still while agents write.

use std::{sync::Arc, time::Duration};

use moka::future::Cache;
use rustc_hash::FxHashMap;

use super::CachedItem;
use crate::{
    error::Result,
    model::Owners,
    runtime::cpu,
    store::{ItemFilter, ItemKey, Listed},
    text::{clusters::Clusters, head},
};

const LONGEST_READ: usize = 1000;
const MOST_KEPT: u64 = 64;
const KEPT_FOR: Duration = Duration::from_secs(3600);

/// It changes when turns are replaced.
type Version = (ItemKey, i64);

struct Found {
    clusters: Clusters,
    /// For each session that they were found in: the version of its tree then, and its theme.
    known: FxHashMap<Version, (i64, Option<Arc<str>>)>,
}

pub(super) struct Themes(Cache<(Owners, ItemFilter), Arc<Found>>);

impl Default for Themes {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(MOST_KEPT).time_to_live(KEPT_FOR).build())
    }
}

fn version(one: &CachedItem) -> Version {
    (one.listed.item.key, one.listed.item.turns_version)
}

fn subject(one: &CachedItem) -> Option<String> {
    let Listed { title, tldr, .. } = &one.listed;
    Some(format!("{}\n{}", head(title.as_ref()?, LONGEST_READ), head(tldr.as_ref()?, LONGEST_READ)))
}

impl Found {
    fn among(sessions: &[Arc<CachedItem>]) -> Self {
        let (summarized, subjects): (Vec<_>, Vec<_>) =
            sessions.iter().filter_map(|one| Some((one, subject(one)?))).unzip();
        let clusters = Clusters::among(&subjects);
        let place = |(one, subject): (&Arc<CachedItem>, String)| {
            (version(one), (one.listed.item.tree_version, clusters.name_for(&subject)))
        };
        Self { known: summarized.into_iter().zip(subjects).map(place).collect(), clusters }
    }

    /// Not once a tenth is new, nor once any session has gone, whose words may be in a name.
    fn suits(&self, sessions: &[Arc<CachedItem>]) -> bool {
        let known = sessions.iter().filter(|one| self.known.contains_key(&version(one))).count();
        let summarized = sessions.iter().filter(|one| one.listed.tldr.is_some()).count();
        known == self.known.len() && summarized * 10 <= known * 11
    }
}

impl Themes {
    /// For each of `sessions`, which are all that pass `filter`.
    pub async fn of(
        &self,
        owners: &Owners,
        filter: &ItemFilter,
        sessions: &[Arc<CachedItem>],
    ) -> Result<Vec<Option<Arc<str>>>> {
        let (key, sessions) = ((owners.clone(), filter.clone()), Arc::<[_]>::from(sessions));
        let found = match self.0.get(&key).await.filter(|found| found.suits(&sessions)) {
            Some(found) => found,
            None => {
                let sessions = sessions.clone();
                let found = cpu::bulk(move || Ok(Arc::new(Found::among(&sessions)))).await?;
                self.0.insert(key, found.clone()).await;
                found
            }
        };
        let theme = move |one: &Arc<CachedItem>| match found.known.get(&version(one)) {
            Some((tree, theme)) if *tree == one.listed.item.tree_version => theme.clone(),
            _ => found.clusters.name_for(&subject(one)?),
        };
        cpu::query(move || Ok(sessions.iter().map(theme).collect())).await
    }
}
