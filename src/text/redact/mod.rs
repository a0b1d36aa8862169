//! Masking credentials. Commit hashes and UUIDs are identifiers, not secrets, and stay.

mod commands;
mod format_1;
mod named;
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
use rule::{Rule, always};

use crate::error::{Error, Result};

pub const MASK: &str = "[REDACTED]";

/// These and the rules for [`named`] secrets came after format 1. They read [`plain`] text.
static LATER_RULES: LazyLock<Vec<Rule>> =
    LazyLock::new(|| commands::rules().into_iter().chain(web::rules()).collect());
/// Without its code, such a key may seem to be the end of the word before it.
static COLOURED_KEY: LazyLock<Rule> = LazyLock::new(|| {
    Rule::ascii(&format!("{}({})", plain::COLOUR_CODE, format_1::KEY_SHAPES.join("|")), always)
});

/// Holds the rules of format 1 and the operator's patterns, unless it is off.
#[derive(Clone)]
pub struct Redactor(Option<Arc<[Rule]>>);

/// Where the secrets of one text lie.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Secrets {
    /// Sorted, and none overlaps another.
    ranges: Vec<Range<usize>>,
    /// Only where they differ from `ranges`.
    format_1: Option<Vec<Range<usize>>>,
}

impl Redactor {
    /// The built-in rules, and the operator's patterns.
    pub fn new(patterns: &[String]) -> Result<Self> {
        let own = patterns
            .iter()
            .map(|pattern| pattern.trim_end_matches('\r'))
            .filter(|pattern| !pattern.is_empty());
        let mut rules = format_1::rules();
        for pattern in own {
            let pattern = Regex::new(pattern)
                .map_err(|cause| Error::invalid(format!("RECAP_REDACT_PATTERNS: {cause}")))?;
            rules.push(Rule::new(pattern, always));
        }
        Ok(Self(Some(rules.into())))
    }

    pub fn off() -> Self {
        Self(None)
    }

    pub fn secrets(&self, text: &str) -> Secrets {
        let Some(rules) = &self.0 else { return Secrets::default() };
        let mut found = Vec::new();
        rules.iter().for_each(|rule| rule.find(text, &mut found));
        let format_1 = merged(found);

        let (plain, mut found) = (plain::of(text), Vec::new());
        LATER_RULES.iter().for_each(|rule| rule.find(&plain, &mut found));
        named::find(&plain, &mut found);
        if let Cow::Owned(plain) = &plain {
            rules.iter().for_each(|rule| rule.find(plain, &mut found));
            found = merged(found);
            plain::trace_back(text, &mut found);
            if plain::has_colour(text) {
                COLOURED_KEY.find(text, &mut found);
            }
        }
        found.extend_from_slice(&format_1);
        let ranges = merged(found);
        Secrets { format_1: (format_1 != ranges).then_some(format_1), ranges }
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

    /// `text` is the one that they were found in.
    pub fn masked(&self, text: &str) -> String {
        let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
        for secret in &self.ranges {
            masked.push_str(&text[copied..secret.start]);
            masked.push_str(MASK);
            copied = secret.end;
        }
        masked + &text[copied..]
    }

    /// What stored format 1 masked in the same text; `None` if that is the same.
    pub fn in_format_1(&self) -> Option<Self> {
        self.format_1.clone().map(|ranges| Self { ranges, format_1: None })
    }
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
