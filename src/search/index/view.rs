//! One index as of one moment.

use std::{sync::Arc, time::Instant};

use tantivy::{Searcher, SegmentReader};

use super::{
    LAYOUT, Voice,
    catalog::Catalog,
    segment::{SegmentMap, first_live_doc, live_doc_freq},
};
use crate::{
    error::{Error, Result},
    model::Period,
    search::rank::weights,
    store::{ItemKey, RevisionChecksum},
    text::languages::Language,
};

/// How much there is of everything, for the averages that BM25 needs.
#[derive(Clone, Default)]
pub struct Totals {
    pub items: usize,
    pub turns: usize,
    pub nodes: usize,
    pub text_bytes: f32,
    /// At each slot: its item's bytes of text, each counted as its voice is, and its times.
    pub item_bytes: Vec<f32>,
    pub periods: Vec<Option<Period>>,
    pub has_passages: Vec<bool>,
}

/// An immutable view of one index: its searcher, with the catalog and the statistics that match it.
#[derive(Clone)]
pub struct View {
    pub checksum: RevisionChecksum,
    /// A time just before the database was read: every write acknowledged by then is in this view.
    pub snapshot_at: Instant,
    pub searcher: Searcher,
    pub catalog: Catalog,
    pub totals: Totals,
    /// Each segment's map, in the searcher's order.
    pub maps: Vec<Arc<SegmentMap>>,
    /// Whether each segment has deleted turns. Most lose only nodes, when a summary is written again.
    pub has_deleted_turns: Vec<bool>,
    /// The languages other than English that the turns are in.
    pub languages: Vec<Language>,
}

/// How many terms an item's turns have.
#[derive(Clone, Default)]
struct TermCount {
    all: f32,
    /// Each counts by the weight of its voice.
    weighted: f32,
}

impl View {
    /// Reuses the segment maps of `earlier`, which must have the same slots as `catalog`.
    pub fn new(
        checksum: RevisionChecksum,
        snapshot_at: Instant,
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
        let mut terms = vec![TermCount::default(); catalog.entries.len()];
        for (slot, by_voice) in maps.iter().flat_map(|map| &map.terms_by_slot) {
            if let Some(TermCount { all, weighted }) = terms.get_mut(*slot as usize) {
                *all += by_voice.iter().sum::<f32>();
                *weighted += Voice::ALL
                    .iter()
                    .map(|voice| by_voice[*voice as usize] * weights::of_voice(*voice))
                    .sum::<f32>();
            }
        }
        for (slot, TermCount { all, weighted }) in (0..).zip(terms) {
            let stats = catalog.stats(slot);
            let share = if all > 0.0 { weighted / all } else { 1.0 };
            let bytes = stats.map_or(0.0, |stats| stats.text_bytes as f32 * share);
            totals.item_bytes.push(bytes);
            totals.periods.push(stats.map(|stats| stats.period));
            totals.has_passages.push(stats.is_some_and(|stats| stats.has_passages));
            let Some(stats) = stats else { continue };
            totals.items += 1;
            totals.turns += stats.turns;
            totals.text_bytes += bytes;
            totals.nodes += stats.nodes.max(1);
        }
        let languages = Language::all()
            .filter(|language| maps.iter().any(|map| map.languages.contains(language)))
            .collect();
        Ok(Self { checksum, snapshot_at, searcher, catalog, totals, maps, has_deleted_turns, languages })
    }

    /// A turn that has `term`: its item and its position.
    pub fn find_turn_with(&self, term: &str) -> Result<Option<(ItemKey, usize)>> {
        for (segment, map) in self.searcher.segment_readers().iter().zip(&self.maps) {
            for field in LAYOUT.turn {
                let inverted = segment.inverted_index(field)?;
                if let Some(info) = inverted.terms().get(term).map_err(Error::internal)?
                    && let Some(doc) = first_live_doc(segment, &inverted, &info)?
                    && let Some(run) =
                        map.runs_of(map.slot_of(doc)).find(|run| (run.start..run.end).contains(&doc))
                {
                    return Ok(self
                        .catalog
                        .stats(run.slot)
                        .map(|stats| (stats.key, run.place_of(doc) as usize)));
                }
            }
        }
        Ok(None)
    }

    /// In how many turns and nodes each of `terms` is. It is 0 for one that only deleted documents have.
    pub fn doc_freqs(&self, terms: &[&str]) -> Result<Vec<u32>> {
        let mut doc_freqs = vec![0; terms.len()];
        for segment in self.searcher.segment_readers() {
            for field in LAYOUT.turn.into_iter().chain([LAYOUT.node]) {
                let inverted = segment.inverted_index(field)?;
                for (term, doc_freq) in
                    terms.iter().zip(&mut doc_freqs).filter(|_| inverted.total_num_tokens() > 0)
                {
                    if let Some(info) = inverted.terms().get(term).map_err(Error::internal)? {
                        *doc_freq += live_doc_freq(segment, &inverted, &info)?;
                    }
                }
            }
        }
        Ok(doc_freqs)
    }
}
