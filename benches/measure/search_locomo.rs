//! The `search-locomo` benchmark: search quality on LoCoMo's conversations.

use std::path::PathBuf;

use anyhow::Result;

use crate::support::{
    data,
    search_quality::{Corpus, Ranking, Scores},
    server::Server,
};

/// Whether LoCoMo's questions find their sessions and turns, beside FTS5
///
/// Stores each conversation's sessions under an owner of its own, and waits for their summaries and vectors.
/// Then it sends the questions of categories 1-4 that have evidence to /summary_search, with each search
/// method.
///
/// Hit@k is how often an evidence session is among the first k `candidate_items`. Turns@10 is the share of a
/// question's evidence turns among the ten best drilled hits, averaged over the questions.
///
/// The baseline is SQLite's FTS5 (`porter unicode61`) in this process, over the same turns. It is asked for
/// the best 50 turns that have any of the query's words, without stop words. Its sessions are ranked by their
/// best turn.
///
/// One set of ranking weights serves LoCoMo and QMSum. It was fitted to their questions with a softmax loss
/// and then rounded, so expect somewhat less on other data. So the set's one-sentence observations, to which
/// no weight was fitted, are searched for as well, in the same conversations.
///
/// To measure another language, give a file with translated questions and the English turns. To measure
/// another embedding model, set RECAP_EMBED_MODEL.
#[derive(clap::Args)]
pub struct Args {
    /// LoCoMo's JSON list of conversations (snap-research/LoCoMo)
    locomo: PathBuf,
}

pub async fn run(Args { locomo }: Args) -> Result<()> {
    let server = Server::start(&[]).await?;
    let mut kinds = ["questions", "observations"].map(Scores::of);
    for (at, conversation) in data::locomo(&locomo)?.iter().enumerate() {
        let sessions: Vec<_> = conversation.sessions.iter().map(Vec::as_slice).collect();
        let corpus = Corpus::load(&server, at.to_string(), &sessions).await?;
        for (scores, queries) in kinds.iter_mut().zip([&conversation.questions, &conversation.observations]) {
            for data::Question { text, evidence } in queries {
                let measure = |Ranking { sessions, turns, .. }| {
                    let is_evidence =
                        |session: &usize| evidence.iter().any(|place| place.session == *session);
                    let hit_at = |rank| f64::from(sessions.iter().take(rank).any(is_evidence));
                    let found =
                        evidence.iter().filter(|place| turns.iter().take(10).any(|turn| turn == *place));
                    [hit_at(1), hit_at(5), found.count() as f64 / evidence.len() as f64]
                };
                scores.add(&corpus, text, measure).await?;
            }
        }
    }
    kinds.iter().for_each(|scores| scores.print(["hit@1", "hit@5", "turns@10"]));
    Ok(())
}
