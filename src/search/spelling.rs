//! Spelling correction: the query's words that the owner's data lacks, and what was probably meant by those
//! that are typos.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::LazyLock,
};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    index::{View, terms_with_prefix},
    query::{Correction, Query, QueryTerm, Spelling},
};
use crate::{
    error::Result,
    model::Turn,
    store::Store,
    text::{
        head,
        languages::analyse_in_its_language,
        terms::{Kind, analyse},
        unescaped,
    },
};

const MAX_GUESSES: usize = 6;
/// The shortest word that is corrected. The shorter a word, the more others are one slip from it.
const MIN_LETTERS: usize = 4;
const MIN_LETTERS_FOR_OMISSION: usize = 5;
const MIN_LETTERS_FOR_ANY_TYPO: usize = 6;
const MIN_LETTERS_FOR_TWO_TYPOS: usize = 7;
const MAX_LETTERS: usize = 24;
/// The most terms that are read from one field of one segment, for one word.
const MAX_TERMS_READ: usize = 2000;
/// The longest suffix that a stemmer takes off, such as "ation".
const MAX_SUFFIX_BYTES: usize = 5;

/// Replaces the query's typos with indexed terms, and lists its other unknown words in `not_found`.
pub(super) fn correct(view: &View, query: &mut Query) -> Result<()> {
    let doc_freqs = view.doc_freqs(&query.terms.iter().map(|term| &*term.text).collect::<Vec<_>>())?;
    let is_known = |word: &QueryTerm| {
        let mut speakers = view.maps.iter().flat_map(|map| &map.speakers).flat_map(|speaker| &speaker.words);
        query
            .terms
            .iter()
            .zip(&doc_freqs)
            .any(|(reading, doc_freq)| reading.range == word.range && *doc_freq > 0)
            || speakers.any(|(name, _)| *name == word.text)
    };
    let words =
        query.terms.iter().enumerate().filter(|(_, term)| term.kind == Kind::Word && term.is_subject());
    let unknown: Vec<_> = words.filter(|(_, word)| !is_known(word)).map(|(at, _)| at).collect();
    for (nth, at) in unknown.into_iter().enumerate() {
        let before = &query.text[..query.terms[at].range.start];
        let word = &query.text[query.terms[at].range.clone()];
        let is_quoted = before.matches(['"', '“', '”']).count() % 2 == 1;
        let is_plain = word.chars().all(char::is_alphabetic)
            && (MIN_LETTERS..=MAX_LETTERS).contains(&word.chars().count());
        if is_plain
            && nth < MAX_GUESSES
            && !is_quoted
            && let Some(guess) = guess(view, &word.to_lowercase(), &query.terms[at].text)?
            && query.terms.iter().all(|term| term.text != guess)
            && !is_english(&word.to_lowercase())
            && let Some(spelling) = spelling_of(view, &word.to_lowercase(), &guess)?
        {
            query.replace(at, guess, spelling);
        } else {
            query.not_found.push(word.to_owned());
        }
    }
    Ok(())
}

fn is_english(word: &str) -> bool {
    static WORDS: LazyLock<FxHashSet<&str>> =
        LazyLock::new(|| random_word::all(random_word::Lang::En).iter().copied().collect());
    WORDS.contains(word)
}

/// How to show `stem` as a word; `None` for a stem that only a title or a summary has, and that is more than
/// one typo from `typed`.
fn spelling_of(view: &View, typed: &str, stem: &str) -> Result<Option<Spelling>> {
    let in_turn = view.find_turn_with(stem)?.map(|(item, position)| Spelling::InTurn(item, position));
    let has_stem = |word: &String| stem_of(word).is_some_and(|its| its == stem);
    Ok(in_turn.or_else(|| one_typo_from(typed).into_iter().find(has_stem).map(Spelling::Known)))
}

/// Each typed word with its correction as a word: the index has only stems.
pub(super) async fn as_words(store: &Store, corrections: &[Correction]) -> Result<BTreeMap<String, String>> {
    let mut words = BTreeMap::new();
    for Correction { typed, term, spelling } in corrections {
        let word = match spelling {
            Spelling::Known(word) => Some(word.clone()),
            Spelling::InTurn(item, position) => store
                .turns_at(&[(*item, *position)])
                .await?
                .pop()
                .flatten()
                .and_then(|turn| word_in(&turn, term)),
        };
        words.insert(typed.clone(), word.unwrap_or(term.clone()));
    }
    Ok(words)
}

fn word_in(turn: &Turn, stem: &str) -> Option<String> {
    let text = format!("{}\n{}", turn.name.as_deref().unwrap_or_default(), unescaped(&turn.text));
    let mut word = None;
    analyse_in_its_language(&text, |term| {
        word = word.take().or_else(|| (term.text == stem).then(|| text[term.range].to_lowercase()))
    });
    word
}

/// A term that a typed word may have meant. The greatest wins, so the order of the fields matters.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Guess {
    /// Whether the word begins the term or is one typo from it, as opposed to two.
    is_near: bool,
    doc_freq: u32,
    term: String,
}

/// The commonest term that `word` begins or is one typo from; else the commonest two typos from its `stem`.
fn guess(view: &View, word: &str, stem: &str) -> Result<Option<String>> {
    let stems = one_typo_from(word).into_iter().filter_map(|other| stem_of(&other));
    let stems: BTreeSet<_> = stems.filter(|stem| stem.chars().count() >= MIN_LETTERS).collect();
    let doc_freqs = view.doc_freqs(&stems.iter().map(String::as_str).collect::<Vec<_>>())?;
    let mut found: Vec<_> = stems
        .into_iter()
        .zip(doc_freqs)
        .map(|(term, doc_freq)| Guess { is_near: true, doc_freq, term })
        .collect();

    let is_long = |term: &str| term.chars().count() >= MIN_LETTERS_FOR_TWO_TYPOS;
    let start = head(stem, if is_long(stem) { 3 } else { MIN_LETTERS });
    let mut alike = FxHashMap::default();
    for segment in view.searcher.segment_readers() {
        for (term, doc_freq) in terms_with_prefix(segment, start, MAX_TERMS_READ)? {
            // "configurat" is longer than the stem of "configuration".
            let is_past_its_stem =
                term.len() > MAX_SUFFIX_BYTES && word.strip_prefix(&term).is_some_and(|rest| rest.len() <= 3);
            let is_begun = term.starts_with(word) || is_past_its_stem;
            let is_alike =
                is_begun || is_long(stem) && is_long(&term) && strsim::osa_distance(&term, stem) <= 2;
            if is_alike && term.chars().all(char::is_alphabetic) {
                *alike.entry((is_begun, term)).or_insert(0) += doc_freq;
            }
        }
    }
    found.extend(alike.into_iter().map(|((is_near, term), doc_freq)| Guess { is_near, doc_freq, term }));
    Ok(found.into_iter().filter(|guess| guess.doc_freq > 0).max().map(|guess| guess.term))
}

fn stem_of(word: &str) -> Option<String> {
    let mut stem = None;
    analyse(word, |term| stem = stem.take().or((term.kind == Kind::Word).then(|| term.text.to_owned())));
    stem
}

/// The words that are one typo from `word`: a letter swapped with its neighbour, left out, added or mistyped.
/// Few people mistype the first.
fn one_typo_from(word: &str) -> Vec<String> {
    let letters: Vec<_> = word.chars().collect();
    let alphabet = if matches!(letters[0], 'а'..='я') { 'а'..='я' } else { 'a'..='z' };
    let with = |replaced: Range<usize>, by: &[char]| {
        Some(letters[..replaced.start].iter().chain(by).chain(letters.get(replaced.end..)?).collect())
    };
    let mut others = Vec::new();
    for at in 1..=letters.len() {
        others.extend(letters.get(at).and_then(|next| with(at - 1..at + 1, &[*next, letters[at - 1]])));
        if letters.len() >= MIN_LETTERS_FOR_OMISSION {
            others.extend(alphabet.clone().filter_map(|letter| with(at..at, &[letter])));
        }
        if letters.len() >= MIN_LETTERS_FOR_ANY_TYPO {
            others.extend(with(at..at + 1, &[]));
            others.extend(alphabet.clone().filter_map(|letter| with(at..at + 1, &[letter])));
        }
    }
    others
}
