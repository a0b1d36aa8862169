//! Whether a pasted error finds its runs, and whether words that are spelled right are left alone.

use std::{collections::BTreeSet, path::Path};

use anyhow::Result;
use serde_json::{Value, json};

use crate::support::{
    data::{self, entries, text},
    search_quality::search,
    server::Server,
};

const ABSENT_WORDS: usize = 200;

/// Each distinct error of the runs, as a query; then the words of meetings that the runs lack.
pub async fn run(tau_bench: &Path, qmsum: &Path) -> Result<()> {
    let server = Server::start(&[]).await?;
    let runs = data::tau_bench(tau_bench)?;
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

    let meetings = data::qmsum(qmsum)?;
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
