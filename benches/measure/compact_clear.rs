//! The `compact-clear` benchmark: how far `clear_results` alone shortens long coding sessions.

use std::path::PathBuf;

use anyhow::{Context, Result};
use regex::Regex;
use serde_json::{Value, json};

use crate::support::{
    data::{entries, text},
    logs::{json_strings, parse_turn, records},
    server::{Caller, Server},
};

/// How many long sessions `clear_results` alone halves, and whether each cleared result can be read back
///
/// Sends each session of over 50,000 tokens to /compact with `clear_results`, and half its tokens as the
/// budget and the target. A session is halved by clearing alone if the answer has no summary. Of the others,
/// it counts those with a warning, which is taken for a call or a result without its partner: only a summary
/// removes that.
///
/// In the halved sessions, each cleared result is read back from its line's pointer with /session_expand, and
/// compared with what was sent. Redaction is off, so that the two can be equal.
#[derive(clap::Args)]
pub struct Args {
    /// Claude Code or Codex logs
    #[arg(required = true)]
    logs: Vec<PathBuf>,
}

const MIN_TOKENS: u64 = 50_000;

/// The list that the agent would send. Claude Code writes each block of a reply on a line of its own.
fn messages(records: Vec<Value>) -> Vec<Value> {
    let mut messages: Vec<Value> = Vec::new();
    for mut record in records.into_iter().filter(|record| record["isSidechain"] != true) {
        let message = match text(&record["type"]) {
            "response_item" => record["payload"].take(),
            "user" | "assistant" => json!({"role": record["type"], "content": record["message"]["content"]}),
            _ => continue,
        };
        let is_blocks = |message: &Value| message["content"].is_array() && message.get("type").is_none();
        match messages
            .last_mut()
            .filter(|last| is_blocks(last) && is_blocks(&message) && last["role"] == message["role"])
        {
            Some(last) => {
                last["content"] =
                    entries(&last["content"]).chain(entries(&message["content"])).cloned().collect()
            }
            None if parse_turn(&message).is_some() => messages.push(message),
            None => {}
        }
    }
    messages
}

pub async fn run(Args { logs }: Args) -> Result<()> {
    // Unmasked, so that what comes back can be compared with what was sent.
    let server = Server::start(&["--redact=false"]).await?;
    let pointer = Regex::new(r#"^\[Cleared: .*session_id "(.*)", message_index (\d+)\]$"#)?;
    let mut long = 0;
    let mut halved = 0;
    let mut broken = 0;
    let mut cleared = 0;
    let mut whole = 0;
    for (number, log) in logs.iter().enumerate() {
        let sent = messages(records(log)?);
        let session = number.to_string();
        let caller = Caller { user: "local", session: session.as_str() };
        let counted =
            server.post("/compact", caller, &json!({"messages": sent, "token_budget": 10_000_000})).await?;
        let Some(tokens) = counted["tokens_before"].as_u64().filter(|tokens| *tokens > MIN_TOKENS) else {
            continue;
        };
        let request = json!({"messages": sent, "token_budget": tokens / 2, "target_tokens": tokens / 2, "clear_results": true});
        let answer = server.post("/compact", caller, &request).await?;
        long += 1;
        if !answer["summary"].is_null() {
            eprintln!("{}: {tokens} tokens, {}", log.display(), counted["warnings"]);
            broken += usize::from(counted["warnings"] != json!([]));
            continue;
        }
        halved += 1;
        for (before, after) in sent.iter().zip(entries(&answer["messages"])) {
            for line in json_strings(after).iter().filter_map(|line| pointer.captures(line)) {
                let request = json!({"session_id": &line[1], "message_index": line[2].parse::<u64>()?, "span": 0, "max_chars": 0});
                let read = server.post("/session_expand", caller, &request).await?;
                cleared += 1;
                whole += usize::from(
                    read["turns"][0]["text"] == parse_turn(before).context("it was read before")?.text,
                );
            }
        }
    }
    println!(
        "{long} sessions over {MIN_TOKENS} tokens: {halved} halved by clearing alone; {broken} of the others have a broken pair"
    );
    println!("{cleared} cleared results: {whole} read back whole");
    Ok(())
}
