//! The identifiers that a text mentions, each with a weight and a label that says what it is.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    events::{Action, Call},
    text::{
        identifiers::{self, Identifier, Kind},
        terms::is_stop_word,
    },
};

/// How far before an identifier its label may start, in bytes.
const MAX_LABEL_DISTANCE_BYTES: usize = 40;
const MAX_LABEL_BYTES: usize = 24;
const MAX_COMMAND_BYTES: usize = 80;
/// Longer arguments hold a file's content, whose words the agent did not pick as names.
const MAX_ARGUMENTS_BYTES: usize = 600;
/// The more identifiers a text has beyond this, the less each counts: it is a listing or a paste.
const CROWDING_THRESHOLD: f32 = 12.0;
/// More amounts than this in one text are a price list, which says nothing without its items.
const MAX_AMOUNTS: usize = 3;
/// The weight of a symbol, which can be searched for again, unlike an id.
const SYMBOL_WEIGHT: f32 = 0.15;
pub const SYMBOLS: &str = "symbols";

/// Where a text comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    System,
    User,
    Assistant,
    Call,
    Result,
}

/// An identifier in a text, with its importance there.
pub struct Mention<'a> {
    pub text: &'a str,
    /// `None` for a command line.
    pub kind: Option<Kind>,
    pub label: &'a str,
    /// How far to trust the label: a field's name says more than whatever word came before.
    pub label_trust: u8,
    pub weight: f32,
    /// Whether an agent wrote it into a call in just this spelling.
    pub is_typed: bool,
}

/// One mention for each distinct identifier.
pub fn read(text: &str, source: Source) -> Vec<Mention<'_>> {
    let mut index_of = FxHashMap::default();
    let is_json = text.starts_with(['{', '[']);
    let mut mentions: Vec<Mention<'_>> = Vec::new();
    let mut previous_end = 0;
    let mut label = ("", 0);
    for found in identifiers::find(text) {
        let gap = &text[previous_end.min(found.start)..found.start];
        // The items of a list share its label.
        if gap.len() > 6 || !gap.contains(',') || gap.contains(char::is_alphanumeric) {
            label = label_in(gap);
        }
        previous_end = found.start + found.text.len();
        let after = &text[previous_end..];
        let is_string = is_json && gap.ends_with('"') && after.starts_with('"') && !after.starts_with("\":");
        let is_value =
            is_string || source == Source::Assistant && gap.ends_with('(') && after.starts_with([')', ',']);
        let is_content = source == Source::Call
            && !is_value
            && text.len() > MAX_ARGUMENTS_BYTES
            && !gap.ends_with("File: ");
        let weight = weight(&found, if is_content { Source::Result } else { source }, is_value);
        // A bare list of names is there to be looked up one by one.
        let is_listed = is_string
            && (after.starts_with("\"]") || gap.ends_with("[\"") || !gap.contains(':') && gap.len() <= 6);
        let weight = if is_listed { weight * 1.5 } else { weight };
        let weight = if is_noise(&found, after, source, is_value) { 0.0 } else { weight };
        let (label, label_trust) = label;
        let text = if found.kind == Kind::Path { plain_path(found.text) } else { found.text };
        let at = *index_of.entry(text).or_insert(mentions.len());
        match mentions.get_mut(at) {
            Some(known) => known.weight = known.weight.hypot(weight).min(2.0 * known.weight.max(weight)),
            None => {
                let is_typed = source == Source::Call && !is_content;
                mentions.push(Mention { text, kind: Some(found.kind), label, label_trust, weight, is_typed });
            }
        }
    }
    let is_amount = |mention: &Mention<'_>| mention.kind == Some(Kind::Amount);
    let is_price_list =
        source != Source::User && mentions.iter().filter(|mention| is_amount(mention)).count() > MAX_AMOUNTS;
    mentions.retain(|mention| mention.weight > 0.0 && !(is_price_list && is_amount(mention)));
    let crowding = (mentions.len() as f32 / CROWDING_THRESHOLD).max(1.0);
    let crowding = if source == Source::Result { crowding } else { crowding.sqrt() };
    mentions.iter_mut().for_each(|mention| mention.weight /= crowding);
    mentions
}

/// One mention for each name from source code, such as `parseHeader`. Output is full of names that
/// nobody chose, so it is not read.
pub fn symbols(text: &str, source: Source) -> Vec<Mention<'_>> {
    if matches!(source, Source::Result | Source::System) {
        return Vec::new();
    }
    let mut seen = FxHashSet::default();
    let names: Vec<_> = symbols_in(text).filter(|name| seen.insert(*name)).collect();
    let weight = SYMBOL_WEIGHT / (names.len() as f32 / CROWDING_THRESHOLD).max(1.0).sqrt();
    let mention = |text| Mention {
        text,
        kind: Some(Kind::Code),
        label: SYMBOLS,
        label_trust: 4,
        weight,
        is_typed: false,
    };
    names.into_iter().map(mention).collect()
}

/// The words in camel case.
pub fn symbols_in(text: &str) -> impl Iterator<Item = &str> {
    // In JSON, a line break runs into the word after it.
    let pieces = text.split('\\').enumerate();
    let pieces = pieces.map(|(at, piece)| piece.strip_prefix(['n', 't']).filter(|_| at > 0).unwrap_or(piece));
    pieces.flat_map(|piece| piece.split(|c: char| !c.is_alphanumeric() && c != '_')).filter(|word| {
        let has_hump = |three: &[u8]| {
            three[0].is_ascii_lowercase() && three[1].is_ascii_uppercase() && three[2].is_ascii_alphabetic()
        };
        (6..=60).contains(&word.len())
            && word.as_bytes().windows(3).any(has_hump)
            && word.matches(char::is_numeric).count() <= 2
    })
}

/// The path without the `./` of a listing, the `a/` of a diff, or the `-12-` that grep puts before a line.
fn plain_path(path: &str) -> &str {
    let is_line = |at: &usize| {
        let has_ending =
            path[..*at].rsplit_once('.').is_some_and(|(_, ending)| ending.chars().all(char::is_alphabetic));
        has_ending && path[at + 1..].split('-').next().is_some_and(|line| line.parse::<u32>().is_ok())
    };
    let path = &path[..path.match_indices('-').map(|(at, _)| at).find(is_line).unwrap_or(path.len())];
    let plain = ["./", "a/", "b/"].iter().find_map(|lead| path.strip_prefix(lead));
    plain.filter(|plain| plain.contains('/')).unwrap_or(path)
}

/// The importance of an identifier, by its source and shape. `is_value`: it is a whole JSON string or a
/// bracketed argument, so some program takes it as a name.
fn weight(found: &Identifier<'_>, source: Source, is_value: bool) -> f32 {
    let by_source = match source {
        Source::User => 6.0,
        Source::Call if is_value => 6.0,
        Source::Call | Source::Assistant => 3.0,
        Source::Result if is_value => 2.0,
        Source::Result => 0.4,
        Source::System => 0.2,
    };
    let is_file = || found.text.rsplit(['/', '\\']).next().is_some_and(|name| name.contains('.'));
    let by_shape = match found.kind {
        Kind::Path if ["/dev/", "/bin/", "/usr/bin/"].iter().any(|system| found.text.starts_with(system)) => {
            0.0
        }
        Kind::Path if !is_file() => 0.05,
        // A file that was listed may be opened next.
        Kind::Path if source == Source::Result => 2.0,
        Kind::Code if is_numbered_word(found.text) => {
            if is_value || source == Source::User {
                0.1
            } else {
                0.02
            }
        }
        Kind::Hash if found.text.trim_start_matches(&found.text[..1]).is_empty() => 0.0,
        // Often only a shouted word or an acronym.
        Kind::Capitals if !is_value && !found.text.contains('_') => {
            if source == Source::User {
                0.3
            } else {
                0.03
            }
        }
        // Outside prose and values, these are mostly sizes, timings and words of source code.
        Kind::Number | Kind::Code | Kind::Capitals
            if !is_value && matches!(source, Source::Call | Source::Result) =>
        {
            0.1
        }
        Kind::Date if !is_value && source == Source::Result => 0.2,
        _ => 1.0,
    };
    by_source * by_shape
}

/// Whether `found` only looks like an identifier. `after` is the text that follows it.
fn is_noise(found: &Identifier<'_>, after: &str, source: Source, is_value: bool) -> bool {
    let is_output = source == Source::Result;
    match found.kind {
        // A field's name, or a word of source code.
        Kind::Code => is_numbered_word(found.text) && (after.starts_with("\":") || is_output && !is_value),
        // The moment at which something was logged, not a day that somebody chose.
        Kind::Date => is_output && after.starts_with('T'),
        // A link to a line of a file, whose path is noted wherever it is worked on.
        Kind::Url if found.text.starts_with("file:") => found.text.contains("#L"),
        Kind::Url => {
            is_output && [".png", ".svg", ".jpg", ".gif"].iter().any(|image| found.text.ends_with(image))
        }
        // The end of a pattern such as `*_test.go`.
        Kind::File => found.text.starts_with('_') && !found.text.starts_with("__"),
        _ => false,
    }
}

/// Whether a code is only a word with a number, like `address2`, `protocol-v2` or `fetchRequestV2`.
fn is_numbered_word(code: &str) -> bool {
    let has_word = code.split(|c: char| !c.is_lowercase()).any(|letters| letters.len() > 3);
    has_word
        && code.matches(|c: char| c.is_ascii_digit()).count() <= 2
        && code.split(char::is_numeric).filter(|part| !part.is_empty()).count() <= 2
}

/// The last word of `gap` that has a meaning of its own, and how far to trust it.
fn label_in(gap: &str) -> (&str, u8) {
    let near = &gap[gap.ceil_char_boundary(gap.len().saturating_sub(MAX_LABEL_DISTANCE_BYTES))..];
    let is_whole = near.len() == gap.len();
    let clause = near.rsplit(['\n', '.', ',', ';', '?', '!']).next().unwrap_or_default();
    let clause = clause.rsplit("\\n").next().unwrap_or_default();
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let clause =
        if is_whole || clause.len() < near.len() { clause } else { clause.trim_start_matches(is_letter) };
    let is_label = |word: &&str| {
        (3..=MAX_LABEL_BYTES).contains(&word.len())
            && !word.contains(char::is_numeric)
            && !is_stop_word(&word.to_lowercase())
    };
    let word = clause.rsplit(|c| !is_letter(c)).filter(|word| !word.is_empty()).take(3).find(is_label);
    word.map_or(("", 0), |word| (word, if clause.contains("\":") { 3 } else { 1 }))
}

/// The short commands in a call that are worth running again, such as a build or a test.
pub fn commands(call: &Call) -> impl Iterator<Item = &str> {
    let commands = call.actions.iter().filter_map(|action| match action {
        Action::Check(command) | Action::Run(Some(command)) => Some(command.as_str()),
        _ => None,
    });
    commands.filter(|command| {
        command.contains(' ')
            && command.len() <= MAX_COMMAND_BYTES
            && !command.contains(['`', ',', '<', '$', '"', '\'', '\\'])
    })
}
