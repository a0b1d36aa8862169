//! `recap brief`: printing a briefing on recent sessions, or on one.

use std::io::Write;

use clap::Args;
use reqwest::Method;

use super::{
    client::{Client, Connection, Needs},
    filter,
    project::Project,
    terminal::block,
};

#[derive(Args, Debug)]
pub struct Brief {
    /// Summarize this one session, as a compaction would, instead of the recent sessions
    #[arg(conflicts_with_all = ["project", "since"])]
    session: Option<String>,

    /// Only sessions in this repository: its name, or a path in it such as .
    #[arg(long, value_name = "PATH|NAME", value_parser = Project::parse)]
    project: Option<Project>,

    /// Only from this time on: 2026-03-01, 7d, 12h, yesterday, monday, "last week"
    #[arg(long, value_name = "TIME")]
    since: Option<String>,

    /// Maximum length of the output, in tokens
    #[arg(long, default_value = "1000", value_name = "N")]
    max_tokens: usize,

    /// Print the JSON response of /briefing
    #[arg(long)]
    json: bool,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

pub(super) async fn run(brief: Brief) -> anyhow::Result<()> {
    let client = Client::connect(brief.connection, Needs::Nothing).await?;
    let session = match brief.session {
        Some(typed) => Some(client.complete_id(&typed).await?.id),
        None => None,
    };
    let parameters = [
        ("session_id", session),
        ("since", brief.since.as_deref().map(filter::since)),
        ("max_tokens", Some(brief.max_tokens.to_string())),
    ];
    let mut request = client.request(Method::GET, &["briefing"]).query(&parameters);
    if let Some(project) = brief.project {
        request = request.query(&[project.parameter(&client).await?]);
    }
    let briefing = client.send(request).await?;
    if brief.json {
        return Ok(writeln!(anstream::stdout(), "{briefing}")?);
    } else if briefing["text"] == "" {
        eprintln!("There is no such session. `recap list` shows what there is.");
    }
    Ok(write!(anstream::stdout(), "{}", block(&briefing["text"], ""))?)
}
