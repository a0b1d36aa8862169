//! The first pass: each query term's postings are read once, and summed per turn, item and node.

use rustc_hash::FxHashMap;
use tantivy::{
    DocId, SegmentReader, Term,
    fieldnorm::FieldNormReader,
    query::{EnableScoring, PhraseQuery, Query as _, TermQuery},
    schema::{Field, IndexRecordOption},
};

use super::{Bounds, idf, saturate, weights};
use crate::{
    error::{Error, Result},
    search::{
        index::{LAYOUT, SAID_AT, Slot, View},
        query::Query,
    },
    time::Time,
    tree::{NodeNumber, Period},
};

/// A term's occurrences in one turn.
#[derive(Clone, Copy)]
pub struct Posting {
    pub slot: Slot,
    pub position: u32,
    pub count: f32,
    /// The term's BM25 in this turn.
    pub score: f32,
}

#[derive(Default)]
pub struct Scan {
    /// For each query term.
    pub postings: Vec<Vec<Posting>>,
    pub term_weights: Vec<f32>,
    /// For each slot.
    pub best_turn: Vec<f32>,
    pub session: Vec<f32>,
    pub nodes: FxHashMap<(Slot, NodeNumber), f32>,
    /// How many of the quoted phrases each turn has.
    pub phrases: FxHashMap<(Slot, u32), u32>,
}

impl Scan {
    pub fn run(view: &View, query: &Query, bounds: &Bounds) -> Result<Self> {
        let slots = view.catalog.entries.len();
        let mut scan = Self { best_turn: vec![0.0; slots], session: vec![0.0; slots], ..Self::default() };
        let segments = view.searcher.segment_readers();
        let mut turn_scores: Vec<_> =
            segments.iter().map(|segment| vec![0.0_f32; segment.max_doc() as usize]).collect();
        let turn_norms = length_norms(view, LAYOUT.turn, view.totals.turns, weights::TURN_LENGTH)?;
        let node_norms = length_norms(view, LAYOUT.node, view.totals.nodes, weights::NODE_LENGTH)?;
        let mut session_counts = vec![0.0_f32; slots];

        for wanted in &query.terms {
            let boost = weights::of_term(wanted.kind);
            let term = Term::from_field_text(LAYOUT.turn, &wanted.text);
            let holders = view.searcher.doc_freq(&term)? as usize;
            let weight = boost * idf(holders, view.totals.turns);
            let mut postings = Vec::with_capacity(holders);
            for ((segment, map), turn_scores) in segments.iter().zip(&view.maps).zip(&mut turn_scores) {
                let in_time = time_test(segment, bounds)?;
                each_posting(segment, &term, |doc, count, length| {
                    let (slot, position) = map.homes[doc as usize];
                    let Some(in_session) = session_counts.get_mut(slot as usize) else { return };
                    *in_session += count;
                    if bounds.admits(slot) && in_time(doc) {
                        let score = weight * saturate(count, turn_norms[length as usize]);
                        turn_scores[doc as usize] += score;
                        let best = &mut scan.best_turn[slot as usize];
                        *best = best.max(turn_scores[doc as usize]);
                        postings.push(Posting { slot, position, count, score });
                    }
                })?;
            }
            scan.add_sessions(view, boost, &mut session_counts);
            scan.add_nodes(view, &wanted.text, boost, &node_norms, bounds)?;
            scan.postings.push(postings);
            scan.term_weights.push(weight);
        }
        for phrase in &query.phrases {
            scan.add_phrase(view, phrase, bounds)?;
        }
        Ok(scan)
    }

    /// Takes one term's `counts`, and leaves them zero for the next.
    fn add_sessions(&mut self, view: &View, boost: f32, counts: &mut [f32]) {
        let totals = &view.totals;
        let weight = boost * idf(counts.iter().filter(|count| **count > 0.0).count(), totals.items);
        let per_byte = weights::SESSION_LENGTH * totals.items as f32 / totals.text_bytes.max(1) as f32;
        for ((score, count), bytes) in self.session.iter_mut().zip(counts).zip(&totals.item_bytes) {
            *score += weight
                * saturate(
                    std::mem::take(count),
                    1.0 - weights::SESSION_LENGTH + per_byte * bytes + f32::EPSILON,
                );
        }
    }

    fn add_nodes(
        &mut self,
        view: &View,
        text: &str,
        boost: f32,
        norms: &[f32; 256],
        bounds: &Bounds,
    ) -> Result<()> {
        let term = Term::from_field_text(LAYOUT.node, text);
        let weight = boost * idf(view.searcher.doc_freq(&term)? as usize, view.totals.nodes);
        for (segment, map) in view.searcher.segment_readers().iter().zip(&view.maps) {
            each_posting(segment, &term, |doc, count, length| {
                let (slot, number) = map.homes[doc as usize];
                if bounds.admits(slot) {
                    *self.nodes.entry((slot, NodeNumber(number))).or_default() +=
                        weight * saturate(count, norms[length as usize]);
                }
            })?;
        }
        Ok(())
    }

    fn add_phrase(&mut self, view: &View, phrase: &[String], bounds: &Bounds) -> Result<()> {
        let terms: Vec<_> = phrase.iter().map(|text| Term::from_field_text(LAYOUT.turn, text)).collect();
        let unscored = EnableScoring::disabled_from_searcher(&view.searcher);
        let matcher = match &terms[..] {
            [only] => TermQuery::new(only.clone(), IndexRecordOption::Basic).weight(unscored)?,
            _ => PhraseQuery::new(terms).weight(unscored)?,
        };
        for (segment, map) in view.searcher.segment_readers().iter().zip(&view.maps) {
            let in_time = time_test(segment, bounds)?;
            matcher.for_each_no_score(segment, &mut |docs| {
                for doc in docs.iter().filter(|doc| !segment.is_deleted(**doc) && in_time(**doc)) {
                    let home = map.homes[*doc as usize];
                    if bounds.admits(home.0) {
                        *self.phrases.entry(home).or_default() += 1;
                    }
                }
            })?;
        }
        Ok(())
    }
}

/// Calls `visit` with each live document that has `term`, its count there, and its length's code.
fn each_posting(segment: &SegmentReader, term: &Term, mut visit: impl FnMut(DocId, f32, u8)) -> Result<()> {
    let inverted = segment.inverted_index(term.field())?;
    let blocks = inverted.read_block_postings(term, IndexRecordOption::WithFreqs).map_err(Error::internal)?;
    let Some(mut blocks) = blocks else { return Ok(()) };
    let (lengths, alive) = (segment.get_fieldnorms_reader(term.field())?, segment.alive_bitset());
    while !blocks.docs().is_empty() {
        for (doc, count) in blocks.docs().iter().zip(blocks.freqs()) {
            if alive.is_none_or(|alive| alive.is_alive(*doc)) {
                visit(*doc, *count as f32, lengths.fieldnorm_id(*doc));
            }
        }
        blocks.advance();
    }
    Ok(())
}

/// BM25's length factor for each of tantivy's length codes.
fn length_norms(view: &View, field: Field, documents: usize, strength: f32) -> Result<[f32; 256]> {
    let mut terms = 0.0;
    for segment in view.searcher.segment_readers() {
        let alive = segment.num_docs() as f32 / segment.max_doc().max(1) as f32;
        terms += segment.inverted_index(field)?.total_num_tokens() as f32 * alive;
    }
    let average = (terms / documents.max(1) as f32).max(1.0);
    Ok(std::array::from_fn(|code| {
        1.0 - strength + strength * FieldNormReader::id_to_fieldnorm(code as u8) as f32 / average
    }))
}

/// A turn without a timestamp goes by its item, which has passed already.
fn time_test<'a>(segment: &SegmentReader, bounds: &'a Bounds) -> Result<impl Fn(DocId) -> bool + use<'a>> {
    let is_bounded = bounds.filter.since.is_some() || bounds.filter.until.is_some();
    let times = if is_bounded { segment.fast_fields().column_opt::<i64>(SAID_AT)? } else { None };
    Ok(move |doc| {
        let said_at = times.as_ref().and_then(|times| times.first(doc)).map(Time::from_millis);
        said_at.is_none_or(|at| bounds.filter.overlaps(Period { start: at, end: at }))
    })
}
