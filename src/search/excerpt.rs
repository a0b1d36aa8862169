//! Excerpts and highlights: the part of a turn that shows why it was found.

use std::{collections::VecDeque, ops::Range};

use rustc_hash::FxHashMap;

use super::{
    query::Query,
    readable::{self, Readable},
};
use crate::{
    model::Turn,
    text::{
        head,
        languages::{Language, analyse_in_its_language},
    },
};

const EXCERPT_CHARS: usize = 500;
/// Matches this close in bytes are sure to fit one excerpt with some text around them.
const CLUSTER_BYTES: usize = 380;

pub(super) struct Excerpt {
    pub text: String,
    pub truncated: bool,
    /// The byte of the turn at which it starts, or about.
    pub start: usize,
    /// The matches, as half-open ranges in code points of `text`.
    pub highlights: Vec<[usize; 2]>,
}

/// An occurrence of a term or a phrase of the query.
struct Match {
    range: Range<usize>,
    /// Indexes the query's terms, and after them its phrases.
    pattern: usize,
}

/// A piece of a turn with the query's matches in it.
struct ScoredPiece<'a> {
    piece: Readable<'a>,
    found: Vec<Match>,
    /// The bytes of its best cluster of matches.
    cluster: Range<usize>,
    score: i64,
}

impl Excerpt {
    /// Cuts an excerpt from what is said in the turn if that matches, or else from the call or result that
    /// matches best. `weights` says what each of the query's terms is worth.
    pub fn of(turn: &Turn, query: &Query, weights: &[f32]) -> Self {
        let mut best: Option<ScoredPiece> = None;
        let mut pieces = 0;
        for piece in
            readable::pieces(turn).filter(|piece| piece.heading.is_some() || !piece.text.trim().is_empty())
        {
            let found = find_matches(&piece.text, query);
            let (cluster, score) = best_cluster(&found, weights);
            // Prose wins unless a tool's text has far more of the query.
            let score = if piece.offset == 0 && !turn.prose().is_empty() { 2 * score } else { score };
            pieces += 1;
            if best.as_ref().is_none_or(|best| score > best.score) {
                best = Some(ScoredPiece { piece, found, cluster, score });
            }
        }
        let Some(ScoredPiece { piece, mut found, cluster, .. }) = best else {
            return Self { text: String::new(), truncated: false, start: 0, highlights: Vec::new() };
        };
        let Readable { heading, mut text, source, offset } = piece;
        let mut shown = if head(&text, EXCERPT_CHARS).len() == text.len() {
            0..text.len()
        } else {
            excerpt_range(&text, cluster.clone())
        };
        let start = match text == source {
            true => shown.start,
            false => source.find(text[cluster.start..].split_whitespace().next().unwrap_or_default()).map_or(
                0,
                |at| {
                    source.floor_char_boundary(
                        at.saturating_sub(cluster.start - shown.start.min(cluster.start)),
                    )
                },
            ),
        };
        let truncated = pieces > 1 || shown.len() < text.len() || heading.is_some();
        if let Some(heading) = heading {
            let in_heading = find_matches(&heading, query);
            let says_more = found.iter().any(|found| {
                shown.contains(&found.range.start)
                    && in_heading.iter().all(|own| own.pattern != found.pattern)
            });
            text = if says_more { format!("{heading}\n{}", &text[shown]) } else { heading }.into();
            (found, shown) = (find_matches(&text, query), 0..text.len());
        }
        Self {
            highlights: highlights(&text, &shown, &found),
            text: text[shown].to_owned(),
            truncated,
            start: offset + start,
        }
    }
}

/// The ranges of `matches`, with those that touch or overlap merged.
fn merged_ranges(matches: &[Match]) -> Vec<Range<usize>> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for Match { range, .. } in matches {
        match ranges.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => ranges.push(range.clone()),
        }
    }
    ranges
}

fn highlights(text: &str, shown: &Range<usize>, matches: &[Match]) -> Vec<[usize; 2]> {
    let offset = |at: usize| text[shown.start..at.clamp(shown.start, shown.end)].chars().count();
    let in_view =
        merged_ranges(matches).into_iter().filter(|range| range.start < shown.end && range.end > shown.start);
    in_view.map(|range| [range.start, range.end].map(offset)).collect()
}

/// Finds a query's words in a text, as a search does.
pub struct Highlighter(Query);

impl Highlighter {
    /// Parses `query` for texts in the language of `sample`.
    pub fn new(query: &str, sample: &str) -> Self {
        Self(Query::parse(query, Language::of(sample).as_slice()))
    }

    /// The byte ranges of the matches, in order and apart. The one that starts the best cluster has that
    /// cluster's score, and the others 0.
    pub fn find(&self, text: &str) -> Vec<(Range<usize>, i64)> {
        let found = find_matches(text, &self.0);
        let (cluster, score) = best_cluster(&found, &[]);
        let weighed =
            |range: Range<usize>| (range.clone(), if range.contains(&cluster.start) { score } else { 0 });
        merged_ranges(&found).into_iter().map(weighed).collect()
    }
}

/// `text` cut at the ends of its `highlights`. Each piece comes with whether it is one.
pub fn marked_pieces<'a>(text: &'a str, highlights: &[[usize; 2]]) -> Vec<(&'a str, bool)> {
    let mut rest = text;
    let mut read = 0;
    let mut pieces = Vec::new();
    for (end, is_marked) in highlights.iter().flat_map(|[start, end]| [(*start, false), (*end, true)]) {
        let piece = head(rest, end.saturating_sub(read));
        (rest, read) = (&rest[piece.len()..], end);
        pieces.push((piece, is_marked));
    }
    pieces.push((rest, false));
    pieces
}

/// At most `chars` characters of an excerpt, from a little before its first match, and how many it skips.
pub fn narrow_excerpt<'a>(text: &'a str, highlights: &[[usize; 2]], chars: usize) -> (&'a str, usize) {
    let spare = text.chars().count().saturating_sub(chars);
    let skipped = highlights.first().map_or(0, |[start, _]| start.saturating_sub(chars / 4)).min(spare);
    (head(&text[head(text, skipped).len()..], chars), skipped)
}

/// The query's terms and phrases in `text`, in the order of their starts.
fn find_matches(text: &str, query: &Query) -> Vec<Match> {
    let mut matches = Vec::new();
    let longest_phrase = query.phrases.iter().map(Vec::len).max().unwrap_or(0);
    let mut recent: VecDeque<(String, usize)> = VecDeque::new();
    let wanted: FxHashMap<&str, _> = query.terms.iter().map(|term| &*term.text).zip(0..).collect();
    analyse_in_its_language(text, |term| {
        if let Some(&pattern) = wanted.get(term.text) {
            matches.push(Match { range: term.range.clone(), pattern });
        }
        if longest_phrase == 0 || !term.kind.is_positional() {
            return;
        }
        if recent.len() == longest_phrase {
            recent.pop_front();
        }
        recent.push_back((term.text.to_owned(), term.range.start));
        for (at, phrase) in query.phrases.iter().enumerate() {
            if let Some(first) = recent.len().checked_sub(phrase.len())
                && recent.range(first..).map(|(text, _)| text).eq(phrase)
            {
                let (_, start) = recent[first];
                matches.push(Match { range: start..term.range.end, pattern: query.terms.len() + at });
            }
        }
    });
    matches.sort_by_key(|found| found.range.start);
    matches
}

/// The byte range whose distinct matches score highest, and that score; the earliest of equals.
fn best_cluster(matches: &[Match], weights: &[f32]) -> (Range<usize>, i64) {
    let score = |pattern: usize| weights.get(pattern).map_or(1_000_000, |weight| (weight * 100.0) as i64 + 1);
    let mut counts = vec![0_u32; matches.iter().map(|found| found.pattern + 1).max().unwrap_or(0)];
    let mut best = 0..0;
    let mut best_score = 0;
    let mut total = 0;
    let mut first = 0;
    for (last, found) in matches.iter().enumerate() {
        counts[found.pattern] += 1;
        total += if counts[found.pattern] == 1 { score(found.pattern) } else { 0 };
        while first < last && found.range.end - matches[first].range.start > CLUSTER_BYTES {
            let left = matches[first].pattern;
            counts[left] -= 1;
            total -= if counts[left] == 0 { score(left) } else { 0 };
            first += 1;
        }
        if total > best_score {
            (best, best_score) = (matches[first].range.start..found.range.end, total);
        }
    }
    (best, best_score)
}

/// [`EXCERPT_CHARS`] characters with `cluster` among them, without half a word at either end.
fn excerpt_range(text: &str, cluster: Range<usize>) -> Range<usize> {
    let spare = EXCERPT_CHARS.saturating_sub(text[cluster.clone()].chars().take(EXCERPT_CHARS).count());
    let after = head(&text[cluster.end..], spare - spare / 3).chars().count();
    let start = text[..cluster.start]
        .char_indices()
        .rev()
        .take(spare - after)
        .last()
        .map_or(cluster.start, |(at, _)| at);
    let end = start + head(&text[start..], EXCERPT_CHARS).len();
    let lead = text[start..cluster.start].bytes().take(30).position(|byte| byte.is_ascii_whitespace());
    let trail =
        text[cluster.end.min(end)..end].bytes().rev().take(30).position(|byte| byte.is_ascii_whitespace());
    start + lead.filter(|_| start > 0).map_or(0, |at| at + 1)
        ..end - trail.filter(|_| end < text.len()).map_or(0, |at| at + 1)
}
