//! `recap search`: printing the sessions and turns that match a query.

use std::io::Write;

use clap::Args;
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    client::{Client, Connection, Needs},
    filter::Filter,
    list::short_ids,
    terminal::{ASIDE, HEADING, MATCH, day, entries, line, printable, quoted, turn_heading},
};
use crate::search::{marked_pieces, narrow_excerpt};

/// How many of an excerpt's 500 characters a terminal shows.
const SHOWN_CHARS: usize = 240;

#[derive(Args, Debug)]
pub struct Search {
    /// A question or some words. Put `--` before a query that starts with a dash
    #[arg(required = true)]
    query: Vec<String>,

    /// Number of sessions to print
    #[arg(short = 'n', long, default_value = "5", value_name = "N")]
    top_k: usize,

    /// Number of turns to print for each session
    #[arg(long, default_value = "3", value_name = "N")]
    turns: usize,

    /// Match by words (keyword), by meaning (semantic) or by both (hybrid)
    #[arg(long, default_value = "hybrid", value_parser = ["hybrid", "keyword", "semantic"])]
    method: String,

    #[command(flatten)]
    filter: Filter,

    /// Search only sessions (conversation_session), memories (rolling_summary) or runs (trajectory)
    #[arg(long, value_name = "NAMESPACE")]
    scope: Option<String>,

    /// Print the JSON response of /summary_search
    #[arg(long)]
    json: bool,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

pub(super) async fn run(search: Search) -> anyhow::Result<()> {
    let client = Client::connect(search.connection, Needs::of_search(&search.method)).await?;
    let mut request = json!({
        "query": search.query.join(" "), "method": search.method, "scope": search.scope,
        "top_k": search.top_k, "drill_top_k": search.top_k, "drill_per_item_top_k": search.turns,
    });
    for (name, value) in search.filter.parameters(&client).await? {
        match name.strip_prefix("metadata.") {
            Some(key) => request["metadata"][key] = value.into(),
            None => request[name] = value.into(),
        }
    }
    let found = client.send(client.request(Method::POST, &["summary_search"]).json(&request)).await?;
    let ids = short_ids(&client, entries(&found["candidate_items"]), "item_id").await?;
    let needs_status =
        entries(&found["candidate_items"]).is_empty() || !entries(&found["warnings"]).is_empty();
    let status = match &client.local {
        Some(local) if needs_status && !ids.is_empty() => {
            json!({"semantic": local.app.search.embedder.readiness()})
        }
        _ if needs_status => client.status().await?,
        _ => Value::Null,
    };
    client.close().await;
    let mut out = anstream::stdout().lock();
    if search.json {
        return Ok(writeln!(out, "{found}")?);
    }
    // An operator who has turned semantic search off need not be warned each time.
    for warning in entries(&found["warnings"]).iter().filter(|_| status["semantic"] != "off") {
        eprintln!("recap: {}", line(warning));
    }
    let items = entries(&found["candidate_items"]);
    for (typed, searched) in found["corrected"].as_object().into_iter().flatten() {
        writeln!(out, "{ASIDE}Searched for {} instead of {}.{ASIDE:#}", line(searched), printable(typed))?;
    }
    if let lacking @ [_, ..] = entries(&found["not_found"]) {
        writeln!(
            out,
            "{ASIDE}No turn has: {}.{ASIDE:#}",
            lacking.iter().map(line).collect::<Vec<_>>().join(", ")
        )?;
    }
    if found["weak"] == true && !items.is_empty() {
        writeln!(out, "Nothing matches well. These come nearest:\n")?;
    }
    let hits_of =
        |item: &Value| entries(&found["drilled"][item["item_id"].as_str().unwrap_or_default()]["hits"]);
    for (item, id) in items.iter().zip(&ids) {
        let title = if item["title"].is_null() { "Not summarized yet".into() } else { line(&item["title"]) };
        let about = [day(&item["ended_at"]), line(&item["metadata"]["project"]), id.clone()];
        let about: Vec<_> = about.into_iter().filter(|part| !part.is_empty()).collect();
        writeln!(out, "{HEADING}{title}{HEADING:#}  {ASIDE}{}{ASIDE:#}", about.join("  "))?;
        let mut topic = &item["title"];
        for hit in hits_of(item) {
            if std::mem::replace(&mut topic, &hit["topic"]) != topic && !topic.is_null() {
                writeln!(out, "  {}", line(topic))?;
            }
            writeln!(out, "    {ASIDE}{}:{ASIDE:#} {}", turn_heading(hit), excerpt(hit)?)?;
        }
        writeln!(out)?;
    }
    match items.first() {
        None if status["turns"] == 0 => {
            writeln!(out, "Nothing found: this owner has no sessions. `recap import` adds some.")?
        }
        None => writeln!(out, "Nothing found. Try other or fewer words.")?,
        Some(item) => {
            let turn = hits_of(item)
                .first()
                .map(|hit| format!(" --turn {}", hit["message_index"]))
                .unwrap_or_default();
            writeln!(out, "{ASIDE}Read on: recap show {}{turn}{ASIDE:#}", quoted(&ids[0]))?;
        }
    }
    Ok(())
}

fn excerpt(hit: &Value) -> anyhow::Result<String> {
    let highlights: Vec<[usize; 2]> = serde_json::from_value(hit["highlights"].clone())?;
    let text = hit["text"].as_str().unwrap_or_default();
    let (shown, skipped) = narrow_excerpt(text, &highlights, SHOWN_CHARS);
    let highlights: Vec<_> =
        highlights.iter().map(|ends| ends.map(|end| end.saturating_sub(skipped))).collect();
    let styled = |(piece, is_match): (&str, bool)| {
        if is_match && !piece.is_empty() {
            format!("{MATCH}{}{MATCH:#}", printable(piece))
        } else {
            printable(piece)
        }
    };
    let dots = |is_cut| if is_cut { "…" } else { "" };
    let middle: String = marked_pieces(shown, &highlights).into_iter().map(styled).collect();
    Ok(format!(
        "{}{middle}{}",
        dots(skipped > 0),
        dots(text.chars().count() > skipped + SHOWN_CHARS || hit["truncated"] == true)
    ))
}
