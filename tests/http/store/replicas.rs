//! Several real processes on one database.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Model, Protocol, Server, chat, column, list, number, text};

async fn two(flags: &[&str]) -> [Server; 2] {
    let first = Server::start(flags).await;
    let second = Server::on(first.data.replica(), flags).await;
    [first, second]
}

#[tokio::test]
async fn a_write_on_one_is_found_on_the_other_at_once_and_so_is_a_delete() {
    let replicas = two(&[]).await;
    for round in 0..10 {
        let (writer, reader, word) =
            (&replicas[round % 2], &replicas[1 - round % 2], format!("quokka{round}"));
        writer.post("/sessions/s1/turns", json!({"turns": chat(&[&word])})).await.ok();
        let hits = reader.get(&format!("/context_search?query={word}")).await.ok()["hits"].take();
        assert_eq!(column(&hits, "message_index"), json!([round]));
    }
    replicas[0].delete("/sessions/s1").await;
    assert_eq!(replicas[1].find("quokka3").await, json!([]));
}

#[tokio::test]
async fn each_job_is_run_by_one_replica_and_saved_once() {
    let model = Model::start(Protocol::OpenAi).await;
    model.respond_with(|prompt| prompt.succeed().set_delay(Duration::from_millis(300)));
    let replicas = two(&[&model.flags()[..], &["--summarize-after=100ms"]].concat()).await;
    for at in 0..30 {
        replicas[at % 2].store(&at.to_string(), &chat(&["Why is the build red?", "A test fails."])).await;
    }
    replicas[0].until_idle().await;
    assert_eq!(model.requests().len(), 30);
    for at in 0..30 {
        let row = replicas[1].get(&format!("/sessions/{at}/summary")).await.ok();
        assert_eq!(column(&row["topics"], "drill_node_id"), json!([format!("conversation_session:{at}~n1")]));
    }
    for replica in &replicas {
        assert!(
            replica.get("/metrics").await.text.contains("recap_llm_calls_total{"),
            "one did all the work"
        );
    }
}

#[tokio::test]
async fn concurrent_folds_of_one_session_lose_and_double_nothing() {
    let model = Model::start(Protocol::OpenAi).await;
    model.respond_with(|prompt| prompt.succeed().set_delay(Duration::from_millis(200)));
    let replicas = two(&model.flags()).await;
    // Each request goes to both, as a retry through a load balancer would.
    let fold = async |at: usize| {
        let said = format!("Fold {:02}", at / 2);
        replicas[at % 2].post("/summarize", json!({"turns": chat(&[&said])})).await.ok();
        let mut messages = chat(&[&format!("Evicted {:02}", at / 2), &"filler ".repeat(900)]);
        messages.extend(chat(&["And what is there to do now?"]));
        replicas[at % 2].post("/compact", json!({"messages": messages, "token_budget": 600})).await.ok();
    };
    join_all((0..24).map(fold)).await;
    let turns = replicas[0].turns_of("s1/memory").await;
    let mut said: Vec<_> =
        list(&turns).iter().map(|turn| text(&turn["text"])).filter(|said| said.len() < 20).collect();
    said.sort_unstable();
    assert_eq!(
        said,
        ["Evicted", "Fold"]
            .map(|kind| (0..12).map(|at| format!("{kind} {at:02}")).collect::<Vec<_>>())
            .concat()
    );
    let root = replicas[1].get("/drill_tree?node_id=rolling_summary:s1/memory").await.ok();
    assert_eq!(list(&root["children"]).len(), 24);
}

#[tokio::test]
async fn the_token_budget_is_shared() {
    let model = Model::start(Protocol::OpenAi).await;
    let replicas = two(&[&model.flags()[..], &["--daily-token-budget=6000"]].concat()).await;
    let fold = async |at: usize| {
        replicas[at % 2].post("/summarize", json!({"turns": chat(&[&format!("Fold {at}")])})).await
    };
    let mut statuses: Vec<_> = join_all((0..20).map(fold)).await.iter().map(|reply| reply.status).collect();
    for at in 20..60 {
        statuses.push(fold(at).await.status);
    }
    assert_eq!(statuses[58..], [429, 429]);
    let today = replicas[0].get("/usage").await.ok()["today"].take();
    assert_eq!(number(&today["llm_calls"]), statuses.iter().filter(|status| **status == 200).count());
    assert_eq!(number(&today["llm_calls"]), model.requests().len());
    assert!(
        (1000..=6000).contains(&(number(&today["input_tokens"]) + number(&today["output_tokens"]))),
        "{today}"
    );
}
