//! Scoring search quality: runs a query with each search method and with FTS5, and sums the measures.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    data::{TurnRef, entries, text},
    fts5::Fts5,
    server::{Caller, Server},
};

const METHODS: [&str; 4] = ["FTS5", "keyword", "semantic", "hybrid"];

/// The sessions and the turns that a search found, each best first.
pub struct Ranking {
    pub sessions: Vec<usize>,
    pub turns: Vec<TurnRef>,
    pub is_weak: bool,
}

/// One owner's sessions, stored in recap and in the FTS5 baseline.
pub struct Corpus<'a> {
    server: &'a Server,
    owner: String,
    baseline: Fts5,
}

impl<'a> Corpus<'a> {
    /// Stores `sessions`, and waits for their summaries and vectors.
    pub async fn load(server: &'a Server, owner: String, sessions: &[&[Value]]) -> Result<Self> {
        for (at, turns) in sessions.iter().enumerate() {
            server.store(&owner, &at.to_string(), turns).await?;
        }
        server.wait_until(&owner, |status| status["pending_jobs"] == 0).await?;
        Ok(Self { server, owner, baseline: Fts5::over(None, sessions.iter().copied())? })
    }

    async fn search(&self, method: &str, query: &str) -> Result<Ranking> {
        if method == "FTS5" {
            let turns = self.baseline.search(query)?;
            let mut sessions = Vec::new();
            for TurnRef { session, .. } in &turns {
                sessions.extend((!sessions.contains(session)).then_some(*session));
            }
            return Ok(Ranking { is_weak: turns.is_empty(), sessions, turns });
        }
        let request = json!({"query": query, "method": method, "drill_per_item_top_k": 10});
        let found = self.server.post("/summary_search", Caller::user(&self.owner), &request).await?;
        ensure!(found["method"] == method, "{}", found["warnings"]);
        let sessions = entries(&found["candidate_items"]).map(|item| text(&item["item_id"]).parse());
        let sessions = sessions.collect::<Result<Vec<usize>, _>>()?;
        let mut hits = Vec::new();
        for session in &sessions {
            for hit in entries(&found["drilled"][session.to_string()]["hits"]) {
                let (score, turn): (f64, usize) =
                    serde_json::from_value(json!([hit["score"], hit["message_index"]]))?;
                hits.push((score, TurnRef { session: *session, turn }));
            }
        }
        hits.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        Ok(Ranking {
            sessions,
            turns: hits.into_iter().map(|(_, turn)| turn).collect(),
            is_weak: found["weak"] == true,
        })
    }
}

/// Each method's sums of `N` measures over one kind of query.
pub struct Scores<const N: usize> {
    kind: &'static str,
    sums: [[f64; N]; METHODS.len()],
    queries: usize,
}

impl<const N: usize> Scores<N> {
    pub fn of(kind: &'static str) -> Self {
        Self { kind, sums: [[0.0; N]; METHODS.len()], queries: 0 }
    }

    pub async fn add(
        &mut self,
        corpus: &Corpus<'_>,
        query: &str,
        measure: impl Fn(Ranking) -> [f64; N],
    ) -> Result<()> {
        for (method, sums) in METHODS.iter().zip(&mut self.sums) {
            let measured = measure(corpus.search(method, query).await?);
            sums.iter_mut().zip(measured).for_each(|(sum, value)| *sum += value);
        }
        self.queries += 1;
        Ok(())
    }

    pub fn print(&self, measures: [&str; N]) {
        println!("{} {}", self.queries, self.kind);
        for (method, sums) in METHODS.iter().zip(self.sums) {
            let percent = |(name, sum)| format!("{name} {:.1}", 100.0 * sum / self.queries as f64);
            println!(
                "  {method:9} {}",
                measures.iter().zip(sums).map(percent).collect::<Vec<_>>().join(", ")
            );
        }
    }
}

/// The answer of `/summary_search`, with up to 20 sessions.
pub async fn search(server: &Server, user: &str, query: &str) -> Result<Value> {
    server.post("/summary_search", Caller::user(user), &json!({"query": query, "top_k": 20})).await
}
