//! What a tool's output comes to: whether the call failed, and the line that says most.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::note::clip;
use crate::text::single_line;

/// Bytes read from each end. Verdicts come first or last.
const READ_AT_EACH_END: usize = 1500;
const LONGEST_JSON: usize = 20_000;
const LONGEST_GIST: usize = 150;
const LONGEST_DIGEST: usize = 300;

fn pattern(source: &str) -> Regex {
    Regex::new(&source.replace(r"\b", r"(?-u:\b)")).expect("the pattern is valid")
}

/// How a tool, as opposed to what it shows, says that it failed.
static REFUSED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?i)^(?:\[error\]|error\b|fatal:|failed\b|[a-z_]+ (?:[a-z]+ )?failed\b|\{\s*"error":\s*["{])"#)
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

pub struct Output {
    pub failed: bool,
    /// One line, which may be empty.
    pub gist: String,
}

/// `shows_content`: the output is a file or search hits, where an error message is only text.
pub fn read(result: &str, shows_content: bool) -> Output {
    let (body, exit_failed) = unwrap(result);
    let refused = REFUSED.is_match(result.trim_start()) || exit_failed == Some(true);
    if let Some(json) = json(body) {
        return Output { failed: refused, gist: flat(&json, LONGEST_GIST) };
    }
    if shows_content && !refused {
        return Output { failed: false, gist: opening(lines(body), LONGEST_GIST) };
    }
    let lines: Vec<_> = lines(body).collect();
    let broke = lines.iter().find(|line| BROKE.is_match(line));
    let failed = refused || exit_failed.is_none() && broke.is_some();
    let telling = match failed {
        true => lines.iter().find(|line| LOCATED.is_match(line)).or(broke),
        false => lines.iter().rfind(|line| VERDICT.is_match(line)),
    };
    let gist = match telling {
        Some(line) => opening([*line].into_iter(), LONGEST_GIST),
        None => opening(lines.into_iter(), LONGEST_GIST),
    };
    Output { failed, gist }
}

/// A little more than the gist, for the output that the agent saw last.
pub fn digest(result: &str) -> String {
    let (body, _) = unwrap(result);
    let Output { failed, gist } = read(result, false);
    let start =
        json(body).map_or_else(|| opening(lines(body), LONGEST_DIGEST), |json| flat(&json, LONGEST_DIGEST));
    let digest = if start.contains(gist.trim_end_matches('…')) { start } else { gist };
    match (failed, digest.is_empty()) {
        (true, _) => format!("Failed: {digest}").trim_end_matches([':', ' ']).to_owned(),
        (false, true) => "No output.".to_owned(),
        (false, false) => digest,
    }
}

/// The output without a harness's header, and whether its exit code, if it has one, is a failure.
fn unwrap(result: &str) -> (&str, Option<bool>) {
    let start = &result[..result.floor_char_boundary(READ_AT_EACH_END)];
    let header_len = start.find("\nOutput:").map_or(0, |at| at + "\nOutput:".len());
    let header = if header_len > 0 { &start[..header_len] } else { start.lines().next().unwrap_or_default() };
    let exit = header.lines().rev().find_map(|line| EXITED.captures(line));
    let is_header = exit.is_some() || header.contains("Wall time");
    let body = if is_header && header_len > 0 { &result[header_len..] } else { result };
    (body.trim().trim_start_matches("[error]").trim_start(), exit.map(|exit| &exit[1] != "0"))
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
