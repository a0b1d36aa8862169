//! `recap show`: printing a session's summary, a topic or some turns.

use std::io::Write;

use anyhow::{Context, bail};
use clap::Args;
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    client::{Client, Connection, Needs},
    terminal::{ASIDE, HEADING, block, entries, line, quoted, turn_heading},
};
use crate::error::Code;

/// The prefixes to try before an id. A node id names its namespace, but a bare id does not.
const PREFIXES: [&str; 4] = ["", "conversation_session:", "rolling_summary:", "trajectory:"];
const MAX_CHILDREN: usize = 200;
/// How many of a topic's turns are shown, and how many characters of each.
const TOPIC_TURNS: u64 = 41;
const TOPIC_CHARS: usize = 1500;

#[derive(Args, Debug)]
pub struct Show {
    /// A session's id or a unique prefix of it, or a node's id such as conversation_session:s1~n3
    #[arg(value_name = "NODE_OR_SESSION")]
    id: String,

    /// Print this turn and the turns around it, in full
    #[arg(long, value_name = "N")]
    turn: Option<u64>,

    /// Number of turns to print on each side of --turn
    #[arg(long, value_name = "N", default_value = "2", requires = "turn")]
    span: u64,

    /// Print the whole session as Markdown, with tool calls folded
    #[arg(long, conflicts_with_all = ["turn", "json"])]
    markdown: bool,

    /// Print the JSON response of /drill_tree with the session's card and facts, or with --turn that of
    /// /session_expand
    #[arg(long)]
    json: bool,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

pub(super) async fn run(Show { id, turn, span, markdown, json, connection }: Show) -> anyhow::Result<()> {
    let client = Client::connect(connection, Needs::Nothing).await?;
    if markdown {
        let session = client.session(id.trim_start_matches("conversation_session:")).await?;
        let id = session["session_id"].as_str().unwrap_or_default();
        return client.print(client.request(Method::GET, &["sessions", id, "markdown"])).await;
    }
    let mut node = find(&client, &id).await?;
    let session = node["node_id"].as_str().and_then(|id| id.strip_prefix("conversation_session:"));
    if let Some(session) = session.filter(|id| !id.contains('~') && turn.is_none()) {
        let mut row = client.send(client.request(Method::GET, &["sessions", session, "summary"])).await?;
        (node["facts"], node["card"]) = (row["facts"].take(), row["card"].take());
    }
    let item = &node["metadata"]["item_id"];
    let expand = async |index: u64, span: u64, max_chars: usize| {
        item.as_str().context("--turn needs a session, not a namespace")?;
        let request =
            json!({"session_id": item, "message_index": index, "span": span, "max_chars": max_chars});
        anyhow::Ok(client.send(client.request(Method::POST, &["session_expand"]).json(&request)).await?)
    };
    let mut out = anstream::stdout();
    if let Some(turn) = turn {
        let read = expand(turn, span, 0).await?;
        return Ok(if json {
            writeln!(out, "{read}")
        } else {
            write_turns(&mut out, entries(&read["turns"]))
        }?);
    } else if json {
        return Ok(writeln!(out, "{node}")?);
    }
    let has_card = super::facts::has_card(&node["card"]);
    write_heading(&mut out, &node, &node["metadata"]["source_ref"], "")?;
    match has_card {
        true => super::facts::write_card(&mut out, &node["card"])?,
        false => writeln!(out, "{}", block(&node["summary"], "  "))?,
    }
    if !node["facts"].is_null() {
        super::facts::write(&mut out, &node["facts"])?;
    }
    let children = entries(&node["children"]);
    for child in children {
        write_heading(&mut out, child, &child["source_ref"], "  ")?;
        writeln!(out, "{}", block(&child["summary"], "    "))?;
    }
    if !node["next_cursor"].is_null() {
        writeln!(
            out,
            "{ASIDE}These are the first {MAX_CHILDREN}; `recap search` finds the others.{ASIDE:#}"
        )?;
    }
    if let Some((start, end)) = span_bounds(&node["metadata"]["source_ref"]).filter(|_| children.is_empty()) {
        let last = end.min(start + TOPIC_TURNS - 1);
        let half = (last - start).div_ceil(2);
        let read = expand(last - half, half, TOPIC_CHARS).await?;
        let turns = entries(&read["turns"]);
        write_turns(
            &mut out,
            &turns[turns.partition_point(|turn| turn["message_index"].as_u64() < Some(start))..],
        )?;
        if last < end {
            writeln!(out, "{ASIDE}Read on: recap show {} --turn {}{ASIDE:#}", quoted(&line(item)), last + 1)?;
        }
    }
    Ok(())
}

async fn find(client: &Client, id: &str) -> anyhow::Result<Value> {
    let id = client.complete_id(id).await?.id;
    for prefix in PREFIXES {
        let request = json!({"node_id": format!("{prefix}{id}"), "depth": "summary", "limit": MAX_CHILDREN});
        match client.send(client.request(Method::POST, &["drill_tree"]).json(&request)).await {
            Err(error) if matches!(error.code, Code::NotFound | Code::InvalidRequest) => {}
            found => return Ok(found?),
        }
    }
    bail!("there is no session or node `{id}`; `recap list` shows the sessions")
}

fn span_bounds(span: &Value) -> Option<(u64, u64)> {
    span["span_start"].as_u64().zip(span["span_end"].as_u64())
}

fn write_heading(out: &mut impl Write, node: &Value, span: &Value, indent: &str) -> std::io::Result<()> {
    let title = if node["title"].is_null() { "Not summarized yet".into() } else { line(&node["title"]) };
    let turns = span_bounds(span).map(|(start, end)| format!("turns {start}-{end}  ")).unwrap_or_default();
    writeln!(out, "{indent}{HEADING}{title}{HEADING:#}  {ASIDE}{turns}{}{ASIDE:#}", line(&node["node_id"]))
}

fn write_turns(out: &mut impl Write, turns: &[Value]) -> std::io::Result<()> {
    for turn in turns {
        let cut = if turn["truncated"] == true { "  (cut; --turn shows it whole)" } else { "" };
        writeln!(
            out,
            "{HEADING}{}{HEADING:#}  {ASIDE}{}{cut}{ASIDE:#}",
            turn_heading(turn),
            line(&turn["timestamp"])
        )?;
        writeln!(out, "{}", block(&turn["text"], "  "))?;
    }
    Ok(())
}
