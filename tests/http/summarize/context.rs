//! `/sessions/{id}/context`: a session's newest turns, under a summary of the rest.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Client, Model, Prompt, TestApp, chat, eventually, list, number, text};

async fn append(client: &Client, range: std::ops::Range<usize>) {
    let turns: Vec<_> = range
        .map(|n| json!({"role": "user", "content": format!("<{n}> is one more point to settle today")}))
        .collect();
    client.post("/sessions/s1/turns", json!({"turns": turns})).await.ok();
}

async fn context(client: &Client) -> Value {
    let answer = client.post("/sessions/s1/context", json!({"token_budget": 300})).await.ok();
    assert!(number(&answer["tokens"]) <= 300, "{answer}");
    answer
}

fn folded(prompts: &[Prompt]) -> Vec<usize> {
    prompts
        .iter()
        .flat_map(|prompt| {
            prompt.user.split('<').skip(1).map(|rest| rest.split('>').next().unwrap().parse().unwrap())
        })
        .collect()
}

#[tokio::test]
async fn only_what_has_newly_left_the_window_is_folded() {
    let (model, app) = Model::with_app(&[]).await;
    append(&app, 0..5).await;
    let short = context(&app).await;
    assert_eq!(
        (&short["summary"], list(&short["recent_turns"]).len(), model.requests().len()),
        (&json!(""), 5, 0)
    );
    for n in 5..80 {
        append(&app, n..n + 1).await;
        let answer = context(&app).await;
        let recent = list(&answer["recent_turns"]).iter().map(|turn| number(&turn["message_index"]));
        assert!(folded(&model.requests()).into_iter().chain(recent).eq(0..=n), "{answer}");
        assert_eq!((&answer["omitted_turns"], &answer["health"]), (&json!(0), &json!("healthy")));
    }
    assert!(model.requests().len() < 25);
    app.get("/drill_tree?node_id=rolling_summary:s1/memory").await.problem(404, "not_found");
}

#[tokio::test]
async fn an_outage_degrades_survives_a_restart_and_recovers_without_skipping_a_turn() {
    let (model, app) = Model::with_app(&[]).await;
    append(&app, 0..40).await;
    let good = context(&app).await;
    let mut read = folded(&model.requests());

    model.fail(401, json!({"error": {"message": "Bad key"}}));
    append(&app, 40..100).await;
    for (health, calls) in [("retry", 1), ("retry", 2), ("degraded", 3), ("degraded", 3)] {
        let answer = context(&app).await;
        assert_eq!(
            (text(&answer["health"]), model.requests().len(), &answer["summary"]),
            (health, calls, &good["summary"])
        );
        assert_eq!(answer["error"]["upstream"]["kind"], "auth");
        assert_eq!(read.len() + number(&answer["omitted_turns"]) + list(&answer["recent_turns"]).len(), 100);
    }
    let app = app.restart(&model.flags()).await;
    assert_eq!(context(&app).await["health"], "degraded");

    model.respond_with(Prompt::succeed);
    eventually("the probe has run", async || {
        list(&app.get("/jobs").await.ok()["jobs"]).is_empty().then_some(())
    })
    .await;
    assert_eq!(context(&app).await["health"], "recovering");
    let back = context(&app).await;
    assert_eq!(
        (text(&back["health"]), &back["omitted_turns"], &back["error"]),
        ("healthy", &json!(0), &Value::Null)
    );
    read.extend(folded(&model.requests()));
    read.extend(list(&back["recent_turns"]).iter().map(|turn| number(&turn["message_index"])));
    assert_eq!((read.len(), read.into_iter().collect::<BTreeSet<_>>()), (100, (0..100).collect()));
}

#[tokio::test]
async fn replacing_old_turns_starts_the_memory_over() {
    let app = TestApp::start().await;
    append(&app, 0..60).await;
    assert!(!text(&context(&app).await["summary"]).is_empty());
    app.store("s1", &chat(&["Something else"])).await;
    let answer = context(&app).await;
    assert_eq!(
        (&answer["summary"], &answer["recent_turns"][0]["text"]),
        (&json!(""), &json!("Something else"))
    );
}
