//! What the commands cost with no service as an archive grows, while its last week stays the same.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde_json::json;

use crate::support::server::{Caller, Server, percentile, recap_command};

const SMALL: usize = 1000;
const LAST_WEEK: usize = 50;
const ROUNDS: usize = 11;
const THINGS: [&str; 11] = [
    "login", "invoice", "export", "cache", "upload", "search", "webhook", "report", "cart", "avatar",
    "schedule",
];
const FAULTS: [&str; 7] = ["timeout", "crash", "rounding", "encoding", "retry", "layout", "permission"];

/// Session 0 is the newest.
async fn store(server: &Server, at: usize) -> Result<()> {
    let hours_ago = if at < LAST_WEEK { 1 + at * 3 } else { 200 + at / 10 };
    let time = jiff::Timestamp::now().as_second() - 3600 * hours_ago as i64;
    let thing = THINGS[at % THINGS.len()];
    let fault = FAULTS[at % FAULTS.len()];
    let edit = json!({"type": "tool_use", "id": "a", "name": "Edit", "input": {"file_path": format!("src/{thing}.rs")}});
    let result = if at.is_multiple_of(9) { format!("Error: {thing} {at} is locked") } else { "Done.".into() };
    let turns = json!([
        {"role": "user", "content": format!("Fix the {fault} of the {thing} for ticket t{at}."), "timestamp": time},
        {"role": "assistant", "content": [edit]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": result, "is_error": at.is_multiple_of(9)}]},
        {"role": "assistant", "content": format!("The {thing} has no {fault} any more."), "timestamp": time + 60},
    ]);
    let project = format!("app{}", at % 20);
    let body =
        json!({"turns": turns, "metadata": {"repository": format!("/srv/{project}"), "project": project}});
    server.send(Method::PUT, &format!("/sessions/s{at}"), Caller::LOCAL, body.to_string()).await.map(drop)
}

async fn median(mut work: impl AsyncFnMut() -> Result<()>) -> Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let started = Instant::now();
        work().await?;
        times.push(started.elapsed());
    }
    Ok(percentile(&mut times, 0.5))
}

async fn measure(data: &Path, sessions: usize) -> Result<Vec<(&'static str, Duration)>> {
    std::fs::create_dir_all(data)?;
    let mut server = Server::on(data, &["--embed-model=off"]).await?;
    let stored = server.get("/status", "local").await?["sessions"].as_u64().unwrap_or(0) as usize;
    stream::iter(stored..sessions)
        .map(|at| store(&server, at))
        .buffer_unordered(64)
        .try_collect::<()>()
        .await?;
    server.wait_until("local", |status| status["pending_jobs"] == 0).await?;
    let get = async |path| server.send(Method::GET, path, Caller::LOCAL, String::new()).await.map(drop);
    get("/summary_search?query=login").await?;
    let mut times = vec![("the overview's page", median(async || get("/ui/overview").await).await?)];
    server.process.kill().await?;
    for name in ["report", "list --since 7d", "search the login timeout of t77"] {
        let run = async || {
            let mut command = recap_command();
            command.args(name.split(' ')).env("RECAP_EMBED_MODEL", "off").arg("--data-dir").arg(data);
            let output = command.output().await?;
            ensure!(
                String::from_utf8(output.stdout)?.contains("login"),
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
            Ok(())
        };
        times.push((name, median(run).await?));
    }
    Ok(times)
}

pub async fn run(sessions: usize, keep: Option<&Path>) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = |sessions: usize| keep.unwrap_or(scratch.path()).join(sessions.to_string());
    let small = measure(&folder(SMALL), SMALL).await?;
    let large = measure(&folder(sessions), sessions).await?;
    for ((name, small), (_, large)) in small.into_iter().zip(large) {
        println!(
            "{name}: {small:.1?} with {SMALL} sessions, {large:.1?} with {sessions}: {:.2} times",
            large.div_duration_f64(small)
        );
    }
    Ok(())
}
