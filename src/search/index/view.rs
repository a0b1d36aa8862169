//! One owner's index as of one revision, with what scoring needs to know about its items.

use std::{sync::Arc, time::Instant};

use rustc_hash::FxHashMap;
use tantivy::{Searcher, SegmentReader, index::SegmentId};

use super::schema::{ITEM, PLACE};
use crate::{
    error::Result,
    store::{ItemKey, Listed, NodePlace, Revision},
    tree::NodeNumber,
};

/// An item's place in the catalog. It stays the same for as long as the index is open.
pub type Slot = u32;

pub struct Entry {
    pub listed: Listed,
    pub tree: Arc<Shape>,
}

/// A tree without its words.
#[derive(Default)]
pub struct Shape {
    pub numbers: Vec<NodeNumber>,
    /// Those that have a span, in order.
    leaves: Vec<NodePlace>,
}

impl Shape {
    pub fn of(mut nodes: Vec<NodePlace>) -> Self {
        let mut numbers: Vec<_> = nodes.iter().map(|node| node.number).collect();
        numbers.sort_unstable();
        let mut parents: Vec<_> =
            nodes.iter().filter_map(|node| node.parent).chain([NodeNumber::ROOT]).collect();
        parents.sort_unstable();
        nodes.retain(|node| node.span.is_some() && parents.binary_search(&node.number).is_err());
        nodes.sort_unstable_by_key(|node| node.span.map(|span| span.start));
        Self { numbers, leaves: nodes }
    }
}

impl Entry {
    /// The topic that spans a turn; `None` for a turn that no summary describes yet.
    pub fn leaf_at(&self, position: usize) -> Option<&NodePlace> {
        let leaves = &self.tree.leaves;
        let leaf =
            leaves.get(leaves.partition_point(|leaf| leaf.span.is_some_and(|span| span.end < position)))?;
        let describes =
            leaf.span.is_some_and(|span| span.start <= position) && position < self.listed.item.intact_turns;
        describes.then_some(leaf)
    }
}

#[derive(Clone, Default)]
pub struct Catalog {
    /// `None` where an item was deleted.
    pub entries: Vec<Option<Arc<Entry>>>,
    slots: Arc<FxHashMap<ItemKey, Slot>>,
}

impl Catalog {
    pub fn slot(&self, key: ItemKey) -> Option<Slot> {
        self.slots.get(&key).copied()
    }

    pub fn entry(&self, slot: Slot) -> Option<&Arc<Entry>> {
        self.entries.get(slot as usize)?.as_ref()
    }

    pub fn find(&self, key: ItemKey) -> Option<&Arc<Entry>> {
        self.entry(self.slot(key)?)
    }

    pub fn set(&mut self, key: ItemKey, entry: Option<Entry>) {
        match self.slot(key) {
            Some(slot) => self.entries[slot as usize] = entry.map(Arc::new),
            None if entry.is_none() => {}
            None => {
                Arc::make_mut(&mut self.slots).insert(key, self.entries.len() as Slot);
                self.entries.push(entry.map(Arc::new));
            }
        }
    }
}

/// Where each document of a segment belongs. Decoded once, since every posting needs it.
pub struct SegmentMap {
    id: SegmentId,
    pub homes: Vec<(Slot, u32)>,
}

impl SegmentMap {
    fn read(segment: &SegmentReader, catalog: &Catalog) -> Result<Self> {
        let columns = segment.fast_fields();
        let (items, places) =
            (columns.i64(ITEM)?.first_or_default_col(0), columns.u64(PLACE)?.first_or_default_col(0));
        let home = |doc| {
            (catalog.slot(ItemKey(items.get_val(doc))).unwrap_or(Slot::MAX), places.get_val(doc) as u32)
        };
        Ok(Self { id: segment.segment_id(), homes: (0..segment.max_doc()).map(home).collect() })
    }
}

/// How much there is of everything, for the averages that BM25 needs.
#[derive(Default)]
pub struct Totals {
    pub items: usize,
    pub turns: usize,
    pub nodes: usize,
    pub text_bytes: usize,
    /// At each slot: its item's bytes of text.
    pub item_bytes: Vec<f32>,
}

pub struct View {
    pub revision: Revision,
    /// Just before the database was read: every write acknowledged by then is in this view.
    pub taken: Instant,
    pub searcher: Searcher,
    pub catalog: Catalog,
    pub totals: Totals,
    /// In the searcher's order.
    pub maps: Vec<Arc<SegmentMap>>,
}

impl View {
    /// `earlier` must have the same slots as `catalog`.
    pub fn new(
        revision: Revision,
        taken: Instant,
        searcher: Searcher,
        catalog: Catalog,
        earlier: Option<&Self>,
    ) -> Result<Self> {
        let map = |segment: &SegmentReader| {
            let known =
                earlier.into_iter().flat_map(|view| &view.maps).find(|map| map.id == segment.segment_id());
            known.cloned().map_or_else(|| SegmentMap::read(segment, &catalog).map(Arc::new), Ok)
        };
        let maps = searcher.segment_readers().iter().map(map).collect::<Result<_>>()?;
        let mut totals = Totals::default();
        for entry in &catalog.entries {
            totals.item_bytes.push(entry.as_ref().map_or(0.0, |entry| entry.listed.item.text_bytes as f32));
            let Some(entry) = entry else { continue };
            totals.items += 1;
            totals.turns += entry.listed.item.turn_count;
            totals.text_bytes += entry.listed.item.text_bytes;
            totals.nodes += entry.tree.numbers.len().max(1);
        }
        Ok(Self { revision, taken, searcher, catalog, totals, maps })
    }
}
