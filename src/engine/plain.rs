//! Text for a summary, without what only a program would read.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

/// A code may have been cut short with its line.
pub fn without_terminal_codes(text: &str) -> Cow<'_, str> {
    static CODE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\x1b(?:\[[0-9;:?]*[A-Za-z]?)?").expect("the pattern is valid"));
    CODE.replace_all(text, "")
}

/// Also without JSON objects, whose identifiers the ledger keeps.
pub fn line(text: &str) -> String {
    static JSON: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\{ ?\\?"(?:.*\}|.*)"#).expect("the pattern is valid"));
    JSON.replace_all(&without_terminal_codes(text), "…").into_owned()
}
