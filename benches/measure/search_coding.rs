//! The `search-coding` benchmark: search quality on coding sessions.

use std::{collections::HashMap, path::PathBuf, time::Instant};

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    data::{entries, text},
    fts5::Fts5,
    logs::records,
    references::is_agents_own,
    server::{Caller, Server},
};

/// Whether commit subjects, titles and digests find their coding sessions, beside FTS5
///
/// Imports the logs without the agents' own titles and recaps, and prints the time until all are summarized
/// and embedded.
///
/// There are two sets of queries. One is the labels' commit subjects, which should be only those that appear
/// in no log. The other is each log's last title by its agent, and the first sentence of each of its digests,
/// which models wrote. Hit@1 is how often /summary_search puts the query's session first, with each search
/// method.
///
/// The baseline is FTS5, as in search-locomo, over the turns that recap has stored.
#[derive(clap::Args)]
pub struct Args {
    /// A folder with `logs/ID.jsonl.zst`, and `labels.json` with each ID's commit `subjects`, committed
    /// `files` and `digests`
    coding: PathBuf,
}

pub async fn run(Args { coding: folder }: Args) -> Result<()> {
    let labels: serde_json::Map<_, _> = serde_json::from_slice(&std::fs::read(folder.join("labels.json"))?)?;
    let logs = tempfile::tempdir()?;
    let mut queries = [const { Vec::new() }; 2];
    for (session, label) in &labels {
        let (own, kept): (Vec<_>, Vec<_>) =
            records(&folder.join(format!("logs/{session}.jsonl.zst")))?.into_iter().partition(is_agents_own);
        std::fs::write(
            logs.path().join(format!("{session}.jsonl")),
            kept.iter().map(|record| format!("{record}\n")).collect::<String>(),
        )?;
        queries[0].extend(entries(&label["subjects"]).map(|subject| (text(subject).to_owned(), session)));
        let title = own.iter().rev().find_map(|record| record["aiTitle"].as_str());
        let openings =
            entries(&label["digests"]).filter_map(|digest| text(&digest["text"]).split(". ").next());
        queries[1].extend(title.into_iter().chain(openings).map(|query| (query.to_owned(), session)));
    }
    let server = Server::start(&[]).await?;
    let started = Instant::now();
    ensure!(server.import(logs.path()).await?.succeeded, "the import failed");
    server.wait_until("local", |status| status["pending_jobs"] == 0).await?;
    println!("imported, summarized and embedded in {:.1?}", started.elapsed());

    let listed: Value = serde_json::from_str(
        &server.send(Method::GET, "/sessions?limit=1000", Caller::LOCAL, String::new()).await?,
    )?;
    let ids: Vec<_> = entries(&listed["sessions"]).map(|entry| text(&entry["session_id"])).collect();
    let mut sessions = Vec::new();
    for id in &ids {
        let mut turns = Vec::new();
        let mut cursor = json!("");
        while let Some(from) = cursor.as_str() {
            let path = format!("/sessions/{id}/turns?limit=1000&cursor={from}");
            let mut page: Value =
                serde_json::from_str(&server.send(Method::GET, &path, Caller::LOCAL, String::new()).await?)?;
            turns.extend(entries(&page["turns"]).map(|turn| json!({"content": turn["text"]})));
            cursor = page["next_cursor"].take();
        }
        sessions.push(turns);
    }
    let baseline = Fts5::over(None, sessions.iter().map(Vec::as_slice))?;
    for (kind, queries) in ["commit subjects", "titles and first sentences of digests"].iter().zip(queries) {
        let mut first = HashMap::<_, usize>::new();
        for (query, session) in &queries {
            *first.entry("FTS5").or_default() += usize::from(
                baseline.search(query)?.first().is_some_and(|best| ids[best.session] == *session),
            );
            for method in ["keyword", "semantic", "hybrid"] {
                let found = server
                    .post("/summary_search", Caller::LOCAL, &json!({"query": query, "method": method}))
                    .await?;
                *first.entry(method).or_default() +=
                    usize::from(found["candidate_items"][0]["session_id"] == **session);
            }
        }
        let share = |method| format!("{method} {:.1}", 100.0 * first[method] as f64 / queries.len() as f64);
        println!(
            "{} {kind}, hit@1: {}",
            queries.len(),
            ["FTS5", "keyword", "semantic", "hybrid"].map(share).join(", ")
        );
    }
    Ok(())
}
