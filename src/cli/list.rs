//! `recap list`.

use std::io::Write;

use clap::Args;
use reqwest::Method;
use serde_json::Value;

use super::{
    client::{Client, Connection, Needs},
    filter::Filter,
    terminal::{ASIDE, day, entries, line, printable},
};
use crate::{model::SUBAGENT, text::clip};

const LONGEST_PROJECT: usize = 24;
const LONGEST_TITLE: usize = 64;

#[derive(Args, Debug)]
pub struct List {
    /// How many sessions, at most 1000
    #[arg(short = 'n', long, default_value = "30", value_name = "N")]
    limit: usize,

    #[command(flatten)]
    filter: Filter,

    /// Only sessions that ended so
    #[arg(long, value_parser = crate::facts::EndState::ALL.map(crate::facts::EndState::as_str))]
    ending: Option<String>,

    /// Print the answer of /sessions
    #[arg(long)]
    json: bool,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

pub(super) async fn run(List { limit, filter, ending, json, connection }: List) -> anyhow::Result<()> {
    let (client, status) = Client::connect(connection, Needs::Nothing).await?;
    let request = client.request(Method::GET, &["sessions"]).query(&filter.parameters(&client).await?);
    let listed =
        client.send(request.query(&[("limit", Some(limit.to_string())), ("ending", ending)])).await?;
    let (sessions, mut out) = (entries(&listed["sessions"]), anstream::stdout());
    if json {
        return Ok(writeln!(out, "{listed}")?);
    }
    let ids = short_ids(&client, sessions, "session_id").await?;
    let rows: Vec<_> = sessions.iter().zip(ids).map(|(session, id)| row(session, id)).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let [ids, projects, titles] = [0, 2, 3].map(width);
    for [id, day, project, title, ending] in &rows {
        writeln!(
            out,
            "{id:ids$}  {ASIDE}{day}  {project:projects$}{ASIDE:#}  {title:titles$}  {ASIDE}{ending}{ASIDE:#}"
        )?;
    }
    if status["sessions"] == 0 {
        eprintln!("There are no sessions yet. `recap import` adds some.");
    } else if rows.is_empty() {
        eprintln!("None of the {} sessions passes these filters.", status["sessions"]);
    } else if !listed["next_cursor"].is_null() {
        eprintln!("These are the newest {limit}; -n gives more, and --until earlier ones.");
    }
    Ok(())
}

fn row(session: &Value, id: String) -> [String; 5] {
    let metadata = &session["metadata"];
    let title = session["title"].as_str().map_or("Not summarized yet".into(), printable);
    let title = if metadata[SUBAGENT].is_null() { title } else { format!("↳ {title}") };
    let project = metadata["project"].as_str().map_or("-".into(), printable);
    let [project, title] =
        [(project, LONGEST_PROJECT), (title, LONGEST_TITLE)].map(|(text, most)| clip(&text, most).into());
    [id, day(&session["ended_at"]), project, title, line(&session["ending"])]
}

/// Of each entry's `field`, ready to print.
pub(super) async fn short_ids(
    client: &Client,
    entries: &[Value],
    field: &str,
) -> anyhow::Result<Vec<String>> {
    let mut ids = Vec::new();
    for entry in entries {
        let [_, short] = client.complete(entry[field].as_str().unwrap_or_default()).await?;
        ids.push(printable(&short));
    }
    Ok(ids)
}
