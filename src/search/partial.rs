//! Searching with a partial catalog: only the items that may be results are read from the database.

use std::sync::Arc;

use super::{
    Search,
    embed::vectors::QueryVector,
    index::{CatalogEntry, ItemStats, Slot, View},
    rank::{BoundQuery, Bounds, Scan, Similarity},
    scope::{SearchScope, bounds},
};
use crate::{
    error::Result,
    model::Period,
    runtime::cpu,
    store::{ItemFilter, ItemKey},
};

/// How many items that pass the filters are loaded, the best by a rough score: enough for the longest list of
/// results.
const MIN_ADMITTED: usize = 400;

impl Search {
    /// The view of `bound_query`, with the entries that it needs. With `is_semantic_only` words are ignored.
    pub(super) async fn load_candidates(
        &self,
        bound_query: Arc<BoundQuery>,
        vector: Option<QueryVector>,
        is_semantic_only: bool,
        search_scope: &SearchScope,
        only: Option<ItemKey>,
    ) -> Result<Arc<View>> {
        let mut view = View::clone(&bound_query.view);
        let Some(mut snapshot) = self.store.snapshot(&search_scope.owners).await? else {
            return Ok(Arc::new(view));
        };
        let candidates = match only {
            Some(only) => vec![only],
            None => cpu::query(move || by_rough_score(&bound_query, vector, is_semantic_only)).await?,
        };
        let mut unread = &candidates[..];
        let mut batch_size = MIN_ADMITTED + 1;
        let mut admitted = 0;
        while admitted < MIN_ADMITTED && !unread.is_empty() {
            let batch;
            (batch, unread) = unread.split_at(batch_size.min(unread.len()));
            for item in snapshot.searchable_items(batch).await? {
                // One that is newer than the index has no slot.
                if view.catalog.slot(item.listed.item.key).is_some() {
                    view.catalog
                        .set(item.listed.item.key, Some(CatalogEntry::of(item, &search_scope.owners)));
                }
            }
            admitted = bounds(&view, search_scope.clone(), only)
                .admitted
                .into_iter()
                .flatten()
                .filter(|passes| *passes)
                .count();
            batch_size *= 2;
        }
        Ok(Arc::new(view))
    }
}

/// The bounds of the time filter, which is the only one that can be applied before an item is loaded.
pub(super) fn bounds_by_time(view: &View, filter: &ItemFilter) -> Bounds {
    let is_in_time = |period: &Option<Period>| period.is_some_and(|period| filter.overlaps(period));
    Bounds {
        admitted: Some(view.totals.periods.iter().map(is_in_time).collect()),
        filter: filter.clone(),
        skips_repeats: false,
    }
}

/// The candidate items, best first, after those whose id or title the query is.
fn by_rough_score(
    bound_query: &BoundQuery,
    vector: Option<QueryVector>,
    is_semantic_only: bool,
) -> Result<Vec<ItemKey>> {
    let BoundQuery { view, bounds, .. } = bound_query;
    let similarity = vector.map(|vector| Similarity::measure(view, bounds, vector, is_semantic_only));
    let scan = if is_semantic_only { Scan::empty(view) } else { Scan::run(bound_query)? };
    let slots = bound_query.shortlist(&scan, similarity.as_ref(), usize::MAX);
    let name = ItemStats::name_hash(bound_query.query.text.trim());
    let all = 0..view.catalog.entries.len() as Slot;
    let named =
        all.filter_map(|slot| view.catalog.stats(slot)).filter(|stats| stats.name_hashes.contains(&name));
    Ok(named
        .chain(slots.into_iter().filter_map(|slot| view.catalog.stats(slot)))
        .map(|stats| stats.key)
        .collect())
}
