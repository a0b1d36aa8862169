//! Sessions' tokens beside a plain count in their logs, and the length of a report on them all.

use std::{collections::HashMap, path::PathBuf};

use anyhow::Result;
use serde_json::Value;

use crate::support::{
    data::{entries, text},
    logs::records,
    server::Server,
};

fn sum(counts: &Value, pointers: &[&str]) -> u64 {
    pointers.iter().filter_map(|pointer| counts.pointer(pointer)?.as_u64()).sum()
}

/// All the tokens of one log: the highest count of each message, or the last running total.
fn plain_count(records: &[Value]) -> u64 {
    let mut counts = HashMap::<String, u64>::new();
    let mut note = |key: String, tokens: u64| {
        let count = counts.entry(key).or_default();
        *count = tokens.max(*count);
    };
    for (line, record) in records.iter().enumerate() {
        let message = &record["message"];
        if record["type"] == "assistant" {
            let kinds = [
                "/input_tokens",
                "/cache_read_input_tokens",
                "/cache_creation_input_tokens",
                "/output_tokens",
            ];
            note(message["id"].to_string(), sum(&message["usage"], &kinds));
        }
        note(
            "codex".into(),
            sum(&record["payload"]["info"]["total_token_usage"], &["/input_tokens", "/output_tokens"]),
        );
        note(
            record["id"].as_str().map_or(format!("line {line}"), String::from),
            sum(&message["usage"], &["/input", "/cacheRead", "/cacheWrite", "/output"]),
        );
        for (model, metrics) in record["data"]["modelMetrics"].as_object().into_iter().flatten() {
            note(
                format!("{}{model}", record["id"]),
                sum(&metrics["usage"], &["/inputTokens", "/outputTokens"]),
            );
        }
        for (at, message) in entries(&record["messages"]).enumerate() {
            note(at.to_string(), sum(message, &["/tokens/total", "/info/tokens/total"]));
        }
    }
    counts.values().sum()
}

pub async fn run(sets: &[PathBuf]) -> Result<()> {
    let server = Server::start(&["--embed-model=off"]).await?;
    let mut logs = Vec::new();
    for set in sets {
        server.import(&set.join("logs")).await?;
        logs.extend(set.join("logs").read_dir()?.flatten().map(|entry| entry.path()));
    }
    server.wait_until("local", |status| status["pending_jobs"] == 0).await?;
    let listed = server.get("/sessions?limit=1000", "local").await?;
    let mut reporting = 0;
    let mut close = 0;
    let mut priced = 0;
    for log in &logs {
        let mut lines = records(log)?;
        if log.to_string_lossy().contains(".json.") {
            lines = vec![serde_json::from_slice(&zstd::decode_all(std::fs::File::open(log)?)?)?];
        }
        let expected = plain_count(&lines);
        let name = log.to_string_lossy();
        let session =
            entries(&listed["sessions"]).find(|session| name.contains(text(&session["session_id"])));
        let spend = session.map_or(&Value::Null, |session| &session["spend"]);
        let tokens =
            sum(spend, &["/input_tokens", "/cache_read_tokens", "/cache_write_tokens", "/output_tokens"]);
        if expected > 0 {
            let is_close = tokens.abs_diff(expected) * 100 <= expected;
            reporting += 1;
            close += usize::from(is_close);
            priced += usize::from(is_close && spend["cost_usd"].is_number());
            if !is_close || !spend["unpriced_models"].is_null() {
                eprintln!("{name}: {tokens} of {expected}; unpriced: {}", spend["unpriced_models"]);
            }
        }
    }
    println!(
        "{reporting} of {} logs report tokens; {close} are within 1%, and {priced} of those have an amount",
        logs.len()
    );
    let report = server.get("/report?since=2000-01-01&limit=1000", "local").await?["text"].take();
    let sessions = text(&report).matches("\n- **").count();
    println!(
        "the report has {} characters a session, for {sessions}",
        text(&report).chars().count() / sessions.max(1)
    );
    Ok(())
}
