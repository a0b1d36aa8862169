//! What each release stored must open in every later one. The files in `tests/formats` never change.

use std::time::Duration;

use recap::model::Time;
use serde_json::{Value, json};

use crate::support::{
    Client, CommandOutput, Server, TestApp, app_on_stored_format, chat, column, list, stored_format_path,
    text,
};

const KEY: &str = include_str!("../../formats/1/key.txt");

async fn assert_holds_format_1(client: &Client) {
    let listed = client.get("/sessions").await.ok();
    assert_eq!(column(&listed["sessions"], "session_id"), json!(["checkout", "offsite"]));
    assert_eq!(column(&listed["sessions"], "status"), json!(["ok", "ok"]));
    assert_eq!(column(&listed["sessions"], "turn_count"), json!([21, 12]));
    assert_eq!(client.get("/sessions/offsite/summary").await.ok()["topic_count"], 3);
    assert_eq!(client.find("passport names").await[0], "offsite");
    assert_eq!(client.find("Move booking ZFA04Y").await[0], "s1/memory");
    assert_eq!(list(&client.turns_of("s1/runs/r1").await).len(), 5);

    let context = client.post("/sessions/checkout/context", json!({"token_budget": 400})).await.ok();
    assert!(
        text(&context["provenance"]["generated_at"]).starts_with("2026-12-25"),
        "it was folded again: {context}"
    );
    let same_fold = json!({"turns": chat(&["Move booking ZFA04Y to 12 May."])});
    assert_eq!(
        client.post("/summarize", same_fold).await.ok()["summary"],
        "<pinned>\n\
         Never fly overnight.\n\
         </pinned>\n\
         Goal: Move booking ZFA04Y to 12 May.\n\
         Open:\n\
         - Request: Move booking ZFA04Y to 12 May."
    );
    assert_eq!(list(&client.turns_of("s1/memory").await).len(), 1);
    assert_eq!(
        client.post("/sessions/offsite/turns", json!({"turns": chat(&["One more"])})).await.ok()["turn_count"],
        13
    );
}

fn records(json_lines: &str) -> Vec<Value> {
    json_lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn records_in(path: &str) -> Vec<Value> {
    records(&std::fs::read_to_string(stored_format_path(path)).unwrap())
}

async fn restored(folder: &str) -> TestApp {
    let app = TestApp::start().await;
    app.recap(&["import", &stored_format_path(&format!("{folder}/export.jsonl"))]).await.ok();
    app
}

#[tokio::test]
async fn a_database_of_format_1_opens_whole() {
    let app = app_on_stored_format("1").await;
    app.get("/sessions").await.problem(401, "unauthorized");
    assert_holds_format_1(&app.with_key(KEY)).await;
}

#[tokio::test]
async fn an_export_of_format_1_imports_whole() {
    assert_holds_format_1(&*restored("1").await).await;
}

/// Each item's id and its number of turns.
fn sizes(export: &[Value]) -> Vec<&Value> {
    export.iter().filter_map(|record| record.get("item")).map(|item| &item["of"]).collect()
}

/// Sends what made the fixture again, newest first, and gives each answer beside the recorded one.
async fn sent_again(client: &Client, folder: &str) -> Vec<(Value, Value)> {
    let mut answers = Vec::new();
    for mut call in records_in(&format!("{folder}/requests.jsonl")).into_iter().rev() {
        let client = client.in_session(text(&call["session"]));
        answers.push((
            client.post(text(&call["path"]), call["request"].clone()).await.ok(),
            call["answer"].take(),
        ));
    }
    client.recap(&["import", &stored_format_path("1-resumed/logs")]).await.ok();
    let (now, then) =
        (records(&client.get("/export").await.text), records_in(&format!("{folder}/export.jsonl")));
    assert_eq!(sizes(&now), sizes(&then));
    answers
}

#[tokio::test]
async fn what_format_1_holds_adds_nothing_when_sent_again_and_keeps_its_summaries() {
    let started = Time::now();
    let answers = sent_again(&*app_on_stored_format("1-resumed").await, "1-resumed").await;
    // Format 1 kept only a run's newest summary, so that of its first round is written anew.
    for (now, then) in answers.iter().filter(|(now, _)| now["covered_steps"] != 9) {
        for (field, value) in then.as_object().unwrap() {
            assert_eq!(&now[field], value);
        }
        assert!(
            now["provenance"]["generated_at"].as_str().is_none_or(|at| at.parse::<Time>().unwrap() < started)
        );
    }
    sent_again(&*restored("1-resumed").await, "1-resumed").await;
}

#[tokio::test]
async fn format_2_opens_and_imports_with_its_parts_and_summaries() {
    for app in [app_on_stored_format("2").await, restored("2").await] {
        let turns = app.get("/sessions/codex/turns?parts=true").await.ok()["turns"].take();
        assert_eq!((&turns[1]["parts"][0]["id"], &turns[3]["takes_back"]), (&json!("c"), &json!(1)));
        let row = app.get("/sessions/claude/summary").await.ok();
        assert_eq!((&row["status"], &row["facts"]["commits"][0]["sha"]), (&json!("ok"), &json!("1a2b3c4")));
        for (now, then) in sent_again(&app, "2").await {
            assert!(then.as_object().unwrap().iter().all(|(field, value)| now[field] == *value), "{now}");
        }
    }
}

/// Its exports are those of format 2.
#[tokio::test]
async fn format_3_opens_whole() {
    let export = app_on_stored_format("3").await.get("/export").await.text;
    assert_eq!(
        texts(&export),
        texts(&std::fs::read_to_string(stored_format_path("2/export.jsonl")).unwrap())
    );
    assert_eq!(sizes(&records(&export)), sizes(&records_in("2/export.jsonl")));
}

#[tokio::test]
async fn format_4_opens_with_its_repositories_and_deletes() {
    let app = app_on_stored_format("4").await;
    let client = app.as_owner("local", "local");
    client.recap(&["import", "--skip-deleted", &stored_format_path("1-resumed/logs")]).await.ok();
    let listed = client.get("/sessions").await.ok()["sessions"].take();
    assert_eq!(column(&listed, "session_id"), json!(["claude"]));
    assert_eq!(listed[0]["turn_count"], 6);
    assert_eq!(listed[0]["metadata"]["repository"], "/home/ann/ferry");
}

#[tokio::test]
async fn a_run_of_format_1_goes_on_from_its_summary() {
    let app = app_on_stored_format("1-resumed").await;
    let last = records_in("1-resumed/requests.jsonl").remove(4);
    let mut steps = list(&last["request"]["trajectory"]["steps"])[8..].to_vec();
    steps.push(json!({"action": "moor", "observation": "done"}));
    let run = json!({"query": "Inspect the buoys.", "summary": last["answer"]["summary"], "steps": steps});
    app.in_session("run").post("/trajectory/summarize", json!({"trajectory": run})).await.ok();
    assert_eq!(list(&app.turns_of("run/runs/r1").await).len(), 19);
}

#[tokio::test]
async fn every_message_shape_keeps_its_text_and_fingerprint() {
    let mut golden = records_in("1-resumed/fingerprints.jsonl");
    // The current rules mask this shape. That its stored fingerprint still matches is tested above.
    golden.retain(|shape| shape["shape"] != "password as an argument");
    let app = TestApp::start().await;
    app.store("s1", &golden.iter().map(|shape| shape["message"].clone()).collect::<Vec<_>>()).await;
    let export = records(&app.get("/export").await.text);
    assert_eq!(list(&export[1]["turns"]["turns"]).len(), golden.len());
    for (turn, shape) in list(&export[1]["turns"]["turns"]).iter().zip(&golden) {
        for (field, value) in shape["turn"].as_object().unwrap() {
            assert_eq!(&turn[field], value, "{}", shape["shape"]);
        }
    }
}

#[tokio::test]
async fn a_database_from_a_newer_release_is_refused() {
    let data = Server::start(&[]).await.crash().await;
    data.sql(
        "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
         SELECT 999, 'newer', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1",
    )
    .await;
    let mut serve = Server::command();
    serve.args(["serve", "--listen=127.0.0.1:0", "--embed-model=off"]).args(&data.flags);
    CommandOutput::of(&mut serve)
        .await
        .fails_with("recap: this database has migration 999, from a newer release of recap: upgrade recap");
}

#[tokio::test]
async fn retention_counts_from_the_upgrade_for_format_2_and_from_the_last_write_for_format_3() {
    let lately = Time::now().before(Duration::from_secs(300));
    for (format, limit, sessions) in [("2", lately, 3), ("3", Time::from_millis(1_798_375_944_001), 0)] {
        let app = app_on_stored_format(format).await;
        assert_eq!(app.get("/sessions/claude/summary").await.ok()["status"], "ok");
        app.app.store.delete_items_older_than(limit).await.unwrap();
        assert_eq!(app.get("/status").await.ok()["sessions"], sessions);
    }
}

/// Each item's id, and the texts of its turns.
fn texts(export: &str) -> Vec<(Value, Value)> {
    let turns = records(export).into_iter().filter_map(|mut record| record.get_mut("turns").map(Value::take));
    turns.map(|record| (record["of"]["item_id"].clone(), column(&record["turns"], "text"))).collect()
}

#[tokio::test]
async fn an_upgrade_changes_no_text_and_may_be_cut_off_and_run_again() {
    for folder in ["1-resumed", "2"] {
        let app = app_on_stored_format(folder).await;
        let upgraded = app.get("/export").await.text;
        assert_eq!(
            texts(&upgraded),
            texts(&std::fs::read_to_string(stored_format_path(&format!("{folder}/export.jsonl"))).unwrap())
        );
        // As if it had been killed after the items were written, and before it had noted so.
        app.data.sql("UPDATE upgrades SET next_item = 2").await;
        let app = app.restart(&[]).await;
        assert_eq!(records(&app.get("/export").await.text), records(&upgraded));
    }
}
