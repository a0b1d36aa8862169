//! Ranking: a turn is scored with its neighbours, its topic and its session.

mod scan;
mod weights;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use scan::{Posting, Scan};

use super::{
    index::{Entry, Slot, View},
    query::Query,
};
use crate::{error::Result, store::ItemFilter, tree::NodeNumber};

/// What may be found. It is applied before any cut to the best.
pub(super) struct Bounds {
    /// For each slot; `None` admits all.
    pub admitted: Option<Vec<bool>>,
    pub filter: ItemFilter,
}

impl Bounds {
    fn admits(&self, slot: Slot) -> bool {
        self.admitted.as_ref().is_none_or(|admitted| admitted.get(slot as usize) == Some(&true))
    }
}

#[derive(Clone, Copy)]
pub(super) struct ScoredTurn {
    pub position: usize,
    pub score: f32,
    /// The topic that spans it, or the root.
    pub node: NodeNumber,
}

/// Its lists are best first, and `nodes` is not empty.
pub(super) struct RankedItem {
    pub entry: Arc<Entry>,
    pub turns: Vec<ScoredTurn>,
    pub nodes: Vec<(NodeNumber, f32)>,
}

impl RankedItem {
    pub fn score(&self) -> f32 {
        self.nodes[0].1
    }
}

#[derive(Default)]
pub(super) struct Ranking {
    /// Best first.
    pub items: Vec<RankedItem>,
    /// What each of the query's terms is worth.
    pub term_weights: Vec<f32>,
}

fn idf(holders: usize, all: usize) -> f32 {
    let holders = holders.min(all) as f32;
    (1.0 + (all as f32 - holders + 0.5) / (holders + 0.5)).ln()
}

fn saturate(count: f32, length_norm: f32) -> f32 {
    count * (weights::K1 + 1.0) / (count + weights::K1 * length_norm)
}

/// What the scan found in one item.
#[derive(Default)]
struct Found {
    /// With the index of the query term.
    postings: Vec<(usize, Posting)>,
    nodes: FxHashMap<NodeNumber, f32>,
    phrases: FxHashMap<u32, u32>,
}

/// At least the best `most` items if that many match, each with at most `most` turns.
pub(super) fn rank(view: &View, query: &Query, bounds: &Bounds, most: usize) -> Result<Ranking> {
    let scan = Scan::run(view, query, bounds)?;
    let shortlist = shortlist(&scan, weights::SHORTLIST.max(most * 3 / 2));
    let mut seat_of = vec![usize::MAX; scan.session.len()];
    shortlist.iter().enumerate().for_each(|(seat, slot)| seat_of[*slot as usize] = seat);
    let seat = |slot: Slot| seat_of.get(slot as usize).copied().unwrap_or(usize::MAX);

    let mut found: Vec<Found> = shortlist.iter().map(|_| Found::default()).collect();
    for (term, postings) in scan.postings.iter().enumerate() {
        for posting in postings {
            if let Some(found) = found.get_mut(seat(posting.slot)) {
                found.postings.push((term, *posting));
            }
        }
    }
    for ((slot, number), score) in &scan.nodes {
        found.get_mut(seat(*slot)).map(|found| found.nodes.insert(*number, *score));
    }
    for ((slot, position), count) in &scan.phrases {
        found.get_mut(seat(*slot)).map(|found| found.phrases.insert(*position, *count));
    }

    let with_neighbours = query.terms.len() >= weights::TERMS_OF_A_QUESTION
        && bounds.filter.since.or(bounds.filter.until).is_none();
    let score = |(slot, found): (&Slot, Found)| {
        let scorer = Scorer {
            term_weights: &scan.term_weights,
            session: scan.session[*slot as usize],
            with_neighbours,
        };
        scorer.score(view.catalog.entry(*slot)?, found, most)
    };
    let mut items: Vec<_> = shortlist.iter().zip(found).filter_map(score).collect();
    let newest_first = |item: &RankedItem| (item.entry.listed.item.period.end, item.entry.listed.item.key);
    items.sort_by(|a, b| b.score().total_cmp(&a.score()).then_with(|| newest_first(b).cmp(&newest_first(a))));
    Ok(Ranking { items, term_weights: scan.term_weights })
}

fn shortlist(scan: &Scan, size: usize) -> Vec<Slot> {
    let turn_share = 1.0 + weights::NEAR + weights::PASSAGE;
    let mut rough: Vec<f32> = scan.best_turn.iter().map(|best| best * turn_share).collect();
    let mut best_node = vec![0.0_f32; rough.len()];
    for ((slot, _), score) in &scan.nodes {
        best_node.get_mut(*slot as usize).into_iter().for_each(|best| *best = best.max(*score));
    }
    for ((slot, _), count) in &scan.phrases {
        rough.get_mut(*slot as usize).into_iter().for_each(|rough| *rough = rough.max(*count as f32 * 1e4));
    }
    let matching = (0..rough.len()).filter(|slot| rough[*slot] + best_node[*slot] > 0.0);
    let whole = |slot: usize| {
        rough[slot] + weights::SUMMARY_ALONE * best_node[slot] + weights::SESSION * scan.session[slot]
    };
    let mut slots: Vec<_> = matching.map(|slot| (whole(slot), slot as Slot)).collect();
    if slots.len() > size {
        slots.select_nth_unstable_by(size, |a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
        slots.truncate(size);
    }
    slots.into_iter().map(|(_, slot)| slot).collect()
}

struct Scorer<'a> {
    term_weights: &'a [f32],
    session: f32,
    with_neighbours: bool,
}

impl Scorer<'_> {
    fn score(&self, entry: &Arc<Entry>, mut found: Found, most: usize) -> Option<RankedItem> {
        found.postings.sort_unstable_by_key(|(term, posting)| (posting.position, *term));
        let reach = u32::from(self.with_neighbours);
        let matched =
            found.postings.iter().flat_map(|(_, at)| at.position.saturating_sub(reach)..=at.position + reach);
        let mut positions: Vec<u32> = matched.chain(found.phrases.keys().copied()).collect();
        positions.sort_unstable();
        positions.dedup();
        positions.retain(|position| (*position as usize) < entry.listed.item.turn_count);

        let summary = |number| found.nodes.get(&number).copied().unwrap_or(0.0);
        let of_item = weights::SESSION * self.session + weights::ROOT_SUMMARY * summary(NodeNumber::ROOT);
        // More than any turn can score without the phrase, or near enough for any real query.
        let phrase_bonus = 100.0 + 20.0 * self.term_weights.iter().sum::<f32>();
        let (mut near, mut passage) =
            (Window::new(self, weights::NEAR_TURNS), Window::new(self, weights::PASSAGE_TURNS));
        let mut nodes: FxHashMap<_, _> = (found.nodes.iter())
            .map(|(number, score)| {
                (*number, weights::SUMMARY_ALONE * score + weights::SESSION * self.session)
            })
            .collect();
        let mut turns = Vec::with_capacity(positions.len());
        let mut own = found.postings.iter().peekable();
        for position in positions {
            let mut score = of_item;
            while let Some((_, posting)) = own.next_if(|(_, posting)| posting.position <= position) {
                score += posting.score;
            }
            score += weights::NEAR * near.score_at(position, &found.postings);
            score += weights::PASSAGE * passage.score_at(position, &found.postings);
            score += phrase_bonus * found.phrases.get(&position).copied().unwrap_or(0) as f32;
            let leaf = entry.leaf_at(position as usize).map(|leaf| leaf.number);
            score += weights::TOPIC_SUMMARY * leaf.map_or(0.0, summary);
            let node = leaf.unwrap_or(NodeNumber::ROOT);
            nodes.entry(node).and_modify(|best| *best = best.max(score)).or_insert(score);
            turns.push(ScoredTurn { position: position as usize, score, node });
        }

        turns.sort_by(|a, b| b.score.total_cmp(&a.score));
        turns.truncate(most);
        let mut nodes: Vec<_> = nodes.into_iter().collect();
        nodes.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        (!nodes.is_empty()).then(|| RankedItem { entry: entry.clone(), turns, nodes })
    }
}

/// The term counts of the turns within `reach` of a position that only moves forward.
struct Window<'a> {
    term_weights: &'a [f32],
    reach: u32,
    counts: Vec<f32>,
    /// The postings inside.
    inside: std::ops::Range<usize>,
    score: f32,
}

impl<'a> Window<'a> {
    fn new(scorer: &Scorer<'a>, reach: u32) -> Self {
        let term_weights = scorer.term_weights;
        Self { term_weights, reach, counts: vec![0.0; term_weights.len()], inside: 0..0, score: 0.0 }
    }

    fn score_at(&mut self, position: u32, postings: &[(usize, Posting)]) -> f32 {
        while let Some((term, posting)) =
            postings.get(self.inside.end).filter(|(_, at)| at.position <= position + self.reach)
        {
            self.count(*term, posting.count);
            self.inside.end += 1;
        }
        while let Some((term, posting)) =
            postings[self.inside.clone()].first().filter(|(_, at)| at.position + self.reach < position)
        {
            self.count(*term, -posting.count);
            self.inside.start += 1;
        }
        self.score.max(0.0)
    }

    fn count(&mut self, term: usize, change: f32) {
        let before = saturate(self.counts[term], 1.0);
        self.counts[term] += change;
        self.score += self.term_weights[term] * (saturate(self.counts[term], 1.0) - before);
    }
}
