//! The gist of a tool's output: its error line, its verdict or its first lines.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{pattern, without_markers};
use crate::text::{identifiers::clip, single_line};

/// How many bytes are read from each end of an output. Verdicts come first or last.
const BYTES_PER_END: usize = 8000;
const MAX_JSON_BYTES: usize = 20_000;
const MAX_VALUE_CHARS: usize = 300;

/// A line that names a failed test.
static FAILED_TEST: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:\[\S+\] +)?(?:--- FAIL|\(fail\)|FAILED \S|FAIL +\S+ >|not ok |test \S+ \.\.\. FAILED|\[-\] |[✕✗] |● \S.* › )",
    )
});
/// A program's own error message, or a compiler's or linter's.
pub(super) static ERROR_MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:\[\S+\] +|[-E] +)?(?:E[0-9]+ )?(?:[A-Za-z.]*(?:Error|Exception):|(?:error|fatal|panic)(?:\[[A-Z0-9]+\])?:|FAIL|CONFLICT|no changes added to commit|nothing to commit|! \[(?:remote )?rejected)|command not found|No such file|Permission denied|panicked at",
    )
});
/// A diagnostic that gives a file and a line.
static DIAGNOSTIC: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:\[\S+\] +)?(?:(?:[A-Z]:)?[^ :]+\.[a-z]+(?::[0-9]+:[0-9]+:?|:[0-9]+: (?:error|[A-Z]+[0-9])|\([0-9,]+\):) ?[^ 0-9]|[0-9]+:[0-9]+ +(?:✓ )?error |[×✖] [A-Za-z])",
    )
});
static FAILURE_WORDS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:^|[ :\[])(?:error|failed|fatal|cannot|can't|could not|unable to|not found|not recognized|no such|denied|invalid|timed out|does not exist)(?:[ :.,\]]|$)",
    )
});
/// A command as its runner echoes it, or a log line that reports nothing bad.
static ECHO_OR_LOG: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:\[[^\]]+\] +)?[$>+] |^(?:\S+ ){0,3}(?:level=|\[)?(?:INFO|DEBUG|TRACE|WARN|WARNING|info|debug|warn|warning)\b|: warning:",
    )
});
/// The folders of a long path, which would leave its message no room.
static FOLDERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:[A-Z]:)?(?:[/\\][^\s/\\]+){3,}[/\\]"));
static VERDICT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)\b[0-9]+ (?:tests? )?(?:passed|passing|issues|files? changed)|^(?:ok|pass|success)")
});

/// The line of a command's output that says what went wrong.
pub(super) fn error_line(output: &str, max_chars: usize) -> Option<String> {
    let lines: Vec<_> =
        lines(output).map(without_markers).filter(|line| !ECHO_OR_LOG.is_match(line)).collect();
    let lines: Vec<&str> = lines.iter().map(|line| line.trim()).collect();
    // What a test run that passed has logged is no cause.
    let lines = &lines[lines.iter().rposition(|line| *line == "0 fail").map_or(0, |at| at + 1)..];
    let first = |is_it: &dyn Fn(&str) -> bool| lines.iter().copied().find(|line| is_it(line));
    let found = first(&|line| FAILED_TEST.is_match(line))
        .or_else(|| first(&|line| DIAGNOSTIC.is_match(line)))
        .or_else(|| first(&|line| ERROR_MESSAGE.is_match(line) && !line.contains("exited with code")))
        // Further up, such words are more often in a file that was printed.
        .or_else(|| {
            lines
                .iter()
                .copied()
                .skip(lines.len().saturating_sub(8))
                .find(|line| FAILURE_WORDS.is_match(line))
        });
    found.map(|line| join_lines([line].into_iter(), max_chars))
}

/// The last line that sums a run up.
pub(super) fn verdict_line(output: &str, max_chars: usize) -> Option<String> {
    Some(join_lines([lines(output).filter(|line| VERDICT.is_match(line)).last()?].into_iter(), max_chars))
}

/// An output's first lines, or the first fields of its JSON.
pub(super) fn preview(output: &str, max_chars: usize) -> String {
    json(output).map_or_else(|| join_lines(lines(output), max_chars), |json| flatten_json(&json, max_chars))
}

/// The lines that have any words, from both ends of `body`.
pub(super) fn lines(body: &str) -> impl Iterator<Item = &str> {
    let (head, tail) = if body.len() <= 2 * BYTES_PER_END {
        (body, "")
    } else {
        // Cuts fall between words, so that no identifier is halved.
        let head = &body[..body.floor_char_boundary(BYTES_PER_END)];
        let tail = &body[body.ceil_char_boundary(body.len() - BYTES_PER_END)..];
        let head = head.rsplit_once(char::is_whitespace).map_or(head, |(whole, _)| whole);
        (head, tail.split_once('\n').map_or("", |(_, whole)| whole))
    };
    let lines = head.lines().chain(tail.lines()).map(str::trim);
    lines.filter(|line| line.contains(char::is_alphanumeric))
}

/// Joins the first few `lines` into one of at most `max_chars`.
fn join_lines<'a>(lines: impl Iterator<Item = &'a str>, max_chars: usize) -> String {
    let mut text = String::new();
    for line in lines.take(4) {
        let line = line.trim_start_matches("<tool_use_error>").trim_end_matches("</tool_use_error>");
        let line = line.strip_prefix("Error: ").or(line.strip_prefix("- ")).unwrap_or(line);
        let line = if line.len() > max_chars { FOLDERS.replace_all(line, "…/") } else { line.into() };
        let line = &*line;
        if !text.is_empty() && !text.ends_with(':') && text.len() + line.len() > max_chars {
            break;
        }
        text.push_str(if text.is_empty() {
            ""
        } else if text.ends_with(['.', ':']) {
            " "
        } else {
            "; "
        });
        // JSON that was cut off, or too long to parse, still reads better without its marks.
        match line.starts_with(['{', '[', '"']) && line.contains("\":") {
            true => text.push_str(&single_line(&line.replace(['{', '}', '[', ']', '"'], ""))),
            false => text.push_str(&single_line(line)),
        }
    }
    clip(&text, max_chars)
}

pub(super) fn json(body: &str) -> Option<Value> {
    (body.starts_with(['{', '[']) && body.len() <= MAX_JSON_BYTES).then(|| serde_json::from_str(body).ok())?
}

/// Flattens JSON to `key value, key value`, the outer fields first.
fn flatten_json(json: &Value, max_chars: usize) -> String {
    let mut parts = Vec::new();
    let mut queue = std::collections::VecDeque::from([("", json)]);
    while let Some((key, value)) = queue.pop_front().filter(|_| parts.len() < 12) {
        let shown = match value {
            Value::Object(fields) => {
                queue.extend(fields.iter().map(|(key, value)| (key.as_str(), value)));
                continue;
            }
            Value::Array(items) if items.is_empty() => "none".to_owned(),
            Value::Array(items) if items[0].is_object() || items[0].is_array() => {
                queue.push_back(("", &items[0]));
                if items.len() == 1 || !key.is_empty() || !parts.is_empty() {
                    continue;
                }
                format!("{} results; first:", items.len())
            }
            Value::Array(items) => items.iter().take(8).map(scalar_text).collect::<Vec<_>>().join(" "),
            Value::Null => continue,
            value => scalar_text(value),
        };
        parts.push(format!("{key} {shown}").trim().to_owned());
    }
    clip(&parts.join(", ").replace("first:,", "first:"), max_chars)
}

fn scalar_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| single_line(&clip(text, MAX_VALUE_CHARS)))
}
