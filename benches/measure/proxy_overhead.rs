//! The `proxy-overhead` benchmark: what the proxy adds to a provider's streams.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use recap::{text::Tokens, transcript::Message};
use serde_json::{Value, json};

use crate::support::{
    count_with_bpe_openai, data,
    mock_provider::{EVENTS, MockProvider},
    server::{Server, cpu_time, http_client, percentile},
};

/// The proxy's time to first byte on a long history, and its rate with 256 streams, beside the provider's own
///
/// Sends a history of just over 100,000 tokens of tau-bench to a mock upstream, each time with one new
/// message: directly, and through recap. It does so within the budget, and with a budget of 50,000 tokens, so
/// that the history is compacted. Times to the first byte are medians of 40. The time that recap adds is
/// compared with counting that history's tokens once with the `bpe-openai` crate.
/// The first request, whose history recap has not seen, is
/// printed apart.
///
/// Then 256 agents at once take ten steps each, and each answer is a stream of 50 events in 2 s. It prints
/// their rate through recap beside the direct rate, with the server's cores and peak memory.
#[derive(clap::Args)]
pub struct Args {
    /// A JSON list of tau-bench runs (sierra-research/tau-bench)
    tau_bench: PathBuf,
}

const HISTORY: Tokens = Tokens(100_000);
const ROUNDS: usize = 40;
const STREAMS: usize = 256;
const STEPS_EACH: usize = 10;
/// How long a streamed answer takes: 100 tokens in 2 s, as from a quick model.
const STREAM_TIME: Duration = Duration::from_secs(2);

/// A client that sends its growing history to `url`.
struct Agent<'a> {
    http: &'a reqwest::Client,
    url: &'a str,
    session: String,
    budget: usize,
    history: Vec<Value>,
}

impl Agent<'_> {
    /// Adds a message and its answer. Gives the time to the answer's first byte.
    async fn step(&mut self) -> Result<Duration> {
        self.history.push(
            json!({"role": "user", "content": format!("Please check booking BK{} too.", self.history.len())}),
        );
        let body = json!({"model": "mock", "stream": true, "messages": self.history}).to_string();
        let request = self
            .http
            .post(format!("{}/chat/completions", self.url))
            .body(body)
            .header("X-Token-Budget", self.budget);
        let request = request
            .header("X-Tenant-Id", "local")
            .header("X-User-Id", "local")
            .header("X-Session-Id", &self.session);
        let started = Instant::now();
        let mut answer = request.send().await?.error_for_status()?;
        let mut last = answer.chunk().await?;
        let first_byte = started.elapsed();
        while let Some(chunk) = answer.chunk().await? {
            last = Some(chunk);
        }
        ensure!(last.is_some_and(|last| last.ends_with(b"[DONE]\n\n")), "a stream broke off");
        self.history.push(json!({"role": "assistant", "content": "two words ".repeat(EVENTS as usize)}));
        Ok(first_byte)
    }
}

pub async fn run(Args { tau_bench }: Args) -> Result<()> {
    let runs = data::tau_bench(&tau_bench)?;
    first_byte(&runs).await?;
    many_streams(&runs).await
}

async fn first_byte(runs: &[Vec<Value>]) -> Result<()> {
    let mut history = Vec::new();
    let mut parsed = Vec::new();
    let mut tokens = Tokens::ZERO;
    for run in runs {
        for message in run.iter().filter(|_| tokens < HISTORY) {
            parsed.push(Message::read(&serde_json::value::to_raw_value(message)?, "message")?);
            history.push(message.clone());
        }
        tokens = parsed.iter().map(Message::cost).sum();
    }
    let texts: Vec<_> = parsed.into_iter().map(|message| message.into_turn().text).collect();
    let mock = MockProvider::start(Duration::ZERO).await?;
    let http = http_client()?;
    let server = Server::start(&["--proxy-openai-url", &mock.url]).await?;
    let proxy = format!("{}/v1", server.url);
    for (state, budget) in [("within budget", 200_000), ("compacted", 50_000)] {
        let agent =
            |url| Agent { http: &http, url, session: budget.to_string(), budget, history: history.clone() };
        let mut direct = agent(&mock.url);
        let mut through = agent(&proxy);
        let unseen = through.step().await?;
        server.wait_until("local", |status| status["pending_jobs"] == 0).await?;
        let mut times = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            let started = Instant::now();
            count_with_bpe_openai(&texts);
            times[0].push(started.elapsed());
            times[1].push(direct.step().await?);
            times[2].push(through.step().await?);
        }
        let [counting, direct, through] = times.map(|mut times| percentile(&mut times, 0.5));
        let ratio = through.saturating_sub(direct).div_duration_f64(counting);
        println!(
            "{tokens} tokens, {state}: first byte direct {direct:.1?}, through recap {through:.1?} (its first request {unseen:.1?}); \
             counting {counting:.1?}; added {ratio:.2} × counting"
        );
    }
    Ok(())
}

async fn many_streams(runs: &[Vec<Value>]) -> Result<()> {
    let mock = MockProvider::start(STREAM_TIME).await?;
    let http = http_client()?;
    let server = Server::start(&["--proxy-openai-url", &mock.url]).await?;
    let rate = async |url: &str| {
        let work = async |number: usize| {
            let history = runs[number % runs.len()].clone();
            let mut agent = Agent { http: &http, url, session: number.to_string(), budget: 100_000, history };
            // Agents do not keep step.
            tokio::time::sleep(STREAM_TIME * number as u32 / STREAMS as u32).await;
            let started = Instant::now();
            for _ in 0..STEPS_EACH {
                agent.step().await?;
            }
            anyhow::Ok(STEPS_EACH as f64 / started.elapsed().as_secs_f64())
        };
        anyhow::Ok(try_join_all((0..STREAMS).map(work)).await?.into_iter().sum::<f64>())
    };
    let direct = rate(&mock.url).await?;
    let started = Instant::now();
    let before = cpu_time(server.pid()?)?;
    let through = rate(&format!("{}/v1", server.url)).await?;
    let cores = (cpu_time(server.pid()?)? - before).div_duration_f64(started.elapsed());
    println!(
        "{STREAMS} streams: direct {direct:.1}/s, through recap {through:.1}/s, {:.1}%; recap took {cores:.2} cores and {} MB",
        through / direct * 100.0,
        server.peak_megabytes()?
    );
    Ok(())
}
