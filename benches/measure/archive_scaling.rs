//! The `archive-scaling` benchmark: how the commands' time grows with the number of stored sessions.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Method;
use serde_json::json;

use crate::support::server::{Caller, Server, percentile, recap_command};

/// A week's report and list, a search and the overview in a large archive, beside one of 1,000 sessions
///
/// Stores made-up sessions of four turns, with no embedding model. Both archives have the same 50 sessions in
/// their last week.
///
/// It times `recap report`, `recap list --since 7d` and `recap search`, each as a whole process with no
/// service, and the overview's page from a service. Each figure is the median of 11.
#[derive(clap::Args)]
pub struct Args {
    /// How many sessions the large archive has
    #[arg(long, default_value = "100000")]
    sessions: usize,
    /// Keep the loaded data in this folder, and use it again if it is there
    #[arg(long)]
    keep: Option<PathBuf>,
}

const SMALL: usize = 1000;
const LAST_WEEK: usize = 50;
const ROUNDS: usize = 11;
const THINGS: [&str; 11] = [
    "login", "invoice", "export", "cache", "upload", "search", "webhook", "report", "cart", "avatar",
    "schedule",
];
const FAULTS: [&str; 7] = ["timeout", "crash", "rounding", "encoding", "retry", "layout", "permission"];

/// Stores the made-up session number `at`. Session 0 is the newest.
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

pub async fn run(Args { sessions, keep }: Args) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = |sessions: usize| keep.as_deref().unwrap_or(scratch.path()).join(sessions.to_string());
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
