//! How long `/compact` takes with the extractive engine, beside only counting its input.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use recap::{text::Tokens, transcript::Message};
use reqwest::Method;
use serde_json::json;

use crate::support::{
    data,
    server::{Caller, Server, percentile},
};

const ROUNDS: usize = 9;
const BUDGET: usize = 16_000;

pub async fn run(tau_bench: &Path) -> Result<()> {
    let runs = data::tau_bench(tau_bench)?;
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
            ensure!(parsed.iter().map(Message::cost).sum::<Tokens>() == tokens);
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
