//! Shortening text without halving an identifier.

use crate::text::{Tokens, identifiers};

/// At most `max_chars` characters of `text`.
pub fn clip(text: &str, max_chars: usize) -> String {
    without_half_identifier(text, &crate::text::clip(text, max_chars))
}

/// The start of `text`, within `budget`.
pub fn shorten(text: &str, budget: Tokens) -> String {
    without_half_identifier(text, &budget.clip(text))
}

/// `clipped` is the start of `text`. Half an identifier would pass for a whole one, so it goes.
fn without_half_identifier(text: &str, clipped: &str) -> String {
    let Some(kept) = clipped.strip_suffix('…').filter(|_| clipped != text) else {
        return clipped.to_owned();
    };
    let nearby = &text[..text.floor_char_boundary(kept.len() + 400)];
    let mut started = identifiers::find(nearby).take_while(|found| found.start < kept.len());
    let halved = started.find(|found| found.start + found.text.len() > kept.len());
    format!("{}…", halved.map_or(kept, |found| kept[..found.start].trim_end()))
}
