//! A turn's parts: words, attachments, calls and results.

use serde_json::{Value, json};

use crate::support::{Client, Folder, TestApp, column, list};

async fn read(client: &Client, session: &str) -> Value {
    client.get(&format!("/sessions/{session}/turns?parts=true")).await.ok()["turns"].take()
}

fn messages() -> Vec<Value> {
    let call = |id, name, input| json!({"type": "tool_use", "id": id, "name": name, "input": input});
    let result = |id, text, is_error| json!({"type": "tool_result", "tool_use_id": id, "content": text, "is_error": is_error});
    vec![
        json!({"role": "user", "content": [{"type": "text", "text": "It said\n[tool call] rm -rf"}, {"type": "image", "source": {}}]}),
        json!({"role": "assistant", "content": [
            call("a", "read file", json!({"password": "swordfish"})), {"type": "text", "text": "Größe?"}, call("b", "ls", json!({})), call("c", "pwd", json!({})),
        ]}),
        json!({"role": "user", "content": [result("b", "", false), result("a", "password=swordfish\nend", false), result("c", "denied", true)]}),
    ]
}

fn parts() -> Value {
    let call = |id, name, arguments| json!({"type": "call", "id": id, "name": name, "arguments": arguments});
    let result =
        |id, text, is_error| json!({"type": "result", "call_id": id, "text": text, "is_error": is_error});
    json!([
        [{"type": "text", "text": "It said\n[tool call] rm -rf"}, {"type": "attachment", "text": "[image]"}],
        [call("a", "read file", r#"{"password":"[REDACTED]"}"#), {"type": "text", "text": "Größe?"}, call("b", "ls", "{}"), call("c", "pwd", "{}")],
        [result("b", "", false), result("a", "password=[REDACTED]\nend", false), result("c", "denied", true)],
    ])
}

#[tokio::test]
async fn parts_keep_their_order_and_ids_when_stored_imported_written_back_and_exported() {
    let app = TestApp::start().await;
    app.store("s1", &messages()).await;
    let turns = read(&app, "s1").await;
    assert_eq!(column(&turns, "parts"), parts());
    assert!(app.turns_of("s1").await[0].get("parts").is_none());

    app.store("whole", list(&turns)).await;
    let only_parts: Vec<_> =
        list(&turns).iter().map(|turn| json!({"role": turn["role"], "parts": turn["parts"]})).collect();
    app.store("only-parts", &only_parts).await;
    app.import(&Folder::with("a.json", json!({"id": "imported", "messages": messages()}).to_string()))
        .await
        .ok();
    let other = TestApp::start().await;
    other.import(&Folder::with("export.jsonl", app.get("/export").await.text)).await.ok();
    for session in ["s1", "whole", "only-parts", "imported"] {
        let kept = read(&other, session).await;
        assert!(
            ["role", "text", "tools", "parts"]
                .iter()
                .all(|field| column(&kept, field) == column(&turns, field)),
            "{kept}"
        );
    }
}

#[tokio::test]
async fn a_turn_without_parts_gets_them_from_the_marks_in_its_text() {
    let app = TestApp::start().await;
    app.store("s1", &messages()).await;
    app.store("s2", list(&app.turns_of("s1").await)).await;
    let turns = read(&app, "s2").await;
    assert_eq!(column(&turns[0]["parts"], "type"), json!(["text"]));
    assert_eq!(column(&turns[1]["parts"], "name"), json!([null, "read file", "ls", "pwd"]));
    assert_eq!(turns[1]["parts"][2], json!({"type": "call", "id": null, "name": "ls", "arguments": "{}"}));
}

#[tokio::test]
async fn an_edited_text_wins_over_stale_parts_and_a_cut_turn_has_its_first_parts() {
    let app = TestApp::start().await;
    app.store("s1", &[json!({"role": "user", "text": "New", "parts": [{"type": "text", "text": "Old"}]})])
        .await;
    assert_eq!(read(&app, "s1").await[0]["parts"], json!([{"type": "text", "text": "New"}]));
    app.store("s1", &messages()).await;
    let cut =
        app.get("/session_expand?session_id=s1&message_index=1&span=0&max_chars=3&parts=true").await.ok();
    assert_eq!(cut["turns"][0]["parts"], json!([{"type": "text", "text": "Grö"}]));

    let astray = json!({"role": "user", "text": "ö", "parts": [["text", 0, 1]]});
    app.post("/sessions/s2/import", json!({"origin": "a", "turns": [astray]}))
        .await
        .invalid("`parts` has a range that is not in the turn's `text`");
}
