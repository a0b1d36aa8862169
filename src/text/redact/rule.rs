//! A redaction rule: a pattern, and a check that confirms each match.

use std::ops::Range;

use regex::{Match, Regex, RegexBuilder};

pub const MASK: &str = "[REDACTED]";

/// Confirms a match, given the text, where the match starts and where the secret lies.
type Confirm = fn(&str, usize, Range<usize>) -> bool;

/// One way to find secrets.
pub(super) struct Rule {
    /// The secret is the pattern's first group that matched, or else the whole match.
    pattern: Regex,
    confirm: Confirm,
    /// If set, the pattern is tried only on this one's first group.
    region: Option<Regex>,
}

impl Rule {
    pub fn new(pattern: Regex, confirm: Confirm) -> Self {
        Self { pattern, confirm, region: None }
    }

    pub fn ascii(pattern: &str, confirm: Confirm) -> Self {
        Self::new(ascii(pattern), confirm)
    }

    pub fn unicode(pattern: &str, confirm: Confirm) -> Self {
        Self::new(unicode(pattern), confirm)
    }

    pub fn within(self, region: &str) -> Self {
        Self { region: Some(unicode(region)), ..self }
    }

    pub fn find(&self, text: &str, secrets: &mut Vec<Range<usize>>) {
        let Some(region) = &self.region else { return self.find_in(text, 0, secrets) };
        if region.is_match(text) {
            for part in region.captures_iter(text).filter_map(|found| found.get(1)) {
                self.find_in(part.as_str(), part.start(), secrets);
            }
        }
    }

    fn find_in(&self, text: &str, offset: usize, secrets: &mut Vec<Range<usize>>) {
        if !self.pattern.is_match(text) {
            return;
        }
        for found in self.pattern.captures_iter(text) {
            let whole = found.get_match();
            let secret = found.iter().skip(1).flatten().next().unwrap_or(whole);
            let is_new = !secret.is_empty() && !secret.as_str().starts_with(MASK);
            if is_new && (self.confirm)(text, whole.start(), secret.range()) {
                secrets.push(offset + secret.start()..offset + secret.end());
            }
        }
    }
}

/// The first group of `pattern` that matched in `text`.
pub(super) fn first_group<'a>(pattern: &Regex, text: &'a str) -> Option<Match<'a>> {
    pattern.captures(text)?.iter().skip(1).flatten().next()
}

/// Where `part`, a slice of `text`, lies in it.
pub(super) fn range_of(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}

/// Compiles a pattern with ASCII classes, which keep it on the regex crate's fast path.
pub(super) fn ascii(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("a valid pattern")
}

/// Compiles a Unicode pattern with ASCII word boundaries. Only Unicode's word boundary leaves the fast path.
pub(super) fn unicode(pattern: &str) -> Regex {
    Regex::new(&pattern.replace(r"\b", r"(?-u:\b)")).expect("a valid pattern")
}

pub(super) fn always(_: &str, _: usize, _: Range<usize>) -> bool {
    true
}
