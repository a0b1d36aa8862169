//! Truncating a summary, as text or as five fields, to its token budget.

use crate::{
    text::{Tokens, identifiers::shorten},
    transcript::Fields,
};

/// `text` within `budget`, ending on a whole line or sentence where one is near.
pub(super) fn text(text: &str, budget: Tokens) -> String {
    if budget.holds(text) {
        return text.to_owned();
    }
    let clipped = shorten(text, budget);
    let ends = ["\n", ". ", "。"].iter().filter_map(|end| clipped.rfind(end).map(|at| at + end.len()));
    match ends.max().filter(|end| *end > clipped.len() * 2 / 3) {
        Some(end) => clipped[..end].trim_end().to_owned(),
        None => clipped,
    }
}

/// Cuts `fields` down to `budget`. The oldest facts go first, and the goals and the next step last.
pub(super) fn fields(fields: &mut Fields, budget: Tokens) {
    let max_entry = (budget / 3).max(Tokens(8));
    if fields.cost() > budget {
        fields.entries_mut().for_each(|entry| *entry = text(entry, max_entry));
    }
    while fields.cost() > budget {
        // A long list loses several entries at a time, so that tokens are counted only a few times.
        let step = |list: &Vec<String>| list.len().div_ceil(8);
        if !fields.facts.is_empty() {
            fields.facts.drain(..step(&fields.facts));
        } else if !fields.note.is_empty() {
            fields.note.clear();
        } else if !fields.last_output_digest.is_empty() {
            fields.last_output_digest.clear();
        } else if fields.pending.len() >= fields.goals.len().max(1) {
            fields.pending.truncate(fields.pending.len() - step(&fields.pending));
        } else if !fields.goals.is_empty() {
            fields.goals.truncate(fields.goals.len() - step(&fields.goals));
        } else {
            return;
        }
    }
}
