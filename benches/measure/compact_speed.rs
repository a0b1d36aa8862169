//! The `compact-speed` benchmark: the time of `/compact` with the extractive engine.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use recap::{text::Tokens, transcript::Message};
use reqwest::Method;
use serde_json::json;

use crate::support::{
    count_with_bpe_openai, data,
    server::{Caller, Server, percentile},
};

/// The time of /compact on 200,000 and 2,000,000 tokens, beside only counting them
///
/// Repeats tau-bench's runs up to each size, with no two messages alike, and sends that history to /compact
/// with a budget of 16,000 tokens. The baseline is counting the same messages' tokens with the `bpe-openai`
/// crate in this process.
///
/// Each figure is the median of nine rounds. Each round has a new server, warmed up with one small request.
#[derive(clap::Args)]
pub struct Args {
    /// A JSON list of tau-bench runs (sierra-research/tau-bench)
    tau_bench: PathBuf,
}

const ROUNDS: usize = 9;
const BUDGET: usize = 16_000;

pub async fn run(Args { tau_bench }: Args) -> Result<()> {
    let runs = data::tau_bench(&tau_bench)?;
    let mut earlier: Option<Duration> = None;
    for size in [Tokens(200_000), Tokens(2_000_000)] {
        let mut messages = Vec::new();
        let mut parsed = Vec::new();
        let mut tokens = Tokens::ZERO;
        for run in runs.iter().cycle() {
            for mut message in run.clone() {
                // No two alike, since a message that was seen before is not counted again.
                message["serial"] = json!(messages.len());
                let read = Message::read(&serde_json::value::to_raw_value(&message)?, "message")?;
                tokens += read.cost();
                parsed.push(read);
                messages.push(message);
            }
            if tokens >= size {
                break;
            }
        }
        let body = json!({"messages": messages, "token_budget": BUDGET}).to_string();
        let texts: Vec<_> = parsed.into_iter().map(|message| message.into_turn().text).collect();
        let mut counting = Vec::new();
        let mut compacting = Vec::new();
        for _ in 0..ROUNDS {
            // A server each, so that no round runs beside the indexing of the one before.
            let server = Server::start(&[]).await?;
            server
                .post(
                    "/compact",
                    Caller { user: "local", session: "warm-up" },
                    &json!({"messages": messages[..200], "token_budget": 4000}),
                )
                .await?;
            let started = Instant::now();
            count_with_bpe_openai(&texts);
            counting.push(started.elapsed());
            let body = body.clone();
            let started = Instant::now();
            let answer =
                server.send(Method::POST, "/compact", Caller { user: "local", session: "s1" }, body).await?;
            compacting.push(started.elapsed());
            ensure!(answer.starts_with(r#"{"compacted":true"#));
        }
        let counting = percentile(&mut counting, 0.5);
        let compacting = percentile(&mut compacting, 0.5);
        let growth = earlier
            .replace(compacting)
            .map(|earlier| format!(", {:.1} × the smaller input", compacting.div_duration_f64(earlier)));
        let ratio = compacting.div_duration_f64(counting);
        println!(
            "{tokens} tokens: counting {counting:.1?}, /compact {compacting:.1?}, {ratio:.1} × counting{}",
            growth.unwrap_or_default()
        );
    }
    Ok(())
}
