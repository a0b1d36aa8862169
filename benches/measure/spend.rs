//! The `spend` benchmark: the accuracy of sessions' token counts.

use std::{collections::HashMap, path::PathBuf};

use anyhow::Result;
use serde_json::Value;

use crate::support::{
    data::{entries, text},
    logs::records,
    server::Server,
};

/// Sessions' tokens beside a plain sum over their logs; also the length of a report
///
/// Imports the logs with no embedding model. The plain sum takes the highest count that a log gives for each
/// message, or for Codex the highest running total.
///
/// Of the logs that report tokens, it counts those whose session is within 1% of the sum, and how many of
/// these have an amount in dollars. A fork or a resumed log differs, since recap counts its copied history in
/// the session that it came from.
///
/// Last, it prints the characters for each session in a report on them all.
#[derive(clap::Args)]
pub struct Args {
    /// Folders with `logs/`
    #[arg(required = true)]
    sets: Vec<PathBuf>,
}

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

pub async fn run(Args { sets }: Args) -> Result<()> {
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
