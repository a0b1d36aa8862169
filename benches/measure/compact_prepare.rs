//! The `compact-prepare` benchmark: how much waiting `prepare` saves with a slow model.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::{Value, json};

use crate::support::{
    data::{self, entries},
    mock_provider::MockProvider,
    server::{Caller, Server, percentile},
};

/// With `prepare` and a model that takes 2 s: the call that crosses the budget, beside ordinary ones
///
/// Plays an agent that goes through tau-bench's runs as one conversation, and calls /compact before each
/// assistant message, with a budget of 20,000 tokens. The model is a mock that takes 2 s. It stops after five
/// compactions, and runs once without `prepare`, as the baseline, and once with it.
///
/// With `prepare`, the agent takes a step a second once it is over four fifths of the budget. A faster agent
/// can outrun the model, and then waits.
///
/// It prints the median time of an ordinary call and of one that compacts, their ratio, and the ratio for the
/// longest.
#[derive(clap::Args)]
pub struct Args {
    /// A JSON list of tau-bench runs (sierra-research/tau-bench)
    tau_bench: PathBuf,
}

const MODEL_TIME: Duration = Duration::from_secs(2);
/// The time that the agent's own model and tools take between two calls.
const STEP_TIME: Duration = Duration::from_secs(1);
const BUDGET: usize = 20_000;
const CROSSINGS: usize = 5;

pub async fn run(Args { tau_bench }: Args) -> Result<()> {
    let mock = MockProvider::start(MODEL_TIME).await?;
    let server = Server::start(&["--llm-model=mock", "--llm-url", &mock.url]).await?;
    let history = data::tau_bench(&tau_bench)?.concat();
    for prepare in [false, true] {
        let mut window = Vec::<Value>::new();
        let mut ordinary = Vec::new();
        let mut crossing = Vec::new();
        for message in &history {
            if message["role"] == "assistant" && crossing.len() < CROSSINGS {
                let request = json!({"messages": window, "token_budget": BUDGET, "prepare": prepare});
                let started = Instant::now();
                let answer = server
                    .post("/compact", Caller { user: "local", session: &prepare.to_string() }, &request)
                    .await?;
                let is_near = answer["tokens_before"].as_u64() > Some(BUDGET as u64 * 4 / 5);
                match answer["compacted"] == true {
                    true => crossing.push(started.elapsed()),
                    false => ordinary.push(started.elapsed()),
                }
                window = entries(&answer["messages"]).cloned().collect();
                tokio::time::sleep(if prepare && is_near { STEP_TIME } else { STEP_TIME / 100 }).await;
            }
            window.push(message.clone());
        }
        let ordinary = percentile(&mut ordinary, 0.5);
        let longest = percentile(&mut crossing, 1.0);
        let crossing = percentile(&mut crossing, 0.5);
        let [median, longest] = [crossing, longest].map(|time| time.div_duration_f64(ordinary));
        println!(
            "prepare {prepare}: an ordinary call {ordinary:.1?}, a crossing {crossing:.1?}, {median:.1} ×; the longest {longest:.1} ×"
        );
    }
    Ok(())
}
