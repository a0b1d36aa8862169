//! An item and its turns, with their scores.

use std::sync::Arc;

use crate::{model::NodeNumber, search::index::CatalogEntry};

#[derive(Clone, Copy)]
pub(in crate::search) struct ScoredTurn {
    pub position: usize,
    pub score: f32,
    /// The topic that spans it, or the root.
    pub node: NodeNumber,
}

#[derive(Clone, Copy)]
pub(in crate::search) struct ScoredNode {
    pub number: NodeNumber,
    pub score: f32,
}

/// An item with its scored turns and nodes. Both lists are best first, and `nodes` is not empty.
pub(in crate::search) struct RankedItem {
    pub entry: Arc<CatalogEntry>,
    pub turns: Vec<ScoredTurn>,
    pub nodes: Vec<ScoredNode>,
    /// Whether the item has much of the query, is near it in meaning, or is what the query names.
    pub(super) is_good: bool,
    /// Whether it has key passages, as a session with tool calls does.
    pub(super) has_passages: bool,
}

impl RankedItem {
    pub fn score(&self) -> f32 {
        self.nodes[0].score
    }

    pub(super) fn at_most(mut self, highest: f32) -> Self {
        let turns = self.turns.iter_mut().map(|turn| &mut turn.score);
        for score in turns.chain(self.nodes.iter_mut().map(|node| &mut node.score)) {
            *score = score.min(highest);
        }
        self
    }
}
