//! `recap list`: printing the newest sessions as a table.

use std::io::Write;

use clap::Args;
use reqwest::Method;
use serde_json::Value;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::{
    client::{Client, Connection, Needs},
    filter::ListFilter,
    terminal::{ASIDE, day, entries, line, printable},
};
use crate::{model::SUBAGENT, text::counted};

const PROJECT_COLUMNS: usize = 24;
const TITLE_COLUMNS: usize = 64;

#[derive(Args, Debug)]
pub struct List {
    /// Number of sessions to print, at most 1000
    #[arg(short = 'n', long, default_value = "30", value_name = "N")]
    limit: usize,

    #[command(flatten)]
    filter: ListFilter,

    /// List each subagent on its own line
    #[arg(long)]
    subagents: bool,

    /// Print the JSON response of /sessions
    #[arg(long)]
    json: bool,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

pub(super) async fn run(List { limit, filter, subagents, json, connection }: List) -> anyhow::Result<()> {
    let client = Client::connect(connection, Needs::Nothing).await?;
    let request = client.request(Method::GET, &["sessions"]).query(&filter.parameters(&client).await?);
    let listed = client
        .send(request.query(&[("limit", limit.to_string()), ("subagents", subagents.to_string())]))
        .await?;
    let sessions = entries(&listed["sessions"]);
    let mut out = anstream::stdout();
    if json {
        return Ok(writeln!(out, "{listed}")?);
    }
    let ids = short_ids(&client, sessions, "session_id").await?;
    let rows: Vec<_> = sessions.iter().zip(ids).map(|(session, id)| row(session, id, subagents)).collect();
    let widths =
        [0, 1, 2, 3].map(|column| rows.iter().map(|row| row.aligned[column].width()).max().unwrap_or(0));
    for row in &rows {
        let [id, day, project, title] = [0, 1, 2, 3]
            .map(|at| row.aligned[at].clone() + &" ".repeat(widths[at] - row.aligned[at].width()));
        writeln!(out, "{id}  {ASIDE}{day}  {project}{ASIDE:#}  {title}  {ASIDE}{}{ASIDE:#}", row.ending)?;
    }
    if rows.is_empty() {
        match client.status().await?["sessions"].as_u64().unwrap_or(0) {
            0 => eprintln!("There are no sessions yet. `recap import` adds some."),
            1 => eprintln!("The only session does not pass these filters."),
            all => eprintln!("None of the {all} sessions passes these filters."),
        }
    } else if !listed["next_cursor"].is_null() {
        eprintln!("These are the newest {limit}; -n gives more, and --until earlier ones.");
    }
    Ok(())
}

/// One session's line.
struct Row {
    /// The id, day, project and title, which are padded to line up.
    aligned: [String; 4],
    ending: String,
}

fn row(session: &Value, id: String, lists_subagents: bool) -> Row {
    let metadata = &session["metadata"];
    let title = session["title"].as_str().map_or("Not summarized yet".into(), printable);
    let title = if metadata[SUBAGENT].is_null() { title } else { format!("↳ {title}") };
    let project = metadata["project"].as_str().map_or("-".into(), printable);
    let folded = session["subagent_count"].as_u64().filter(|count| *count > 0 && !lists_subagents);
    let folded = folded.map(|count| format!(", {}", counted(count as usize, "subagent", "subagents")));
    let ending = line(&session["ending"]) + &folded.unwrap_or_default();
    let aligned = [id, day(&session["ended_at"]), fit(project, PROJECT_COLUMNS), fit(title, TITLE_COLUMNS)];
    Row { aligned, ending }
}

/// Cuts `text` to a width in terminal columns. A Chinese character or an emoji takes two.
fn fit(text: String, columns: usize) -> String {
    if text.width() <= columns {
        return text;
    }
    let ends = text.grapheme_indices(true).map(|(at, _)| at);
    format!(
        "{}…",
        &text[..ends.take_while(|end| text[..*end].width() < columns).last().unwrap_or(0)].trim_end()
    )
}

/// The short form of the id in each entry's `field`, ready to print.
pub(super) async fn short_ids(
    client: &Client,
    entries: &[Value],
    field: &str,
) -> anyhow::Result<Vec<String>> {
    let mut ids = Vec::new();
    for entry in entries {
        let completed = client.complete_id(entry[field].as_str().unwrap_or_default()).await?;
        ids.push(printable(&completed.short_id));
    }
    Ok(ids)
}
