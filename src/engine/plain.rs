//! Stripping markers and JSON, which only a program would read, from text that goes into a summary.

use std::sync::LazyLock;

use regex::Regex;

use crate::events::without_markers;

/// `text` without markers and JSON objects. The ledger keeps the objects' identifiers.
pub fn line(text: &str) -> String {
    static JSON: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\{ ?\\?"(?:.*\}|.*)"#).expect("the pattern is valid"));
    JSON.replace_all(&without_markers(text), "…").into_owned()
}
