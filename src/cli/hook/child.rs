//! The process that stores a hook's log. It outlives the hook, so that the agent need not wait for it.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::Context;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    time::timeout,
};

use super::{REMINDER_TOKENS, last_failure};
use crate::{
    cli::{
        client::{Client, Connection, Needs},
        import::appended::{self, Appended},
        summarizer,
    },
    error::{Code, Error},
    runtime::data_folder::DataFolder,
    store::Lane,
};

/// How often to try to store a log. A service may stop between two requests, and the next try then finds its
/// successor, or the data folder.
const MAX_TRIES: usize = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long to wait for an earlier hook's child. Going on without it costs time, but is safe.
const MAX_LOCK_WAIT: Duration = Duration::from_secs(60);
/// Each time a log grows past a multiple of this, its reminder is brought up to date.
const REMINDER_STEP_BYTES: usize = 1 << 20;

/// The one line of JSON that the child prints.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Stored,
    /// A failure, with a message for the user.
    Failed(String),
}

/// The hook's handle on its child.
pub(super) struct Child {
    log: PathBuf,
    process: std::io::Result<tokio::process::Child>,
}

impl Child {
    pub fn spawn(log: &Path) -> Self {
        let process = std::env::current_exe().and_then(|program| {
            let mut command = Command::new(program);
            let mut flag = std::ffi::OsString::from("--store-log=");
            flag.push(log);
            command.arg("hook").arg(flag).args(std::env::args_os().skip(2));
            #[cfg(unix)]
            command.process_group(0);
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
        });
        Self { log: log.to_owned(), process }
    }

    /// Waits until the log is stored and summarized. An error is a message for the user.
    pub async fn outcome(self) -> Result<(), String> {
        let read = async {
            let mut process = self.process.context("cannot start a process")?;
            let output = process.stdout.take().context("the process has no output")?;
            let line = BufReader::new(output).lines().next_line().await?;
            match line.and_then(|line| serde_json::from_str(&line).ok()) {
                Some(outcome) => Ok(outcome),
                None => anyhow::bail!("the process ended early ({})", process.wait().await?),
            }
        };
        match read.await {
            Ok(Outcome::Stored) => Ok(()),
            Ok(Outcome::Failed(failure)) => Err(failure),
            Err(error) => Err(describe(&self.log, &error)),
        }
    }
}

fn describe(log: &Path, error: &anyhow::Error) -> String {
    format!("could not store {}: {error:#}", log.display())
}

/// The child's work. With no service it also runs the stored sessions' jobs, but no others, and
/// leaves the index to the next search: opening that costs what the archive has grown to.
pub(super) async fn run(log: &Path, connection: Connection) -> anyhow::Result<()> {
    let report = |failure: Option<String>| {
        // The hook may have exited, so the failure is saved. A hook that is still waiting clears it.
        failure.iter().for_each(|failure| last_failure::save(&connection.store, failure));
        let outcome = serde_json::json!(failure.map_or(Outcome::Stored, Outcome::Failed));
        let _ = writeln!(std::io::stdout(), "{outcome}");
    };
    let folder = connection.store.data_path().map(DataFolder);
    let lock = match &folder {
        Ok(folder) => timeout(MAX_LOCK_WAIT, folder.lock_log(&appended::key_of(log))).await.ok(),
        Err(_) => None,
    };
    let (client, appended) = match store(log, &connection).await {
        Ok(stored) => stored,
        Err(error) => {
            report(Some(describe(log, &error)));
            return Ok(());
        }
    };
    let summarized = run_jobs(&client, &appended, Lane::Extractive).await;
    report(appended.problem.clone());
    drop(lock);

    let started = summarizer::start(&client).await;
    let prepared = prepare_reminder(&client, &appended).await;
    let embedded = run_jobs(&client, &appended, Lane::Embedder).await;
    client.close().await;
    summarized.and(started).and(prepared).and(embedded)
}

async fn store(log: &Path, connection: &Connection) -> anyhow::Result<(Client, Appended)> {
    let is_transient = |error: &anyhow::Error| {
        error
            .downcast_ref::<Error>()
            .is_some_and(|it| matches!(it.code, Code::Internal | Code::StoreUnavailable))
    };
    let mut tries_left = MAX_TRIES;
    loop {
        let attempt = async {
            appended::store(log, Client::connect(connection.clone(), Needs::QuickAnswer).await?).await
        };
        tries_left -= 1;
        match attempt.await {
            Err(error) if tries_left > 0 && is_transient(&error) => tokio::time::sleep(RETRY_PAUSE).await,
            outcome => return outcome,
        }
    }
}

/// Runs the stored sessions' jobs in `lane`, unless there is a service, which runs its jobs itself.
async fn run_jobs(client: &Client, appended: &Appended, lane: Lane) -> anyhow::Result<()> {
    let Some(local) = client.local.as_ref().filter(|_| !appended.sessions.is_empty()) else { return Ok(()) };
    let embedder = &local.app.search.embedder;
    if lane == Lane::Embedder && (embedder.load(true).await.is_err() || embedder.check().is_err()) {
        return Ok(());
    }
    let owner = client.owner(local).await?;
    for session in &appended.sessions {
        local.app.worker.run_item(&owner, &session.item(), lane).await?;
    }
    Ok(())
}

/// Requests the session's reminder ahead of need. The service keeps that work, so the hook after a compaction
/// has only the last turns to add.
async fn prepare_reminder(client: &Client, appended: &Appended) -> anyhow::Result<()> {
    let Some(growth) = &appended.growth else { return Ok(()) };
    if growth.bytes_before / REMINDER_STEP_BYTES != growth.bytes / REMINDER_STEP_BYTES {
        let query = [("session_id", growth.session.as_str()), ("max_tokens", REMINDER_TOKENS)];
        client.send(client.request(Method::GET, &["briefing"]).query(&query)).await?;
    }
    Ok(())
}
