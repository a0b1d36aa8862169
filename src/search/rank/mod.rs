//! Ranking: a turn is scored with its neighbours, its topic and its session.
//!
//! A scan gives every item a rough score, and only the best few dozen are scored turn by turn.

mod bound_query;
mod item;
mod matches;
mod pairs;
mod postings;
mod ranked;
mod scan;
mod similarity;
mod speakers;
pub(super) mod weights;
mod window;

pub(super) use bound_query::{BoundQuery, Bounds};
use item::Scorer;
use matches::ItemMatches;
pub(super) use ranked::{RankedItem, ScoredNode, ScoredTurn};
pub(super) use scan::Scan;
pub(super) use similarity::Similarity;
pub(super) use speakers::NamedSpeakers;
use weights::Signals;

use super::index::Slot;
use crate::error::Result;

/// What an answer lists, and how many at most.
#[derive(Clone, Copy)]
pub(super) enum Wanted {
    Items { count: usize, turns_each: usize },
    Turns(usize),
}

impl Wanted {
    fn count(self) -> usize {
        let (Self::Items { count, .. } | Self::Turns(count)) = self;
        count
    }

    fn turns_per_item(self) -> usize {
        let (Self::Items { turns_each: max_turns, .. } | Self::Turns(max_turns)) = self;
        max_turns
    }

    fn scores(self, items: &[RankedItem]) -> Vec<f32> {
        match self {
            Self::Items { .. } => items.iter().map(RankedItem::score).collect(),
            Self::Turns(_) => items.iter().flat_map(|item| &item.turns).map(|turn| turn.score).collect(),
        }
    }
}

#[derive(Default)]
pub(super) struct Ranking {
    /// The items, best first.
    pub items: Vec<RankedItem>,
    /// What each of the query's terms is worth.
    pub term_weights: Vec<f32>,
    /// Whether any of the first items matches well.
    pub is_good: bool,
}

impl BoundQuery {
    /// Ranks the items. Asking for fewer results gives the beginning of what more would give. So the lead of
    /// any answer comes from one short list, and what a longer list adds can only follow it.
    pub fn rank(&self, scan: Scan, similarity: Option<&Similarity>, wanted: Wanted) -> Result<Ranking> {
        let short = if similarity.is_some() { weights::SHORTLIST_WITH_VECTORS } else { weights::SHORTLIST };
        let slots = self.shortlist(&scan, similarity, weights::LONG_LIST);
        let lead = short * 2 / 3;
        let score = |count: usize| {
            self.score(&scan, similarity, &slots[..count.min(slots.len())], short, wanted.turns_per_item())
        };
        let count = if wanted.count() <= lead { short } else { slots.len() };
        let [mut items, mut further] = score(count)?;
        if count < slots.len() && wanted.scores(&items).len() < wanted.count() {
            [items, further] = score(slots.len())?;
        }
        if !further.is_empty() {
            let mut scores = wanted.scores(&items);
            scores.sort_by(|a, b| b.total_cmp(a));
            let last_of_lead = scores.into_iter().take(lead).next_back().unwrap_or(f32::MAX);
            items.extend(further.into_iter().map(|item| item.at_most(last_of_lead)));
            items.sort_by(|a, b| b.score().total_cmp(&a.score()));
        }
        let mut judged = items.iter().take(weights::JUDGED_ITEMS).enumerate();
        let is_good = judged.any(|(rank, item)| item.is_good && (rank == 0 || !item.has_passages));
        Ok(Ranking { items, term_weights: scan.term_weights, is_good })
    }

    /// Scores the items of the first `short` slots and those of the others, each best first. No score depends
    /// on the others.
    fn score(
        &self,
        scan: &Scan,
        similarity: Option<&Similarity>,
        slots: &[Slot],
        short: usize,
        max_turns: usize,
    ) -> Result<[Vec<RankedItem>; 2]> {
        let mut found: Vec<_> = (slots.iter())
            .filter_map(|slot| {
                Some(ItemMatches::new(
                    *slot,
                    self.view.catalog.entry(*slot)?,
                    scan.session_scores[*slot as usize],
                    similarity,
                ))
            })
            .collect();
        let short = slots.iter().take(short).filter(|slot| self.view.catalog.entry(**slot).is_some()).count();
        scan.collect_matches(&self.view, &mut found)?;
        pairs::score_pairs(self, scan, &mut found, short)?;
        let scorer = Scorer::new(self, scan, similarity, &found[..short]);
        let newest_first =
            |item: &RankedItem| (item.entry.listed.item.period.end, item.entry.listed.item.key);
        let further = found.split_off(short);
        Ok([found, further].map(|found| {
            let mut items: Vec<_> =
                found.into_iter().filter_map(|found| scorer.score(found, max_turns)).collect();
            for item in items.iter_mut().filter(|_| self.bounds.skips_repeats) {
                item.turns.retain(|turn| item.entry.repeats_from.is_none_or(|from| turn.position < from));
            }
            items.sort_by(|a, b| {
                b.score().total_cmp(&a.score()).then_with(|| newest_first(b).cmp(&newest_first(a)))
            });
            items
        }))
    }

    /// The slots of up to `size` items with the highest rough scores, best first.
    pub fn shortlist(&self, scan: &Scan, similarity: Option<&Similarity>, size: usize) -> Vec<Slot> {
        let is_dated = !self.query.dates.is_empty();
        let has_no_subject = self.has_no_subject();
        let meaning = |slot: usize| similarity.and_then(|all| all.nearest[slot]);
        // An item that is not embedded yet must not lose its place to those that are.
        let default_cosine = (0..scan.session_scores.len()).filter_map(meaning).fold(0.0, f32::max);
        // The score is linear, so what each rough signal is worth need be worked out only once.
        let none = Signals::default();
        let [per_word, per_session_word, per_speaker, per_date, per_meaning, per_aboutness] = [
            Signals { own_words: 1.0, near_words: 1.0, passage_words: 1.0, ..none },
            Signals { session_words: 1.0, ..none },
            Signals { speaker: 1.0, speaker_present: 1.0, ..none },
            Signals { date: 1.0, ..none },
            Signals { own_meaning: 0.5, session_meaning: 1.0, ..none },
            Signals { aboutness: 1.0, ..none },
        ]
        .map(|signals| signals.score());
        let rough = |slot: usize| {
            let words = scan.best_scores[slot];
            let speaker = self.named.present[slot];
            let matches = words + speaker > 0.0 || is_dated && has_no_subject;
            let meaning = meaning(slot)
                .or(matches.then_some(default_cosine))
                .filter(|_| self.bounds.admits(slot as Slot))?;
            let date = if is_dated { self.date_closeness(self.view.totals.periods[slot]?) } else { 0.0 };
            let by_words = per_word * words + per_session_word * scan.session_scores[slot];
            let by_meaning =
                per_meaning * meaning + per_aboutness * similarity.map_or(0.0, |all| all.aboutness[slot]);
            Some((by_words + per_speaker * speaker + per_date * date + by_meaning, slot as Slot))
        };
        let mut slots: Vec<_> = (0..scan.session_scores.len()).filter_map(rough).collect();
        if !self.exact_items.is_empty() {
            slots.retain(|(_, slot)| !self.exact_items.contains(slot));
            slots.extend(self.exact_items.iter().map(|slot| (f32::MAX, *slot)));
        }
        let best_first =
            |(a, a_slot): &(f32, Slot), (b, b_slot): &(f32, Slot)| b.total_cmp(a).then(b_slot.cmp(a_slot));
        if slots.len() > size {
            slots.select_nth_unstable_by(size, best_first);
            slots.truncate(size);
        }
        slots.sort_unstable_by(best_first);
        slots.into_iter().map(|(_, slot)| slot).collect()
    }
}
