//! The `many-owners` benchmark: the threads, open files and memory that many small owners take.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::support::server::{Caller, Server, process_status};

/// 5,000 small owners under a limit of 1,024 open files
///
/// Each of 5,000 owners stores one turn and searches for it, 32 owners at a time. Then each searches again.
/// Every search must find its owner's turn and no other.
///
/// For the first 1,000 owners and for the rest, it prints the owners served a second, the most threads and
/// open files that the server had after a search, and its peak memory. There is no baseline.
#[derive(clap::Args)]
pub struct Args;

const OWNERS: usize = 5000;
const CLIENTS: usize = 32;

pub async fn run(_: Args) -> Result<()> {
    let server = Server::start(&[]).await?;
    let pid = server.pid()?;
    let visit = async |owner: usize, writes: bool| {
        let user = owner.to_string();
        let said = format!("The code of my locker is quokka{owner}.");
        if writes {
            server.store(&user, "s", &[json!({"role": "user", "content": said})]).await?;
        }
        let query = json!({"query": "locker", "method": "keyword"});
        let found = server.post("/context_search", Caller::user(&user), &query).await?;
        ensure!(found["hits"][0]["text"] == said && found["hits"][1].is_null(), "{found}");
        Ok((process_status(pid, "Threads")?, std::fs::read_dir(format!("/proc/{pid}/fd"))?.count()))
    };
    for (name, writes) in [("write and search", true), ("search again", false)] {
        for owners in [0..OWNERS / 5, OWNERS / 5..OWNERS] {
            let started = Instant::now();
            let last = owners.end;
            let visits = stream::iter(owners).map(|owner| visit(owner, writes)).buffer_unordered(CLIENTS);
            let (threads, files): (Vec<_>, Vec<_>) = visits.try_collect().await?;
            println!(
                "{name}, up to owner {last}: {:.0} owners/s; at most {} threads, {} open files and {} MB",
                threads.len() as f64 / started.elapsed().as_secs_f64(),
                threads.iter().max().unwrap_or(&0),
                files.iter().max().unwrap_or(&0),
                server.peak_megabytes()?
            );
        }
    }
    Ok(())
}
