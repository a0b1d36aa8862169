//! Truncating text by characters.

use std::{borrow::Cow, ops::Range};

/// The bytes that count at each end of a huge text. Its middle is nearly always data.
pub const ABRIDGED_END: usize = 600_000;
/// The mark for a huge text's missing middle. It has no words, so that no search finds it.
pub const ABRIDGED_GAP: &str = "\n[…]\n";

/// As much of `text` as is indexed and summarized.
pub fn abridged(text: &str) -> Cow<'_, str> {
    if text.len() <= 2 * ABRIDGED_END {
        return text.into();
    }
    let (head, tail) =
        (text.floor_char_boundary(ABRIDGED_END), text.ceil_char_boundary(text.len() - ABRIDGED_END));
    [&text[..head], ABRIDGED_GAP, &text[tail..]].concat().into()
}

/// The first `max_chars` characters.
pub fn head(text: &str, max_chars: usize) -> &str {
    text.char_indices().nth(max_chars).map_or(text, |(end, _)| &text[..end])
}

/// At most `max_chars` characters, ending in `…` after a whole word if anything was cut.
pub fn clip(text: &str, max_chars: usize) -> Cow<'_, str> {
    if head(text, max_chars).len() == text.len() {
        return text.into();
    }
    let kept = head(text, max_chars.saturating_sub(1));
    let ends_a_word = text[kept.len()..].starts_with(char::is_whitespace);
    let last_space = kept.rfind(char::is_whitespace).filter(|at| !ends_a_word && *at > kept.len() / 3);
    format!("{}…", kept[..last_space.unwrap_or(kept.len())].trim_end_matches([' ', ',', ';', ':'])).into()
}

/// About `max_chars` characters from both ends, with a note of how much lies between.
pub fn head_and_tail(text: &str, max_chars: usize) -> Cow<'_, str> {
    if head(text, max_chars).len() == text.len() {
        return text.into();
    }
    let Range { start, end } = middle(text, max_chars);
    let left_out = text[start..end].chars().count();
    format!("{} [… {left_out} characters left out …] {}", &text[..start], &text[end..]).into()
}

/// The bytes that [`head_and_tail`] leaves out of a longer text.
pub fn middle(text: &str, max_chars: usize) -> Range<usize> {
    let end = text.char_indices().rev().take(max_chars / 3).last().map_or(text.len(), |(at, _)| at);
    head(text, max_chars * 2 / 3).len()..end
}

/// The mark for where a quotation leaves something out.
pub const GAP: &str = "[…]";

/// About `max_bytes` from the start and the end of a long text, cut where a line or a sentence ends.
pub fn both_ends(text: &str, max_bytes: usize) -> Cow<'_, str> {
    const ENDS: [&str; 5] = ["\n", ". ", "? ", "! ", "。"];
    if text.len() <= max_bytes {
        return text.into();
    }
    let head = &text[..text.floor_char_boundary(max_bytes * 3 / 4)];
    let whole = ENDS
        .iter()
        .filter_map(|end| Some(head.rfind(end)? + end.len()))
        .max()
        .filter(|end| *end > head.len() / 4);
    let head = whole.map_or_else(|| clip(text, head.chars().count()), |end| head[..end].into());
    let tail = &text[text.ceil_char_boundary(text.len() - max_bytes / 4)..];
    let tail = ENDS
        .iter()
        .filter_map(|end| Some(tail.find(end)? + end.len()))
        .min()
        .map_or("", |start| &tail[start..]);
    let fence = |text: &str| if text.matches("```").count() % 2 == 1 { "```\n" } else { "" };
    format!("{}\n{}{GAP}\n{}{tail}", head.trim_end(), fence(&head), fence(tail)).into()
}

/// Every run of white space becomes one space.
pub fn single_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_never_leaves_half_an_identifier() {
        assert_eq!(clip("cancel booking ZFA04Y today", 19), "cancel booking…");
        assert_eq!(clip("short", 5), "short");
    }

    #[test]
    fn head_and_tail_says_what_is_missing() {
        assert_eq!(head_and_tail("ääääxxxxxxöö", 6), "ääää [… 6 characters left out …] öö");
    }
}
