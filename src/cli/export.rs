//! `recap export`.

use anyhow::Context;
use clap::Args;
use reqwest::Method;
use tokio::io::AsyncWriteExt;

use super::client::{Client, Connection, Needs};

#[derive(Args, Debug)]
pub struct Export {
    /// Changes nothing: an export is JSON Lines anyway
    #[arg(long)]
    json: bool,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

pub(super) async fn run(Export { connection, .. }: Export) -> anyhow::Result<()> {
    let (client, _) = Client::connect(connection, Needs::Nothing).await?;
    let (mut response, mut out) =
        (client.open(client.request(Method::GET, &["export"])).await?, tokio::io::stdout());
    let cut_short = "the export was cut short, and is not whole; the service's log says why";
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url).context(cut_short)? {
        out.write_all(&chunk).await?;
    }
    Ok(out.flush().await?)
}
