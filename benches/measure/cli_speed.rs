//! The `cli-speed` benchmark: the time of `recap import` and `recap search` with no service.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use recap::text::Tokens;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{
    data::{entries, text},
    server::{Caller, Server, percentile, recap_command},
};

/// With no service: a second import beside the first, and a search beside grep; also the search tool's tokens
///
/// Unpacks the logs, and runs each command as a whole process with no service. It times `recap import` twice
/// over the same files.
///
/// The queries are the labels' commit subjects and the first sentences of their digests. It prints the median
/// time of `recap search --method keyword`, and of `recap search`, which loads the embedding model. The
/// baseline is `grep -riF` over the unpacked logs.
///
/// Then it starts a service and sends each query to the `summary_search` tool. It prints the median and the
/// most tokens of an answer, and how often the tool's first session is also that of the route.
#[derive(clap::Args)]
pub struct Args {
    /// A folder with `logs/ID.jsonl.zst`, and `labels.json` with each ID's commit `subjects`, committed
    /// `files` and `digests`
    coding: PathBuf,
}

async fn time(command: &mut Command) -> Result<Duration> {
    let started = Instant::now();
    // grep stops at the first match if its output goes nowhere, and exits with 1 if there is none.
    let output = command.output().await?;
    ensure!(
        output.status.success() || output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(started.elapsed())
}

pub async fn run(Args { coding: folder }: Args) -> Result<()> {
    let labels: serde_json::Map<_, _> = serde_json::from_slice(&std::fs::read(folder.join("labels.json"))?)?;
    let logs = tempfile::tempdir()?;
    let data = tempfile::tempdir()?;
    let mut queries = Vec::new();
    for (session, label) in &labels {
        let packed = std::fs::File::open(folder.join(format!("logs/{session}.jsonl.zst")))?;
        std::fs::write(logs.path().join(format!("{session}.jsonl")), zstd::decode_all(packed)?)?;
        let openings =
            entries(&label["digests"]).filter_map(|digest| text(&digest["text"]).split(". ").next());
        queries.extend(entries(&label["subjects"]).map(text).chain(openings));
    }
    let recap = |arguments: &[&str]| {
        let mut command = recap_command();
        command.args(arguments).env("RECAP_DATA_DIR", data.path()).env("RECAP_LISTEN", "127.0.0.1:0");
        command
    };
    let first = time(recap(&["import"]).arg(logs.path())).await?;
    let second = time(recap(&["import"]).arg(logs.path())).await?;
    println!("import: {first:.1?}, then {second:.1?}: {:.3} of the first", second.div_duration_f64(first));

    let mut times = [const { Vec::new() }; 3];
    for query in &queries {
        times[0].push(time(Command::new("grep").args(["-riF", "--", query]).arg(logs.path())).await?);
        times[1].push(time(&mut recap(&["search", "--method=keyword", "--", query])).await?);
        times[2].push(time(&mut recap(&["search", "--", query])).await?);
    }
    let [grep, keyword, hybrid] = times.map(|mut times| percentile(&mut times, 0.5));
    let ratio = keyword.div_duration_f64(grep);
    println!(
        "{} queries, p50: grep {grep:.0?}, keyword {keyword:.0?} ({ratio:.2} × grep), hybrid {hybrid:.0?}",
        queries.len()
    );

    let server = Server::on(data.path(), &[]).await?;
    let mut costs = Vec::new();
    let mut same = 0;
    for query in &queries {
        let ask = async |path| server.post(path, Caller::LOCAL, &json!({"query": query})).await;
        let route = ask("/summary_search").await?;
        let tool = ask("/tools/summary_search").await?;
        costs.push(Tokens::of(text(&tool["text"])).0);
        let tool: Value = serde_json::from_str(text(&tool["text"]))?;
        same += usize::from(tool["candidate_items"][0]["item_id"] == route["candidate_items"][0]["item_id"]);
    }
    costs.sort_unstable();
    let median = costs[costs.len() / 2];
    let most = costs[costs.len() - 1];
    println!(
        "the search tool: {median} tokens at the median, {most} at most; the route's first session for {same}"
    );
    Ok(())
}
