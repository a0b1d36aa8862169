//! Writes, folds and searches from many clients, while the server is killed again and again.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::support::{Client, Server, chat, column, list, text};

/// Sends the request until it is acknowledged, as a careful client does after a lost connection.
async fn acknowledged(client: &Client, address: &watch::Receiver<String>, path: &str, body: Value) -> Value {
    loop {
        let url = address.borrow().clone();
        match client.at(&url).try_send(Method::POST, path, body.to_string()).await {
            Ok(reply) => return reply.ok(),
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

fn word(kind: &str, client: usize, round: usize) -> String {
    format!("{kind}{client}x{round}")
}

/// Says how many rounds it got through before the `address` was dropped.
async fn work(client: &Client, at: usize, address: watch::Receiver<String>) -> usize {
    let mut round = 0;
    while address.has_changed().is_ok() {
        let append = json!({"turns": chat(&[&word("said", at, round)]), "start_index": round});
        acknowledged(client, &address, &format!("/sessions/{at}/turns"), append).await;
        acknowledged(client, &address, "/summarize", json!({"turns": chat(&[&word("folded", at, round)])}))
            .await;
        let found =
            acknowledged(client, &address, "/context_search", json!({"query": word("said", at, round)}))
                .await;
        assert_eq!(column(&found["hits"], "message_index"), json!([round]));
        round += 1;
    }
    round
}

async fn soak(clients: usize, kills: usize) {
    let flags = ["--summarize-after=100ms"];
    let mut server = Server::start(&flags).await;
    // Clients share owners, and pairs of them fold into one memory.
    let callers: Vec<_> = (0..clients)
        .map(|at| server.as_owner("acme", &(at / 8).to_string()).in_session(&format!("m{}", at / 2)))
        .collect();
    let (address, seen) = watch::channel(server.url.clone());
    let killer = async move {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..kills {
            tokio::time::sleep(Duration::from_millis(random.u64(300..2000))).await;
            server = server.crash_and_restart(&flags).await;
            address.send_replace(server.url.clone());
        }
        server
    };
    let workers = join_all(callers.iter().enumerate().map(|(at, client)| work(client, at, seen.clone())));
    let (server, rounds) = tokio::join!(killer, workers);

    server.data.sql("UPDATE jobs SET due_at = 0 WHERE state = 'running'").await;
    for (at, (client, rounds)) in callers.iter().zip(&rounds).enumerate() {
        let client = client.at(&server.url);
        for (kind, item) in [("said", at.to_string()), ("folded", format!("m{}/memory", at / 2))] {
            let turns = client.turns_of(&item).await;
            let own = list(&turns)
                .iter()
                .map(|turn| text(&turn["text"]))
                .filter(|said| said.starts_with(&format!("{kind}{at}x")));
            let expected: Vec<_> = (0..*rounds).map(|round| word(kind, at, round)).collect();
            assert_eq!(own.collect::<Vec<_>>(), expected);
            for word in expected {
                let hits = client.get(&format!("/context_search?query={word}")).await.ok()["hits"].take();
                assert_eq!(column(&hits, "text"), json!([word]));
            }
        }
        assert_eq!(client.until_idle().await["failed_jobs"], 0);
        assert_eq!(client.get(&format!("/sessions/{at}")).await.ok()["status"], "ok");
    }
    assert!(!rounds.contains(&0));
    println!("{} acknowledged turns survived {kills} kills", 2 * rounds.iter().sum::<usize>());
}

#[tokio::test]
async fn kills_during_writes_folds_and_indexing_lose_and_double_nothing() {
    soak(8, 3).await;
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn sixty_four_clients_lose_and_double_nothing_over_20_kills() {
    soak(64, 20).await;
}
