//! What a tool's output comes to: whether the call failed, and the line that says most.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Action, Call, harness, pattern};
use crate::text::{identifiers::clip, single_line};

/// Bytes read from each end. Verdicts come first or last.
const READ_AT_EACH_END: usize = 1500;
const LONGEST_JSON: usize = 20_000;
const LONGEST_GIST: usize = 150;
const LONGEST_DIGEST: usize = 300;

/// How a tool, as opposed to what it shows, says that it failed.
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    let words = r"\[error\]|error\b|fatal:|failed\b|[a-z_]+ (?:[a-z]+ )?failed\b|[a-z.]+(?:error|exception):|traceback \(most";
    let abroad = r"(?:fehler|erreur|errore?|erro|ошибка|错误|エラー|오류) ?[:：]";
    pattern(&format!(
        r"(?i)^(?:{words}|{abroad}|<tool_use_error>|your proposed edit has introduced|\{{'error': '[^'])"
    ))
});
static EXITED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i)^(?:\[error\] )?(?:process )?exit(?:ed with)? (?:code|status):? (-?[0-9]+)"#)
});
static BROKE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:[-E] +)?(?:E[0-9]+ )?(?:[A-Za-z.]*(?:Error|Exception):|(?:error|ERROR|fatal|panic)(?:\[[A-Z0-9]+\])?:|(?:--- )?FAIL|CONFLICT)|\b[1-9][0-9]* (?:tests? )?failed|command not found|No such file|Permission denied|panicked at",
    )
});
/// A compiler's or linter's `file:line:column: message`.
static LOCATED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[^ :]+\.[a-z]+:[0-9]+:(?:[0-9]+:)? [A-Za-z]"));
static VERDICT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)\b[0-9]+ (?:tests? )?(?:passed|passing|issues|files? changed)|^(?:ok|pass|success)")
});
static PASSED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b[0-9]+ (?:tests? )?(?:passed|passing)|\b0 (?:issues|errors)|^(?:\[\S+\] )?(?:ok|pass|success|finished|test result: ok|all checks passed|build succe)",
    )
});
/// Codex names the process, so that the agent can read on.
static RUNNING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?m)^(?:Process running with session ID ([0-9]+)|Command (?:running in|was manually) background)",
    )
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    /// There is no result.
    Pending,
    /// The result is only the start, of the process with this number.
    Running(Option<u64>),
    Ok,
    Failed,
    /// The user stopped the call.
    Refused,
}

#[derive(Debug)]
pub struct Outcome<'a> {
    pub status: Status,
    /// Without a harness's header.
    pub output: &'a str,
    /// The output is a file or search hits, where an error message is only text.
    shows_content: bool,
    has_exit_code: bool,
    /// Another command follows its checks.
    goes_on: bool,
}

impl<'a> Outcome<'a> {
    pub(super) const PENDING: Self = Self {
        status: Status::Pending,
        output: "",
        shows_content: false,
        has_exit_code: false,
        goes_on: false,
    };

    pub(super) fn read(call: &Call, result: &'a str, is_error: bool) -> Self {
        let (header, output, exit_failed) = unwrap(result);
        let shows_content = *call.action() < Action::Edit(Vec::new());
        let has_exit_code = (exit_failed.is_some() || call.flags_exit) && !call.hides_exit;
        let is_check = call.actions.iter().any(|action| matches!(action, Action::Check(_)));
        // Where no exit code speaks for it, a program's own words must do.
        let has_no_exit_code = exit_failed.is_none() && !call.flags_exit;
        let is_judged_by_words = match call.action() {
            _ if is_check => !has_exit_code,
            Action::Run(_) => has_no_exit_code,
            action => *action >= Action::Commit && call.hides_exit,
        };
        let says_so = has_no_exit_code
            && (ERROR.is_match(result.trim_start()) && !is_file_content(call, result)
                || reports_error(call, output));
        // That is how grep says that nothing matches.
        let found_nothing =
            *call.action() == Action::Browse && exit_failed.is_some() && lines(output).next().is_none();
        let status = match RUNNING.captures(header) {
            _ if harness::is_refusal(result) && !matches!(call.action(), Action::Read(_) if !is_error) => {
                Status::Refused
            }
            Some(running) => Status::Running(running.get(1).and_then(|number| number.as_str().parse().ok())),
            None if found_nothing && !is_error => Status::Ok,
            None if is_error || exit_failed == Some(true) || says_so => Status::Failed,
            None if is_judged_by_words && lines(output).any(|line| BROKE.is_match(line)) => Status::Failed,
            None => Status::Ok,
        };
        let goes_on = is_check && !matches!(call.actions.last(), Some(Action::Check(_)));
        Self { status, output, shows_content, has_exit_code, goes_on }
    }

    /// For a check; `None` where the result does not say.
    pub fn passed(&self) -> Option<bool> {
        match self.status {
            Status::Failed
                if self.goes_on
                    && lines(self.output).any(|line| PASSED.is_match(line) && !BROKE.is_match(line)) =>
            {
                None
            }
            Status::Failed => Some(false),
            Status::Ok if self.has_exit_code => Some(true),
            Status::Ok if lines(self.output).any(|line| LOCATED.is_match(line)) => None,
            Status::Ok => lines(self.output).any(|line| PASSED.is_match(line)).then_some(true),
            _ => None,
        }
    }

    /// The line that says most, which may be empty.
    pub fn gist(&self) -> String {
        if let Some(json) = json(self.output) {
            return flat(&json, LONGEST_GIST);
        }
        let lines: Vec<_> = lines(self.output).collect();
        let telling = match self.status {
            Status::Failed => {
                [&LOCATED, &BROKE].iter().find_map(|sign| lines.iter().find(|line| sign.is_match(line)))
            }
            _ if self.shows_content => None,
            _ => lines.iter().rfind(|line| VERDICT.is_match(line)),
        };
        opening(telling.map_or(&lines[..], std::slice::from_ref).iter().copied(), LONGEST_GIST)
    }

    /// A little more than the gist, for the output that the agent saw last.
    pub fn digest(&self) -> String {
        let (body, gist) = (self.output, self.gist());
        let start = json(body)
            .map_or_else(|| opening(lines(body), LONGEST_DIGEST), |json| flat(&json, LONGEST_DIGEST));
        let digest = if start.contains(gist.trim_end_matches('…')) { start } else { gist };
        match (self.status == Status::Failed, digest.is_empty()) {
            (true, _) => format!("Failed: {digest}").trim_end_matches([':', ' ']).to_owned(),
            (false, true) => "No output.".to_owned(),
            (false, false) => digest,
        }
    }
}

/// In its JSON. A record that was looked up has a `status` of its own.
fn reports_error(call: &Call, output: &str) -> bool {
    let is_set =
        |error: &Value| !matches!(error, Value::Null | Value::Bool(false)) && error != "" && error != 0;
    let Some(answer) = json(output).filter(|_| !matches!(call.action(), Action::Read(_))) else {
        return false;
    };
    is_set(&answer["error"])
        || answer["ok"] == false
        || answer["success"] == false
        || answer["status"] == "error"
        || answer["status"] == "failed" && *call.action() >= Action::Change
}

/// A log that was read may begin with an error, but a tool's own takes a line or two.
fn is_file_content(call: &Call, result: &str) -> bool {
    matches!(call.action(), Action::Read(_) | Action::Browse) && result.trim().lines().nth(2).is_some()
}

/// A harness's header or else the first line, the output without that header, and whether its exit code, if it has one, is a failure.
fn unwrap(result: &str) -> (&str, &str, Option<bool>) {
    let start = &result[..result.floor_char_boundary(READ_AT_EACH_END)];
    let header_len = start.find("\nOutput:").map_or(0, |at| at + "\nOutput:".len());
    let header = if header_len > 0 { &start[..header_len] } else { start.lines().next().unwrap_or_default() };
    let exit = header.lines().rev().find_map(|line| EXITED.captures(line));
    let is_header = exit.is_some() || header.contains("Wall time");
    let body = if is_header && header_len > 0 { &result[header_len..] } else { result };
    (header, body.trim().trim_start_matches("[error]").trim_start(), exit.map(|exit| &exit[1] != "0"))
}

fn lines(body: &str) -> impl Iterator<Item = &str> {
    let (head, tail) = if body.len() <= 2 * READ_AT_EACH_END {
        (body, "")
    } else {
        // Cuts fall between words, so that no identifier is halved.
        let head = &body[..body.floor_char_boundary(READ_AT_EACH_END)];
        let tail = &body[body.ceil_char_boundary(body.len() - READ_AT_EACH_END)..];
        let head = head.rsplit_once(char::is_whitespace).map_or(head, |(whole, _)| whole);
        (head, tail.split_once('\n').map_or("", |(_, whole)| whole))
    };
    let lines = head.lines().chain(tail.lines()).map(str::trim);
    lines.filter(|line| line.contains(char::is_alphanumeric) && !EXITED.is_match(line))
}

fn opening<'a>(lines: impl Iterator<Item = &'a str>, max_chars: usize) -> String {
    let mut text = String::new();
    for line in lines.take(4) {
        let line = line.trim_start_matches("<tool_use_error>").trim_end_matches("</tool_use_error>");
        let line = line.strip_prefix("Error: ").or(line.strip_prefix("- ")).unwrap_or(line);
        if !text.is_empty() && text.len() + line.len() > max_chars {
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

fn json(body: &str) -> Option<Value> {
    (body.starts_with(['{', '[']) && body.len() <= LONGEST_JSON).then(|| serde_json::from_str(body).ok())?
}

/// `key value, key value`, the outer fields first.
fn flat(json: &Value, max_chars: usize) -> String {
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
            Value::Array(items) => items.iter().take(8).map(scalar).collect::<Vec<_>>().join(" "),
            Value::Null => continue,
            value => scalar(value),
        };
        parts.push(format!("{key} {shown}").trim().to_owned());
    }
    clip(&parts.join(", ").replace("first:,", "first:"), max_chars)
}

fn scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| single_line(&clip(text, LONGEST_DIGEST)))
}
