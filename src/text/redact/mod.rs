//! Redaction: masking secrets and credentials. Commit hashes and UUIDs are identifiers, not secrets, and stay.

mod commands;
mod connections;
mod credentials;
mod named;
mod passwords;
mod plain;
mod rule;
#[cfg(test)]
mod tests;
mod value;
mod web;

use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, LazyLock},
};

use regex::Regex;
pub use rule::MASK;
use rule::{Rule, always};

use crate::error::{Error, Result};

/// The version of the built-in rules. Raise it whenever they mask more, so that text stored under earlier rules
/// can be recognized.
const RULES_VERSION: i64 = 2;

/// How often a text is searched again. Real text needs three at most. An operator's pattern could match beside
/// each new mask forever.
const MAX_PASSES: usize = 8;

/// A key right after a colour code, whose last letter would hide that the key starts a word.
static COLOURED_KEY: LazyLock<Rule> = LazyLock::new(|| {
    Rule::ascii(&format!("{}({})", plain::COLOUR_CODE, credentials::KEY_SHAPES.join("|")), always)
});

/// Masks secrets. It holds the rules for [`credentials`] and the operator's patterns, unless it is off.
#[derive(Clone)]
pub struct Redactor(Option<Arc<[Rule]>>);

/// Where the secrets of one text lie.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Secrets {
    /// Byte ranges, sorted, and none overlaps another.
    ranges: Vec<Range<usize>>,
}

impl Redactor {
    /// The built-in rules, and the operator's patterns.
    pub fn new(patterns: &[String]) -> Result<Self> {
        let own = patterns
            .iter()
            .map(|pattern| pattern.trim_end_matches('\r'))
            .filter(|pattern| !pattern.is_empty());
        let mut rules = credentials::rules();
        for pattern in own {
            let pattern = Regex::new(pattern)
                .map_err(|cause| Error::invalid(format!("RECAP_REDACT_PATTERNS: {cause}")))?;
            rules.push(Rule::new(pattern, always));
        }
        Ok(Self(Some(rules.into())))
    }

    /// The version of the built-in rules that it applies; 0 for none.
    pub fn rules_version(&self) -> i64 {
        if self.0.is_some() { RULES_VERSION } else { 0 }
    }

    pub fn off() -> Self {
        Self(None)
    }

    /// Finds the secrets in `text`. It searches the masked text again until nothing is left, so masking twice
    /// changes nothing.
    pub fn secrets(&self, text: &str) -> Secrets {
        let mut secrets = Secrets::default();
        let Some(rules) = &self.0 else { return secrets };
        let mut masked = Cow::Borrowed(text);
        for _ in 0..MAX_PASSES {
            let found = search(rules, &masked);
            if found.is_empty() {
                break;
            }
            secrets.add(found);
            masked = secrets.masked(text).into();
        }
        secrets
    }

    /// Masks the secrets in `text`, and says how many there were. Masking twice changes nothing.
    pub fn mask(&self, text: &mut String) -> usize {
        let secrets = self.secrets(text);
        if !secrets.is_empty() {
            *text = secrets.masked(text);
        }
        secrets.ranges.len()
    }

    pub fn masked<'a>(&self, text: impl Into<Cow<'a, str>>) -> String {
        let mut text = text.into().into_owned();
        self.mask(&mut text);
        text
    }
}

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    pub fn ranges(&self) -> &[Range<usize>] {
        &self.ranges
    }

    /// Masks these secrets in `text`, which must be the text that they were found in.
    pub fn masked(&self, text: &str) -> String {
        let mut masked = String::with_capacity(text.len());
        let mut copied = 0;
        for secret in &self.ranges {
            masked.push_str(&text[copied..secret.start]);
            masked.push_str(MASK);
            copied = secret.end;
        }
        masked + &text[copied..]
    }

    /// Adds what was `found` in the masked text: sorted ranges, none of which splits a mask.
    fn add(&mut self, mut found: Vec<Range<usize>>) {
        let mut known = self.ranges.iter().peekable();
        // The end of the last mask passed, in the masked text and in the original.
        let (mut masked_end, mut original_end) = (0, 0);
        for offset in found.iter_mut().flat_map(|range| [&mut range.start, &mut range.end]) {
            while let Some(secret) = known.next_if(|next| masked_end + (next.start - original_end) < *offset)
            {
                masked_end += secret.start - original_end + MASK.len();
                original_end = secret.end;
            }
            *offset = original_end + (*offset - masked_end);
        }
        found.append(&mut self.ranges);
        self.ranges = merged(found);
    }
}

/// One pass over `text`. The rules run in stages, and a stage runs only once those before it find
/// nothing. It therefore reads the same text whether they masked it just now or before it was
/// stored. A rule that masks more belongs in a new last stage, to keep that so.
fn search(rules: &[Rule], text: &str) -> Vec<Range<usize>> {
    let plain = plain::decode(text);
    let found = find_by_form(rules, text, &plain);
    if found.is_empty() { find_by_context(text, &plain) } else { found }
}

/// The first stage: secrets of a known shape, or in a place that only holds secrets.
fn find_by_form(rules: &[Rule], text: &str, plain: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    commands::find(plain, &mut found);
    web::find(plain, &mut found);
    named::find(plain, &mut found);
    rules.iter().for_each(|rule| rule.find(plain, &mut found));
    if plain.len() != text.len() {
        found = plain::to_original_ranges(text, merged(found));
        rules.iter().for_each(|rule| rule.find(text, &mut found));
        if plain::has_colour(text) {
            COLOURED_KEY.find(text, &mut found);
        }
    }
    not_yet_masked(text, found)
}

/// The second stage: passwords that must be told from the code and prose around them.
fn find_by_context(text: &str, plain: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    passwords::find(plain, &mut found);
    connections::find(plain, &mut found);
    not_yet_masked(text, plain::to_original_ranges(text, merged(found)))
}

/// Widens each range to take in whole the masks that it cuts, and drops those that are only a mask.
fn not_yet_masked(text: &str, mut found: Vec<Range<usize>>) -> Vec<Range<usize>> {
    let mask_around = |offset: usize| {
        (offset.saturating_sub(MASK.len() - 1)..offset)
            .find(|&start| text.as_bytes()[start..].starts_with(MASK.as_bytes()))
    };
    for range in &mut found {
        range.start = mask_around(range.start).unwrap_or(range.start);
        range.end = mask_around(range.end).map_or(range.end, |start| start + MASK.len());
    }
    found.retain(|range| &text[range.clone()] != MASK);
    merged(found)
}

fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    ranges
}
