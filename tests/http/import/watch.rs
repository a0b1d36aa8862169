//! The watcher, which imports files as they change.

use serde_json::json;

use crate::support::{
    Folder, Model, TestApp, chat, prompt_log, until_next_scan, until_turn_count, watch_flags,
};

#[tokio::test]
async fn only_changed_files_are_read_and_neither_a_vanished_file_nor_a_delete_is_undone() {
    let folder = Folder::with("s1.jsonl", prompt_log(&["One"]));
    let app = TestApp::with(&watch_flags(&folder)).await;
    until_turn_count(&app, "s1", 1).await;
    let file = folder.write("s1.jsonl", prompt_log(&["One", "Two"]));
    until_turn_count(&app, "s1", 2).await;
    until_next_scan(&app, &folder, "z0").await;

    app.post("/sessions/s1/turns", json!({"turns": [{"role": "user", "content": "Three"}]})).await.ok();
    folder.write("s1.jsonl", prompt_log(&["Two", "Four"]));
    until_turn_count(&app, "s1", 4).await;
    until_next_scan(&app, &folder, "z00").await;

    // Reading the file again would bring its turns back.
    app.store("s1", &chat(&["Five"])).await;
    let app = app.restart(&watch_flags(&folder)).await;
    until_next_scan(&app, &folder, "z1").await;
    std::fs::remove_file(file).unwrap();
    until_next_scan(&app, &folder, "z2").await;
    assert_eq!(app.get("/sessions/s1").await.ok()["turn_count"], 1);

    app.delete("/sessions/s1").await;
    folder.write("s1.jsonl", prompt_log(&["One", "Two", "Four"]));
    until_next_scan(&app, &folder, "z3").await;
    app.get("/sessions/s1").await.problem(404, "not_found");
    app.store("s1", &chat(&["One"])).await;
    folder.write("s1.jsonl", prompt_log(&["One", "Two", "Four", "Six"]));
    until_next_scan(&app, &folder, "z4").await;
    assert_eq!(app.find("Two Four Six").await, json!([]));

    app.delete("/sessions/s1").await;
    app.import(&folder).await.ok();
    folder.write("s1.jsonl", prompt_log(&["One", "Two", "Four", "Six", "Seven"]));
    until_turn_count(&app, "s1", 5).await;
}

#[tokio::test]
async fn only_a_conversation_of_the_last_day_goes_to_the_model() {
    let folder = Folder::with("s1.jsonl", prompt_log(&["Long ago"]));
    let (_model, app) =
        Model::with_app(&[&watch_flags(&folder)[..], &["--summarize-after=1ms"]].concat()).await;
    until_next_scan(&app, &folder, "today").await;
    app.until_idle().await;
    for (session, engine) in [("s1", "extractive"), ("today", "llm")] {
        assert_eq!(
            app.get(&format!("/sessions/{session}/summary")).await.ok()["provenance"]["engine"],
            engine
        );
    }
}
