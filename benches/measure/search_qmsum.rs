//! The `search-qmsum` benchmark: search quality on QMSum's meetings.

use std::path::PathBuf;

use anyhow::Result;

use crate::support::{
    data::{self, Spanned, TurnRef},
    search_quality::{Corpus, Ranking, Scores},
    server::Server,
};

/// Whether QMSum's queries find their meetings and spans, beside FTS5
///
/// Stores all meetings under one owner, and waits for their summaries and vectors. Then it sends the specific
/// queries to /summary_search, with each search method.
///
/// Meeting hit@1 is how often the best drilled hit is in the right meeting. Span hit@5 is how often one of
/// the best five is in a span that the set labels for the query.
///
/// The baseline is SQLite's FTS5 (`porter unicode61`) in this process, over the same turns. It is asked for
/// the best 50 turns that have any of the query's words, without stop words.
///
/// One set of ranking weights serves LoCoMo and QMSum. It was fitted to their questions with a softmax loss
/// and then rounded, so expect somewhat less on other data. So the set's topic titles, to which no weight was
/// fitted, are searched for as well, in the same meetings.
#[derive(clap::Args)]
pub struct Args {
    /// QMSum's meetings as JSON Lines, such as `val.jsonl` (Yale-LILY/QMSum)
    qmsum: PathBuf,
}

pub async fn run(Args { qmsum }: Args) -> Result<()> {
    let server = Server::start(&[]).await?;
    let meetings = data::qmsum(&qmsum)?;
    let sessions: Vec<_> = meetings.iter().map(|meeting| meeting.turns.as_slice()).collect();
    let corpus = Corpus::load(&server, "all".into(), &sessions).await?;
    let mut kinds = ["specific queries", "topic titles"].map(Scores::of);
    for (at, meeting) in meetings.iter().enumerate() {
        for (scores, queries) in kinds.iter_mut().zip([&meeting.queries, &meeting.topics]) {
            for Spanned { text: query, spans } in queries {
                let is_gold = |TurnRef { session, turn }: &TurnRef| {
                    *session == at && spans.iter().any(|span| span.contains(turn))
                };
                let measure = |Ranking { turns, .. }| {
                    [turns.first().is_some_and(|best| best.session == at), turns.iter().take(5).any(is_gold)]
                        .map(f64::from)
                };
                scores.add(&corpus, query, measure).await?;
            }
        }
    }
    kinds.iter().for_each(|scores| scores.print(["meeting hit@1", "span hit@5"]));
    Ok(())
}
