//! What the scan hands to the scoring of each shortlisted item.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tantivy::DocAddress;

use super::{
    Similarity,
    similarity::{ItemSimilarity, PassageSimilarity, find_cosine},
};
use crate::{
    model::NodeNumber,
    search::index::{CatalogEntry, DocumentRun, Slot, Voice},
};

/// A term's occurrences in one turn, in one voice, by that voice's weight and length factor.
pub(super) struct Match {
    pub document: DocAddress,
    pub position: u32,
    pub term: usize,
    pub voice: Voice,
    pub count: f32,
}

/// What the first pass found in one item.
pub(super) struct ItemMatches {
    pub slot: Slot,
    pub(super) entry: Arc<CatalogEntry>,
    pub(super) session_words: f32,
    pub pair_words: f32,
    pub(super) similarity: Option<ItemSimilarity>,
    /// The item's runs of turns, each with its segment. They and `matches` are in the order of their turns.
    pub runs: Vec<(usize, DocumentRun)>,
    pub matches: Vec<Match>,
    /// The BM25 score of each matching node.
    pub nodes: FxHashMap<NodeNumber, f32>,
    /// How many of the quoted phrases each turn has.
    pub phrases: FxHashMap<u32, f32>,
}

impl ItemMatches {
    pub fn new(
        slot: Slot,
        entry: &Arc<CatalogEntry>,
        session_words: f32,
        similarity: Option<&Similarity>,
    ) -> Self {
        Self {
            slot,
            entry: entry.clone(),
            session_words,
            pair_words: 0.0,
            similarity: similarity.map(|similarity| similarity.of_item(entry)),
            runs: Vec::new(),
            matches: Vec::new(),
            nodes: FxHashMap::default(),
            phrases: FxHashMap::default(),
        }
    }

    pub(super) fn nearest(&self) -> Option<f32> {
        self.similarity.as_ref()?.nearest
    }

    pub(super) fn passages(&self) -> Option<PassageSimilarity> {
        self.similarity.as_ref()?.passages
    }

    pub(super) fn node_cosine(&self, number: NodeNumber) -> Option<f32> {
        find_cosine(&self.similarity.as_ref()?.nodes, number)
    }

    pub(super) fn node_words(&self, number: NodeNumber) -> f32 {
        self.nodes.get(&number).copied().unwrap_or(0.0)
    }
}
