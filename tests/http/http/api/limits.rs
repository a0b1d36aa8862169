//! Overload: what is refused, and that the server stays whole.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::support::{Model, Reply, Server, TestApp, chat, eventually};

fn assert_shed(reply: &Reply) {
    reply.problem(503, "overloaded");
    assert_eq!(reply.headers["retry-after"], "1");
}

/// A body of that many bytes, which is cheap to read.
fn padded(bytes: usize) -> String {
    format!("{{{}\"turns\": []}}", " ".repeat(bytes - 13))
}

#[tokio::test]
async fn requests_past_the_limit_are_shed_but_health_is_answered() {
    let (model, app) = Model::with_app(&["--max-requests=2"]).await;
    model.respond_with(|prompt| prompt.succeed().set_delay(Duration::from_secs(2)));
    let folds = join_all(
        ["One", "Two"].map(async |said| app.post("/summarize", json!({"turns": chat(&[said])})).await.ok()),
    );
    let meanwhile = async {
        eventually("both wait", async || (model.requests().len() == 2).then_some(())).await;
        assert_shed(&app.get("/status").await);
        app.get("/healthz").await.ok();
    };
    tokio::join!(folds, meanwhile);
    app.get("/status").await.ok();
}

#[tokio::test]
async fn large_bodies_share_a_memory_budget_that_does_not_hold_up_small_ones() {
    let app = TestApp::with(&["--body-budget-mb=64"]).await;
    let mut holder = app.raw("PUT /sessions/held HTTP/1.1\r\nContent-Length: 67000000\r\n\r\n").await;
    let large = async || app.send(Method::PUT, "/sessions/s1", padded(20 << 20)).await;
    // Announcing a size holds nothing.
    large().await.ok();
    holder.write_all(&vec![b' '; 60 << 20]).await.unwrap();
    assert_shed(&large().await);
    app.store("small", &chat(&["Hello"])).await;
    drop(holder);
    eventually("the budget is free", async || (large().await.status == 200).then_some(())).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn memory_stays_bounded_under_many_large_bodies_and_past_each_limit() {
    let server = Server::start(&[]).await;
    let body = axum::body::Bytes::from(padded(40 << 20));
    let replies = join_all(
        (0..32).map(async |at| server.send(Method::PUT, &format!("/sessions/{at}"), body.clone()).await),
    )
    .await;
    assert!(replies.iter().any(|reply| reply.status == 200));
    replies.iter().filter(|reply| reply.status != 200).for_each(assert_shed);

    server.send(Method::PUT, "/sessions/s1", padded((64 << 20) + 1)).await.problem(413, "too_large");
    let zeros = |count: usize| format!("{{\"turns\": [{}0]}}", "0,".repeat(count - 1));
    server
        .send(Method::PUT, "/sessions/s1", zeros(1_000_001))
        .await
        .invalid("`turns`: a session holds at most 1000000 turns");
    server
        .send(Method::PUT, "/sessions/s1", zeros(30_000_000))
        .await
        .invalid("the body has more than 5000000 JSON values; send it in parts");
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let megabytes = peak.trim().trim_end_matches(" kB").parse::<usize>().unwrap() / 1000;
    assert!(megabytes < 700, "{megabytes} MB for 1,300 MB of bodies");
}
