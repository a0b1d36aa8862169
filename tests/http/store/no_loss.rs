//! Whatever is written and in whatever order, a turn stays until its owner removes it, and then stays away.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{
    Folder, TestApp, chat, list, marker_words, number, prompt_log, text, until_next_scan, watch_flags,
};

const SESSIONS: [&str; 2] = ["a", "b"];
const WRITERS: usize = 6;

/// What one writer holds of one session. Every text has a word of its own, such as `w17x`.
#[derive(Default)]
struct History {
    texts: Vec<String>,
    summary: Value,
    requests: Vec<(&'static str, Value)>,
}

struct World {
    app: TestApp,
    random: Rng,
    watched: Folder,
    imported: Folder,
    histories: [[History; WRITERS]; 2],
    words: usize,
    /// Each word with the item that has it.
    live: BTreeSet<(String, String)>,
    deleted: BTreeSet<String>,
    deleted_sessions: BTreeSet<String>,
}

fn messages(texts: &[String]) -> Vec<Value> {
    texts.iter().map(|text| json!({"role": "assistant", "content": text})).collect()
}

impl World {
    fn new_text(&mut self) -> String {
        self.words += 1;
        format!("Step w{}x went well. {}", self.words, "All is in order. ".repeat(10))
    }

    /// Grows, edits, shortens, trims or rotates the history, or leaves it for a retry.
    fn change(&mut self, history: &mut History) {
        let at = self.random.usize(..=history.texts.len());
        match self.random.u8(..8) {
            0 if at < history.texts.len() => history.texts[at] = self.new_text(),
            1 => history.texts.truncate(at),
            2 => drop(history.texts.drain(..at)),
            3 => history.texts = vec![self.new_text()],
            4 => {}
            _ => history.texts.extend((0..self.random.usize(1..8)).map(|_| self.new_text())),
        }
    }

    /// Gives the texts that were acknowledged as stored, and whether the session's others may have gone.
    async fn write(&mut self, session: &str, writer: usize, history: &mut History) -> (Vec<String>, bool) {
        let (client, texts) = (self.app.in_session(session), history.texts.clone());
        let (turns, replaces) = (messages(&texts), self.random.u8(..4) == 0);
        let file = prompt_log(&texts.iter().map(String::as_str).collect::<Vec<_>>())
            .replace("\"s1\"", &format!("\"{session}\""));
        let (path, request) = match writer {
            _ if texts.is_empty() && writer != 2 => return (texts, false),
            0 => {
                let earlier = history.summary.as_str().map(|summary| chat(&[summary])).unwrap_or_default();
                ("/compact", json!({"messages": ([earlier, turns].concat()), "token_budget": 250}))
            }
            1 => ("/summarize", json!({"previous_summary": history.summary, "turns": turns})),
            2 => {
                let query = self.random.choice(["Audit", "Check it all"]);
                let trajectory = json!({"query": query, "summary": history.summary, "messages": turns});
                (
                    "/trajectory/summarize",
                    json!({"trajectory": trajectory, "token_budget": (!replaces).then_some(250)}),
                )
            }
            3 if replaces => {
                return (
                    texts,
                    client.put(&format!("/sessions/{session}"), json!({"turns": turns})).await.status == 200,
                );
            }
            3 => {
                return (
                    texts,
                    client.post(&format!("/sessions/{session}/turns"), json!({"turns": turns})).await.status
                        != 200,
                );
            }
            4 => {
                let path = self.imported.write(&format!("{session}.jsonl"), file);
                let arguments = ["import", path.to_str().unwrap(), "--replace"];
                client.recap(&arguments[..2 + usize::from(replaces)]).await.ok();
                return (texts, replaces);
            }
            _ => {
                self.watched.write(&format!("{session}.jsonl"), file);
                self.words += 1;
                until_next_scan(&client, &self.watched, &format!("z{}", self.words)).await;
                let is_passed_over = self.deleted_sessions.iter().any(|id| id.starts_with(session));
                return (if is_passed_over { Vec::new() } else { texts }, false);
            }
        };
        let answer = client.post(path, request.clone()).await.ok();
        history.requests.push((path, request));
        let (path, late_retry) = self.random.choice(&history.requests).unwrap();
        client.post(path, late_retry.clone()).await.ok();
        let (covered, stored) = match writer {
            _ if answer["compacted"] == false => return (Vec::new(), false),
            0 => [texts.len() + 1 - list(&answer["messages"]).len(); 2].into(),
            1 => (texts.len(), texts.len()),
            _ => (number(&answer["covered_steps"]), texts.len()),
        };
        if self.random.bool() {
            history.summary = answer["summary"].clone();
            history.texts.drain(..covered);
        }
        (texts[..stored].to_vec(), false)
    }

    async fn stored(&self) -> BTreeSet<(String, String)> {
        let mut stored = BTreeSet::new();
        for line in self.app.get("/export").await.text.lines() {
            if let Some(record) = serde_json::from_str::<Value>(line).unwrap().get("turns") {
                let item = text(&record["of"]["item_id"]);
                stored.extend(
                    marker_words(&record["turns"].to_string())
                        .into_iter()
                        .map(|word| (word, item.to_owned())),
                );
            }
        }
        stored
    }

    async fn delete(&mut self) {
        let Some((_, item)) = self.random.choice(&self.live) else { return };
        let session = item.split('/').next().unwrap().to_owned();
        assert_eq!(self.app.delete(&format!("/sessions/{session}")).await.status, 204);
        let (gone, kept): (BTreeSet<_>, _) = std::mem::take(&mut self.live)
            .into_iter()
            .partition(|(_, item)| item.split('/').next() == Some(&session));
        let only_there =
            gone.into_iter().map(|(word, _)| word).filter(|word| kept.iter().all(|(other, _)| other != word));
        self.deleted.extend(only_there);
        // Callers forget the session, but the watched file stays.
        self.histories[usize::from(session.starts_with('b'))][..WRITERS - 1].fill_with(History::default);
        self.live = kept;
        self.deleted_sessions.insert(session);
    }

    async fn step(&mut self) -> Result<(), String> {
        let (which, writer) = (self.random.usize(..SESSIONS.len()), self.random.usize(..WRITERS));
        let (mut acknowledged, mut replaces) = (Vec::new(), false);
        if self.random.u8(..12) == 0 {
            self.delete().await;
        } else {
            let mut history = std::mem::take(&mut self.histories[which][writer]);
            self.change(&mut history);
            (acknowledged, replaces) = self.write(SESSIONS[which], writer, &mut history).await;
            self.histories[which][writer] = history;
        }
        let now = self.stored().await;
        let has = |word: &String| now.iter().any(|(stored, _)| stored == word);
        let is_replaced = |item: &str| replaces && item.starts_with(SESSIONS[which]) && !item.contains('/');
        let lost: Vec<_> = self.live.difference(&now).filter(|(_, item)| !is_replaced(item)).collect();
        let missing: Vec<_> =
            marker_words(&acknowledged.concat()).into_iter().filter(|word| !has(word)).collect();
        let returned: Vec<_> = self.deleted.iter().filter(|word| has(word)).collect();
        if lost.len() + missing.len() + returned.len() > 0 {
            return Err(format!(
                "writer {writer}: lost {lost:?}, never stored {missing:?}, returned {returned:?}"
            ));
        }
        self.live = now;
        Ok(())
    }
}

#[tokio::test]
async fn an_acknowledged_turn_stays_until_it_is_deleted_and_then_never_returns() {
    let (mut kept, mut deleted) = (0, 0);
    for seed in 0..std::env::var("RECAP_TEST_SEEDS").map_or(4, |seeds| seeds.parse().unwrap()) {
        let watched = Folder::new();
        let mut world = World {
            app: TestApp::with(&watch_flags(&watched)).await,
            random: Rng::with_seed(seed),
            watched,
            imported: Folder::new(),
            histories: Default::default(),
            words: 0,
            live: BTreeSet::new(),
            deleted: BTreeSet::new(),
            deleted_sessions: BTreeSet::new(),
        };
        for step in 0..100 {
            world.step().await.unwrap_or_else(|fault| panic!("seed {seed}, step {step}, {fault}"));
        }
        (kept, deleted) = (kept + world.live.len(), deleted + world.deleted.len());
    }
    assert!(kept > 50 && deleted > 50, "{kept} turns were kept and {deleted} deleted");
}
