//! The `search-speed` benchmark: search latency over HTTP on a million turns.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use reqwest::Method;
use rusqlite::Connection;
use serde_json::json;
use tokio::process::Child;

use crate::support::{
    fts5::Fts5,
    large_corpus::LargeCorpus,
    server::{Caller, Server, percentile, recap_command},
};

/// Search latency on a million turns, beside FTS5
///
/// Imports a million turns under one owner, as 10,000 random stretches of 100 turns from LoCoMo and QMSum. It
/// sends every third question of both sets to /summary_search, which also drills, and prints p50 and p99 for
/// `keyword` and `hybrid`.
///
/// Queries are embedded by the real model. The stored vectors are copies of the first few dozen, since
/// embedding them all would take hours.
///
/// The baseline is the bare FTS5 query of search-locomo, on a file and with no HTTP.
///
/// It then times 50 appends of one turn, each with the search that finds it, and compares both percentiles
/// with FTS5's p50. Last, it repeats the searches while another user of the tenant imports the same corpus,
/// and compares them with their times on the idle server. It prints the server's peak memory while loading
/// and while searching.
#[derive(clap::Args)]
pub struct Args {
    /// LoCoMo's JSON list of conversations (snap-research/LoCoMo)
    locomo: PathBuf,
    /// QMSum's meetings as JSON Lines, such as `val.jsonl` (Yale-LILY/QMSum)
    qmsum: PathBuf,
    /// Keep the loaded data in this folder, and use it again if it is there
    #[arg(long)]
    keep: Option<PathBuf>,
}

const APPENDS: usize = 50;

#[derive(Clone, Copy)]
struct Latency {
    p50: Duration,
    p99: Duration,
}

impl Latency {
    fn of(times: &mut [Duration]) -> Self {
        Self { p50: percentile(times, 0.5), p99: percentile(times, 0.99) }
    }
}

fn import(server: &Server, user: &str, file: &Path) -> Result<Child> {
    let mut command = recap_command();
    command.args(["import", "--url", &server.url, "--user", user]).arg(file);
    Ok(command.stdout(std::process::Stdio::null()).spawn()?)
}

/// Stores and summarizes the corpus, and says what memory that took.
async fn load(data: &Path, corpus: &Path) -> Result<u64> {
    let mut server = Server::on(data, &[]).await?;
    ensure!(import(&server, Caller::LOCAL.user, corpus)?.wait().await?.success(), "the import failed");
    let database = Connection::open(data.join("summarization.db"))?;
    let unfinished = "SELECT EXISTS (SELECT 1 FROM jobs WHERE kind = 'summary') OR (SELECT COUNT(*) FROM node_vectors) < 50";
    while database.query_row(unfinished, [], |row| row.get(0))? {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    server.post("/summary_search", Caller::LOCAL, &json!({"query": "quokka"})).await?;
    let peak = server.peak_megabytes()?;
    server.process.kill().await?;
    // Embedding all would take hours. Each node gets a copy of one that is done, root for root and
    // topic for topic, so that the sizes and the cosines are real.
    database.execute_batch(
        "CREATE TEMP TABLE done AS SELECT ROW_NUMBER() OVER (PARTITION BY node = 0) - 1 AS n, node = 0 AS is_root, \
           COUNT(*) OVER (PARTITION BY node = 0) AS alike, v.model, vectors, \
           (SELECT json_group_array(value - span_start) FROM json_each(turns)) AS turns \
           FROM node_vectors v JOIN summary_nodes USING (item_key, node); \
         CREATE INDEX done_by_n ON done (is_root, n); \
         INSERT OR REPLACE INTO node_vectors SELECT item_key, node, done.model, revision, \
           (SELECT json_group_array(value + span_start) FROM json_each(turns)), vectors, X'' FROM summary_nodes s CROSS JOIN done \
           WHERE is_root = (node = 0) AND n = s.rowid % (SELECT alike FROM done WHERE is_root = (node = 0)); \
         UPDATE summary_items SET vectors_version = tree_version; DELETE FROM jobs",
    )?;
    Ok(peak)
}

async fn time(server: &Server, method: &str, queries: &[&String]) -> Result<Latency> {
    let mut times = Vec::new();
    for query in queries {
        let body = json!({"query": query, "method": method}).to_string();
        let started = Instant::now();
        let answer = server.send(Method::POST, "/summary_search", Caller::LOCAL, body).await?;
        times.push(started.elapsed());
        ensure!(answer.contains(r#""warnings":[]"#) && answer.contains("message_index"), "{answer}");
    }
    Ok(Latency::of(&mut times))
}

async fn append_and_find(server: &Server) -> Result<Latency> {
    let mut times = Vec::new();
    for _ in 0..APPENDS {
        let word = format!("quokka{}", fastrand::u32(..));
        let turns = json!({"turns": [{"role": "user", "content": word}]});
        let started = Instant::now();
        server.post("/sessions/0/turns", Caller::LOCAL, &turns).await?;
        let found = server.post("/summary_search", Caller::LOCAL, &json!({"query": word})).await?;
        times.push(started.elapsed());
        ensure!(found["drilled"]["0"]["hits"][0]["text"] == word, "{found}");
    }
    Ok(Latency::of(&mut times))
}

pub async fn run(Args { locomo, qmsum, keep }: Args) -> Result<()> {
    let corpus = LargeCorpus::read(&locomo, &qmsum)?;
    let sessions = corpus.sessions();
    let queries = corpus.queries();

    let scratch = tempfile::tempdir()?;
    let data = keep.as_deref().unwrap_or(scratch.path());
    let corpus = data.join("corpus.jsonl");
    if !corpus.exists() {
        std::fs::create_dir_all(data)?;
        let mut file = std::io::BufWriter::new(std::fs::File::create(&corpus)?);
        for (at, turns) in sessions.iter().enumerate() {
            writeln!(file, "{}", json!({"session_id": at.to_string(), "turns": turns}))?;
        }
        file.flush()?;
        println!("peak memory while loading: {} MB", load(data, &corpus).await?);
    }
    let baseline = Fts5::over(Some(&data.join("fts5.db")), sessions.iter().copied())?;
    let mut times = Vec::new();
    for query in &queries {
        let started = Instant::now();
        baseline.search(query)?;
        times.push(started.elapsed());
    }
    let fts5 = Latency::of(&mut times);
    println!("FTS5: p50 {:.1?}, p99 {:.1?}, over {} queries", fts5.p50, fts5.p99, queries.len());
    let report = |name: &str, ours: Latency, (over, relation): (Latency, &str)| {
        let p50 = over.p50.div_duration_f64(ours.p50);
        let p99 = over.p99.div_duration_f64(ours.p99);
        println!(
            "{name}: p50 {:.1?}, p99 {:.1?}; {p50:.2} × and {p99:.2} × as fast as {relation}",
            ours.p50, ours.p99
        );
    };

    let server = Server::on(data, &[]).await?;
    // The first search opens the index.
    time(&server, "hybrid", &queries[..10]).await?;
    let mut idle = Vec::new();
    for method in ["keyword", "hybrid"] {
        let times = time(&server, method, &queries).await?;
        report(method, times, (fts5, "FTS5"));
        idle.push((method, times));
    }
    report(
        "append and find",
        append_and_find(&server).await?,
        (Latency { p99: fts5.p50, ..fts5 }, "FTS5's p50"),
    );
    let mut importer = import(&server, &format!("other-{}", fastrand::u32(..)), &corpus)?;
    tokio::time::sleep(Duration::from_secs(3)).await;
    for (method, idle) in idle {
        report(
            &format!("{method} during an import"),
            time(&server, method, &queries).await?,
            (idle, "when idle"),
        );
    }
    ensure!(importer.try_wait()?.is_none(), "the import ended before the searches did");
    println!("peak memory while searching: {} MB", server.peak_megabytes()?);
    Ok(())
}
