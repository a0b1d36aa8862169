//! Token counts in the `o200k_base` vocabulary.

use std::{
    borrow::Cow,
    fmt,
    iter::Sum,
    ops::{Add, AddAssign, Div, Mul, Sub},
    sync::LazyLock,
};

use serde::{Deserialize, Serialize};
use tiktoken::CoreBpe;
use utoipa::ToSchema;

use super::{clip, head_and_tail};

/// Text is counted in slices, because some texts take the tokenizer quadratic time. A slice that has no
/// place to end within the maximum may add a token.
const MIN_SLICE_BYTES: usize = 256;
const MAX_SLICE_BYTES: usize = 4096;

static VOCABULARY: LazyLock<CoreBpe> = LazyLock::new(tiktoken::encoding::o200k_base);

/// A number of `o200k_base` tokens.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
pub struct Tokens(pub usize);

impl Tokens {
    pub const ZERO: Self = Self(0);

    pub fn of(text: &str) -> Self {
        slices(text).map(|slice| Self(VOCABULARY.count(slice))).sum()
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

    /// As much of the start of `text` as this many tokens cover.
    fn prefix(self, text: &str) -> &str {
        // No token is shorter than a byte.
        if text.len() <= self.0 {
            return text;
        }
        let mut start = 0;
        let mut left = self.0;
        for slice in slices(text) {
            let Some(rest) = left.checked_sub(VOCABULARY.count(slice)) else {
                let fitting = VOCABULARY.decode(&VOCABULARY.encode(slice)[..left]);
                return &text[..text.floor_char_boundary(start + fitting.len())];
            };
            start += slice.len();
            left = rest;
        }
        text
    }
}

/// Splits `text` where that changes no token.
fn slices(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let head = &text[..text.floor_char_boundary(MAX_SLICE_BYTES)];
        let from = head.floor_char_boundary(MIN_SLICE_BYTES);
        let chars = head[from..].char_indices();
        let cut =
            chars.clone().zip(chars.skip(1)).find(|((_, left), (_, right))| is_token_boundary(*left, *right));
        let slice;
        (slice, text) = text.split_at(cut.map_or(head.len(), |(_, (at, _))| from + at));
        (!slice.is_empty()).then_some(slice)
    })
}

/// Whether the vocabulary's pattern always starts a new piece between these characters.
fn is_token_boundary(left: char, right: char) -> bool {
    let is_ideograph = ('\u{4e00}'..='\u{9fa5}').contains(&left);
    match right {
        '\r' | '\n' => left.is_ascii_alphanumeric(),
        _ if right.is_whitespace() => !left.is_whitespace(),
        // An apostrophe may begin a contraction, which belongs to the word.
        '\'' => false,
        _ => {
            (left.is_ascii_alphanumeric() || is_ideograph)
                && (right.is_ascii_punctuation() || "，。、".contains(right))
        }
    }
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

    const PIECES: &str = r#"( |  |\n|\r\n|\t|word|Word|'s|1234|\{"a":|src/db\.rs|東京|。|é|👍🏽|={70}| {200}|<\|endoftext\|>|\PC|\u{a0}|\u{3000}|，|[ -~]){0,400}"#;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn counts_match_another_implementation_and_are_the_least_budget_that_holds(text in PIECES) {
            let count = bpe_openai::o200k_base().count(text.as_str());
            assert_eq!(Tokens::of(&text), Tokens(count));
            assert!(Tokens(count).holds(&text));
            assert!(count == 0 || !Tokens(count - 1).holds(&text));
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
