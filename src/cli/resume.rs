//! `recap resume`.

use std::io::Write;

use anyhow::{Context, bail, ensure};
use clap::Args;
use reqwest::Method;

use super::{
    client::{Client, Connection, Needs},
    terminal::{printable, quoted},
};
use crate::{error::Code, model::SUBAGENT};

/// By `source`.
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

#[derive(Args, Debug)]
pub struct Resume {
    /// A session's id, or its beginning
    session: String,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

pub(super) async fn run(Resume { session, connection }: Resume) -> anyhow::Result<()> {
    let (client, _) = Client::connect(connection, Needs::Nothing).await?;
    let [id, _] = client.complete(&session).await?;
    let entry = match client.send(client.request(Method::GET, &["sessions", &id])).await {
        Err(error) if error.code == Code::NotFound => {
            bail!("there is no session `{id}`; `recap list` shows them")
        }
        entry => entry?,
    };
    let about = |key: &str| entry["metadata"][key].as_str();
    let (_, command) = COMMANDS
        .iter()
        .find(|(source, _)| about("source") == Some(source))
        .with_context(|| format!("`{id}` is not from an agent that can reopen it; `recap show` prints it"))?;
    let parent = about(SUBAGENT).and(about("parent_session_id"));
    if parent.is_some() {
        eprintln!("That is a subagent's session, so this reopens its parent.");
    }
    // A second conversation under one id was stored with its file's `origin` added.
    let own = about("origin").and_then(|origin| id.strip_suffix(origin)?.strip_suffix('-')).unwrap_or(&id);
    // The proxy names a subagent after the session that has it, so a nested one's parent begins so.
    let id = parent.map_or(own, |parent| parent.split_once("-agent-").map_or(parent, |(session, _)| session));
    ensure!(!id.starts_with('-'), "the id `{id}` would be read as a flag");
    let folder = about("cwd").map(|folder| format!("cd {} && ", quoted(folder))).unwrap_or_default();
    Ok(writeln!(anstream::stdout(), "{}", printable(&format!("{folder}{command} {}", quoted(id))))?)
}
