//! `recap resume`: printing the shell command that reopens a session, or hands it over to another agent.

use std::io::Write;

use anyhow::{Context, ensure};
use clap::Args;
use reqwest::Method;
use serde_json::Value;

use super::{
    agents::Agent,
    client::{Client, Connection, Needs},
    terminal::{printable, quoted},
};
use crate::{
    model::{ORIGIN, PARENT_SESSION, SUBAGENT},
    repository,
};

/// The command that reopens a session, by the session's `source`.
const COMMANDS: [(&str, &str); 8] = [
    ("claude-code", "claude --resume"),
    ("codex", "codex resume"),
    ("copilot-cli", "copilot --resume"),
    ("cursor", "cursor-agent --resume"),
    ("gemini-cli", "gemini --resume"),
    ("opencode", "opencode --session"),
    ("pi", "pi --session"),
    ("qwen-code", "qwen --resume"),
];
/// The size of the summary in a hand-over: about a screen and a half to paste.
const HAND_OVER_TOKENS: &str = "2000";

#[derive(Args, Debug)]
pub struct Resume {
    /// A session's id, or a unique prefix of it
    session: String,

    /// Continue in a new session of this agent, from a summary of up to 2,000 tokens
    #[arg(long = "in", value_name = "AGENT", ignore_case = true)]
    agent: Option<Agent>,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

pub(super) async fn run(Resume { session, agent, connection }: Resume) -> anyhow::Result<()> {
    let client = Client::connect(connection, Needs::Nothing).await?;
    let mut entry = client.session(&session).await?;
    let command = match agent {
        Some(agent) => format!("{} {}", agent.program(), quoted(&hand_over(&client, &entry).await?)),
        None => {
            let command = reopen(&entry)?;
            if let Some(parent) = parent(&entry) {
                eprintln!("That is a subagent's session, so this reopens its parent.");
                entry = client.session(parent).await.unwrap_or(entry);
            }
            command
        }
    };
    let folder = entry["metadata"]["cwd"].as_str().filter(|folder| repository::is_absolute(folder));
    let folder = folder.map(|folder| format!("cd {} && ", quoted(&printable(folder)))).unwrap_or_default();
    Ok(writeln!(anstream::stdout(), "{folder}{command}")?)
}

fn parent(entry: &Value) -> Option<&str> {
    entry["metadata"][SUBAGENT].as_str().and(entry["metadata"][PARENT_SESSION].as_str())
}

fn reopen(entry: &Value) -> anyhow::Result<String> {
    let id = entry["session_id"].as_str().unwrap_or_default();
    let metadata = |key| entry["metadata"][key].as_str();
    let (_, command) = COMMANDS.iter().find(|(source, _)| metadata("source") == Some(source)).with_context(|| {
        format!("`{id}` is not from an agent that can reopen it; --in carries it on in one, and `recap show` prints it")
    })?;
    // A second conversation under one id was stored with its file's `origin` added.
    let own = metadata(ORIGIN).and_then(|origin| id.strip_suffix(origin)?.strip_suffix('-')).unwrap_or(id);
    // The proxy names a subagent after the session that has it, so a nested one's parent begins so.
    let id = parent(entry)
        .map_or(own, |parent| parent.split_once("-agent-").map_or(parent, |(session, _)| session));
    ensure!(!id.starts_with('-'), "the id `{id}` would be read as a flag");
    Ok(format!("{command} {}", quoted(&printable(id))))
}

/// The first prompt of the new session.
async fn hand_over(client: &Client, entry: &Value) -> anyhow::Result<String> {
    let id = entry["session_id"].as_str().unwrap_or_default();
    let query = [("session_id", id), ("max_tokens", HAND_OVER_TOKENS)];
    let summary = client.send(client.request(Method::GET, &["briefing"]).query(&query)).await?;
    let prompt = format!(
        "Carry on the work of an earlier session. Check what state the files are in, and go on with what is open.\n\
         Below is recap's record of that session, {id}. Each #N is a turn, which recap's session_expand tool or \
         `recap show {} --turn N` gives whole.\n\n{}",
        quoted(id),
        summary["text"].as_str().unwrap_or_default()
    );
    // Claude Code would send along any file that the record names as `@path`.
    let escape_mention =
        |word: &str| if word.starts_with('@') { format!("\\{word}") } else { word.to_owned() };
    let line = |line| {
        printable(line)
            .split_inclusive(|c: char| !c.is_ascii_graphic())
            .map(escape_mention)
            .collect::<String>()
    };
    Ok(prompt.lines().map(line).collect::<Vec<_>>().join("\n"))
}
