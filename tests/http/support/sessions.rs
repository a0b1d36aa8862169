//! Reading stored sessions and their summaries, in forms that are easy to compare.

use serde_json::Value;

use super::{Client, list, number, text};

/// The remarks that an import adds, as [`turn_lines`] shows them.
pub const INTERRUPTED: &str = "system: [Request interrupted by user]";
pub const TAKEN_BACK: &str = "system: [The user took back the last turns]";

/// Each turn as `role: text`.
pub async fn turn_lines(client: &Client, session: &str) -> Vec<String> {
    let line = |turn: &Value| format!("{}: {}", text(&turn["role"]), text(&turn["text"]));
    list(&client.turns_of(session).await).iter().map(line).collect()
}

/// Each turn with its parts in one line, so that calls and failures show.
pub async fn part_lines(app: &Client, session: &str) -> Vec<String> {
    let part = |part: &Value| match part["name"].as_str() {
        Some(name) => format!("{name}{}", text(&part["arguments"])),
        None if part["is_error"] == true => format!("FAILED {}", text(&part["text"])),
        None => text(&part["text"]).to_owned(),
    };
    let turns = app.get(&format!("/sessions/{session}/turns?parts=true")).await.ok();
    let line = |turn: &Value| {
        let parts: Vec<_> = list(&turn["parts"]).iter().map(part).collect();
        format!("{}: {}", text(&turn["role"]), parts.join(" + "))
    };
    list(&turns["turns"]).iter().map(line).collect()
}

/// The values of those keys, from the session's metadata or else from its entry.
pub async fn session_fields(app: &Client, session: &str, keys: &[&str]) -> Value {
    let entry = app.get(&format!("/sessions/{session}")).await.ok();
    keys.iter().map(|key| entry["metadata"].get(key).unwrap_or(&entry[key]).clone()).collect()
}

pub async fn stored_facts(client: &Client, session: &str) -> Value {
    client.get(&format!("/sessions/{session}/summary")).await.ok()["facts"].take()
}

/// Checks that the spans cover every turn once, in order.
#[track_caller]
pub fn assert_spans_cover(topics: &Value, turn_count: usize) {
    let mut next = 0;
    for topic in list(topics) {
        assert_eq!(number(&topic["span_start"]), next, "{topics}");
        assert!(number(&topic["span_end"]) >= next, "{topics}");
        next = number(&topic["span_end"]) + 1;
    }
    assert_eq!(next, turn_count, "{topics}");
}

/// What the model has written of a fold's summary.
pub fn narrative(summary: &Value) -> &str {
    let rest = text(summary).split_once("A model's summary:\n").map_or(text(summary), |(_, rest)| rest);
    rest.split("\n[Identifiers]").next().unwrap()
}
