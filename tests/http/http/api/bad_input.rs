//! What a wrong request is told.

use reqwest::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{TestApp, chat};

#[tokio::test]
async fn a_400_names_the_field_and_stores_nothing() {
    let app = TestApp::start().await;
    let good = json!({"role": "user", "content": "Hello"});
    let cases = [
        ("/sessions/s1/turns", json!({}), "missing field `turns`"),
        ("/sessions/s1/turns", json!({"turns": "Hello"}), "`turns`: got \"Hello\", expected a list"),
        ("/sessions/s1/turns", json!({"turns": [good, "Hello"]}), "`turns[1]` must be a JSON object"),
        (
            "/sessions/s1/turns",
            json!({"turns": [good, {"role": "user"}]}),
            "`turns[1].content` is missing: a turn needs `content` or `text`, unless it is a tool call \
             or a refusal",
        ),
        (
            "/sessions/s1/turns",
            json!({"turns": [good, {"role": "user", "content": 5}]}),
            "`turns[1].content` must be a string or a list of content parts",
        ),
        (
            "/sessions/s1/turns",
            json!({"turns": [{"content": "Hello"}]}),
            "`turns[0].role` is missing: give user, assistant, system, tool or a speaker's name",
        ),
        (
            "/sessions/s1/turns",
            json!({"turns": [{"role": "user", "content": "Hi", "timestamp": "01/02/2026"}]}),
            "`turns[0].timestamp`: expected a time such as 2026-03-01T09:30:00Z, a date such as \
             2026-03-01, or Unix seconds or milliseconds",
        ),
        (
            "/sessions/s1/turns",
            json!({"turns": [good], "start_index": -1}),
            "`start_index`: got `-1`, expected a whole number, 0 or more",
        ),
        ("/sessions/a~b/turns", json!({"turns": [good]}), "`id`: this id may not contain `~`"),
        ("/sessions/a%2Fb/turns", json!({"turns": [good]}), "`id`: this id may not contain `/`"),
        ("/summarize", json!({}), "send `turns`, `previous_summary` or both: there is nothing to fold"),
        (
            "/summarize",
            json!({"turns": [good], "max_tokens": 0}),
            "`max_tokens` must be from 1 to 1000000000, not 0",
        ),
        (
            "/summarize",
            json!({"turns": [good], "engine": "llm"}),
            "`engine` is llm, but this server has no model: set RECAP_LLM_MODEL, or ask for extractive",
        ),
        (
            "/summarize",
            json!({"turns": [good], "prompt_version": "v0"}),
            "`prompt_version` must be one of: v3, v2, v1",
        ),
        (
            "/summarize?dry_run=true",
            json!({"turns": [good]}),
            "`dry_run` is in the URL, but a POST takes its parameters in the JSON body",
        ),
        (
            "/trajectory/summarize",
            json!({"trajectory": {"query": "q"}}),
            "`trajectory.steps` is missing: send {query, steps}, {messages}, an ATIF document or a \
             SWE-agent .traj",
        ),
        (
            "/trajectory/summarize",
            json!({"trajectory": {"query": "q", "steps": [{}]}}),
            "`trajectory.steps[0].action` is missing",
        ),
        ("/compact", json!({"messages": [good]}), "missing field `token_budget`"),
        (
            "/compact",
            json!({"messages": [good], "token_budget": 10, "target_tokens": 11}),
            "`target_tokens` must not be more than `token_budget`",
        ),
        ("/summary_search", json!({"query": " "}), "`query` is blank: say what to look for"),
        ("/summary_search", json!({"query": "x".repeat(8193)}), "`query` is longer than 8192 bytes"),
        ("/summary_search", json!({"query": "x", "top_k": 101}), "`top_k` must be from 1 to 100, not 101"),
        (
            "/summary_search",
            json!({"query": "x", "scope": "chrome_page"}),
            "`scope` must name a durable namespace: conversation_session, rolling_summary, trajectory",
        ),
        (
            "/drill_tree",
            json!({"node_id": "conversation_session:s1~x"}),
            "`node_id`: expected `namespace`, `namespace:item` or `namespace:item~n3`",
        ),
        (
            "/drill_tree",
            json!({"node_id": "conversation_session", "cursor": "nonsense"}),
            "`cursor` is not one that this list returned",
        ),
    ];
    for (path, body, detail) in cases {
        app.post(path, body).await.invalid(detail);
    }
    app.post("/sessions/s1/turns", json!({"turns": [good], "tittle": "x"}))
        .await
        .invalid_mentioning("tittle");
    app.put("/sessions/s1", json!({"turns": [good], "metadata": {"n": 1}}))
        .await
        .invalid("`metadata.n`: got `1`, expected a string");
    app.get("/sessions?limit=1001").await.invalid("`limit` must be from 1 to 1000, not 1001");
    app.get("/summary_search?query=x&topk=3").await.invalid_mentioning("topk");
    assert_eq!(app.post("/ir_index", json!({})).await.ok()["documents"], 0);
    assert!(!app.data_dir().join("index").exists(), "a read for an owner with no data creates nothing");
}

#[tokio::test]
async fn unreadable_bodies_and_unknown_routes_answer_in_the_error_format() {
    let app = TestApp::start().await;
    app.send(Method::POST, "/summarize", "{\"turns\": [").await.invalid_mentioning("not valid JSON");
    app.send(Method::POST, "/summarize", "[]")
        .await
        .invalid("the body must be one JSON object, such as {\"turns\": […]} or {\"query\": \"…\"}");
    app.send(Method::POST, "/summarize", &b"{\"focus\": \"caf\xe9\"}"[..])
        .await
        .invalid("the body is not UTF-8; save or send it as UTF-8");
    app.get("/nowhere").await.problem(404, "not_found");
    let wrong_method = app.get("/summarize").await;
    wrong_method.problem(405, "method_not_allowed");
    assert_eq!(wrong_method.headers["allow"], "POST");
}

#[tokio::test]
async fn a_401_names_every_missing_header() {
    let app = TestApp::start().await;
    let reply = app.without("X-User-Id").without("X-Run-Id").post("/trajectory/summarize", json!({})).await;
    assert_eq!(
        reply.problem(401, "identity_required")["detail"],
        "missing headers: X-User-Id, X-Run-Id. Any id will do: try `local`"
    );
    app.in_session("a/b")
        .post("/summarize", json!({"turns": chat(&["Hi"])}))
        .await
        .invalid("`X-Session-Id`: this id may not contain `/`");
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_before_it_is_sent() {
    let app = TestApp::start().await;
    let mut connection = tokio::net::TcpStream::connect(app.url.trim_start_matches("http://")).await.unwrap();
    let head = "PUT /sessions/s1 HTTP/1.1\r\nHost: localhost\r\nX-Tenant-Id: a\r\nX-User-Id: a\r\nConnection: close\r\nContent-Length: 67108865\r\n\r\n";
    connection.write_all(head.as_bytes()).await.unwrap();
    let mut answer = String::new();
    connection.read_to_string(&mut answer).await.unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    assert_eq!(head.split(' ').nth(1), Some("413"));
    let problem: serde_json::Value = serde_json::from_str(body).unwrap();
    assert_eq!(problem["code"], "too_large");
    assert_eq!(
        problem["detail"],
        "the body is over 64 MiB; send a long session in parts, with POST /sessions/{id}/turns"
    );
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
        .invalid("`message_index`: got \"abc\", expected a whole number, 0 or more");
    for (path, body, detail) in [
        (
            "/summary_search",
            json!({"query": "x", "top_k": 1.5}),
            "`top_k`: got `1.5`, expected a whole number, 0 or more",
        ),
        ("/summary_search", json!({"query": ["x"]}), "`query`: got a list, expected a string"),
        ("/summary_search", json!({"query": "x", "drill": 1}), "`drill`: got `1`, expected true or false"),
        ("/summary_search", json!({"query": "x", "metadata": 1}), "`metadata`: got `1`, expected an object"),
        (
            "/summary_search",
            json!({"query": "x", "method": "best"}),
            "`method`: unknown value `best`, expected one of `keyword`, `semantic`, `hybrid`",
        ),
        ("/summarize", json!({"turns": {}}), "`turns`: got an object, expected a list"),
        (
            "/summarize",
            json!({"turns": [{"role": "ai", "tool_calls": 1}]}),
            "`turns[0].tool_calls`: got `1`, expected a list",
        ),
        ("/import", json!({"record": {"item": 1}}), "`record.item`: got `1`, expected an object"),
        ("/import", json!({"record": {"end": []}}), "`record.end`: got a list of 0, expected an object"),
        ("/import", json!({"record": "turns"}), "`record.turns`: got a string, expected an object"),
        (
            "/import",
            json!({"record": {"recap_export": {"format": -1}}}),
            "`record.recap_export.format`: got `-1`, expected a whole number from 0 to 4294967295",
        ),
    ] {
        app.post(path, body).await.invalid(detail);
    }
}
