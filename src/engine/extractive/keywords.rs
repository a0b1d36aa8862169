//! Keywords: the phrases that set a stretch of turns apart.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    analysis::AnalysedTurns,
    phrases::{Key, content},
};
use crate::text::terms::{Kind, analyse, is_glyph};

const MAX_KEYWORDS: usize = 8;
const MIN_KEYWORDS: usize = 3;
const MAX_CANDIDATES: usize = 60;
/// A frequent phrase with less of its use than this in one topic is a subject of the whole session.
const OWN_SHARE: f32 = 0.5;

/// How one phrase is used in a stretch of turns.
#[derive(Default)]
struct PhraseCounts<'a> {
    /// The phrase as a speaker wrote it.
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

/// The key phrases of a stretch of turns.
pub(super) struct Keywords {
    /// The keywords, best first, as the speakers wrote them, no two with a word in common.
    pub all: Vec<String>,
    /// The two or three that make the title.
    pub leading: Vec<String>,
}

pub(super) fn keywords(analysed: &AnalysedTurns, turns: Range<usize>) -> Keywords {
    let opening = analysed.opening(turns.clone());
    let mut phrases_by_key = FxHashMap::<Key, PhraseCounts>::default();
    for sentence in analysed.sentences(turns) {
        let emphasis = match () {
            () if opening.is_some_and(|opening| std::ptr::eq(opening, sentence)) => 3.0,
            () if analysed.is_prompt(sentence) && sentence.index_in_turn < 4 => 1.5,
            () if sentence.statement.is_aside => 0.6,
            () => 1.0,
        };
        for mention in &sentence.content.mentions {
            let first_seen = phrases_by_key.len();
            let counts = phrases_by_key.entry(mention.key).or_insert(PhraseCounts {
                first_seen,
                total: analysed.phrase_totals[&mention.key],
                ..PhraseCounts::default()
            });
            if counts.surface.is_empty() || counts.opens_sentence {
                counts.surface = &sentence.statement.text[mention.range.clone()];
                counts.opens_sentence = mention.range.start == 0 || sentence.statement.is_aside;
            }
            let is_new_turn = counts.last_turn.replace(sentence.turn) != Some(sentence.turn);
            counts.turns += usize::from(is_new_turn);
            counts.weight += mention.weight;
            counts.noun_uses += usize::from(mention.is_noun);
            counts.emphasis += mention.weight * emphasis * if is_new_turn { 1.0 } else { 0.5 };
            counts.length_bonus = mention.length_bonus;
        }
    }
    let score = |counts: &PhraseCounts| {
        let share = counts.weight / counts.total;
        let fixedness =
            if counts.turns > 1 { counts.length_bonus } else { 0.7 * counts.length_bonus.powf(0.3) };
        let terms = || content(counts.surface, &analysed.lexicon).terms;
        let is_in_focus =
            !analysed.focus.is_empty() && terms().iter().any(|(key, _)| analysed.focus.contains(key));
        counts.emphasis.powf(0.75) * share.sqrt() * fixedness * if is_in_focus { 3.0 } else { 1.0 }
    };
    let mut ranked: Vec<_> = phrases_by_key.values().map(|counts| (score(counts), counts)).collect();
    ranked.sort_unstable_by(|(a_score, a), (b_score, b)| {
        b_score.total_cmp(a_score).then(a.first_seen.cmp(&b.first_seen))
    });
    let top_score = ranked.first().map_or(0.0, |(score, _)| *score);
    let worthy = ranked.iter().take_while(|(score, _)| *score > 0.25 * top_score).count().min(MAX_CANDIDATES);
    let best = |count| distinct(ranked.iter().take(count).map(|(_, counts)| counts.surface));
    let all: Vec<_> = Some(best(worthy))
        .filter(|found| found.len() >= MIN_KEYWORDS)
        .unwrap_or_else(|| best(MAX_CANDIDATES).into_iter().take(MIN_KEYWORDS).collect());
    let leading = Some(title_phrases(analysed, &ranked[..ranked.len().min(MAX_CANDIDATES)]))
        .filter(|found| !found.is_empty());
    Keywords { leading: leading.unwrap_or_else(|| all.iter().take(2).cloned().collect()), all }
}

/// The phrases for a title: two nouns that belong to these turns more than to the others, and a third if it is
/// about as good.
fn title_phrases(analysed: &AnalysedTurns, ranked: &[(f32, &PhraseCounts)]) -> Vec<String> {
    let is_everywhere =
        |counts: &PhraseCounts| counts.weight < OWN_SHARE * counts.total && counts.total > 4.0;
    let is_phrase = |counts: &PhraseCounts| counts.surface.contains(' ');
    // "Remote" is no better than "remote control".
    let everywhere = ranked.iter().filter(|(_, counts)| is_everywhere(counts) && is_phrase(counts));
    let everywhere: FxHashSet<_> = everywhere.flat_map(|(_, counts)| stems(counts.surface)).collect();
    let names_subject = |counts: &PhraseCounts| {
        let is_adjective =
            ["ional", "ical", "ful", "ous", "ionate"].iter().any(|end| counts.surface.ends_with(end));
        let is_noun = !analysed.lexicon.is_english || counts.noun_uses * 3 >= counts.turns && !is_adjective;
        is_noun
            && !is_everywhere(counts)
            && !analysed.names_speaker(counts.surface)
            && !stems(counts.surface).iter().all(|stem| everywhere.contains(stem))
    };
    let mut subjects: Vec<_> = ranked.iter().filter(|(_, counts)| names_subject(counts)).copied().collect();
    // Two words that keep coming together say more than one.
    subjects
        .iter_mut()
        .filter(|(_, counts)| is_phrase(counts) && counts.turns > 1)
        .for_each(|(score, _)| *score *= 1.3);
    subjects.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    let top_score = subjects.first().map_or(0.0, |(score, _)| *score);
    let mut phrases = distinct(subjects.iter().map(|(_, counts)| counts.surface));
    let is_strong = |phrase: &String| {
        subjects.iter().any(|(score, counts)| {
            counts.surface == phrase
                && *score > 0.6 * top_score
                && counts.noun_uses > if is_phrase(counts) { 1 } else { 3 }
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

/// The stems of the words in `text`. A path or symbol counts as one word.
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
