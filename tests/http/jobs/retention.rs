//! `RECAP_RETENTION`.

use serde_json::json;

use crate::support::{
    CommandOutput, Folder, Server, TestApp, chat, column, eventually, lines, until_next_scan,
};

const A_DAY_PASSES: &str = "UPDATE summary_items SET written_at = written_at - 86400000";

#[tokio::test]
async fn an_item_expires_after_its_last_write_and_its_text_leaves_the_disk() {
    let app = TestApp::start().await;
    for session in ["old", "appended", "renamed"] {
        app.store(session, &chat(&[&format!("Ferns and quokka{session}")])).await;
    }
    app.in_session("appended").post("/summarize", json!({"turns": chat(&["Ferns"])})).await.ok();
    app.data.sql(A_DAY_PASSES).await;
    // What recap derives is no write, and nor is the conversation's own time.
    app.summarize("old").await;
    app.post("/sessions/appended/turns", json!({"turns": chat(&["More"])})).await.ok();
    app.put("/sessions/renamed", json!({"turns": chat(&["Ferns and quokkarenamed"]), "title": "New"}))
        .await
        .ok();
    app.store("imported", &[json!({"role": "user", "content": "Ferns", "timestamp": "2001-01-01"})]).await;

    let app = app.restart(&["--retention=12h"]).await;
    let kept = async || {
        let mut found: Vec<String> = serde_json::from_value(app.find("ferns").await).unwrap();
        found.sort();
        (found.len() <= 3).then_some(found)
    };
    assert_eq!(eventually("two items go", kept).await, ["appended", "imported", "renamed"]);
    app.get("/sessions/old").await.problem(404, "not_found");
    eventually("the text is gone", async || app.data.files_with("quokkaold").is_empty().then_some(())).await;
}

#[tokio::test]
async fn a_watched_log_brings_only_its_new_turns_to_an_expired_session() {
    let log = |id: &str, said: &[&str]| lines(&[json!({"session_id": id, "turns": chat(said)})]);
    let folder = Folder::with("old.jsonl", log("old", &["Hello"]));
    let flags = ["--watch", folder.path(), "--watch-interval=50ms", "--tenant=acme", "--user=ann"];
    let app = TestApp::with(&flags).await;
    let until = async |app: &TestApp, path: &str, status| {
        eventually(path, async || (app.get(path).await.status == status).then_some(())).await
    };
    until(&app, "/sessions/old", 200).await;
    app.data.sql(A_DAY_PASSES).await;
    let app = app.restart(&[&flags[..], &["--retention=12h"]].concat()).await;
    until(&app, "/sessions/old", 404).await;
    folder.write("old.jsonl", log("old", &["Hello"]) + "\n");
    until_next_scan(&app, &folder, "z0").await;
    assert_eq!(app.get("/sessions/old").await.status, 404);
    for (said, marker) in [(&["Hello", "Hi"][..], "z1"), (&["Hello", "Hi", "Bye"], "z2")] {
        folder.write("old.jsonl", log("old", said));
        until_next_scan(&app, &folder, marker).await;
        assert_eq!(column(&app.turns_of("old").await, "text"), json!(said[1..]));
    }
}

#[tokio::test]
async fn a_retention_of_zero_stops_the_start() {
    CommandOutput::of(Server::command().args(["serve", "--retention=0s"]))
        .await
        .fails_mentioning("delete everything");
}
