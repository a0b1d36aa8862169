//! Whether QMSum's questions lead to their meetings and spans.

use std::path::Path;

use anyhow::Result;

use crate::support::{
    data::{self, Spanned, TurnRef},
    search_quality::{Corpus, Ranking, Scores},
    server::Server,
};

pub async fn run(qmsum: &Path) -> Result<()> {
    let server = Server::start(&[]).await?;
    let meetings = data::qmsum(qmsum)?;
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
