//! Text for a summary, without what only a program would read.

use std::sync::LazyLock;

use regex::Regex;

use crate::events::without_markers;

/// Without markers, and without JSON objects, whose identifiers the ledger keeps.
pub fn line(text: &str) -> String {
    static JSON: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\{ ?\\?"(?:.*\}|.*)"#).expect("the pattern is valid"));
    JSON.replace_all(&without_markers(text), "…").into_owned()
}
