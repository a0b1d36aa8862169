//! Messages are stored as turns, which can be read and written back.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{TestApp, column, list};

async fn read_back(turns: Value) -> Value {
    let app = TestApp::start().await;
    app.store("s1", list(&turns)).await;
    let read = app.get("/sessions/s1/turns").await.ok()["turns"].take();
    app.store("copy", list(&read)).await;
    assert_eq!(
        app.get("/sessions/copy/turns").await.ok()["turns"],
        read,
        "a turn that was read can be written back"
    );
    read
}

#[tokio::test]
async fn openai_chat_messages_keep_calls_results_and_refusals() {
    let call = json!({"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{\"city\":\"Oslo\"}"}});
    let turns = read_back(json!([
        {"role": "user", "content": [{"type": "text", "text": "Where is this?"}, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]},
        {"role": "assistant", "content": null, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "4 °C"},
        {"role": "assistant", "content": null, "refusal": "I cannot say."},
    ]))
    .await;
    let texts = json!([
        "Where is this?\n[image]",
        "[tool call] weather {\"city\":\"Oslo\"}",
        "4 °C",
        "I cannot say."
    ]);
    assert_eq!(column(&turns, "text"), texts);
    assert_eq!(column(&turns, "tools"), json!([[], ["weather"], [], []]));
}

#[tokio::test]
async fn broken_escapes_are_replaced_and_long_numbers_stay_exact() {
    let app = TestApp::start().await;
    let body = r#"{"title": "t\u0000", "turns": [{"role": "user", "content": "a\ud83d b\u0000 \ud83d\ude00"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "get", "input": {"id": 900719925474099312712345}}]}]}"#;
    app.send(Method::PUT, "/sessions/s1", body).await.ok();
    let texts = json!(["a\u{fffd} b\u{fffd} 😀", "[tool call] get {\"id\":900719925474099312712345}"]);
    assert_eq!(column(&app.turns_of("s1").await, "text"), texts);
    assert_eq!(app.summarize("s1").await["status"], "ok");
}

#[tokio::test]
async fn a_body_with_a_byte_order_mark_or_in_utf_16_is_read() {
    let app = TestApp::start().await;
    let body = "\u{feff}{\r\n\"turns\": [{\"role\": \"user\", \"content\": \"Grüße\"}]\r\n}\r\n";
    let utf16: Vec<u8> = body.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (session, bytes) in [("utf8", body.as_bytes().to_vec()), ("utf16", utf16)] {
        app.send(Method::PUT, &format!("/sessions/{session}"), bytes).await.ok();
        assert_eq!(app.turns_of(session).await[0]["text"], "Grüße");
    }
}
