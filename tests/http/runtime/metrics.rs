//! `/metrics` and the JSON log.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Model, Protocol, Server, chat, eventually};

#[tokio::test]
async fn metrics_count_routes_calls_tokens_jobs_and_lag_and_name_no_one() {
    let model = Model::start(Protocol::OpenAi).await;
    let server = Server::start(&[&model.flags()[..], &["--log-format=json"]].concat()).await;
    let usage = server.post("/summarize", json!({"turns": chat(&["Hello"])})).await.ok()["usage"].take();
    server.store("private-id", &chat(&["Hello"])).await;
    server.send(Method::from_bytes(b"PRIVATE").unwrap(), "/private-path", "").await;
    let metrics = server.without("X-Tenant-Id").get("/metrics").await.text;
    for line in [
        r#"recap_http_requests_total{method="PUT",route="/sessions/{id}",status="200"} 1"#,
        r#"recap_http_requests_total{method="other",route="unknown",status="404"} 1"#,
        r#"recap_http_request_duration_seconds_count{route="/summarize"} 1"#,
        r#"recap_llm_calls_total{purpose="fold",outcome="ok"} 1"#,
        &format!(r#"recap_llm_tokens_total{{purpose="fold",direction="input"}} {}"#, usage["input_tokens"]),
        r#"recap_jobs{lane="llm",state="queued"} 1"#,
        r#"recap_jobs{lane="llm",state="failed"} 0"#,
    ] {
        assert!(metrics.lines().any(|found| found == line), "no {line} in {metrics}");
    }
    assert!(!["private", "PRIVATE", "acme", "ann"].iter().any(|name| metrics.contains(name)), "{metrics}");

    let is_caught_up = async || server.metric("recap_index_lag_seconds").await == Some(0.0);
    eventually("a write shows as lag", async || {
        server.post("/sessions/s1/turns", json!({"turns": chat(&["More"])})).await.ok();
        (!is_caught_up().await).then_some(())
    })
    .await;
    eventually("the index catches up", async || is_caught_up().await.then_some(())).await;

    let lines: Vec<Value> = server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["route"] == "/summarize"
        && line["status"] == 200
        && line["span"]["id"].is_string()));
}
