//! Text as its reader sees it: without a terminal's colour codes, and without JSON's escapes.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use regex::Regex;

use super::rule::ascii;

/// A terminal's colour code, also as JSON, a shell or `cat -v` spells it.
pub(super) const COLOUR_CODE: &str =
    r"(?:\x1b|\\+(?:u001[bB]|u\{1[bB]\}|x1[bB]|0?33|[eE])|\^\[)(?:\[[0-9;:?]*[A-Za-z]|\(B)";

pub(super) fn has_colour(text: &str) -> bool {
    static CODE: LazyLock<Regex> = LazyLock::new(|| ascii(COLOUR_CODE));
    CODE.is_match(text)
}

/// Each code or escape, and the character that it stands for. JSON inside JSON has more backslashes.
fn escapes(text: &str) -> impl Iterator<Item = (Range<usize>, Option<char>)> {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| ascii(&format!(r#"{COLOUR_CODE}|\\+(?:["'/nrt]|\r?\n|u[0-9a-fA-F]{{4}})"#)));
    ESCAPE.find_iter(text).map(|found| {
        let escaped = found.as_str().trim_start_matches('\\');
        let decoded = match escaped {
            // A shell's line that goes on in the next.
            "\n" | "\r\n" => Some(' '),
            "n" if !(found.len() - 1).is_power_of_two() => Some(' '),
            "n" => Some('\n'),
            "r" => Some('\r'),
            "t" => Some('\t'),
            _ if escaped.contains(['[', '(']) => None,
            _ => match escaped.strip_prefix('u').and_then(|hex| u32::from_str_radix(hex, 16).ok()) {
                Some(code) => Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)),
                None => escaped.chars().next(),
            },
        };
        (found.range(), decoded)
    })
}

/// The text without colour codes and escapes. It is borrowed if it is plain already.
pub(super) fn decode(text: &str) -> Cow<'_, str> {
    let mut plain = String::new();
    let mut copied = 0;
    for (escape, decoded) in escapes(text) {
        plain.push_str(&text[copied..escape.start]);
        plain.extend(decoded);
        copied = escape.end;
    }
    if copied == 0 { text.into() } else { (plain + &text[copied..]).into() }
}

/// Moves sorted `ranges` of the plain text to their positions in `text`. Codes at their edges stay outside.
pub(super) fn to_original_ranges(text: &str, mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    let mut escapes = escapes(text).peekable();
    let mut ahead = 0;
    for range in &mut ranges {
        for (offset, is_start) in [(&mut range.start, true), (&mut range.end, false)] {
            while let Some((escape, decoded)) = escapes.next_if(|(escape, decoded)| {
                escape.start < *offset + ahead + usize::from(is_start && decoded.is_none())
            }) {
                ahead += escape.len() - decoded.map_or(0, char::len_utf8);
            }
            *offset += ahead;
        }
    }
    ranges
}
