//! The phrases that set a stretch of turns apart.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    phrases::{Key, content},
    reading::AnalysedTurns,
};
use crate::text::terms::{Kind, analyse, is_glyph};

const MAX_KEYWORDS: usize = 8;
const MIN_KEYWORDS: usize = 3;
const CANDIDATES: usize = 60;
/// A frequent phrase with less of its use than this in one topic is a subject of the whole session.
const OWN_SHARE: f32 = 0.5;

#[derive(Default)]
struct PhraseCounts<'a> {
    surface: &'a str,
    /// Whether `surface` may owe its capital to the start of a sentence.
    opens_sentence: bool,
    first_seen: usize,
    turns: usize,
    last_turn: Option<usize>,
    weight: f32,
    emphasis: f32,
    length_bonus: f32,
    noun_uses: usize,
    /// Its weight in all the turns that were read.
    total: f32,
}

pub(super) struct Keywords {
    /// Best first, as the speakers wrote them, no two with a word in common.
    pub all: Vec<String>,
    /// The two or three that make the title.
    pub leading: Vec<String>,
}

pub(super) fn keywords(reading: &AnalysedTurns, turns: Range<usize>) -> Keywords {
    let opening = reading.opening(turns.clone());
    let mut tallies = FxHashMap::<Key, PhraseCounts>::default();
    for sentence in reading.sentences(turns) {
        let emphasis = match () {
            () if opening.is_some_and(|opening| std::ptr::eq(opening, sentence)) => 3.0,
            () if reading.is_prompt(sentence) && sentence.place < 4 => 1.5,
            () if sentence.statement.is_aside => 0.6,
            () => 1.0,
        };
        for mention in &sentence.content.mentions {
            let first_seen = tallies.len();
            let tally = tallies.entry(mention.key).or_insert(PhraseCounts {
                first_seen,
                total: reading.phrase_totals[&mention.key],
                ..PhraseCounts::default()
            });
            if tally.surface.is_empty() || tally.opens_sentence {
                tally.surface = &sentence.statement.text[mention.range.clone()];
                tally.opens_sentence = mention.range.start == 0 || sentence.statement.is_aside;
            }
            let is_new_turn = tally.last_turn.replace(sentence.turn) != Some(sentence.turn);
            tally.turns += usize::from(is_new_turn);
            tally.weight += mention.weight;
            tally.noun_uses += usize::from(mention.is_noun);
            tally.emphasis += mention.weight * emphasis * if is_new_turn { 1.0 } else { 0.5 };
            tally.length_bonus = mention.length_bonus;
        }
    }
    let score = |tally: &PhraseCounts| {
        let share = tally.weight / tally.total;
        let fixedness = if tally.turns > 1 { tally.length_bonus } else { 0.7 * tally.length_bonus.powf(0.3) };
        let terms = || content(tally.surface, &reading.lexicon).terms;
        let is_in_focus =
            !reading.focus.is_empty() && terms().iter().any(|(key, _)| reading.focus.contains(key));
        tally.emphasis.powf(0.75) * share.sqrt() * fixedness * if is_in_focus { 3.0 } else { 1.0 }
    };
    let mut ranked: Vec<_> = tallies.values().map(|tally| (score(tally), tally)).collect();
    ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.first_seen.cmp(&b.1.first_seen)));
    let worthy = ranked.iter().take_while(|(score, _)| *score > 0.25 * ranked[0].0).count().min(CANDIDATES);
    let best = |count| distinct(ranked.iter().take(count).map(|(_, tally)| tally.surface));
    let all: Vec<_> = Some(best(worthy))
        .filter(|found| found.len() >= MIN_KEYWORDS)
        .unwrap_or_else(|| best(CANDIDATES).into_iter().take(MIN_KEYWORDS).collect());
    let leading =
        Some(leading(reading, &ranked[..ranked.len().min(CANDIDATES)])).filter(|found| !found.is_empty());
    Keywords { leading: leading.unwrap_or_else(|| all.iter().take(2).cloned().collect()), all }
}

/// Nouns that belong to these turns more than to the others. A third must be as good as the first two.
fn leading(reading: &AnalysedTurns, ranked: &[(f32, &PhraseCounts)]) -> Vec<String> {
    let is_everywhere = |tally: &PhraseCounts| tally.weight < OWN_SHARE * tally.total && tally.total > 4.0;
    let is_phrase = |tally: &PhraseCounts| tally.surface.contains(' ');
    // "Remote" is no better than "remote control".
    let everywhere = ranked.iter().filter(|(_, tally)| is_everywhere(tally) && is_phrase(tally));
    let everywhere: FxHashSet<_> = everywhere.flat_map(|(_, tally)| stems(tally.surface)).collect();
    let names_subject = |tally: &PhraseCounts| {
        let is_adjective =
            ["ional", "ical", "ful", "ous", "ionate"].iter().any(|end| tally.surface.ends_with(end));
        let is_noun = !reading.lexicon.is_english || tally.noun_uses * 3 >= tally.turns && !is_adjective;
        is_noun
            && !is_everywhere(tally)
            && !reading.names_speaker(tally.surface)
            && !stems(tally.surface).iter().all(|stem| everywhere.contains(stem))
    };
    let mut fit: Vec<_> = ranked.iter().filter(|(_, tally)| names_subject(tally)).copied().collect();
    // Two words that keep coming together say more than one.
    fit.iter_mut()
        .filter(|(_, tally)| is_phrase(tally) && tally.turns > 1)
        .for_each(|(score, _)| *score *= 1.3);
    fit.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut phrases = distinct(fit.iter().map(|(_, tally)| tally.surface));
    let is_strong = |phrase: &String| {
        fit.iter().any(|(score, tally)| {
            tally.surface == phrase
                && *score > 0.6 * fit[0].0
                && tally.noun_uses > if is_phrase(tally) { 1 } else { 3 }
        })
    };
    phrases.truncate(if phrases.get(2).is_some_and(is_strong) { 3 } else { 2 });
    phrases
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
    phrases.filter(is_new).take(MAX_KEYWORDS).map(str::to_owned).collect()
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
