//! `recap report`: printing a period's work and its cost.

use std::io::Write;

use clap::Args;
use reqwest::Method;

use super::{
    client::{Client, Connection, Needs},
    filter::ListFilter,
};

#[derive(Args, Debug)]
pub struct Report {
    /// Number of sessions to describe, at most 1000. The total cost covers all sessions [default: 200]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,

    #[command(flatten)]
    filter: ListFilter,

    /// Print the JSON response of /report
    #[arg(long)]
    json: bool,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

pub(super) async fn run(Report { limit, filter, json, connection }: Report) -> anyhow::Result<()> {
    let client = Client::connect(connection, Needs::Nothing).await?;
    let request = client.request(Method::GET, &["report"]).query(&filter.parameters(&client).await?);
    let report = client.send(request.query(&[("limit", limit)])).await?;
    Ok(match json {
        true => writeln!(std::io::stdout(), "{report}"),
        false => write!(std::io::stdout(), "{}", report["text"].as_str().unwrap_or_default()),
    }?)
}
