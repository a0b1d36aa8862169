//! The catalog: an index's items, their trees and their vectors, as ranking keeps them in memory.

use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};

use super::stats::ItemStats;
use crate::{
    error::Result,
    model::{NodeNumber, Owners, Span, UserId},
    search::embed::vectors::{Sketches, Vectors},
    store::{Heading, ItemKey, ListedItem, NodeVectors, SearchableItem},
};

/// How many items share a block of sketches. A change to one item makes only its block's sketches anew.
const SLOTS_PER_BLOCK: usize = 128;

/// An item's place in the catalog. It stays the same for as long as the index is open.
pub type Slot = u32;

/// What ranking keeps in memory of one item.
pub struct CatalogEntry {
    /// The item's user, in an index of several users.
    pub user: Option<UserId>,
    pub listed: ListedItem,
    pub tree: Arc<TreeShape>,
    pub vectors: Arc<ItemVectors>,
    /// See [`crate::store::Item::repeats_from`].
    pub repeats_from: Option<usize>,
    pub stats: ItemStats,
}

/// An item's vectors, each list beside what its rows stand for.
#[derive(Default)]
pub struct ItemVectors {
    pub nodes: Vec<NodeNumber>,
    pub node_vectors: Vectors,
    pub turns: Vec<u32>,
    pub turn_vectors: Vectors,
    /// For a session with tool calls: the root's own vector, and those of its key passages.
    pub passage_vectors: Vectors,
}

impl ItemVectors {
    pub fn of(stored: &[NodeVectors]) -> Self {
        let mut of_nodes = Vec::new();
        let mut of_turns = Vec::new();
        let mut of_passages = Vec::new();
        for NodeVectors { turns, vectors, passages, .. } in stored {
            let width = (vectors.len() / (1 + turns.len())).max(1);
            let mut rows = vectors.chunks_exact(width);
            let own = rows.next();
            of_nodes.extend(own);
            of_passages
                .extend(own.filter(|_| !passages.is_empty()).into_iter().chain(passages.chunks_exact(width)));
            of_turns.extend(rows);
        }
        Self {
            nodes: stored.iter().map(|stored| stored.node).collect(),
            node_vectors: Vectors::of(&of_nodes),
            turns: stored.iter().flat_map(|stored| &stored.turns).copied().collect(),
            turn_vectors: Vectors::of(&of_turns),
            passage_vectors: Vectors::of(&of_passages),
        }
    }
}

/// A tree as hits show it, so that they need no second look at the database.
#[derive(Default)]
pub struct TreeShape {
    /// All nodes, sorted by number.
    pub nodes: Vec<Heading>,
    /// The leaves with their spans, in the order of the conversation.
    pub leaves: Vec<(NodeNumber, Span)>,
}

impl TreeShape {
    pub fn of(mut nodes: Vec<Heading>) -> Self {
        nodes.sort_unstable_by_key(|node| node.number);
        nodes.shrink_to_fit();
        let parents: FxHashSet<_> =
            nodes.iter().filter_map(|node| node.parent).chain([NodeNumber::ROOT]).collect();
        let leaves = nodes.iter().filter(|node| !parents.contains(&node.number));
        let mut leaves: Vec<_> = leaves.filter_map(|node| Some((node.number, node.span?))).collect();
        leaves.sort_unstable_by_key(|(_, span)| span.start);
        Self { nodes, leaves }
    }

    pub fn node(&self, number: NodeNumber) -> Option<&Heading> {
        self.nodes.binary_search_by_key(&number, |node| node.number).ok().map(|at| &self.nodes[at])
    }
}

impl CatalogEntry {
    pub fn new(
        user: Option<UserId>,
        listed: ListedItem,
        tree: Arc<TreeShape>,
        vectors: Arc<ItemVectors>,
    ) -> Self {
        let item = &listed.item;
        let stats = ItemStats {
            key: item.key,
            turns: item.turn_count,
            text_bytes: item.text_bytes,
            nodes: tree.nodes.len(),
            period: item.period,
            has_passages: !vectors.passage_vectors.is_empty(),
            name_hashes: [item.id.as_str(), listed.title.as_deref().unwrap_or_default()]
                .map(ItemStats::name_hash),
        };
        Self { repeats_from: item.repeats_from(), stats, user, listed, tree, vectors }
    }

    pub fn of(item: SearchableItem, owners: &Owners) -> Self {
        let user = matches!(owners, Owners::AllOf(_)).then_some(item.user);
        Self::new(
            user,
            item.listed,
            Arc::new(TreeShape::of(item.headings)),
            Arc::new(ItemVectors::of(&item.vectors)),
        )
    }

    /// The topic that spans a turn; `None` for a turn that no summary describes yet.
    pub fn leaf_at(&self, position: usize) -> Option<NodeNumber> {
        let leaves = &self.tree.leaves;
        let (number, span) = leaves.get(leaves.partition_point(|(_, span)| span.end < position))?;
        (span.start <= position && position < self.listed.item.intact_turns).then_some(*number)
    }
}

/// The items of one index, by slot.
#[derive(Clone, Default)]
pub struct Catalog {
    /// Each slot's entry; `None` where an item was deleted, or is not loaded.
    pub entries: Vec<Option<Arc<CatalogEntry>>>,
    /// The stats for each slot of a partial catalog, whose entries are loaded only as a query needs them.
    /// Else empty.
    unloaded: Arc<[ItemStats]>,
    /// Whether any item has had turns that another has too.
    pub has_repeats: bool,
    slots: Arc<FxHashMap<ItemKey, Slot>>,
    /// The sketches of the nodes' vectors. Each block is made when a query first needs it.
    sketches: Vec<Arc<OnceLock<Sketches>>>,
}

impl Catalog {
    /// A catalog with no entry loaded. `read` shows it each item's stats and its nodes' sketches.
    pub fn partial(read: impl FnOnce(&mut dyn FnMut(ItemStats, &[u8])) -> Result<()>) -> Result<Self> {
        let mut unloaded = Vec::new();
        let mut blocks = Vec::<Sketches>::new();
        read(&mut |stats, sketches| {
            blocks.resize_with(unloaded.len() / SLOTS_PER_BLOCK + 1, Sketches::default);
            blocks[unloaded.len() / SLOTS_PER_BLOCK].add(unloaded.len() as Slot, sketches);
            unloaded.push(stats);
        })?;
        Ok(Self {
            entries: vec![None; unloaded.len()],
            slots: Arc::new(unloaded.iter().map(|stats| stats.key).zip(0..).collect()),
            unloaded: unloaded.into(),
            has_repeats: false,
            sketches: blocks.into_iter().map(|block| Arc::new(block.into())).collect(),
        })
    }

    pub fn is_partial(&self) -> bool {
        !self.unloaded.is_empty()
    }

    /// A slot's stats, even if its entry is not loaded; `None` where an item was deleted.
    pub fn stats(&self, slot: Slot) -> Option<ItemStats> {
        self.unloaded.get(slot as usize).copied().or_else(|| self.entry(slot).map(|entry| entry.stats))
    }

    pub fn slot(&self, key: ItemKey) -> Option<Slot> {
        self.slots.get(&key).copied()
    }

    pub fn entry(&self, slot: Slot) -> Option<&Arc<CatalogEntry>> {
        self.entries.get(slot as usize)?.as_ref()
    }

    pub fn find(&self, key: ItemKey) -> Option<&Arc<CatalogEntry>> {
        self.entry(self.slot(key)?)
    }

    pub fn set(&mut self, key: ItemKey, entry: Option<CatalogEntry>) {
        let slot = match self.slot(key) {
            Some(slot) => slot as usize,
            None if entry.is_none() => return,
            None => {
                Arc::make_mut(&mut self.slots).insert(key, self.entries.len() as Slot);
                self.entries.push(None);
                self.entries.len() - 1
            }
        };
        self.has_repeats |= entry.as_ref().is_some_and(|entry| entry.repeats_from.is_some());
        self.entries[slot] = entry.map(Arc::new);
        self.sketches.resize_with(self.entries.len().div_ceil(SLOTS_PER_BLOCK), Arc::default);
        self.sketches[slot / SLOTS_PER_BLOCK] = Arc::default();
    }

    /// The sketches of all items' nodes, block by block.
    pub fn sketches(&self) -> impl Iterator<Item = &Sketches> {
        let blocks = self.sketches.iter().zip(self.entries.chunks(SLOTS_PER_BLOCK)).enumerate();
        blocks.map(|(at, (block, entries))| {
            block.get_or_init(|| {
                let mut sketches = Sketches::default();
                for (slot, entry) in ((at * SLOTS_PER_BLOCK) as Slot..).zip(entries) {
                    entry.iter().for_each(|entry| sketches.add(slot, &entry.vectors.node_vectors.sketches()));
                }
                sketches
            })
        })
    }
}
