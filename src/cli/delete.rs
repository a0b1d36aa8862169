//! `recap delete`: deleting sessions by id, by project or all at once.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use clap::{ArgGroup, Args};
use reqwest::Method;
use serde_json::Value;

use super::{
    client::{Client, Connection, Needs},
    project::Project,
    terminal::{ask, entries, line, printable},
};
use crate::{error::Code, model::REPOSITORY, repository::Repository, text::counted};

/// How many of the sessions are listed before asking.
const MAX_NAMED: usize = 10;

#[derive(Args, Debug)]
#[command(group = ArgGroup::new("which").args(["sessions", "project", "all"]).required(true))]
pub struct Delete {
    /// Session ids, or unique prefixes of them. Their subagents are deleted too
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,

    /// Delete all sessions in this repository: its name, or a path in it such as .
    #[arg(long, value_name = "PATH|NAME", value_parser = Project::parse)]
    project: Option<Project>,

    /// Delete everything that you have stored
    #[arg(long)]
    all: bool,

    /// Do not ask first
    #[arg(long, short)]
    yes: bool,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

pub(super) async fn run(Delete { sessions, project, all, yes, connection }: Delete) -> anyhow::Result<()> {
    let client = Client::connect(connection, Needs::Nothing).await?;
    let outcome = async {
        match project {
            _ if all => delete_all(&client, yes).await,
            Some(project) => delete(&client, &sessions_of_project(&client, project).await?, yes).await,
            None => delete(&client, &sessions_with_ids(&client, &sessions).await?, yes).await,
        }
    };
    let outcome = outcome.await;
    // Closing also takes the deleted text off the disk.
    client.close().await;
    outcome
}

fn confirm(what: &str, yes: bool) -> anyhow::Result<()> {
    ensure!(yes || ask(&format!("Delete {what}? It cannot be undone."), false)?, "nothing was deleted");
    Ok(())
}

async fn delete_all(client: &Client, yes: bool) -> anyhow::Result<()> {
    let status = client.status().await?;
    let what = counted(status["sessions"].as_u64().unwrap_or(0) as usize, "session", "sessions");
    confirm(&format!("all {what}, with every memory and run"), yes)?;
    let user = status["user_id"].as_str().context("the service does not say whose data this is")?;
    client.send(client.request(Method::DELETE, &["users", user])).await?;
    println!("Deleted {what}.");
    Ok(())
}

async fn delete(client: &Client, sessions: &[Value], yes: bool) -> anyhow::Result<()> {
    let subagents =
        sessions.iter().filter_map(|session| session["subagent_count"].as_u64()).sum::<u64>() as usize;
    let mut what = counted(sessions.len() + subagents, "session", "sessions");
    if subagents > 0 {
        what += &format!(", {} among them", counted(subagents, "subagent", "subagents"));
    }
    for session in sessions.iter().take(if yes { 0 } else { MAX_NAMED }) {
        eprintln!("{}  {}", line(&session["session_id"]), line(&session["title"]));
    }
    confirm(&what, yes)?;
    for id in sessions.iter().filter_map(|session| session["session_id"].as_str()) {
        match client.send(client.request(Method::DELETE, &["sessions", id])).await {
            Err(gone) if gone.code == Code::NotFound => {}
            deleted => drop(deleted?),
        }
    }
    println!("Deleted {what}.");
    Ok(())
}

/// The sessions with these ids or prefixes, each once. A subagent is left out if its parent is among them.
async fn sessions_with_ids(client: &Client, typed: &[String]) -> anyhow::Result<Vec<Value>> {
    let mut sessions = Vec::new();
    for typed in typed {
        ensure!(!typed.trim().is_empty(), "a session's id is empty");
        let session = client.session(typed).await?;
        sessions.extend((!sessions.contains(&session)).then_some(session));
    }
    let ids: Vec<_> = sessions.iter().map(|session| session["session_id"].clone()).collect();
    sessions.retain(|it| {
        it["metadata"]["subagent"].is_null() || !ids.contains(&it["metadata"]["parent_session_id"])
    });
    Ok(sessions)
}

async fn sessions_of_project(client: &Client, project: Project) -> anyhow::Result<Vec<Value>> {
    // Unlike elsewhere, a folder without sessions does not stand for one above it.
    let (key, value) = match project {
        Project::Name(name) => ("metadata.project", name),
        Project::Folder(folder) => ("metadata.repository", Repository::find(&folder).path),
    };
    let mut sessions = Vec::new();
    let mut cursor = None;
    loop {
        let query = [
            (key, Some(&*value)),
            ("subagents", Some("false")),
            ("limit", Some("1000")),
            ("cursor", cursor.as_deref()),
        ];
        let page = client.send(client.request(Method::GET, &["sessions"]).query(&query)).await?;
        sessions.extend_from_slice(entries(&page["sessions"]));
        cursor = page["next_cursor"].as_str().map(String::from);
        if cursor.is_none() {
            break;
        }
    }
    let repository =
        |session: &Value| session["metadata"][REPOSITORY].as_str().map_or("none".into(), printable);
    match Vec::from_iter(sessions.iter().map(repository).collect::<BTreeSet<_>>()) {
        none if none.is_empty() => bail!("no session belongs to {value}; `recap list` shows the projects"),
        several if several.len() > 1 => {
            bail!("`{value}` fits several repositories, so give the path of one: {}", several.join(", "))
        }
        _ => Ok(sessions),
    }
}
