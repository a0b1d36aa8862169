//! The `search-paraphrases` benchmark: search quality for questions in other words than the session's.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::support::{
    data::{entries, text},
    logs::records,
    references::log_of,
    search_quality::search,
    server::{Server, recap_command},
};

/// Whether questions in other words than a coding session's own find it, and when a search is marked `weak`
///
/// Imports both sets of logs under one owner, and each set alone under another. Each question goes to
/// /summary_search with the default method: first for the owner of all logs, and then for the owner of the
/// set that lacks the question's repository.
///
/// It counts the questions whose session comes first, and those whose session is within the first five. It
/// also counts the answers that say `weak`: those from the other set, which should, and those with the right
/// session first, which should not.
///
/// The weights for sessions with tool calls were fitted to a second file of questions, which a model wrote
/// for other sessions than the references'. The threshold of `weak` was chosen on both files.
#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines: a `session_id` and its `question`
    references: PathBuf,
    /// A folder with `logs/`
    coding: PathBuf,
    /// Another such folder, from other repositories
    varied: PathBuf,
}

/// The user `all` has both sets, and the users `0` and `1` have one each.
pub async fn run(Args { references, coding, varied }: Args) -> Result<()> {
    let sets = [coding, varied];
    let server = Server::start(&[]).await?;
    for (user, set) in [("all", 0), ("all", 1), ("0", 0), ("1", 1)] {
        let mut import = recap_command();
        import.args(["import", "--url", &server.url, "--user", user]).arg(sets[set].join("logs"));
        ensure!(import.output().await?.status.success(), "the import failed");
        server.wait_until(user, |status| status["pending_jobs"] == 0).await?;
    }
    let references = records(&references)?;
    let mut first = 0;
    let mut within_five = 0;
    let mut first_and_weak = 0;
    let mut weak_elsewhere = 0;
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
