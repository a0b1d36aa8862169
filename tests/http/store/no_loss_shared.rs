//! The proxy, `record`, hooks, deletes and retention on the same conversations, in any order: each
//! acknowledged turn is there exactly once, or was deleted and has not come back by itself.

use std::{collections::BTreeSet, time::Duration};

use fastrand::Rng;
use recap::model::Time;
use serde_json::json;

use crate::support::{Answer, ClaudeConversation, Folder, TestApp, Upstream, column, lines, marker_words};

struct Conversation {
    agent: ClaudeConversation,
    /// The words that are stored. Every text has one of its own, such as `w17x`.
    live: BTreeSet<String>,
    gone: BTreeSet<String>,
    /// Hooks stay away from a deleted session.
    was_deleted: bool,
    /// What has happened to it, for a failure's message.
    trace: Vec<String>,
}

struct World {
    app: TestApp,
    upstream: Upstream,
    logs: Folder,
    random: Rng,
    words: usize,
}

impl World {
    fn word(&mut self) -> String {
        self.words += 1;
        format!("w{}x", self.words)
    }

    async fn hook(&self, conversation: &mut Conversation) {
        conversation.trace.push("hook".into());
        let agent = &conversation.agent;
        let path = self.logs.write(&format!("{}.jsonl", agent.session), lines(&agent.log));
        // The hook's own child, since the hook does not wait for it on a busy machine.
        let printed =
            self.app.recap(&["hook", "--store-log", path.to_str().unwrap(), &self.app.data.flags[0]]).await;
        assert_eq!(printed.ok(), "\"stored\"\n");
        if !conversation.was_deleted {
            conversation.acknowledge(&lines(&conversation.agent.log));
        }
    }

    /// One more step of the model, which any of the ways in may see, in any order.
    async fn converse(&mut self, conversation: &mut Conversation) {
        if conversation.agent.messages.last().is_none_or(|last| last["role"] == "assistant") {
            let word = self.word();
            conversation.agent.ask(&format!("Please do {word}."));
        }
        let text = format!("Step {} went well. {}", self.word(), "All is in order. ".repeat(8));
        let calls = self.random.usize(..3);
        let calls = (0..calls).map(|_| (self.word(), "Read", json!({"file": "a"})));
        let said = Answer { text, calls: calls.collect() };
        let request = conversation.agent.answer(&said);
        conversation.trace.push(format!("{} calls after {}", said.calls.len(), marker_words(&said.text)[0]));
        let mut writers = [0, 1, 2];
        self.random.shuffle(&mut writers);
        for writer in writers.into_iter().take(self.random.usize(..4)) {
            // The calls' ids are words too, but only their results have them in their text.
            let sent = request["messages"].to_string();
            conversation.trace.extend(["proxy", "record"].get(writer).map(|name| name.to_string()));
            match writer {
                0 => {
                    conversation.agent.send((&self.upstream, &self.app), request.clone(), said.clone()).await;
                    conversation.acknowledge(&(sent + &said.text));
                }
                1 => {
                    let body =
                        json!({"messages": request["messages"], "token_budget": 100_000, "record": true});
                    self.app.in_session(&conversation.agent.session).post("/compact", body).await.ok();
                    conversation.acknowledge(&sent);
                }
                _ => self.hook(conversation).await,
            }
        }
    }

    async fn step(&mut self, conversations: &mut [Conversation]) {
        let conversation = &mut conversations[self.random.usize(..conversations.len())];
        match self.random.u8(..24) {
            0 if !conversation.live.is_empty() => {
                assert_eq!(
                    self.app.delete(&format!("/sessions/{}", conversation.agent.session)).await.status,
                    204
                );
                conversation.gone.append(&mut conversation.live);
                conversation.was_deleted = true;
                conversation.trace.push("delete".into());
            }
            1 => {
                self.app
                    .app
                    .store
                    .delete_items_older_than(Time::now().after(Duration::from_secs(1)))
                    .await
                    .unwrap();
                for conversation in conversations {
                    conversation.gone.append(&mut conversation.live);
                    conversation.trace.push("expire".into());
                }
            }
            2 | 3 if !conversation.agent.log.is_empty() => self.hook(conversation).await,
            _ => self.converse(conversation).await,
        }
    }

    /// Each word as often as it is stored, with its session.
    async fn stored(&self) -> Vec<(String, String)> {
        let export = self.app.get("/export").await.text;
        let records = export
            .lines()
            .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["turns"].take());
        let mut stored = Vec::new();
        for record in records.filter(|record| !record.is_null()) {
            let words = marker_words(&column(&record["turns"], "text").to_string());
            stored.extend(
                words.into_iter().map(|word| (record["of"]["item_id"].as_str().unwrap().to_owned(), word)),
            );
        }
        stored.sort();
        stored
    }
}

impl Conversation {
    fn acknowledge(&mut self, sent: &str) {
        self.live.extend(marker_words(sent).into_iter().filter(|word| !self.gone.contains(word)));
    }
}

#[tokio::test]
async fn each_acknowledged_turn_is_stored_once_until_it_is_deleted_or_expires() {
    let (mut kept, mut gone) = (0, 0);
    for seed in 0..std::env::var("RECAP_TEST_SEEDS").map_or(4, |seeds| seeds.parse().unwrap()) {
        let (upstream, app) = Upstream::with_proxy(&[]).await;
        let mut world = World { app, upstream, logs: Folder::new(), random: Rng::with_seed(seed), words: 0 };
        let mut conversations = ["a", "b"].map(|session| Conversation {
            agent: ClaudeConversation::new(session),
            live: BTreeSet::new(),
            gone: BTreeSet::new(),
            was_deleted: false,
            trace: Vec::new(),
        });
        for step in 0..50 {
            world.step(&mut conversations).await;
            let live = |conversation: &Conversation| {
                conversation
                    .live
                    .iter()
                    .map(|word| (conversation.agent.session.clone(), word.clone()))
                    .collect::<Vec<_>>()
            };
            let expected: Vec<_> = conversations.iter().flat_map(live).collect();
            assert_eq!(
                world.stored().await,
                expected,
                "seed {seed}, step {step}: {:?}",
                conversations.each_ref().map(|one| one.trace.join(", "))
            );
        }
        kept += conversations.iter().map(|conversation| conversation.live.len()).sum::<usize>();
        gone += conversations.iter().map(|conversation| conversation.gone.len()).sum::<usize>();
    }
    assert!(kept > 50 && gone > 50, "{kept} turns were kept, and {gone} removed");
}
