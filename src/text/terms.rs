//! The one analyser (tokenizer and stemmer), for turns, summaries and queries alike.
//!
//! Changing the terms it yields changes what an index means: raise the index format with it.

use std::{cell::RefCell, ops::Range, sync::LazyLock};

use frostem::{Algorithm, Stemmer};
use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;
use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeEmoji, UnicodeGeneralCategory};
use unicode_segmentation::UnicodeSegmentation;

/// Longer runs are encoded data; their start is enough to find them by.
const MAX_TERM_BYTES: usize = 128;
/// The length to which git abbreviates a commit.
const SHORT_HASH_CHARS: usize = 7;
const MAX_CACHED_STEMS: usize = 50_000;

/// What a [`Term`] is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A run of letters and digits, folded and stemmed.
    Word,
    /// A word such as "the", folded and stemmed like any other.
    StopWord,
    /// One character of a script such as Chinese; see [`is_glyph`].
    Glyph,
    /// Two neighbouring glyphs: these scripts do not mark where words end.
    Pair,
    /// Words joined by punctuation, kept whole: a path, file name, flag, version or symbol.
    Compound,
    /// A piece of a word: a hump of `camelCase`, or the short form of a hash. Also a second reading,
    /// an emoji, and a figure such as `²`.
    Part,
}

impl Kind {
    /// Whether the term has a position of its own, so that phrases are made of it.
    pub fn is_positional(self) -> bool {
        matches!(self, Self::Word | Self::StopWord | Self::Glyph)
    }
}

/// A search term, and where it is in its text.
#[derive(Debug)]
pub struct Term<'a> {
    pub text: &'a str,
    pub kind: Kind,
    /// Its byte range in the analysed text.
    pub range: Range<usize>,
    /// Its position for phrase queries, which never decreases from one term to the next.
    pub position: usize,
}

/// Calls `emit` with every term of `text`.
pub fn analyse(text: &str, mut emit: impl FnMut(Term<'_>)) {
    let mut scan =
        TermScanner { text, emit: &mut emit, position: 0, folded: String::new(), stem: String::new() };
    let mut at = 0;
    while let Some(next) = text[at..].chars().next() {
        at = if is_glyph(next) {
            scan.scan_glyphs(at)
        } else if starts_word(next) {
            scan.scan_words(at)
        } else {
            scan.scan_other(at, next)
        };
    }
}

/// Whether a lower-case word carries no topic of its own in English.
pub fn is_stop_word(word: &str) -> bool {
    static STOP_WORDS: LazyLock<FxHashSet<&str>> =
        LazyLock::new(|| stop_words::get(stop_words::Language::English).iter().copied().collect());
    STOP_WORDS.contains(word)
}

/// Whether `c` belongs to Chinese, Japanese, Korean, Thai or Lao writing.
pub fn is_glyph(c: char) -> bool {
    matches!(c, '\u{0E01}'..='\u{0E3A}' | '\u{0E40}'..='\u{0E4E}' | '\u{0E81}'..='\u{0ECE}' | '\u{3005}' | '\u{3041}'..='\u{30FA}' | '\u{30FC}'..='\u{30FF}' | '\u{3400}'..='\u{4DBF}'
        | '\u{4E00}'..='\u{9FFF}' | '\u{AC00}'..='\u{D7A3}' | '\u{F900}'..='\u{FAFF}'
        | '\u{FF66}'..='\u{FF9D}' | '\u{20000}'..='\u{323AF}')
}

fn starts_word(c: char) -> bool {
    c.is_ascii_alphanumeric()
        || !c.is_ascii()
            && (c.general_category_group() == GeneralCategoryGroup::Letter || c.general_category() == GeneralCategory::DecimalNumber)
            && !is_glyph(c)
            // Unicode files an apostrophe and an emoji under letters.
            && !matches!(c, 'ʼ' | 'ℹ')
}

/// Whether `c` is a format character, such as a soft hyphen or a zero-width space.
fn is_invisible(c: char) -> bool {
    !c.is_ascii() && c.general_category() == GeneralCategory::Format
}

/// Whether `c` only says how the character before it is drawn.
fn is_variation(c: char) -> bool {
    matches!(c, '\u{FE00}'..='\u{FE0F}' | '\u{20E3}' | '\u{1F3FB}'..='\u{1F3FF}')
}

fn is_word_char(c: char) -> bool {
    starts_word(c)
        || !c.is_ascii()
            && !is_glyph(c)
            && (is_invisible(c) || c.general_category_group() == GeneralCategoryGroup::Mark)
}

/// The state of one run of [`analyse`].
struct TermScanner<'a, F> {
    text: &'a str,
    emit: &'a mut F,
    position: usize,
    folded: String,
    stem: String,
}

impl<F: FnMut(Term<'_>)> TermScanner<'_, F> {
    /// Steps over punctuation, and returns where it ends.
    fn scan_other(&mut self, at: usize, mark: char) -> usize {
        match self.text.as_bytes()[at..] {
            // In tool arguments, which are JSON, `\notes` is a new line and "otes". In a Windows
            // path it is "notes". So it is read both ways.
            [b'\\', b'n' | b't' | b'r', next, ..] if next.is_ascii_lowercase() => {
                let end = self.text[at + 1..]
                    .find(|c| !is_word_char(c))
                    .map_or(self.text.len(), |len| at + 1 + len);
                self.position += 1;
                self.emit_stemmed(at + 1..end, Kind::Part);
                self.position -= 1;
                at + 2
            }
            [b'\\', b'\\' | b'n' | b't' | b'r', ..] => at + 2,
            _ if !mark.is_ascii() && (mark.is_numeric() || mark.is_emoji_char()) => {
                let end = at + self.text[at..].graphemes(true).next().map_or(mark.len_utf8(), str::len);
                self.emit_unstemmed(at..end, Kind::Part);
                end
            }
            _ => at + mark.len_utf8(),
        }
    }

    /// Reads a run of glyphs, and returns where it ends.
    fn scan_glyphs(&mut self, start: usize) -> usize {
        let mut previous = None;
        let mut at = start;
        for glyph in self.text[start..].chars().take_while(|c| is_glyph(*c)) {
            let end = at + glyph.len_utf8();
            self.position += 1;
            self.emit_unstemmed(at..end, Kind::Glyph);
            if let Some(previous) = previous {
                self.emit_unstemmed(previous..end, Kind::Pair);
            }
            previous = Some(at);
            at = end;
        }
        at
    }

    /// Reads words for as long as punctuation joins them, and returns where they end.
    fn scan_words(&mut self, start: usize) -> usize {
        let text = self.text;
        let mut at = start;
        let mut words = 0;
        let (mut segment_start, mut segment_words) = (start, 0);
        loop {
            let end = text[at..].find(|c| !is_word_char(c)).map_or(text.len(), |len| at + len);
            self.emit_word(at..end);
            words += 1;
            segment_words += 1;
            let separator = text[end..].bytes().take(4).take_while(|byte| b"_-./:@".contains(byte)).count();
            let separator = &text[end..end + separator];
            let joined = !separator.is_empty()
                && !separator.contains("..")
                && text[end + separator.len()..].starts_with(starts_word);
            if !joined || separator.contains(['/', ':']) {
                // People search for `auth.rs` as well as for `src/auth.rs:12`.
                if segment_words > 1 && (joined || segment_words < words) {
                    self.emit_unstemmed(segment_start..end, Kind::Compound);
                }
                (segment_start, segment_words) = (end + separator.len(), 0);
            }
            if !joined {
                if words > 1 {
                    self.emit_unstemmed(start..end, Kind::Compound);
                }
                // C++, C# and F#.
                if let Some(sign) =
                    ["++", "#"].iter().find(|sign| end == start + 1 && text[end..].starts_with(**sign))
                {
                    self.emit_unstemmed(start..end + sign.len(), Kind::Compound);
                }
                if let Some(before) = text[..start].strip_suffix("--")
                    && !before.ends_with(|c| is_word_char(c) || c == '-')
                {
                    self.emit_unstemmed(before.len()..end, Kind::Compound);
                }
                return end;
            }
            at = end + separator.len();
        }
    }

    fn emit_word(&mut self, range: Range<usize>) {
        self.position += 1;
        self.emit_stemmed(range.clone(), Kind::Word);
        // Whether an invisible mark joins or parts, the reader cannot tell either.
        let whole = &self.text[range.clone()];
        if !whole.is_ascii() && whole.trim_end_matches(is_invisible).contains(is_invisible) {
            for piece in whole.split(is_invisible).filter(|piece| !piece.is_empty()) {
                let start = range.start + piece.as_ptr().addr() - whole.as_ptr().addr();
                self.emit_stemmed(start..start + piece.len(), Kind::Part);
            }
        }
        let word = whole.as_bytes();
        let has_digit = word.iter().any(u8::is_ascii_digit);
        if has_digit && word.len() > SHORT_HASH_CHARS && word.iter().all(u8::is_ascii_hexdigit) {
            if word.iter().any(u8::is_ascii_alphabetic) {
                self.emit_unstemmed(range.start..range.start + SHORT_HASH_CHARS, Kind::Part);
            }
        } else if word.len() <= MAX_TERM_BYTES / 2 && word[1..].iter().any(u8::is_ascii_uppercase) {
            let mut hump = 0;
            for at in 1..=word.len() {
                let ends = if at == word.len() { hump > 0 } else { starts_hump(word, at) };
                if ends {
                    if at - hump > 1 {
                        self.emit_stemmed(range.start + hump..range.start + at, Kind::Part);
                    }
                    hump = at;
                }
            }
        }
    }

    fn emit_unstemmed(&mut self, range: Range<usize>, kind: Kind) {
        fold(&self.text[range.clone()], &mut self.folded);
        (self.emit)(Term { text: &self.folded, kind, range, position: self.position });
    }

    fn emit_stemmed(&mut self, range: Range<usize>, kind: Kind) {
        fold(&self.text[range.clone()], &mut self.folded);
        let is_stop = stem(&self.folded, &mut self.stem);
        let kind = if is_stop && kind == Kind::Word { Kind::StopWord } else { kind };
        (self.emit)(Term { text: &self.stem, kind, range, position: self.position });
    }
}

/// Whether a part of a camel-case word starts at `at`. `parseHTTPHeader` has humps at `H` and at `He`.
fn starts_hump(word: &[u8], at: usize) -> bool {
    let before_lowercase = word.get(at + 1).is_some_and(u8::is_ascii_lowercase) && word.len() > at + 2;
    word[at].is_ascii_uppercase()
        && (word[at - 1].is_ascii_lowercase() || word[at - 1].is_ascii_alphanumeric() && before_lowercase)
}

/// Writes `text` to `folded` in lower case and without accents.
pub(super) fn fold(text: &str, folded: &mut String) {
    let text = &text[..text.floor_char_boundary(MAX_TERM_BYTES)];
    folded.clear();
    if text.is_ascii() {
        folded.push_str(text);
        folded.make_ascii_lowercase();
        return;
    }
    // The accents of alphabets go, and the vowel marks of Hebrew and Arabic. In Indic scripts and kana the marks tell words apart.
    let is_optional = |c: char| {
        matches!(c, '\u{300}'..='\u{36F}' | '\u{640}')
            || ('\u{591}'..='\u{6ED}').contains(&c)
                && c.general_category_group() == GeneralCategoryGroup::Mark
    };
    let bare = text.nfkd().filter(|c| !is_optional(*c) && !is_invisible(*c) && !is_variation(*c)).nfc();
    for c in bare.flat_map(char::to_lowercase) {
        match c {
            'ß' => folded.push_str("ss"),
            'æ' => folded.push_str("ae"),
            'œ' => folded.push_str("oe"),
            'ø' => folded.push('o'),
            'ł' => folded.push('l'),
            'đ' => folded.push('d'),
            'ı' => folded.push('i'),
            'ς' => folded.push('σ'),
            // Persian and Arabic keyboards give different forms of these.
            'ی' | 'ى' => folded.push('ي'),
            'ک' => folded.push('ك'),
            'ة' | 'ە' => folded.push('ه'),
            'ٱ' => folded.push('ا'),
            '٠'..='٩' | '۰'..='۹' => folded.extend(char::from_digit(c as u32 % 16, 10)),
            _ => folded.push(c),
        }
    }
}

/// Writes the stem of a folded word, and says whether it is a stop word.
fn stem(word: &str, stem: &mut String) -> bool {
    type Stems = FxHashMap<Box<str>, (Box<str>, bool)>;
    thread_local! {
        static STEMS: RefCell<Stems> = RefCell::default();
    }
    stem.clear();
    if word.len() > 32 || !word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        stem.push_str(word);
        return false;
    }
    STEMS.with_borrow_mut(|stems| {
        if let Some((known, is_stop)) = stems.get(word) {
            stem.push_str(known);
            return *is_stop;
        }
        if stems.len() >= MAX_CACHED_STEMS {
            stems.clear();
        }
        stem.push_str(&Stemmer::new(Algorithm::English).stem(base_form(word)));
        let is_stop = is_stop_word(word);
        stems.insert(word.into(), (stem.as_str().into(), is_stop));
        is_stop
    })
}

/// The base form of an irregular word. A question asks what someone did "buy", and its answer says "bought": no
/// stemmer joins those.
fn base_form(word: &str) -> &str {
    static BASES: LazyLock<FxHashMap<&str, &str>> = LazyLock::new(|| {
        let entries = include_str!("irregular.txt").lines().filter_map(|line| line.split_once(' '));
        entries.flat_map(|(base, forms)| forms.split(' ').map(move |form| (form, base))).collect()
    });
    BASES.get(word).unwrap_or(&word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(text: &str) -> Vec<String> {
        let mut found = Vec::new();
        analyse(text, |term| found.push(term.text.to_owned()));
        found
    }

    #[test]
    fn case_accents_and_endings_fold() {
        assert_eq!(terms("CAFÉS cafe\u{301} Straße Running"), ["cafe", "cafe", "strass", "run"]);
        assert_eq!(terms("bought children"), terms("buying child"));
    }

    #[test]
    fn code_is_found_whole_and_by_its_parts() {
        assert_eq!(terms("src/auth.rs"), ["src", "auth", "rs", "auth.rs", "src/auth.rs"]);
        assert_eq!(terms("parseHTTPHeader"), ["parsehttphead", "pars", "http", "header"]);
        assert_eq!(terms("push --force"), ["push", "forc", "--force"]);
        assert_eq!(terms("9fceb02d0ae5"), ["9fceb02d0ae5", "9fceb02"]);
        assert_eq!(terms(r"first\nsecond"), ["first", "nsecond", "second"]);
    }

    #[test]
    fn glyphs_pair_up_also_beside_latin_text() {
        assert_eq!(terms("用Redis缓存"), ["用", "redi", "缓", "存", "缓存"]);
    }
}
