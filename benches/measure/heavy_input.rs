//! The `heavy-input` benchmark: peak memory and times for very large input.

use std::{
    fs::File,
    io::Write,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::json;

use crate::support::server::{Caller, Server};

/// Peak memory and times for a huge line in a file, and for a huge turn
///
/// Starts a new server for each case, and prints the peak of its resident memory once the summary and the
/// embeddings are made. A server's peak differs by some tens of MB between runs.
///
/// First, a `.jsonl.zst` log has one tool result between two short turns. The result is empty, which is the
/// baseline with the embedding model loaded; 62 MB, which is stored whole; 104 MB, which is stored without
/// its middle; or 1 GB, which is reported and skipped. Each log is read once by `recap import`, whose own
/// peak is printed too, and once by `--watch`. The time is until a search finds the last turn.
///
/// Then one turn of 30 MB of random characters, Chinese or base64, is stored, found by its last word,
/// summarized and found again. Each step is timed. The first search waits for the index.
#[derive(clap::Args)]
pub struct Args;

const TURN_BYTES: usize = 30_000_000;
const LAST_TURN: &str = "The very last turn mentions a quokka.";

pub async fn run(_: Args) -> Result<()> {
    // The longest turn that is kept whole, the longest line that is read, and one far beyond.
    for megabytes in [0, 62, 104, 1000] {
        measure_line(megabytes).await?;
    }
    let mut random = Rng::with_seed(0);
    let chinese = (0..TURN_BYTES / 3).map(|_| random.char('\u{4E00}'..='\u{9FA5}')).collect();
    let digits: Vec<_> = ('A'..='Z').chain('a'..='z').chain('0'..='9').chain(['+', '/']).collect();
    let base64 = (0..TURN_BYTES).map(|_| digits[random.usize(..64)]).collect();
    measure_turn("Chinese", chinese).await?;
    measure_turn("base64", base64).await
}

/// Writes a log with a tool result of `megabytes` between two short turns.
fn write_log(path: &Path, megabytes: usize) -> Result<()> {
    let mut file = zstd::Encoder::new(File::create(path)?, 1)?;
    writeln!(file, "{}", json!({"role": "user", "content": "Show the rows."}))?;
    write!(file, r#"{{"role": "tool", "content": ""#)?;
    let megabyte = r"a row of 20 bytes \n".repeat(50_000);
    (0..megabytes).try_for_each(|_| file.write_all(megabyte.as_bytes()))?;
    writeln!(file, "\"}}\n{}", json!({"role": "user", "content": LAST_TURN}))?;
    file.finish()?;
    Ok(())
}

async fn measure_line(megabytes: usize) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let staged = folder.path().join("log.jsonl.zst");
    write_log(&staged, megabytes)?;

    let server = Server::start(&[]).await?;
    let started = Instant::now();
    let importer_peak = server.import(&staged).await?.peak_megabytes;
    let imported = until_found(&server, started).await?;
    let server_peak = settled_peak(server).await?;

    // The file arrives when the server is ready, as above.
    let watched = tempfile::tempdir()?;
    let server =
        Server::start(&["--watch-interval=100ms", "--watch", &watched.path().to_string_lossy()]).await?;
    let started = Instant::now();
    std::fs::rename(&staged, watched.path().join("log.jsonl.zst"))?;
    let found = until_found(&server, started).await?;
    println!(
        "a line of {megabytes} MB: import {imported:.1?}, {importer_peak} MB in the importer and {server_peak} MB \
         in the server; watch {found:.1?}, {} MB",
        settled_peak(server).await?
    );
    Ok(())
}

async fn until_found(server: &Server, started: Instant) -> Result<Duration> {
    let query = json!({"query": "quokka", "method": "keyword"});
    while server.post("/context_search", Caller::LOCAL, &query).await?["hits"][0]["text"] != LAST_TURN {
        ensure!(started.elapsed() < Duration::from_secs(120), "the last turn was not imported");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Ok(started.elapsed())
}

/// The server's peak memory in megabytes, once the background summary and its embeddings are done.
async fn settled_peak(server: Server) -> Result<u64> {
    server.wait_until("local", |status| status["pending_jobs"] == 0).await?;
    server.peak_megabytes()
}

async fn measure_turn(name: &str, text: String) -> Result<()> {
    let server = Server::start(&[]).await?;
    let turns = [json!({"role": "user", "content": text + " quokka"})];
    let search = async || {
        let started = Instant::now();
        let found = server.post("/context_search", Caller::LOCAL, &json!({"query": "quokka"})).await?;
        ensure!(found["hits"][0]["highlights"][0].is_array(), "the turn's last word was not found");
        Ok(started.elapsed())
    };
    let started = Instant::now();
    server.store("local", "s", &turns).await?;
    let stored = started.elapsed();
    let first = search().await?;
    let started = Instant::now();
    server.post("/sessions/s/summary", Caller::LOCAL, &json!({"force": true})).await?;
    let summarized = started.elapsed();
    let later = search().await?;
    println!(
        "a turn of 30 MB of {name}: PUT {stored:.2?}, first search {first:.2?}, summary {summarized:.2?}, \
         later search {later:.2?}; {} MB",
        settled_peak(server).await?
    );
    Ok(())
}
