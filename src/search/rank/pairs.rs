//! Proximity scoring, for words that stand together in the query and in a session: "support group" says more
//! than its halves.
//!
//! Positions are read only for the shortlisted turns that have both words, so pairs need no index.

use tantivy::{DocAddress, DocSet, Term, postings::Postings, schema::IndexRecordOption};

use super::{
    BoundQuery, Scan,
    matches::ItemMatches,
    scan::session_length,
    weights::{self, PAIR_DISTANCE, idf, saturate},
};
use crate::{
    error::{Error, Result},
    search::index::{LAYOUT, Voice},
};

/// Sets each item's `pair_words`: BM25 with each pair as a term, as rare as it is in the first `sample` items.
pub(super) fn score_pairs(
    bound_query: &BoundQuery,
    scan: &Scan,
    shortlist: &mut [ItemMatches],
    sample: usize,
) -> Result<()> {
    for pair in &bound_query.query.adjacent_pairs {
        let mut counts = vec![0.0_f32; shortlist.len()];
        for voice in Voice::ALL {
            let mut turns = Vec::new();
            for (item_index, found) in shortlist.iter().enumerate() {
                let mut first = None;
                for at in found.matches.iter().filter(|at| at.voice == voice && pair.contains(&at.term)) {
                    turns.extend(
                        (first.replace(at.document) == Some(at.document))
                            .then_some((at.document, item_index)),
                    );
                }
            }
            turns.sort_unstable();
            for turns in turns.chunk_by(|(a, _), (b, _)| a.segment_ord == b.segment_ord) {
                count_in_segment(bound_query, *pair, voice, turns, &mut counts)?;
            }
        }
        if counts.iter().all(|count| *count == 0.0) {
            continue;
        }
        let doc_freq = counts[..sample].iter().filter(|count| **count > 0.0).count();
        let weight = scan.boosts[pair[0]].min(scan.boosts[pair[1]]) * idf(doc_freq, sample);
        for (found, count) in shortlist.iter_mut().zip(counts) {
            let totals = &bound_query.view.totals;
            found.pair_words +=
                weight * saturate(count / session_length(totals, totals.item_bytes[found.slot as usize]));
        }
    }
    Ok(())
}

fn count_in_segment(
    bound_query: &BoundQuery,
    pair: [usize; 2],
    voice: Voice,
    turns: &[(DocAddress, usize)],
    counts: &mut [f32],
) -> Result<()> {
    let field = LAYOUT.turn[voice as usize];
    let (DocAddress { segment_ord, .. }, _) = turns[0];
    let inverted = bound_query.view.searcher.segment_reader(segment_ord).inverted_index(field)?;
    let [first, second] = pair.map(|term| {
        let term = Term::from_field_text(field, &bound_query.query.terms[term].text);
        inverted.read_postings(&term, IndexRecordOption::WithFreqsAndPositions).map_err(Error::internal)
    });
    let (Some(mut first), Some(mut second)) = (first?, second?) else { return Ok(()) };
    let mut before = Vec::new();
    let mut after = Vec::new();
    for (turn, item_index) in turns {
        for (postings, positions) in [(&mut first, &mut before), (&mut second, &mut after)] {
            postings.seek(turn.doc_id);
            postings.positions(positions);
        }
        let is_followed = |at: &&u32| {
            after
                .get(after.partition_point(|next| next <= *at))
                .is_some_and(|next| next - *at <= PAIR_DISTANCE)
        };
        counts[*item_index] +=
            before.iter().filter(is_followed).count() as f32 * weights::of_voice(voice).sqrt();
    }
    Ok(())
}
