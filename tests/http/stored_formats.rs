//! What each release stored must open in every later one. The files in `tests/formats` never change.

use serde_json::json;

use crate::support::{Client, Data, Printed, Server, TestApp, chat, column, list, text};

const KEY: &str = include_str!("../formats/1/key.txt");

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
    assert!(
        text(&client.post("/summarize", same_fold).await.ok()["summary"]).contains("Never fly overnight.")
    );
    assert_eq!(list(&client.turns_of("s1/memory").await).len(), 1);
    assert_eq!(
        client.post("/sessions/offsite/turns", json!({"turns": chat(&["One more"])})).await.ok()["turn_count"],
        13
    );
}

fn format_1() -> Data {
    let data = Data::sqlite();
    std::fs::write(
        data.folder.path().join("summarization.db"),
        include_bytes!("../formats/1/summarization.db"),
    )
    .unwrap();
    data
}

#[tokio::test]
async fn a_database_of_format_1_opens_whole() {
    let app = TestApp::on(format_1(), &[]).await;
    app.get("/sessions").await.problem(401, "unauthorized");
    assert_holds_format_1(&app.with_key(KEY)).await;
}

#[tokio::test]
async fn an_export_of_format_1_imports_whole() {
    let app = TestApp::start().await;
    app.recap(&["import", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1/export.jsonl")]).await.ok();
    assert_holds_format_1(&app).await;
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
    Printed::by(&mut serve).await.fails_with("from a newer release");
}
