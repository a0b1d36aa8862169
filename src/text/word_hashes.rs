//! Word hashes: a rough and quick signature of what a text is about, in any language.

use std::hash::{BuildHasher, Hasher};

use rustc_hash::FxBuildHasher;

use super::terms::is_glyph;

/// How many of a word's first letters serve as its stem.
const STEM_LETTERS: usize = 5;

/// A hash for each distinct word that `counts`, and for each pair of characters in a script without spaces.
/// Digits and addresses are left out, and a name in camel case is its words.
pub fn word_hashes(text: &str, counts: impl Fn(&str) -> bool) -> Vec<u32> {
    let mut hashes = Vec::new();
    let mut word = String::new();
    let mut before = ' ';
    let hash = |letters: &mut dyn Iterator<Item = char>| {
        let mut hasher = FxBuildHasher.build_hasher();
        letters.for_each(|letter| hasher.write_u32(letter.into()));
        hasher.finish() as u32
    };
    let pieces = text.split_whitespace().filter(|piece| !piece.is_ascii() || !piece.contains("://"));
    for c in pieces.flat_map(|piece| piece.chars().chain([' '])) {
        let is_glyph_now = !c.is_ascii() && is_glyph(c);
        let is_letter = c.is_alphabetic() && !is_glyph_now;
        if !is_letter || c.is_uppercase() && before.is_lowercase() {
            hashes.extend(
                (word.len() > 1 && counts(&word)).then(|| hash(&mut word.chars().take(STEM_LETTERS))),
            );
            word.clear();
        }
        if is_letter {
            word.extend(c.to_lowercase());
        } else if is_glyph_now && is_glyph(before) {
            hashes.push(hash(&mut [before, c].into_iter()));
        }
        before = c;
    }
    hashes.sort_unstable();
    hashes.dedup();
    hashes
}
