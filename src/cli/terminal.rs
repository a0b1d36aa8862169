//! Writing stored text to a terminal, which that text must not steer.

use std::{
    fmt::Display,
    io::{IsTerminal, Write},
};

use anstyle::{AnsiColor, Style};
use serde_json::Value;

use crate::model::Time;
pub use crate::text::counted;

pub const HEADING: Style = Style::new().bold();
pub const ASIDE: Style = Style::new().dimmed();
pub const MATCH: Style = AnsiColor::Yellow.on_default().bold().underline();

/// On one line.
pub fn printable(text: &str) -> String {
    let is_reordering = |c| matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    text.replace(['\n', '\r', '\t'], " ").replace(|c: char| c.is_control() || is_reordering(c), "\u{fffd}")
}

/// A string of an answer, on one line; empty for null.
pub fn line(value: &Value) -> String {
    printable(value.as_str().unwrap_or_default())
}

/// Indented, so that no line of it can pass for one of ours.
pub fn block(value: &Value, indent: &str) -> String {
    let lines = value.as_str().unwrap_or_default().lines();
    lines.map(|line| format!("{indent}{}\n", printable(&line.replace('\t', "    ")))).collect()
}

/// `#3 user` or `#3 Ana`.
pub fn turn_heading(turn: &Value) -> String {
    format!(
        "#{} {}",
        turn["message_index"],
        line(if turn["name"].is_null() { &turn["role"] } else { &turn["name"] })
    )
}

/// A time of an answer, as its date here.
pub fn day(time: &Value) -> String {
    let time = time.as_str().and_then(|time| time.parse::<Time>().ok());
    time.map(|time| time.local_date().to_string()).unwrap_or_default()
}

pub fn entries(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// As one word of a shell command. fish reads a backslash in quotes as an escape, so that stands outside them.
pub fn quoted(id: &str) -> String {
    let is_plain = id.starts_with(|c: char| c.is_alphanumeric() || c == '/')
        && id.chars().all(|c| c.is_alphanumeric() || "-_.:/~".contains(c));
    if is_plain {
        id.to_owned()
    } else {
        format!(
            "'{}'",
            id.split('\\').map(|piece| piece.replace('\'', r"'\''")).collect::<Vec<_>>().join(r"'\\'")
        )
    }
}

/// A line on standard error. Unlike `eprintln`, it lets the work go on if nobody reads there any more.
pub fn report_problem(place: impl Display, what: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", printable(&format!("{place}: {what}")));
}

/// Without a terminal it fails, so that no script does anything unasked.
pub fn ask(question: &str, default: bool) -> anyhow::Result<bool> {
    anyhow::ensure!(
        std::io::stdin().is_terminal() && std::io::stderr().is_terminal(),
        "{question} There is no terminal to ask at, so nothing was done; give --yes to go on"
    );
    Ok(dialoguer::Confirm::new().with_prompt(question).default(default).wait_for_newline(true).interact()?)
}
