//! The `append-rate` benchmark: the throughput of small writes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use reqwest::Method;
use rusqlite::Connection;
use serde_json::json;

use crate::support::server::{Caller, Server};

/// Single-turn appends from 64 clients, beside a plain loop of SQLite commits
///
/// Each of 64 clients appends one turn after another to a session of its own, for five seconds. There are
/// three rounds, each on a new server.
///
/// The baseline is a loop that commits one row at a time to SQLite with the same durability (WAL,
/// `synchronous=FULL`), for five seconds before each round.
#[derive(clap::Args)]
pub struct Args;

const CLIENTS: usize = 64;
const ROUNDS: usize = 3;
const ROUND: Duration = Duration::from_secs(5);
const TEXT: &str = "The nightly export failed again, so I raised the pool size and ran it once more.";

fn plain_loop() -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let database = Connection::open(folder.path().join("plain.db"))?;
    database.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE turns (id INTEGER PRIMARY KEY, text TEXT)",
    )?;
    let mut insert = database.prepare("INSERT INTO turns (text) VALUES (?)")?;
    let started = Instant::now();
    let mut rows = 0;
    while started.elapsed() < ROUND {
        rows += insert.execute([TEXT])?;
    }
    Ok(rows as f64 / started.elapsed().as_secs_f64())
}

async fn over_http() -> Result<f64> {
    let server = Server::start(&[]).await?;
    let body = json!({"turns": [{"role": "user", "content": TEXT}]}).to_string();
    let started = Instant::now();
    let client = async |at: usize| {
        let path = format!("/sessions/{at}/turns");
        let mut sent = 0;
        while started.elapsed() < ROUND {
            let answer = server.send(Method::POST, &path, Caller::LOCAL, body.clone()).await?;
            sent += 1;
            ensure!(answer.contains(&format!("\"turn_count\":{sent}")), "{answer}");
        }
        Ok(sent)
    };
    let appends: usize = try_join_all((0..CLIENTS).map(client)).await?.iter().sum();
    Ok(appends as f64 / started.elapsed().as_secs_f64())
}

pub async fn run(_: Args) -> Result<()> {
    for _ in 0..ROUNDS {
        let plain = plain_loop()?;
        let ours = over_http().await?;
        println!("plain loop {plain:.0} rows/s, recap {ours:.0} appends/s, {:.2} ×", ours / plain);
    }
    Ok(())
}
