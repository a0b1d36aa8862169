//! Whether a question in a person's own words finds its coding session, and what a search says when it cannot.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    data::{self, entries, text},
    needed_later::records,
    references::log_of,
    server::{Server, recap_command},
};

const ABSENT_WORDS: usize = 200;

async fn search(server: &Server, user: &str, query: &str) -> Result<Value> {
    server.post("/summary_search", (user, "s"), &json!({"query": query, "top_k": 20})).await
}

/// The user `all` has both sets, and the users `0` and `1` have one each.
pub async fn run(references: &Path, sets: &[PathBuf; 2]) -> Result<()> {
    let server = Server::start(&[]).await?;
    for (user, set) in [("all", 0), ("all", 1), ("0", 0), ("1", 1)] {
        let mut import = recap_command();
        import.args(["import", "--url", &server.url, "--user", user]).arg(sets[set].join("logs"));
        ensure!(import.output().await?.status.success(), "the import failed");
        server.wait_until(user, |status| status["pending_jobs"] == 0).await?;
    }
    let references = records(references)?;
    let (mut first, mut within_five, mut first_and_weak, mut weak_elsewhere) = (0, 0, 0, 0);
    for reference in &references {
        let found = search(&server, "all", text(&reference["question"])).await?;
        let rank =
            entries(&found["candidate_items"]).position(|item| item["session_id"] == reference["session_id"]);
        first += usize::from(rank == Some(0));
        within_five += usize::from(rank.is_some_and(|rank| rank < 5));
        first_and_weak += usize::from(rank == Some(0) && found["weak"] == true);
        let other = if log_of(reference, &sets[..1]).is_ok() { "1" } else { "0" };
        weak_elsewhere +=
            usize::from(search(&server, other, text(&reference["question"])).await?["weak"] == true);
    }
    println!("of {} questions: {first} answered first, {within_five} within five", references.len());
    println!("weak: {weak_elsewhere} when asked of the other set, {first_and_weak} of those answered first");
    Ok(())
}

/// Each distinct error of the runs, as a query; then the words of meetings that the runs lack.
pub async fn pasted(tau_bench: &Path, qmsum: &Path) -> Result<()> {
    let (server, runs) = (Server::start(&[]).await?, data::tau_bench(tau_bench)?);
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
        let (found, holders) =
            (search(&server, "local", error).await?, runs.iter().filter(|run| has_it(run)).count());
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
    let (mut absent, mut corrected) = (0, Vec::new());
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
