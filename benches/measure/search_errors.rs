//! The `search-errors` benchmark: searching for a pasted error, and needless spelling corrections.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use crate::support::{
    data::{self, entries, text},
    search_quality::search,
    server::Server,
};

/// Whether a pasted error finds its runs, and whether correctly spelled words are left alone
///
/// Stores tau-bench's runs, and searches for each distinct error text of their tool results, without quotes.
/// An error counts if all the runs that have it come before any other, and the answer does not say `weak`.
///
/// Then it searches for random lowercase words of four letters or more from QMSum's meetings, until it has
/// met 200 that the runs lack. It lists those that the search corrects to another word.
#[derive(clap::Args)]
pub struct Args {
    /// A JSON list of tau-bench runs (sierra-research/tau-bench)
    tau_bench: PathBuf,
    /// QMSum's meetings as JSON Lines, such as `val.jsonl` (Yale-LILY/QMSum)
    qmsum: PathBuf,
}

const ABSENT_WORDS: usize = 200;

/// Each distinct error of the runs, as a query; then the words of meetings that the runs lack.
pub async fn run(Args { tau_bench, qmsum }: Args) -> Result<()> {
    let server = Server::start(&[]).await?;
    let runs = data::tau_bench(&tau_bench)?;
    for (at, run) in runs.iter().enumerate() {
        server.store("local", &at.to_string(), run).await?;
    }
    server.wait_until("local", |status| status["pending_jobs"] == 0).await?;
    let results = runs.iter().flatten().filter(|turn| turn["role"] == "tool");
    let errors: BTreeSet<_> =
        results.filter_map(|turn| text(&turn["content"]).strip_prefix("Error: ")).collect();
    let mut right = 0;
    for error in &errors {
        let has_it = |run: &[Value]| {
            run.iter().any(|turn| turn["content"].as_str().is_some_and(|it| it.contains(error)))
        };
        let found = search(&server, "local", error).await?;
        let holders = runs.iter().filter(|run| has_it(run)).count();
        let leading = entries(&found["candidate_items"])
            .take_while(|item| text(&item["item_id"]).parse().is_ok_and(|at: usize| has_it(&runs[at])));
        right += usize::from(leading.count() == holders && found["weak"] == false);
    }
    println!("{right} of {} errors put all their runs first", errors.len());

    let meetings = data::qmsum(&qmsum)?;
    let said =
        meetings.iter().flat_map(|meeting| &meeting.turns).flat_map(|turn| text(&turn["content"]).split(' '));
    let mut words = Vec::from_iter(
        said.filter(|word| word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_lowercase()))
            .collect::<BTreeSet<_>>(),
    );
    fastrand::Rng::with_seed(1).shuffle(&mut words);
    let mut absent = 0;
    let mut corrected = Vec::new();
    while let Some(word) = words.pop().filter(|_| absent < ABSENT_WORDS) {
        let found = search(&server, "local", word).await?;
        corrected.extend(found["corrected"][word].as_str().map(|guess| format!("{word} to {guess}")));
        absent += usize::from(found["corrected"] != json!({}) || found["not_found"] != json!([]));
    }
    println!(
        "of {absent} words that the runs lack, {} are corrected: {}",
        corrected.len(),
        corrected.join(", ")
    );
    Ok(())
}
