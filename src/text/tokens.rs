//! Token counts in the `o200k_base` vocabulary.

use std::{
    borrow::Cow,
    fmt,
    iter::Sum,
    ops::{Add, AddAssign, Div, Mul, Sub},
};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{clip, head_and_tail};

/// Byte-pair counting is very slow on long unbroken runs, so they are counted in slices.
const MAX_RUN_BYTES: usize = 4096;

/// A number of `o200k_base` tokens.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
pub struct Tokens(pub usize);

impl Tokens {
    pub const ZERO: Self = Self(0);

    pub fn of(text: &str) -> Self {
        piece_counts(text).map(|(_, count)| count).sum()
    }

    /// Whether `text` has at most this many tokens. Stops reading as soon as it knows.
    pub fn holds(self, text: &str) -> bool {
        self.prefix(text).len() == text.len()
    }

    /// `text`, cut after a word and marked with `…` if it has more than this many tokens.
    pub fn clip(self, text: &str) -> Cow<'_, str> {
        self.shorten(text, clip)
    }

    /// `text`, without its middle if it has more than this many tokens.
    pub fn head_and_tail(self, text: &str) -> Cow<'_, str> {
        self.shorten(text, head_and_tail)
    }

    fn shorten(self, text: &str, cut: fn(&str, usize) -> Cow<'_, str>) -> Cow<'_, str> {
        let fitting = self.prefix(text);
        if fitting.len() == text.len() {
            return text.into();
        }
        let mut chars = fitting.chars().count().max(self.0);
        while chars > 1 {
            let shortened = cut(text, chars);
            if self.holds(&shortened) {
                return shortened;
            }
            chars = chars * 9 / 10;
        }
        "".into()
    }

    fn prefix(self, text: &str) -> &str {
        // No token is shorter than a byte.
        if text.len() <= self.0 {
            return text;
        }
        let mut used = Self::ZERO;
        let fitting = piece_counts(text).take_while(|(_, count)| {
            used += *count;
            used <= self
        });
        &text[..fitting.map(|(piece, _)| piece.len()).sum()]
    }
}

fn piece_counts(text: &str) -> impl Iterator<Item = (&str, Tokens)> {
    let vocabulary = bpe_openai::o200k_base();
    let slices = vocabulary.split(text).flat_map(|mut run| {
        std::iter::from_fn(move || {
            let (slice, rest) = run.split_at(run.floor_char_boundary(MAX_RUN_BYTES));
            run = rest;
            (!slice.is_empty()).then_some(slice)
        })
    });
    slices.map(|slice| (slice, Tokens(vocabulary.bpe.count(slice.as_bytes()))))
}

impl Add for Tokens {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Stops at zero: a budget that is spent has no room left, never negative room.
impl Sub for Tokens {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<usize> for Tokens {
    type Output = Self;
    fn mul(self, factor: usize) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl Div<usize> for Tokens {
    type Output = Self;
    fn div(self, divisor: usize) -> Self {
        Self(self.0 / divisor)
    }
}

impl Sum for Tokens {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::ZERO, Add::add)
    }
}

impl fmt::Display for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_match_the_vocabulary() {
        for text in ["", "hello world", "東京で会議があります。", "a  b\n\n c/d.rs:12"] {
            assert_eq!(Tokens::of(text).0, bpe_openai::o200k_base().count(text), "{text}");
        }
    }

    #[test]
    fn shortened_text_fits_its_budget() {
        for text in ["word ".repeat(400), "会議".repeat(400), "x".repeat(20_000)] {
            for budget in [Tokens(0), Tokens(1), Tokens(30), Tokens(100)] {
                assert!(Tokens::of(&budget.clip(&text)) <= budget);
                assert!(Tokens::of(&budget.head_and_tail(&text)) <= budget);
            }
            assert!(Tokens::of(&Tokens(100).clip(&text)) > Tokens(10));
        }
    }
}
