//! BM25 of the turns around a position that only moves forward.

use std::ops::Range;

use super::{matches::Match, weights::saturate};

/// The BM25 score of a sliding window of `reach` turns on each side of a position.
pub(super) struct SlidingBm25<'a> {
    term_weights: &'a [f32],
    /// The item's matches, in the order of their turns.
    matches: &'a [Match],
    reach: u32,
    counts: Vec<f32>,
    inside: Range<usize>,
    score: f32,
}

impl<'a> SlidingBm25<'a> {
    pub fn new(term_weights: &'a [f32], matches: &'a [Match], reach: u32) -> Self {
        Self { term_weights, matches, reach, counts: vec![0.0; term_weights.len()], inside: 0..0, score: 0.0 }
    }

    pub fn score_at(&mut self, position: u32) -> f32 {
        while let Some(next) =
            self.matches.get(self.inside.end).filter(|next| next.position <= position + self.reach)
        {
            self.count(next.term, next.count);
            self.inside.end += 1;
        }
        while let Some(left) =
            self.matches[self.inside.clone()].first().filter(|left| left.position + self.reach < position)
        {
            self.count(left.term, -left.count);
            self.inside.start += 1;
        }
        self.score.max(0.0)
    }

    /// The matches within reach of the last position.
    pub fn inside(&self) -> &'a [Match] {
        &self.matches[self.inside.clone()]
    }

    fn count(&mut self, term: usize, change: f32) {
        let before = saturate(self.counts[term]);
        self.counts[term] += change;
        self.score += self.term_weights[term] * (saturate(self.counts[term]) - before);
    }
}
