//! Language detection, and the stems and stop words of languages other than English.
//!
//! A text is analysed as English whatever it is. One in another language gets that language's
//! stems besides, under a tag, so that they meet only each other.

use std::sync::LazyLock;

use frostem::{Algorithm, Stemmer};
use rustc_hash::{FxHashMap, FxHashSet};

use super::terms::{Kind, Term, analyse, fold, is_stop_word};

/// How many of a text's words are read to detect its language.
const SAMPLE_WORDS: usize = 40;
/// With this many English stop words and no other, the rest is not read.
const ENGLISH_LEAD: usize = 2;

const LANGUAGES: [(&str, Algorithm); 11] = [
    ("de", Algorithm::German),
    ("es", Algorithm::Spanish),
    ("fr", Algorithm::French),
    ("it", Algorithm::Italian),
    ("pt", Algorithm::Portuguese),
    ("ru", Algorithm::Russian),
    ("nl", Algorithm::Dutch),
    ("sv", Algorithm::Swedish),
    ("da", Algorithm::Danish),
    ("no", Algorithm::Norwegian),
    ("fi", Algorithm::Finnish),
];

/// The stop words, each with a bit for every language that has it.
static STOP_WORDS: LazyLock<FxHashMap<&str, u16>> = LazyLock::new(|| {
    let mut words = FxHashMap::default();
    for (bit, (code, _)) in LANGUAGES.iter().enumerate() {
        stop_words::get(code).iter().for_each(|word| *words.entry(*word).or_default() |= 1 << bit);
    }
    words
});

/// A supported language other than English.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Language(usize);

impl Language {
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        (0..LANGUAGES.len()).map(Self)
    }

    /// Detects a text's language by its stop words. `None` for English, and where there are too few.
    pub fn of(text: &str) -> Option<Self> {
        let mut english = 0;
        let mut seen = FxHashSet::default();
        let mut votes = [0; LANGUAGES.len()];
        let words =
            text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).take(SAMPLE_WORDS);
        for word in words.map(str::to_lowercase) {
            let others =
                STOP_WORDS.get_key_value(&*word).filter(|(word, _)| word.len() > 1 && seen.insert(**word));
            others.iter().for_each(|(_, bits)| {
                votes.iter_mut().enumerate().for_each(|(at, votes)| *votes += usize::from(**bits >> at & 1))
            });
            english += usize::from(is_stop_word(&word));
            if english >= ENGLISH_LEAD + votes.iter().max().unwrap_or(&0) {
                return None;
            }
        }
        let (best, votes) = votes.into_iter().enumerate().rev().max_by_key(|(_, votes)| *votes)?;
        let is_cyrillic = || super::head(text, SAMPLE_WORDS).contains(|c| ('а'..='я').contains(&c));
        match votes {
            2.. if votes > english => Some(Self(best)),
            _ => LANGUAGES.iter().position(|(code, _)| *code == "ru").filter(|_| is_cyrillic()).map(Self),
        }
    }

    /// What all of its stems begin with. No other term has a space in it.
    pub fn tag(self) -> String {
        let (code, _) = LANGUAGES[self.0];
        format!(" {code}")
    }

    pub fn is_stop_word(self, word: &str) -> bool {
        STOP_WORDS.get(&*word.to_lowercase()).is_some_and(|bits| bits >> self.0 & 1 == 1)
    }

    pub fn stem(self, word: &str) -> String {
        let (_, algorithm) = LANGUAGES[self.0];
        let mut folded = String::new();
        fold(&Stemmer::new(algorithm).stem(&word.to_lowercase()), &mut folded);
        self.tag() + &folded
    }
}

/// [`analyse`], and after each word its stem in the text's own language.
pub fn analyse_in_its_language(text: &str, mut emit: impl FnMut(Term<'_>)) {
    let Some(language) = Language::of(text) else { return analyse(text, emit) };
    analyse(text, |term| {
        let word = &text[term.range.clone()];
        let range = term.range.clone();
        let position = term.position;
        let has_stem = term.kind == Kind::Word
            && word.len() <= 64
            && word.chars().all(char::is_alphabetic)
            && !language.is_stop_word(word);
        emit(term);
        if has_stem {
            emit(Term { text: &language.stem(word), kind: Kind::Part, range, position });
        }
    });
}
