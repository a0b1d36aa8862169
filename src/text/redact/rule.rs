//! A pattern, and a second look at what it finds.

use std::ops::Range;

use regex::{Regex, RegexBuilder};

use super::MASK;

/// Given the text, where the match starts and where the secret lies.
type Confirm = fn(&str, usize, Range<usize>) -> bool;

pub(super) struct Rule {
    /// Finds its first group that matched, or else the whole match.
    pub pattern: Regex,
    pub confirm: Confirm,
}

impl Rule {
    pub fn ascii(pattern: &str, confirm: Confirm) -> Self {
        Self { pattern: ascii(pattern), confirm }
    }

    pub fn find(&self, text: &str, secrets: &mut Vec<Range<usize>>) {
        if !self.pattern.is_match(text) {
            return;
        }
        for found in self.pattern.captures_iter(text) {
            let whole = found.get_match();
            let secret = found.iter().skip(1).flatten().next().unwrap_or(whole);
            let is_new = !secret.is_empty() && !secret.as_str().starts_with(MASK);
            if is_new && (self.confirm)(text, whole.start(), secret.range()) {
                secrets.push(secret.range());
            }
        }
    }
}

/// ASCII classes keep a pattern on the regex crate's fast path.
pub(super) fn ascii(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("a valid pattern")
}

pub(super) fn always(_: &str, _: usize, _: Range<usize>) -> bool {
    true
}
