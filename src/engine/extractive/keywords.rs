//! The phrases that set a stretch of turns apart.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    phrases::{Key, content},
    reading::Reading,
};
use crate::text::terms::{Kind, analyse, is_glyph};

pub(super) const MOST_KEYWORDS: usize = 8;
const FEWEST_KEYWORDS: usize = 3;
const CANDIDATES: usize = 60;

#[derive(Default)]
struct Tally<'a> {
    surface: &'a str,
    /// Whether `surface` may owe its capital to the start of a sentence.
    opens_sentence: bool,
    first_seen: usize,
    turns: usize,
    last_turn: Option<usize>,
    weight: f32,
    emphasis: f32,
    length_bonus: f32,
}

/// Best first, as the speakers wrote them, no two with a word in common.
pub(super) fn keywords(reading: &Reading, turns: Range<usize>) -> Vec<String> {
    let opening = reading.opening(turns.clone());
    let mut tallies = FxHashMap::<Key, Tally>::default();
    for sentence in reading.sentences(turns) {
        let emphasis = match () {
            () if opening.is_some_and(|opening| std::ptr::eq(opening, sentence)) => 3.0,
            () if reading.is_prompt(sentence) && sentence.place < 4 => 1.5,
            () if sentence.statement.is_aside => 0.6,
            () => 1.0,
        };
        for mention in &sentence.content.mentions {
            let first_seen = tallies.len();
            let tally = tallies.entry(mention.key).or_insert(Tally { first_seen, ..Tally::default() });
            if tally.surface.is_empty() || tally.opens_sentence {
                tally.surface = &sentence.statement.text[mention.range.clone()];
                tally.opens_sentence = mention.range.start == 0 || sentence.statement.is_aside;
            }
            let is_new_turn = tally.last_turn.replace(sentence.turn) != Some(sentence.turn);
            tally.turns += usize::from(is_new_turn);
            tally.weight += mention.weight;
            tally.emphasis += mention.weight * emphasis * if is_new_turn { 1.0 } else { 0.5 };
            tally.length_bonus = mention.length_bonus;
        }
    }
    let score = |key: &Key, tally: &Tally| {
        let share = tally.weight / reading.phrase_totals[key];
        let fixedness = if tally.turns > 1 { tally.length_bonus } else { 0.7 * tally.length_bonus.powf(0.3) };
        let terms = || content(tally.surface, &reading.lexicon).terms;
        let is_in_focus =
            !reading.focus.is_empty() && terms().iter().any(|(key, _)| reading.focus.contains(key));
        tally.emphasis.powf(0.75) * share.sqrt() * fixedness * if is_in_focus { 3.0 } else { 1.0 }
    };
    let mut ranked: Vec<_> = tallies.iter().map(|(key, tally)| (score(key, tally), tally)).collect();
    ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.first_seen.cmp(&b.1.first_seen)));
    let worthy = ranked.iter().take_while(|(score, _)| *score > 0.25 * ranked[0].0).count().min(CANDIDATES);
    let best = |count| distinct(ranked.iter().take(count).map(|(_, tally)| tally.surface));
    Some(best(worthy))
        .filter(|found| found.len() >= FEWEST_KEYWORDS)
        .unwrap_or_else(|| best(CANDIDATES).into_iter().take(FEWEST_KEYWORDS).collect())
}

/// The first few phrases that repeat no word of an earlier one.
pub(super) fn distinct<'a>(phrases: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut used = FxHashSet::default();
    let is_new = |phrase: &&str| {
        let words = stems(phrase);
        let is_new = !words.is_empty() && words.iter().all(|word| !used.contains(word));
        if is_new {
            used.extend(words);
        }
        is_new
    };
    phrases.filter(is_new).take(MOST_KEYWORDS).map(str::to_owned).collect()
}

/// A path or symbol counts as one word.
pub(super) fn stems(text: &str) -> Vec<String> {
    let is_identifier = !text.contains([' ']) && text.contains(['/', '.', '_']) && !text.contains(is_glyph);
    if is_identifier {
        return vec![text.to_lowercase()];
    }
    let mut stems = Vec::new();
    analyse(text, |term| {
        if matches!(term.kind, Kind::Word | Kind::Glyph) {
            stems.push(term.text.to_owned());
        }
    });
    stems
}
