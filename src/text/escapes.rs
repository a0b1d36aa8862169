//! Unescaping: text as a terminal or a JSON reader would show it.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};

/// The text without terminal codes, and with `\uXXXX` decoded.
pub fn unescaped(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let terminal = r"(?:\x1b|\\+u001[bB])(?:\[[0-9;:?]*[A-Za-z]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))?";
        Regex::new(&format!(r"{terminal}|((?:\\+u[0-9a-fA-F]{{4}})+)")).expect("a valid pattern")
    });
    ESCAPE.replace_all(text, |escape: &Captures| {
        let units = escape.get(1).map_or("", |units| units.as_str()).split(['\\', 'u']);
        let letters = char::decode_utf16(units.filter_map(|unit| u16::from_str_radix(unit, 16).ok()));
        letters.flatten().map(|c| if c.is_control() && c != '\n' { ' ' } else { c }).collect::<String>()
    })
}
