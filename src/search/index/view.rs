//! One owner's index as of one revision.

use std::{sync::Arc, time::Instant};

use tantivy::{Searcher, SegmentReader};

use super::{catalog::Catalog, segment::SegmentMap};
use crate::{error::Result, model::Period, store::Revision};

/// How much there is of everything, for the averages that BM25 needs.
#[derive(Default)]
pub struct Totals {
    pub items: usize,
    pub turns: usize,
    pub nodes: usize,
    pub text_bytes: usize,
    /// At each slot: its item's bytes of text, and its times.
    pub item_bytes: Vec<f32>,
    pub periods: Vec<Option<Period>>,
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
    /// For each segment. Most lose only nodes, when a summary is written again.
    pub has_deleted_turns: Vec<bool>,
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
        let segments = searcher.segment_readers();
        let maps = segments.iter().map(map).collect::<Result<Vec<_>>>()?;
        let has_deleted_turns =
            maps.iter().zip(segments).map(|(map, segment)| map.has_deleted_turns(segment)).collect();
        let mut totals = Totals::default();
        for entry in &catalog.entries {
            totals.item_bytes.push(entry.as_ref().map_or(0.0, |entry| entry.listed.item.text_bytes as f32));
            totals.periods.push(entry.as_ref().map(|entry| entry.listed.item.period));
            let Some(entry) = entry else { continue };
            totals.items += 1;
            totals.turns += entry.listed.item.turn_count;
            totals.text_bytes += entry.listed.item.text_bytes;
            totals.nodes += entry.tree.nodes.len().max(1);
        }
        Ok(Self { revision, taken, searcher, catalog, totals, maps, has_deleted_turns })
    }
}
