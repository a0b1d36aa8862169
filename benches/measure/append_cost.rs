//! The `append-cost` benchmark: whether adding turns costs more in a long session.

use std::{path::PathBuf, time::Instant};

use anyhow::Result;
use serde_json::json;

use crate::support::{
    data,
    server::{Caller, Server, percentile},
};

/// Ten more turns on a session of 10,000, beside one of 100
///
/// Stores and summarizes a session of LoCoMo's turns. Then it times appending ten more turns, updating the
/// summary and a search, together. The baseline is the same on a session of 100 turns that ends with the same
/// turns.
///
/// Each figure is the median of 30, each time under a new owner. Background summaries are off.
#[derive(clap::Args)]
pub struct Args {
    /// LoCoMo's JSON list of conversations (snap-research/LoCoMo)
    locomo: PathBuf,
}

const ROUNDS: usize = 30;

pub async fn run(Args { locomo }: Args) -> Result<()> {
    let sessions = data::locomo(&locomo)?.into_iter().flat_map(|conversation| conversation.sessions);
    let source: Vec<_> = sessions.flatten().collect();
    let stretch = |start, count| source.iter().cycle().skip(start).take(count).cloned().collect::<Vec<_>>();
    let server = Server::start(&["--summarize-after=never"]).await?;
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        for (size, times) in [100, 10_000].into_iter().zip(&mut times) {
            // Both end with the same turns, so that they differ only in what lies before.
            let owner = format!("{size}-{round}");
            let end = 10_000 + 37 * round;
            let caller = Caller::user(owner.as_str());
            let settle = async || {
                server.post("/sessions/s/summary", caller, &json!({})).await?;
                server.post("/summary_search", caller, &json!({"query": "quokka"})).await
            };
            server.store(&owner, "s", &stretch(end - size, size)).await?;
            settle().await?;
            let more = json!({"turns": stretch(end, 10)});
            let started = Instant::now();
            server.post("/sessions/s/turns", caller, &more).await?;
            settle().await?;
            times.push(started.elapsed());
        }
    }
    let [small, large] = times.map(|mut times| percentile(&mut times, 0.5));
    println!("on 100 turns {small:.1?}, on 10,000 turns {large:.1?}, {:.2} ×", large.div_duration_f64(small));
    Ok(())
}
