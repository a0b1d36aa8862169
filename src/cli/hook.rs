//! `recap hook`, for Claude Code and Codex. Whatever goes wrong, the agent goes on, and soon.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, bail};
use clap::Args;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::Command,
    time::timeout,
};

use super::client::{Client, Connection, Needs};
use crate::{import::formats::project_of, text::clip};

const PATIENCE: Duration = Duration::from_secs(4);
const IMPORT_PATIENCE: Duration = Duration::from_secs(2);
/// Codex gives this hook a second.
const PATIENCE_AT_THE_END: Duration = Duration::from_millis(700);
const LARGEST_INPUT: u64 = 16 << 20;
/// Past about 2,500 tokens or 10,000 characters, the agents show their model only a preview.
const BRIEFING_TOKENS: &str = "1000";
const REMINDER_TOKENS: &str = "1500";
const LONGEST_CONTEXT: usize = 9000;

#[derive(Args, Debug)]
pub struct Hook {
    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

#[derive(Deserialize)]
struct Event {
    hook_event_name: String,
    session_id: Option<String>,
    transcript_path: Option<PathBuf>,
    cwd: Option<String>,
    /// Why a session starts.
    source: Option<String>,
}

pub(super) async fn run(Hook { connection }: Hook) -> anyhow::Result<()> {
    timeout(PATIENCE, answer(connection)).await.context("the hook gave up, so as not to hold up the agent")?
}

async fn answer(connection: Connection) -> anyhow::Result<()> {
    let mut input = Vec::new();
    tokio::io::stdin().take(LARGEST_INPUT).read_to_end(&mut input).await?;
    let (input, ..) = encoding_rs::UTF_8.decode(&input);
    let event: Event = serde_json::from_str(&input).context("standard input is not a hook's JSON")?;
    let patience = if event.hook_event_name == "SessionEnd" { PATIENCE_AT_THE_END } else { IMPORT_PATIENCE };
    // A new session has no log yet.
    let imported =
        match event.transcript_path.as_ref().filter(|log| log.metadata().is_ok_and(|it| it.len() > 0)) {
            Some(log) => timeout(patience, import(log)).await.unwrap_or(Ok(())),
            None => Ok(()),
        };
    if event.hook_event_name == "SessionStart"
        && let Some(context) = context(connection, &event).await?
    {
        let context = clip(&context, LONGEST_CONTEXT);
        let output =
            json!({"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": context}});
        writeln!(std::io::stdout(), "{output}")?;
    }
    imported
}

/// Returns when the log is stored and summarized. Its process goes on to index it, also if nobody waits.
async fn import(log: &Path) -> anyhow::Result<()> {
    let subagents = Some(log.with_extension("").join("subagents")).filter(|folder| folder.is_dir());
    let mut command = Command::new(std::env::current_exe()?);
    // The hook's own flags are those of the connection.
    command
        .args(["import", "--skip-deleted"])
        .args(std::env::args_os().skip(2))
        .arg("--")
        .arg(log)
        .args(subagents);
    #[cfg(unix)]
    command.process_group(0);
    let mut import = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let said =
        BufReader::new(import.stdout.take().context("the import has no output")?).lines().next_line().await?;
    if said.is_none() {
        bail!(
            "the import failed: {}",
            String::from_utf8_lossy(&import.wait_with_output().await?.stderr).trim()
        );
    }
    Ok(())
}

/// Worded as a record: an agent may take orders from a hook for an injection.
async fn context(connection: Connection, event: &Event) -> anyhow::Result<Option<String>> {
    let project = event.cwd.as_deref().and_then(project_of);
    let (lead, parameters) = match (event.source.as_deref(), event.session_id.as_deref(), project) {
        (Some("compact"), Some(session), _) => (
            format!(
                "recap's record of this session ({session}) up to the compaction. Its turns are kept whole."
            ),
            [("session_id", session), ("max_tokens", REMINDER_TOKENS)],
        ),
        (.., Some(project)) => (
            format!(
                "recap's record of recent sessions in {project}, newest first. `recap show ID` prints more of one."
            ),
            [("metadata.project", project), ("max_tokens", BRIEFING_TOKENS)],
        ),
        _ => return Ok(None),
    };
    let (client, _) = Client::connect(connection, Needs::Nothing).await?;
    let briefing = client.send(client.request(Method::GET, &["briefing"]).query(&parameters)).await?;
    Ok(briefing["text"].as_str().filter(|text| !text.is_empty()).map(|text| format!("{lead}\n\n{text}")))
}
