//! Terminal output and prompts. Stored text is sanitized, so that it cannot control the terminal.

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

/// `text` on one line, with control and reordering characters replaced.
pub fn printable(text: &str) -> String {
    let is_reordering = |c| matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    text.replace(['\n', '\r', '\t'], " ").replace(|c: char| c.is_control() || is_reordering(c), "\u{fffd}")
}

/// A JSON string as [`printable`] text. Empty for null.
pub fn line(value: &Value) -> String {
    printable(value.as_str().unwrap_or_default())
}

/// A JSON string as printable lines. They are indented, so that none can pass for a line of recap's own.
pub fn block(value: &Value, indent: &str) -> String {
    let lines = value.as_str().unwrap_or_default().lines();
    lines.map(|line| format!("{indent}{}\n", printable(&line.replace('\t', "    ")))).collect()
}

/// A turn's heading: `#3 user` or `#3 Ana`.
pub fn turn_heading(turn: &Value) -> String {
    format!(
        "#{} {}",
        turn["message_index"],
        line(if turn["name"].is_null() { &turn["role"] } else { &turn["name"] })
    )
}

/// A JSON timestamp as a local date.
pub fn day(time: &Value) -> String {
    let time = time.as_str().and_then(|time| time.parse::<Time>().ok());
    time.map(|time| time.local_date().to_string()).unwrap_or_default()
}

pub fn entries(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Quotes text as one word of a shell command. fish reads a backslash in quotes as an escape, so that stands
/// outside them.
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

/// Prints a line on standard error. Unlike `eprintln`, it lets the work go on if nobody reads there any more.
pub fn report_problem(location: impl Display, what: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", printable(&format!("{location}: {what}")));
}

/// Asks a yes-or-no question. Without a terminal it fails, so that no script does anything unasked.
pub fn ask(question: &str, default: bool) -> anyhow::Result<bool> {
    anyhow::ensure!(
        std::io::stdin().is_terminal() && std::io::stderr().is_terminal(),
        "{question} There is no terminal to ask at, so nothing was done; give --yes to go on"
    );
    Ok(dialoguer::Confirm::new().with_prompt(question).default(default).wait_for_newline(true).interact()?)
}
