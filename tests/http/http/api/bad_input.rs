//! What a wrong request is told.

use reqwest::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{TestApp, chat, text};

#[tokio::test]
async fn a_400_names_the_field_and_stores_nothing() {
    let app = TestApp::start().await;
    let good = json!({"role": "user", "content": "Hello"});
    let cases = [
        ("/sessions/s1/turns", json!({}), "turns"),
        ("/sessions/s1/turns", json!({"turns": "Hello"}), "turns"),
        ("/sessions/s1/turns", json!({"turns": [good], "tittle": "x"}), "tittle"),
        ("/sessions/s1/turns", json!({"turns": [good, "Hello"]}), "turns[1]"),
        ("/sessions/s1/turns", json!({"turns": [good, {"role": "user"}]}), "turns[1].content"),
        ("/sessions/s1/turns", json!({"turns": [good, {"role": "user", "content": 5}]}), "turns[1].content"),
        ("/sessions/s1/turns", json!({"turns": [{"content": "Hello"}]}), "turns[0].role"),
        (
            "/sessions/s1/turns",
            json!({"turns": [{"role": "user", "content": "Hi", "timestamp": "01/02/2026"}]}),
            "turns[0].timestamp",
        ),
        ("/sessions/s1/turns", json!({"turns": [good], "start_index": -1}), "start_index"),
        ("/sessions/a~b/turns", json!({"turns": [good]}), "id"),
        ("/sessions/a%2Fb/turns", json!({"turns": [good]}), "id"),
        ("/summarize", json!({}), "turns"),
        ("/summarize", json!({"turns": [good], "max_tokens": 0}), "max_tokens"),
        ("/summarize", json!({"turns": [good], "engine": "llm"}), "engine"),
        ("/summarize", json!({"turns": [good], "prompt_version": "v0"}), "prompt_version"),
        ("/summarize?dry_run=true", json!({"turns": [good]}), "dry_run"),
        ("/trajectory/summarize", json!({"trajectory": {"query": "q"}}), "trajectory.steps"),
        (
            "/trajectory/summarize",
            json!({"trajectory": {"query": "q", "steps": [{}]}}),
            "trajectory.steps[0].action",
        ),
        ("/compact", json!({"messages": [good]}), "token_budget"),
        ("/compact", json!({"messages": [good], "token_budget": 10, "target_tokens": 11}), "target_tokens"),
        ("/summary_search", json!({"query": " "}), "query"),
        ("/summary_search", json!({"query": "x".repeat(8193)}), "query"),
        ("/summary_search", json!({"query": "x", "top_k": 101}), "top_k"),
        (
            "/summary_search",
            json!({"query": "x", "scope": "chrome_page"}),
            "conversation_session, rolling_summary, trajectory",
        ),
        ("/drill_tree", json!({"node_id": "conversation_session:s1~x"}), "node_id"),
        ("/drill_tree", json!({"node_id": "conversation_session", "cursor": "nonsense"}), "cursor"),
    ];
    for (path, body, field) in cases {
        app.post(path, body).await.invalid(field);
    }
    app.put("/sessions/s1", json!({"turns": [good], "metadata": {"n": 1}})).await.invalid("metadata.n");
    app.get("/sessions?limit=1001").await.invalid("limit");
    app.get("/summary_search?query=x&topk=3").await.invalid("topk");
    assert_eq!(app.post("/ir_index", json!({})).await.ok()["documents"], 0);
    assert!(!app.data_dir().join("index").exists(), "a read for an owner with no data creates nothing");
}

#[tokio::test]
async fn unreadable_bodies_and_unknown_routes_answer_in_the_error_format() {
    let app = TestApp::start().await;
    app.send(Method::POST, "/summarize", "{\"turns\": [").await.invalid("not valid JSON");
    app.send(Method::POST, "/summarize", "[]").await.invalid("JSON object");
    app.send(Method::POST, "/summarize", &b"{\"focus\": \"caf\xe9\"}"[..]).await.invalid("UTF-8");
    app.get("/nowhere").await.problem(404, "not_found");
    let wrong_method = app.get("/summarize").await;
    wrong_method.problem(405, "method_not_allowed");
    assert_eq!(wrong_method.headers["allow"], "POST");
}

#[tokio::test]
async fn a_401_names_every_missing_header() {
    let app = TestApp::start().await;
    let reply = app.without("X-User-Id").without("X-Run-Id").post("/trajectory/summarize", json!({})).await;
    let detail = text(&reply.problem(401, "identity_required")["detail"]).to_owned();
    assert!(
        detail.contains("X-User-Id, X-Run-Id") && detail.contains("`local`") && !detail.contains("Tenant"),
        "{detail}"
    );
    app.in_session("a/b").post("/summarize", json!({"turns": chat(&["Hi"])})).await.invalid("X-Session-Id");
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_before_it_is_sent() {
    let app = TestApp::start().await;
    let mut connection = tokio::net::TcpStream::connect(app.url.trim_start_matches("http://")).await.unwrap();
    let head = "PUT /sessions/s1 HTTP/1.1\r\nHost: localhost\r\nX-Tenant-Id: a\r\nX-User-Id: a\r\nConnection: close\r\nContent-Length: 67108865\r\n\r\n";
    connection.write_all(head.as_bytes()).await.unwrap();
    let mut answer = String::new();
    connection.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("too_large"), "{answer}");
    app.store("s1", &chat(&[&"large ".repeat(600_000)])).await;
}

#[tokio::test]
async fn a_foreign_host_is_refused_unless_a_gateway_is_trusted() {
    let app = TestApp::start().await;
    app.with("Host", "rebound.example").get("/sessions").await.problem(403, "forbidden");
    let app = app.restart(&["--trust-headers"]).await;
    app.with("Host", "rebound.example").get("/sessions").await.ok();
}

#[tokio::test]
async fn a_wrong_type_is_reported_in_json_terms() {
    let app = TestApp::start().await;
    (app.get("/session_expand?session_id=s1&message_index=abc").await)
        .invalid(r#"`message_index`: got "abc", expected a whole number, 0 or more"#);
    for (path, body, detail) in [
        ("/summary_search", json!({"query": "x", "top_k": 1.5}), "got `1.5`, expected a whole number"),
        ("/summary_search", json!({"query": ["x"]}), "got a list, expected a string"),
        ("/summary_search", json!({"query": "x", "drill": 1}), "expected true or false"),
        ("/summary_search", json!({"query": "x", "metadata": 1}), "expected an object"),
        ("/summary_search", json!({"query": "x", "method": "best"}), "unknown value `best`"),
        ("/summarize", json!({"turns": {}}), "got an object, expected a list"),
        ("/summarize", json!({"turns": [{"role": "ai", "tool_calls": 1}]}), "expected a list"),
        ("/import", json!({"record": {"item": 1}}), "expected an object"),
        ("/import", json!({"record": {"end": []}}), "got a list of 0, expected an object"),
        ("/import", json!({"record": "turns"}), "got a string, expected an object"),
        ("/import", json!({"record": {"recap_export": {"format": -1}}}), "from 0 to 4294967295"),
    ] {
        app.post(path, body).await.invalid(detail);
    }
}
