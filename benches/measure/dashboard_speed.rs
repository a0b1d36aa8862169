//! The `dashboard-speed` benchmark: the latency of the dashboard's requests.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde_json::json;

use crate::support::{
    data,
    fts5::Fts5,
    large_corpus::LargeCorpus,
    server::{Caller, Server, percentile},
};

/// The overview and a search over 1,000 users, beside FTS5; a long session's page, beside a short one's
///
/// Spreads the million turns of search-speed among 1,000 users, with no embedding model, and sends each
/// request with `all_users`. It times /overview by day, user, action and theme, in that order, and then
/// /summary_search. For each it prints the first request's time and the median of 100 later ones.
///
/// It then times the overview and the search 100 times more, each right after a turn was appended. The
/// baseline is the median of the FTS5 query of search-locomo, over the same turns.
///
/// Last, it compares the median time of the web page for a session of 10,000 turns of tau-bench with that for
/// a session of its first 100.
#[derive(clap::Args)]
pub struct Args {
    /// LoCoMo's JSON list of conversations (snap-research/LoCoMo)
    locomo: PathBuf,
    /// QMSum's meetings as JSON Lines, such as `val.jsonl` (Yale-LILY/QMSum)
    qmsum: PathBuf,
    /// A JSON list of tau-bench runs (sierra-research/tau-bench)
    tau_bench: PathBuf,
}

const USERS: usize = 1000;
const ROUNDS: usize = 100;

async fn get(server: &Server, path: &str) -> Result<String> {
    server.send(Method::GET, path, Caller::LOCAL, String::new()).await
}

/// How long the first request takes, and the median of the later ones.
struct Timing {
    first: Duration,
    later: Duration,
}

async fn time(server: &Server, path: impl Fn(usize) -> String) -> Result<Timing> {
    let mut times = Vec::new();
    for round in 0..=ROUNDS {
        let path = path(round);
        let started = Instant::now();
        get(server, &path).await?;
        times.push(started.elapsed());
    }
    Ok(Timing { first: times.remove(0), later: percentile(&mut times, 0.5) })
}

pub async fn run(Args { locomo, qmsum, tau_bench }: Args) -> Result<()> {
    let server = Server::start(&["--embed-model=off"]).await?;
    let corpus = LargeCorpus::read(&locomo, &qmsum)?;
    let sessions = corpus.sessions();
    let queries = corpus.queries();
    let store =
        async |at: usize| server.store(&(at % USERS).to_string(), &at.to_string(), sessions[at]).await;
    stream::iter(0..sessions.len()).map(store).buffer_unordered(8).try_collect::<()>().await?;
    for user in 0..USERS {
        server.wait_until(&user.to_string(), |status| status["pending_jobs"] == 0).await?;
    }
    let question = |round: usize| queries[round * queries.len() / (ROUNDS + 1)];
    let fts5 = Fts5::over(None, sessions.iter().copied())?;
    let mut times = Vec::new();
    for round in 1..=ROUNDS {
        let started = Instant::now();
        fts5.search(question(round))?;
        times.push(started.elapsed());
    }
    let baseline = percentile(&mut times, 0.5);
    println!("FTS5: {baseline:.1?}");
    let report = |name: &str, Timing { first, later }: Timing| {
        println!(
            "{name}: {first:.1?} at first, then {later:.1?}: {:.2} of FTS5",
            later.div_duration_f64(baseline)
        )
    };
    for by in ["day", "user", "action", "theme"] {
        report(by, time(&server, |_| format!("/overview?all_users=true&group_by={by}")).await?);
    }
    let search = |round| {
        let query: String = form_urlencoded::byte_serialize(question(round).as_bytes()).collect();
        format!("/summary_search?all_users=true&query={query}")
    };
    report("search", time(&server, search).await?);
    let mut times = [const { Vec::new() }; 2];
    for round in 1..=ROUNDS {
        for (path, times) in ["/overview?all_users=true".into(), search(round)].iter().zip(&mut times) {
            server
                .post(
                    "/sessions/1/turns",
                    Caller::user("1"),
                    &json!({"turns": [{"role": "user", "content": question(round)}]}),
                )
                .await?;
            let started = Instant::now();
            get(&server, path).await?;
            times.push(started.elapsed());
        }
    }
    for (name, mut times) in ["day, after each write", "search, after each write"].into_iter().zip(times) {
        report(name, Timing { first: times[0], later: percentile(&mut times, 0.5) });
    }
    println!("{} MB at most", server.peak_megabytes()?);
    drop(server);
    long_page(&tau_bench).await
}

async fn long_page(tau_bench: &Path) -> Result<()> {
    let server = Server::start(&["--embed-model=off"]).await?;
    let runs = data::tau_bench(tau_bench)?.concat();
    let turns: Vec<_> =
        runs.iter().filter(|turn| turn["role"] != "system").cycle().take(10_000).cloned().collect();
    server.store("local", "short", &turns[..100]).await?;
    server.store("local", "long", &turns).await?;
    server.wait_until("local", |status| status["pending_jobs"] == 0).await?;
    ensure!(get(&server, "/ui/session?id=long").await?.contains("Turns 0–99"));
    let short = time(&server, |_| "/ui/session?id=short".into()).await?.later;
    let long = time(&server, |_| "/ui/session?id=long".into()).await?.later;
    println!(
        "a session's page: {short:.1?} for 100 turns, {long:.1?} for 10,000: {:.2} times",
        long.div_duration_f64(short)
    );
    Ok(())
}
