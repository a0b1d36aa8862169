//! `recap redact`: masking secrets in stored data. Without `--url` it works on the whole database, whether or
//! not a service runs.

use anyhow::bail;
use clap::Args;
use reqwest::Method;
use serde_json::json;

use super::{
    client::{Client, Connection, Needs},
    local::Local,
    terminal::{ask, counted},
};
use crate::{runtime::data_folder::DataFolder, store::Redacted};

#[derive(Args, Debug)]
pub struct Redact {
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,

    /// Only say how much would be masked
    #[arg(long)]
    dry_run: bool,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

pub(super) async fn run(Redact { yes, dry_run, connection }: Redact) -> anyhow::Result<()> {
    if connection.url.is_some() {
        let client = Client::connect(connection, Needs::Nothing).await?;
        let redact = async |dry_run: bool| {
            let request = client.request(Method::POST, &["redact"]).json(&json!({"dry_run": dry_run}));
            Ok(serde_json::from_value(client.send(request).await?)?)
        };
        return ask_and_mask(yes, dry_run, redact).await;
    }
    if let Some(file) = connection.store.missing_file()? {
        bail!(
            "there is no database at {}; give the service's --data-dir, --database-url or --url",
            file.display()
        );
    }
    // If a service has the indexes, it clears them. Otherwise closing does.
    let indexing = DataFolder(connection.store.data_dir()?).try_lock_indexes()?;
    let local = Local::open(connection.settings()?, indexing).await?;
    let outcome =
        ask_and_mask(yes, dry_run, async |dry_run| Ok(local.app.redact(None, dry_run).await?)).await;
    local.close().await;
    outcome
}

async fn ask_and_mask(
    yes: bool,
    dry_run: bool,
    redact: impl AsyncFn(bool) -> anyhow::Result<Redacted>,
) -> anyhow::Result<()> {
    let describe = |Redacted { items, turns }| {
        let items = counted(items, "session, memory or run", "sessions, memories and runs");
        format!("{} in {items}", counted(turns, "turn", "turns"))
    };
    let only_counts = dry_run || !yes;
    let found = redact(only_counts).await?;
    if found.items == 0 {
        println!("Nothing that is stored needs masking.");
    } else if dry_run {
        println!("Secrets would be masked in {}.", describe(found));
    } else if yes || ask(&format!("Mask the secrets in {}? It cannot be undone.", describe(found)), false)? {
        println!(
            "Secrets were masked in {}.",
            describe(if only_counts { redact(false).await? } else { found })
        );
    }
    Ok(())
}
