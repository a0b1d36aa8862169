//! Whether a question leads to its session and its turns, by each method beside FTS5.

use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    data::{self, entries, text},
    fts5::{Fts5, Place},
    server::Server,
};

const METHODS: [&str; 4] = ["FTS5", "keyword", "semantic", "hybrid"];

/// Both are best first.
struct Found {
    sessions: Vec<usize>,
    turns: Vec<Place>,
}

struct Corpus<'a> {
    server: &'a Server,
    owner: String,
    baseline: Fts5,
}

impl<'a> Corpus<'a> {
    /// Waits for the summaries and their vectors.
    async fn load(server: &'a Server, owner: String, sessions: &[&[Value]]) -> Result<Self> {
        for (at, turns) in sessions.iter().enumerate() {
            server.store(&owner, &at.to_string(), turns).await?;
        }
        server.wait_until(&owner, |status| status["pending_jobs"] == 0).await?;
        Ok(Self { server, owner, baseline: Fts5::over(None, sessions.iter().copied())? })
    }

    async fn search(&self, method: &str, query: &str) -> Result<Found> {
        if method == "FTS5" {
            let (turns, mut sessions) = (self.baseline.search(query)?, Vec::new());
            for (session, _) in &turns {
                sessions.extend((!sessions.contains(session)).then_some(*session));
            }
            return Ok(Found { sessions, turns });
        }
        let request = json!({"query": query, "method": method, "drill_per_item_top_k": 10});
        let found = self.server.post("/summary_search", (&self.owner, "s"), &request).await?;
        ensure!(found["method"] == method, "{}", found["warnings"]);
        let sessions = entries(&found["candidate_items"]).map(|item| text(&item["item_id"]).parse());
        let (sessions, mut hits) = (sessions.collect::<Result<Vec<usize>, _>>()?, Vec::new());
        for session in &sessions {
            for hit in entries(&found["drilled"][session.to_string()]["hits"]) {
                let (score, turn): (f64, usize) =
                    serde_json::from_value(json!([hit["score"], hit["message_index"]]))?;
                hits.push((score, (*session, turn)));
            }
        }
        hits.sort_by(|a, b| b.0.total_cmp(&a.0));
        Ok(Found { sessions, turns: hits.into_iter().map(|(_, place)| place).collect() })
    }
}

fn print<const N: usize>(measures: [&str; N], sums: [[f64; N]; 4], questions: usize) {
    for (method, sums) in METHODS.iter().zip(sums) {
        let figures = measures
            .iter()
            .zip(sums)
            .map(|(name, sum)| format!("{name} {:.1}", 100.0 * sum / questions as f64));
        println!("{method:9} {}, of {questions} questions", figures.collect::<Vec<_>>().join(", "));
    }
}

pub async fn finding(locomo: &Path) -> Result<()> {
    let server = Server::start(&[]).await?;
    let (mut sums, mut questions) = ([[0.0; 3]; 4], 0);
    for (at, conversation) in data::locomo(locomo)?.iter().enumerate() {
        let sessions: Vec<_> = conversation.sessions.iter().map(Vec::as_slice).collect();
        let corpus = Corpus::load(&server, at.to_string(), &sessions).await?;
        for data::Question { text, evidence } in &conversation.questions {
            for (method, [first, five, turns]) in METHODS.iter().zip(&mut sums) {
                let found = corpus.search(method, text).await?;
                let is_evidence = |session: &usize| evidence.iter().any(|place| place.0 == *session);
                *first += f64::from(found.sessions.iter().take(1).any(is_evidence));
                *five += f64::from(found.sessions.iter().take(5).any(is_evidence));
                let best = &found.turns[..found.turns.len().min(10)];
                *turns += evidence.iter().filter(|place| best.contains(place)).count() as f64
                    / evidence.len() as f64;
            }
            questions += 1;
        }
    }
    print(["hit@1", "hit@5", "turns@10"], sums, questions);
    Ok(())
}

pub async fn locating(qmsum: &Path) -> Result<()> {
    let (server, meetings) = (Server::start(&[]).await?, data::qmsum(qmsum)?);
    let sessions: Vec<_> = meetings.iter().map(|meeting| meeting.turns.as_slice()).collect();
    let corpus = Corpus::load(&server, "all".into(), &sessions).await?;
    let (mut sums, mut questions) = ([[0.0; 2]; 4], 0);
    for (at, meeting) in meetings.iter().enumerate() {
        for (query, spans) in &meeting.queries {
            for (method, [first, five]) in METHODS.iter().zip(&mut sums) {
                let turns = corpus.search(method, query).await?.turns;
                let is_gold =
                    |(meeting, turn): &Place| *meeting == at && spans.iter().any(|span| span.contains(turn));
                *first += f64::from(turns.first().is_some_and(|best| best.0 == at));
                *five += f64::from(turns.iter().take(5).any(is_gold));
            }
            questions += 1;
        }
    }
    print(["meeting hit@1", "span hit@5"], sums, questions);
    Ok(())
}
