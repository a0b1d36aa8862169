//! Defaults and bounds of numeric parameters. Nothing is clamped: past a bound is a 400.

use std::ops::RangeInclusive;

use crate::{
    error::{Error, Result},
    store::Page,
    text::Tokens,
};

pub(super) fn in_range(
    value: Option<usize>,
    field: &str,
    default: usize,
    range: RangeInclusive<usize>,
) -> Result<usize> {
    let value = value.unwrap_or(default);
    if range.contains(&value) {
        return Ok(value);
    }
    Err(Error::invalid(format!("`{field}` must be from {} to {}, not {value}", range.start(), range.end())))
}

pub(super) fn top_k(value: Option<usize>, field: &str, default: usize) -> Result<usize> {
    in_range(value, field, default, 1..=100)
}

pub fn tokens(value: Tokens, field: &str) -> Result<Tokens> {
    in_range(Some(value.0), field, 0, 1..=1_000_000_000).map(Tokens)
}

pub(super) fn page(limit: Option<usize>, cursor: Option<String>) -> Result<Page> {
    Ok(Page { limit: in_range(limit, "limit", 50, 1..=1000)?, cursor })
}
