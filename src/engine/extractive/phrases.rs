//! The noun phrases of a sentence, found without a tagger: runs of words that can name a subject.

use std::{hash::BuildHasher, ops::Range};

use rustc_hash::FxBuildHasher;

use super::lexicon::{Class, Lexicon, is_grammar_glyph};
use crate::text::terms::{Kind, analyse, is_glyph};

const MAX_WORDS: usize = 3;
const MAX_GLYPHS: usize = 8;
const MAX_PHRASE_BYTES: usize = 40;
const DETERMINERS: [&str; 14] =
    ["the", "a", "an", "my", "our", "your", "their", "his", "her", "its", "some", "any", "each", "new"];
const PREPOSITIONS: [&str; 10] =
    ["of", "for", "about", "with", "in", "on", "from", "this", "these", "between"];
const BEFORE_VERBS: [&str; 24] = [
    "i", "we", "you", "they", "he", "she", "it", "to", "will", "would", "can", "could", "should", "must",
    "ll", "t", "not", "please", "me", "gonna", "m", "re", "ve", "which",
];
const BEFORE_ADJECTIVES: [&str; 12] =
    ["so", "very", "too", "really", "pretty", "quite", "more", "is", "are", "was", "be", "been"];

/// A hash of a stem, or of the stems of a phrase.
pub(super) type Key = u64;

/// One occurrence of a candidate phrase in a sentence.
pub(super) struct Mention {
    pub key: Key,
    /// Its byte range in the sentence.
    pub range: Range<usize>,
    /// How much it looks like the name of a subject here.
    pub weight: f32,
    /// What saying it twice is worth: a longer phrase is the better name only if it is a fixed one.
    pub length_bonus: f32,
    /// Whether it stands where only a noun can: at the end of what "the" or "of" leads, or as a name.
    pub is_noun: bool,
}

/// The terms and candidate phrases of a sentence.
#[derive(Default)]
pub(super) struct Content {
    /// Each word that carries meaning, once, with its weight.
    pub terms: Vec<(Key, f32)>,
    pub mentions: Vec<Mention>,
}

/// A token's form: a word, a character of a script without spaces, or an identifier.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Word,
    Glyph,
    Identifier,
}

struct Token {
    key: Key,
    range: Range<usize>,
    class: Class,
    shape: Shape,
}

pub(super) fn content(text: &str, lexicon: &Lexicon) -> Content {
    let mut found = Content::default();
    let mut tokens = Vec::<Token>::new();
    let mut lower = String::new();
    analyse(text, |term| {
        let key = FxBuildHasher.hash_one(term.text);
        let range = term.range;
        let surface = &text[range.clone()];
        match term.kind {
            Kind::Word | Kind::StopWord => {
                lower.clear();
                lower.extend(surface.chars().flat_map(char::to_lowercase));
                let mut class = lexicon.class(&lower, term.text);
                if class == Class::Empty && term.kind == Kind::Word && starts_name(text, &range) {
                    class = Class::Vague;
                }
                let has_digit = surface.contains(|c: char| c.is_ascii_digit());
                let is_number = has_digit && surface.len() < 5 && surface.starts_with(char::is_numeric);
                match class {
                    Class::Specific if !is_number => found.terms.push((key, 1.0)),
                    Class::Specific | Class::Vague | Class::Verb => found.terms.push((key, 0.3)),
                    Class::Empty => {}
                }
                let shape = if has_digit { Shape::Identifier } else { Shape::Word };
                tokens.push(Token { key, range, class, shape });
            }
            Kind::Glyph => {
                let class = if surface.contains(is_grammar_glyph) { Class::Empty } else { Class::Specific };
                tokens.push(Token { key, range, class, shape: Shape::Glyph });
            }
            Kind::Pair if !surface.contains(is_grammar_glyph) => found.terms.push((key, 1.0)),
            Kind::Compound => {
                let parts = tokens.split_off(tokens.partition_point(|token| token.range.start < range.start));
                let is_word =
                    surface.chars().all(|c| c.is_alphabetic() || c == '-') && !surface.starts_with('-');
                let is_empty = parts.iter().all(|part| part.class == Class::Empty);
                let class = if is_empty { Class::Empty } else { Class::Specific };
                tokens.push(Token {
                    key,
                    range,
                    class,
                    shape: if is_word { Shape::Word } else { Shape::Identifier },
                });
            }
            Kind::Pair | Kind::Part => {}
        }
    });
    found.terms.sort_unstable_by_key(|(key, _)| *key);
    found.terms.dedup_by_key(|(key, _)| *key);
    drop_verbs(text, &mut tokens);
    let mut start = 0;
    for run in tokens.chunk_by(|a, b| belong_together(text, a, b)) {
        if run[0].class != Class::Empty {
            let before = tokens[..start].last().map_or("", |token| &text[token.range.clone()]);
            mention_run(text, run, before, &mut found.mentions);
        }
        start += run.len();
    }
    found
}

/// Whether a word starts a proper name, as "New" does in "to New York".
fn starts_name(text: &str, word: &Range<usize>) -> bool {
    let starts_capital = |text: &str| text.starts_with(char::is_uppercase);
    text[..word.start].strip_suffix(' ').is_some_and(|before| before.ends_with(char::is_lowercase))
        && starts_capital(&text[word.start..])
        && text[word.end..].strip_prefix(' ').is_some_and(starts_capital)
}

fn is_any(word: &str, list: &[&str]) -> bool {
    list.iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// Marks verbs as empty words, judging by their neighbours: "to book" and "book the" are verbs, "the change" is a
/// noun.
fn drop_verbs(text: &str, tokens: &mut [Token]) {
    for at in 0..tokens.len() {
        let Token { class, shape, ref range, .. } = tokens[at];
        if class == Class::Empty || shape != Shape::Word {
            continue;
        }
        let word = &text[range.clone()];
        let before = tokens[..at].last().map_or("", |token| &text[token.range.clone()]);
        let after = text[range.end..].strip_prefix(' ').and_then(|rest| rest.split(' ').next()).unwrap_or("");
        let is_name = at > 0 && word.starts_with(char::is_uppercase);
        let is_verb = class == Class::Verb
            || !is_name && (is_any(before, &BEFORE_VERBS) || is_any(after, &DETERMINERS[..10]))
            || !is_name && word.len() > 4 && word.ends_with("ed") && !word.ends_with("eed")
            || text[range.end..].starts_with("'t");
        if is_any(before, &DETERMINERS) && !word.ends_with("ed") {
            tokens[at].class = if class == Class::Verb { Class::Vague } else { class };
        } else if is_verb {
            tokens[at].class = Class::Empty;
        }
    }
}

fn belong_together(text: &str, a: &Token, b: &Token) -> bool {
    let between = text.get(a.range.end..b.range.start);
    let is_katakana = |token: &Token| text[token.range.clone()].starts_with(|c| ('ァ'..='ヿ').contains(&c));
    a.class != Class::Empty
        && b.class != Class::Empty
        && match (a.shape, b.shape) {
            (Shape::Word, Shape::Word) => between == Some(" "),
            (Shape::Glyph, Shape::Glyph) => between == Some("") && is_katakana(a) == is_katakana(b),
            _ => false,
        }
}

/// Adds a mention for every short stretch of `run`. The whole run is the likeliest phrase.
fn mention_run(text: &str, run: &[Token], before: &str, mentions: &mut Vec<Mention>) {
    let shape = run[0].shape;
    let lengths = if shape == Shape::Glyph { 2..=MAX_GLYPHS } else { 1..=MAX_WORDS };
    let is_noun = is_any(before, &DETERMINERS) || is_any(before, &PREPOSITIONS);
    for tokens in lengths.flat_map(|length| run.windows(length)) {
        let mut range = tokens[0].range.start..tokens[tokens.len() - 1].range.end;
        if shape == Shape::Identifier {
            range = with_outer_marks(text, range);
        }
        let phrase = &text[range.clone()];
        let is_short_number = phrase.starts_with(char::is_numeric) && phrase.len() < 7;
        if phrase.len() > MAX_PHRASE_BYTES || !phrase.contains(char::is_alphabetic) || is_short_number {
            continue;
        }
        let is_whole = tokens.len() == run.len();
        let factors = [
            (!is_whole, if phrase.starts_with(is_glyph) { 0.7 } else { 0.5 }),
            (!is_noun, 0.6),
            (run.len() == 1 && addresses_someone(text, &range, before), 0.15),
            (run.len() == 1 && shape == Shape::Word && is_any(before, &BEFORE_ADJECTIVES), 0.4),
            (
                tokens.iter().all(|token| token.class == Class::Vague),
                if tokens.len() == 1 { 0.12 } else { 0.4 },
            ),
            (range.start > 0 && phrase.starts_with(char::is_uppercase), 1.4),
            (shape == Shape::Identifier, if phrase.contains(char::is_numeric) { 0.4 } else { 0.9 }),
            (!is_noun && phrase.ends_with("ing"), 0.6),
            (
                ["ful", "ous", "able", "ible", "ish", "less", "ive"].iter().any(|end| phrase.ends_with(end)),
                0.4,
            ),
            (shape == Shape::Glyph && tokens.len() > 4 && !is_whole, 0.3),
        ];
        let ends_run = tokens[tokens.len() - 1].range == run[run.len() - 1].range;
        let is_name = range.start > 0
            && is_whole
            && phrase.starts_with(char::is_uppercase)
            && !addresses_someone(text, &range, before);
        mentions.push(Mention {
            is_noun: shape != Shape::Word || is_name || is_noun && ends_run,
            key: tokens.iter().fold(0, |key, token| FxBuildHasher.hash_one((key, token.key))),
            range,
            weight: factors.iter().filter(|(applies, _)| *applies).map(|(_, factor)| factor).product(),
            length_bonus: if shape == Shape::Glyph {
                0.3 * tokens.len() as f32 + 0.6
            } else {
                (tokens.len() as f32).min(2.3)
            },
        });
    }
}

/// Whether a word addresses someone, as the name does in "Thanks, Ravi!".
fn addresses_someone(text: &str, word: &Range<usize>, before: &str) -> bool {
    (text[..word.start].ends_with(", ") || is_any(before, &["hi", "hey", "hello", "thanks"]))
        && text[word.start..].starts_with(char::is_uppercase)
        && text[word.end..].starts_with([',', '.', '!', '?'])
}

/// Widens `range` to an identifier's outer punctuation. The analyser starts and ends at letters, but
/// `/etc/hosts`, `.env.local` and `__init__.py` do not.
fn with_outer_marks(text: &str, range: Range<usize>) -> Range<usize> {
    let start = text[..range.start].trim_end_matches(['/', '.', '_', '~', '#', '@', '$', '-']).len();
    start..text.len() - text[range.end..].trim_start_matches(['_', '/']).len()
}
