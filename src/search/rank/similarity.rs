//! Semantic similarity: how near the query's vector is to an owner's nodes and turns.
//!
//! A turn's cosine is not averaged with its neighbours', since what that gains on one benchmark it loses on another.

use super::{
    Bounds,
    weights::{self, MIN_RELATED_COSINE},
};
use crate::{
    model::NodeNumber,
    search::{
        embed::vectors::QueryVector,
        index::{CatalogEntry, Slot, View},
    },
};

/// How many items get exact cosines: the nearest by their sketches.
const COMPARED_EXACTLY: usize = 256;

/// The query's similarity to every item. Only nodes are compared at first; turns wait for the shortlist.
pub(in crate::search) struct Similarity {
    query: QueryVector,
    /// The cosine of each slot's nearest node.
    pub(super) nearest: Vec<Option<f32>>,
    /// Each slot's [`weights::aboutness`], or 0.
    pub(super) aboutness: Vec<f32>,
    /// From this cosine on, meaning alone makes a hit.
    pub(super) threshold: f32,
}

/// The query's cosines with one item's vectors.
pub(super) struct ItemSimilarity {
    /// The cosines by node number and, in `turns`, by position. Both lists are sorted by that key.
    pub nodes: Vec<(NodeNumber, f32)>,
    pub turns: Vec<(u32, f32)>,
    pub nearest: Option<f32>,
    /// The similarity of the key passages, which only a session with tool calls has.
    pub passages: Option<PassageSimilarity>,
}

#[derive(Clone, Copy)]
pub(super) struct PassageSimilarity {
    pub highest: f32,
    pub aboutness: f32,
}

impl PassageSimilarity {
    fn of(entry: &CatalogEntry, query: &QueryVector) -> Option<Self> {
        let add = |(highest, sum, count): (f32, f32, f32), cosine: f32| {
            (highest.max(cosine), sum + cosine, count + 1.0)
        };
        let (highest, sum, count) =
            entry.vectors.passage_vectors.cosines(query).fold((f32::MIN, 0.0, 0.0), add);
        (count > 0.0).then(|| Self { highest, aboutness: weights::aboutness(highest, sum / count) })
    }
}

impl Similarity {
    /// Compares `query` with the admitted items. With `is_semantic_only` there are no words to go by, so the
    /// nearest are hits however far they are.
    pub fn measure(view: &View, bounds: &Bounds, query: QueryVector, is_semantic_only: bool) -> Self {
        let mut distances = vec![u32::MAX; view.catalog.entries.len()];
        for (slot, distance) in view.catalog.sketches().flat_map(|block| block.distances(&query)) {
            distances[slot as usize] = distances[slot as usize].min(distance);
        }
        let embedded =
            (0..).zip(&distances).filter(|(slot, distance)| **distance < u32::MAX && bounds.admits(*slot));
        let mut embedded: Vec<(u32, Slot)> = embedded.map(|(slot, distance)| (*distance, slot)).collect();
        if embedded.len() > COMPARED_EXACTLY {
            embedded.select_nth_unstable(COMPARED_EXACTLY);
        }
        let mut nearest = vec![None; distances.len()];
        let mut aboutness = vec![0.0; distances.len()];
        for (rank, (distance, slot)) in embedded.into_iter().enumerate() {
            let at = slot as usize;
            if let Some(entry) = view.catalog.entries[at].as_ref().filter(|_| rank < COMPARED_EXACTLY) {
                nearest[at] = entry.vectors.node_vectors.cosines(&query).reduce(f32::max);
                aboutness[at] =
                    PassageSimilarity::of(entry, &query).map_or(0.0, |passages| passages.aboutness);
            } else {
                let cosine = *nearest[at].insert(query.rough_cosine(distance));
                if view.totals.has_passages[at] {
                    aboutness[at] = weights::aboutness(cosine, weights::MEAN_OF_HIGHEST * cosine);
                }
            }
        }
        Self {
            query,
            nearest,
            aboutness,
            threshold: if is_semantic_only { f32::MIN } else { MIN_RELATED_COSINE },
        }
    }

    pub(super) fn of_item(&self, entry: &CatalogEntry) -> ItemSimilarity {
        let vectors = &entry.vectors;
        let nodes: Vec<_> =
            vectors.nodes.iter().copied().zip(vectors.node_vectors.cosines(&self.query)).collect();
        let mut turns: Vec<_> =
            vectors.turns.iter().copied().zip(vectors.turn_vectors.cosines(&self.query)).collect();
        turns.retain(|(position, _)| (*position as usize) < entry.listed.item.intact_turns);
        turns.sort_unstable_by_key(|(position, _)| *position);
        let node_cosines = nodes.iter().map(|(_, cosine)| *cosine);
        let nearest = node_cosines.chain(turns.iter().map(|(_, cosine)| *cosine)).reduce(f32::max);
        ItemSimilarity { nodes, turns, nearest, passages: PassageSimilarity::of(entry, &self.query) }
    }
}

pub(super) fn find_cosine<K: Ord + Copy>(sorted: &[(K, f32)], key: K) -> Option<f32> {
    let (_, cosine) = sorted[sorted.binary_search_by_key(&key, |(key, _)| *key).ok()?];
    Some(cosine)
}
