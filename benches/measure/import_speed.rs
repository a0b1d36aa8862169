//! The `import-speed` benchmark: the time from 300 MB of logs to a search that finds their last turn.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use regex::{Captures, Regex};
use serde_json::json;
use tokio::process::Command;

use crate::support::server::{Caller, ImportOutcome, Server};

/// Importing 300 MB of logs, beside jq
///
/// Writes 300 MB of copies of the logs, each with ids of its own. It times `recap import` into a service,
/// until a keyword search finds the last file's turn, and prints the peak memory of the server and of the
/// importer.
///
/// The baseline is `jq -c .` over the same files, so jq must be installed.
#[derive(clap::Args)]
pub struct Args {
    /// Claude Code or Codex logs, not compressed
    #[arg(required = true)]
    logs: Vec<PathBuf>,
}

const CORPUS_BYTES: usize = 300_000_000;

/// Copies of `logs`, each with ids of its own.
fn write_corpus(logs: &[PathBuf], folder: &Path) -> Result<(Vec<PathBuf>, usize)> {
    let uuid = Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-)")?;
    let logs = logs.iter().map(std::fs::read_to_string).collect::<Result<Vec<_>, _>>()?;
    let mut files = Vec::new();
    let mut bytes = 0;
    for (at, log) in logs.iter().cycle().enumerate() {
        let mut copy = uuid.replace_all(log, |id: &Captures| format!("{at:08x}{}", &id[1])).into_owned();
        if bytes >= CORPUS_BYTES {
            copy = json!({"role": "user", "content": "The very last turn mentions a quokka."}).to_string();
        }
        files.push(folder.join(format!("{at:06}.jsonl")));
        std::fs::write(&files[at], &copy)?;
        if bytes >= CORPUS_BYTES {
            break;
        }
        bytes += copy.len();
    }
    Ok((files, bytes))
}

pub async fn run(Args { logs }: Args) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (files, bytes) = write_corpus(&logs, folder.path())?;
    let started = Instant::now();
    let mut jq = Command::new("jq");
    ensure!(jq.args(["-c", "."]).args(&files).stdout(Stdio::null()).status().await.context("jq")?.success());
    let baseline = started.elapsed();

    let server = Server::start(&[]).await?;
    let started = Instant::now();
    let ImportOutcome { succeeded, peak_megabytes: importer_peak } = server.import(folder.path()).await?;
    ensure!(succeeded, "the import failed");
    let stored = started.elapsed();
    let query = json!({"query": "quokka", "method": "keyword"});
    let found = server.post("/context_search", Caller::LOCAL, &query).await?;
    let elapsed = started.elapsed();
    ensure!(found["hits"][0]["text"] == "The very last turn mentions a quokka.", "{found}");
    println!(
        "{} MB in {} files: jq {baseline:.1?}; stored after {stored:.1?}, found after {elapsed:.1?}, {:.2} × jq; \
         peak memory {} MB in the server and {importer_peak} MB in the importer",
        bytes / 1_000_000,
        files.len(),
        elapsed.div_duration_f64(baseline),
        server.peak_megabytes()?,
    );
    Ok(())
}
