//! How near the query's vector is to an owner's nodes and turns.

use super::{Bounds, weights::RELATED};
use crate::{
    model::NodeNumber,
    search::{
        embed::vectors::Probe,
        index::{Entry, Slot, View},
    },
};

/// So many items, the nearest by their sketches.
const COMPARED_EXACTLY: usize = 256;

/// Only nodes are compared for every item; turns wait for the shortlist.
pub(in crate::search) struct Likeness {
    query: Probe,
    /// The cosine of each slot's nearest node.
    pub(super) nearest: Vec<Option<f32>>,
    /// From this cosine on, meaning alone makes a hit.
    pub(super) threshold: f32,
}

pub(super) struct ItemLikeness {
    /// Each sorted by its key.
    pub nodes: Vec<(NodeNumber, f32)>,
    pub turns: Vec<(u32, f32)>,
    pub nearest: Option<f32>,
}

impl Likeness {
    /// With `is_alone` there are no words to go by, so the nearest are hits however far they are.
    pub fn measure(view: &View, bounds: &Bounds, query: Probe, is_alone: bool) -> Self {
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
        for (rank, (distance, slot)) in embedded.into_iter().enumerate() {
            nearest[slot as usize] =
                match view.catalog.entries[slot as usize].as_ref().filter(|_| rank < COMPARED_EXACTLY) {
                    Some(entry) => entry.meaning.node_vectors.cosines(&query).reduce(f32::max),
                    None => Some(query.rough_cosine(distance)),
                };
        }
        Self { query, nearest, threshold: if is_alone { f32::MIN } else { RELATED } }
    }

    pub(super) fn of_item(&self, entry: &Entry) -> ItemLikeness {
        let meaning = &entry.meaning;
        let nodes: Vec<_> =
            meaning.nodes.iter().copied().zip(meaning.node_vectors.cosines(&self.query)).collect();
        let mut turns: Vec<_> =
            meaning.turns.iter().copied().zip(meaning.turn_vectors.cosines(&self.query)).collect();
        turns.retain(|(position, _)| (*position as usize) < entry.listed.item.intact_turns);
        turns.sort_unstable_by_key(|(position, _)| *position);
        let nearest = nodes.iter().map(|node| node.1).chain(turns.iter().map(|turn| turn.1)).reduce(f32::max);
        ItemLikeness { nodes, turns, nearest }
    }
}

pub(super) fn look_up<K: Ord + Copy>(sorted: &[(K, f32)], key: K) -> Option<f32> {
    sorted.binary_search_by_key(&key, |entry| entry.0).ok().map(|at| sorted[at].1)
}
