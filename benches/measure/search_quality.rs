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
    is_weak: bool,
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
            return Ok(Found { is_weak: turns.is_empty(), sessions, turns });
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
        Ok(Found {
            sessions,
            turns: hits.into_iter().map(|(_, place)| place).collect(),
            is_weak: found["weak"] == true,
        })
    }
}

/// Each method's sums of `N` measures over one kind of query.
struct Scores<const N: usize> {
    kind: &'static str,
    sums: [[f64; N]; METHODS.len()],
    queries: usize,
}

impl<const N: usize> Scores<N> {
    fn of(kind: &'static str) -> Self {
        Self { kind, sums: [[0.0; N]; METHODS.len()], queries: 0 }
    }

    async fn add(
        &mut self,
        corpus: &Corpus<'_>,
        query: &str,
        measure: impl Fn(Found) -> [f64; N],
    ) -> Result<()> {
        for (method, sums) in METHODS.iter().zip(&mut self.sums) {
            let measured = measure(corpus.search(method, query).await?);
            sums.iter_mut().zip(measured).for_each(|(sum, value)| *sum += value);
        }
        self.queries += 1;
        Ok(())
    }

    fn print(&self, measures: [&str; N]) {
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

pub async fn finding(locomo: &Path) -> Result<()> {
    let server = Server::start(&[]).await?;
    let mut kinds = ["questions", "observations"].map(Scores::of);
    for (at, conversation) in data::locomo(locomo)?.iter().enumerate() {
        let sessions: Vec<_> = conversation.sessions.iter().map(Vec::as_slice).collect();
        let corpus = Corpus::load(&server, at.to_string(), &sessions).await?;
        for (scores, queries) in kinds.iter_mut().zip([&conversation.questions, &conversation.observations]) {
            for data::Question { text, evidence } in queries {
                let measure = |Found { sessions, turns, .. }| {
                    let is_evidence = |session: &usize| evidence.iter().any(|place| place.0 == *session);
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

/// `query` with an inner letter dropped or swapped in its rarest word of six letters or more.
fn with_typo(query: &str, all: &str, random: &mut fastrand::Rng) -> String {
    let words = query.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| word.len() >= 6);
    let Some(word) = words.min_by_key(|word| all.matches(&word.to_lowercase()).count()) else {
        return query.into();
    };
    let (mut letters, at) = (word.chars().collect::<Vec<_>>(), random.usize(1..word.len() - 2));
    if random.bool() {
        letters.swap(at, at + 1);
    } else {
        letters.remove(at);
    }
    query.replacen(word, &String::from_iter(letters), 1)
}

pub async fn forgiving(locomo: &Path) -> Result<()> {
    let (server, conversations) = (Server::start(&[]).await?, data::locomo(locomo)?);
    let mut corpora = Vec::new();
    for (at, conversation) in conversations.iter().enumerate() {
        let sessions: Vec<_> = conversation.sessions.iter().map(Vec::as_slice).collect();
        corpora.push(Corpus::load(&server, at.to_string(), &sessions).await?);
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut elsewhere = Scores::of("asked of the next conversation's owner");
    let [mut clean, mut mistyped] = ["questions", "with a typo"].map(Scores::of);
    for (at, conversation) in conversations.iter().enumerate() {
        let all = json!(conversation.sessions).to_string().to_lowercase();
        for data::Question { text, evidence } in &conversation.questions {
            let measure = |Found { sessions, is_weak, .. }| {
                let is_right =
                    sessions.first().is_some_and(|first| evidence.iter().any(|place| place.0 == *first));
                [is_right, is_right && is_weak].map(f64::from)
            };
            clean.add(&corpora[at], text, measure).await?;
            mistyped.add(&corpora[at], &with_typo(text, &all, &mut random), measure).await?;
            let (other, measure) =
                (&corpora[(at + 1) % corpora.len()], |found: Found| [f64::from(found.is_weak)]);
            elsewhere.add(other, text, measure).await?;
        }
    }
    [clean, mistyped].iter().for_each(|scores| scores.print(["hit@1", "hit@1 and weak"]));
    elsewhere.print(["weak"]);
    Ok(())
}

pub async fn locating(qmsum: &Path) -> Result<()> {
    let (server, meetings) = (Server::start(&[]).await?, data::qmsum(qmsum)?);
    let sessions: Vec<_> = meetings.iter().map(|meeting| meeting.turns.as_slice()).collect();
    let corpus = Corpus::load(&server, "all".into(), &sessions).await?;
    let mut kinds = ["specific queries", "topic titles"].map(Scores::of);
    for (at, meeting) in meetings.iter().enumerate() {
        for (scores, queries) in kinds.iter_mut().zip([&meeting.queries, &meeting.topics]) {
            for (query, spans) in queries {
                let is_gold =
                    |(meeting, turn): &Place| *meeting == at && spans.iter().any(|span| span.contains(turn));
                let measure = |Found { turns, .. }| {
                    [turns.first().is_some_and(|best| best.0 == at), turns.iter().take(5).any(is_gold)]
                        .map(f64::from)
                };
                scores.add(&corpus, query, measure).await?;
            }
        }
    }
    kinds.iter().for_each(|scores| scores.print(["meeting hit@1", "span hit@5"]));
    Ok(())
}
