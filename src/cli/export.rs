//! `recap export`: printing an owner's data as JSON Lines.

use clap::Args;
use reqwest::Method;

use super::client::{Client, Connection, Needs};

#[derive(Args, Debug)]
pub struct Export {
    /// Has no effect, since an export is always JSON Lines
    #[arg(long)]
    json: bool,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

pub(super) async fn run(Export { connection, .. }: Export) -> anyhow::Result<()> {
    let client = Client::connect(connection, Needs::Nothing).await?;
    client.print(client.request(Method::GET, &["export"])).await
}
