//! Whether LoCoMo's questions lead to their sessions and turns.

use std::path::Path;

use anyhow::Result;

use crate::support::{
    data,
    search_quality::{Corpus, Ranking, Scores},
    server::Server,
};

pub async fn run(locomo: &Path) -> Result<()> {
    let server = Server::start(&[]).await?;
    let mut kinds = ["questions", "observations"].map(Scores::of);
    for (at, conversation) in data::locomo(locomo)?.iter().enumerate() {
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
