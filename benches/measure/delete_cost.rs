//! The `delete-cost` benchmark: whether deleting a session costs more in a large database.

use std::{
    cell::Cell,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use recap::model::Owner;
use reqwest::Method;
use serde_json::json;
use tantivy::{Index, SegmentReader, Term};

use crate::support::{
    server::{Caller, Server, percentile},
    synthetic,
};

/// Deleting a session among a million turns, beside among ten thousand
///
/// Stores made-up sessions of 100 turns under one owner, indexed but not summarized, and deletes seven of
/// them, one after another. Meanwhile another tenant appends single turns, with a pause of 10 ms after each.
/// The files are searched for the session's text four times a second.
///
/// It times the DELETE, the other tenant's longest write until the text has left the database, the wait until
/// the text has left the database file and its WAL, and the wait until it has left the index too. The last
/// two are mostly the wait for the next sweep. Each figure is the median of the seven.
#[derive(clap::Args)]
pub struct Args;

const SESSION_TURNS: usize = 100;
const ROUNDS: usize = 7;
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const MEASURES: [&str; 4] = [
    "the DELETE",
    "another tenant's longest write",
    "until out of the database",
    "until out of the index too",
];

pub async fn run(_: Args) -> Result<()> {
    let few = medians(10_000).await?;
    let many = medians(1_000_000).await?;
    for ((name, few), many) in MEASURES.iter().zip(few).zip(many) {
        let ratio = many.div_duration_f64(few);
        println!("{name}: among 10,000 turns {few:.1?}, among a million {many:.1?}, {ratio:.2} ×");
    }
    Ok(())
}

/// A word that only the session of this round has.
fn secret(round: usize) -> String {
    format!("quokka{round}")
}

async fn medians(turns: usize) -> Result<[Duration; 4]> {
    let data = tempfile::tempdir()?;
    let server = Server::on(data.path(), &["--summarize-after=never"]).await?;
    let sessions = turns / SESSION_TURNS;
    let to_delete: Vec<_> = (0..ROUNDS).map(|round| round * (sessions / ROUNDS)).collect();
    for session in 0..sessions {
        let mut turns = synthetic::turns(session, SESSION_TURNS);
        if let Some(round) = to_delete.iter().position(|to_delete| *to_delete == session) {
            turns
                .iter_mut()
                .for_each(|turn| turn["content"] = json!(format!("{} {}", secret(round), turn["content"])));
        }
        server.store("local", &session.to_string(), &turns).await?;
    }
    server.post("/context_search", Caller::LOCAL, &json!({"query": "ticket", "method": "keyword"})).await?;
    let mut rounds = Vec::new();
    for (round, session) in to_delete.into_iter().enumerate() {
        rounds.push(delete(&server, data.path(), session, &secret(round)).await?);
    }
    Ok([0, 1, 2, 3].map(|at| percentile(&mut rounds.iter().map(|round| round[at]).collect::<Vec<_>>(), 0.5)))
}

/// Deletes one session, and returns the four [`MEASURES`].
async fn delete(server: &Server, data: &Path, session: usize, secret: &str) -> Result<[Duration; 4]> {
    let holds = async |search: Search| {
        let data = data.to_owned();
        let secret = secret.to_owned();
        tokio::task::spawn_blocking(move || search(&data, &secret)).await
    };
    ensure!(holds(database_has).await? && holds(index_has).await?, "nothing to delete is on disk");
    let started = Instant::now();
    let is_erased = Cell::new(false);
    let until_gone = async |search: Search| {
        loop {
            // The search through the files is not counted, since it takes longer in larger ones.
            let elapsed = started.elapsed();
            if !holds(search).await? {
                return Ok(elapsed);
            }
            ensure!(elapsed < Duration::from_secs(300), "the text stays on disk");
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    };
    let erase = async {
        server.send(Method::DELETE, &format!("/sessions/{session}"), Caller::LOCAL, String::new()).await?;
        let answered = started.elapsed();
        let in_database = async {
            let elapsed = until_gone(database_has).await;
            is_erased.set(true);
            elapsed
        };
        let (in_database, in_index) = tokio::try_join!(in_database, until_gone(index_has))?;
        anyhow::Ok([answered, in_database, in_database.max(in_index)])
    };
    let write = async {
        let mut longest = Duration::ZERO;
        let turn = json!({"turns": synthetic::turns(0, 1)});
        while !is_erased.get() {
            let started = Instant::now();
            server.post("/sessions/s/turns", Caller::user("other/local"), &turn).await?;
            longest = longest.max(started.elapsed());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(longest)
    };
    let ([answered, in_database, on_disk], longest) = tokio::try_join!(erase, write)?;
    Ok([answered, longest, in_database, on_disk])
}

type Search = fn(&Path, &str) -> bool;

fn database_has(data: &Path, word: &str) -> bool {
    let pattern = regex::bytes::Regex::new(word).expect("a plain word");
    let has = |file: &&str| std::fs::read(data.join(file)).is_ok_and(|bytes| pattern.is_match(&bytes));
    ["summarization.db-wal", "summarization.db"].iter().any(has)
}

/// Whether the index still has `word`. Its files are compressed, so tantivy is asked. A term dictionary that
/// the index no longer lists counts as holding the word.
fn index_has(data: &Path, word: &str) -> bool {
    let holders = |dictionary: &Path| -> Option<u32> {
        let index = Index::open_in_dir(dictionary.parent()?).ok()?;
        let segments = index.searchable_segments().ok()?;
        let segment =
            segments.iter().find(|segment| dictionary.ends_with(segment.id().uuid_string() + ".term"))?;
        let term =
            Term::from_field_text(index.schema().get_field("said").expect("the field for prose"), word);
        SegmentReader::open(segment).ok()?.inverted_index(term.field()).ok()?.doc_freq(&term).ok()
    };
    let owner = Owner::new("local".parse().expect("an id"), "local".parse().expect("an id"));
    let folder = data.join("index").join(owner.key());
    let files = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files
        .filter(|file| file.extension().is_some_and(|ending| ending == "term"))
        .any(|file| holders(&file) != Some(0))
}
