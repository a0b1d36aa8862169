//! The proxy steps aside where it cannot help, needs no more than a base URL, and tells its operator.

use std::time::Duration;

use axum::{body::Body, response::IntoResponse};
use reqwest::Method;
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::support::{
    Answer, Client, Data, LONG_PROXY_TIMEOUT, Model, Protocol, Reaction, Reply, Server, TestApp, Upstream,
    chat, column, eventually, read_step, read_steps, wire,
};

const MESSAGES: &str = "/v1/messages";

fn history(steps: usize) -> Value {
    json!({"messages": ([chat(&["Audit."]), read_steps(0..steps)].concat())})
}

#[track_caller]
fn assert_skipped(reply: &Reply, upstream: &Upstream, body: &Value, reason: &str) {
    assert_eq!(
        (reply.status, reply.headers["x-recap-skipped"].to_str().unwrap()),
        (200, reason),
        "{reply:?}"
    );
    assert_eq!(upstream.last().bytes, body.to_string());
}

/// Checks that each request gets the provider's answer. None would if it waited for the database.
async fn converse_without_database(client: &Client, upstream: &Upstream) {
    client.post(MESSAGES, history(1)).await.ok();
    for steps in 10..13 {
        assert_skipped(&client.post(MESSAGES, history(steps)).await, upstream, &history(steps), "database");
    }
}

async fn assert_catches_up(client: &Client) {
    let caught_up = async || {
        let is_compacted = client.post(MESSAGES, history(13)).await.headers["x-recap-compacted"] == "true";
        let texts = column(&client.get("/sessions/s1/turns").await.json()["turns"], "text").to_string();
        (is_compacted && texts.contains("r12 lorem")).then_some(texts)
    };
    let texts = eventually("the database is back", caught_up).await;
    assert!((0..13).all(|step| texts.matches(&format!("r{step} lorem")).count() == 1), "{texts}");
}

#[tokio::test]
async fn a_locked_database_does_not_stop_the_agent() {
    let upstream = Upstream::start().await;
    let server =
        Server::on(Data::sqlite(), &[&upstream.flags()[..], &["--proxy-token-budget=2000"]].concat()).await;
    let lock = rusqlite::Connection::open(server.data.folder.path().join("summarization.db")).unwrap();
    lock.execute_batch("BEGIN EXCLUSIVE").unwrap();
    converse_without_database(&server, &upstream).await;
    assert!(server.log().contains(r#"reason="database""#));
    drop(lock);
    assert_catches_up(&server).await;
    assert!(server.metric(r#"recap_proxy_skipped_total{reason="database"}"#).await >= Some(3.0));
}

#[tokio::test]
#[ignore = "needs RECAP_TEST_POSTGRES_URL"]
async fn postgres_going_away_does_not_stop_the_agent_unless_it_needs_a_key() {
    let mut admin = PgConnection::connect(&std::env::var("RECAP_TEST_POSTGRES_URL").unwrap()).await.unwrap();
    let upstream = Upstream::start().await;
    let server = Server::start(&[&upstream.flags()[..], &["--proxy-token-budget=2000"]].concat()).await;
    let name = server.data.url().rsplit('/').next().unwrap().to_owned();
    let mut allow = async |allowed: bool| {
        let end_all =
            format!("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'");
        for sql in [format!("ALTER DATABASE {name} ALLOW_CONNECTIONS {allowed}"), end_all] {
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut admin).await.unwrap();
        }
    };
    allow(false).await;
    converse_without_database(&server, &upstream).await;
    allow(true).await;
    assert_catches_up(&server).await;

    let key = server.data.key(&["create", "--tenant=acme", "--user=ann"]).await.ok();
    eventually("the key is known", async || {
        (server.post(MESSAGES, history(1)).await.status == 401).then_some(())
    })
    .await;
    allow(false).await;
    server.with("X-Recap-Key", key.trim()).post(MESSAGES, history(1)).await.problem(503, "store_unavailable");
    server.post(MESSAGES, history(1)).await.problem(401, "unauthorized");
}

#[tokio::test]
async fn a_key_that_cannot_be_checked_is_refused() {
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    app.data.sql("ALTER TABLE api_keys RENAME TO gone").await;
    let client = app.with("X-Recap-Key", "recap_guess");
    let refused = async || Some(client.post(MESSAGES, history(1)).await).filter(|reply| reply.status != 200);
    eventually("the keys are looked at", refused).await.problem(503, "store_unavailable");
    upstream.respond_with(|_| Reaction::say("Done."));
    app.post(MESSAGES, history(1)).await.ok();
}

#[tokio::test]
async fn a_request_that_cannot_be_compacted_is_forwarded_and_still_recorded() {
    let model = Model::start(Protocol::OpenAi).await;
    model.fail(401, json!({"error": {"message": "bad key"}}));
    let flags = [&model.flags()[..], &["--proxy-token-budget=2000"]].concat();
    let (upstream, app) = Upstream::with_proxy(&flags).await;
    let pasted = json!({"messages": chat(&[&"lorem ".repeat(3000)])});
    for (session, body, reason, turns) in [("a", pasted, "too-large", 2), ("b", history(10), "model", 22)] {
        assert_skipped(&app.in_session(session).post(MESSAGES, body.clone()).await, &upstream, &body, reason);
        assert_eq!(app.get(&format!("/sessions/{session}")).await.ok()["turn_count"], turns);
    }
    let (_upstream, app) = Upstream::with_proxy(&[&flags[..], &["--proxy-fallback"]].concat()).await;
    assert_eq!(app.post(MESSAGES, history(10)).await.headers["x-recap-compacted"], "true");
}

#[tokio::test]
async fn provider_held_threads_and_unknown_bodies_are_forwarded_unchanged() {
    let (upstream, app) = Upstream::with_proxy(&["--proxy-token-budget=100"]).await;
    let thread = json!({"thread": {"type": "continue", "previous_message_id": "m"}, "messages": [read_step("c", &[])[1]]});
    for (body, reason) in [(thread, "provider-history"), (json!({"messages": {"a": 1}}), "unknown-shape")] {
        let reply = app.without("X-Session-Id").post(MESSAGES, body.clone()).await;
        assert!(
            reply.headers["x-recap-skipped"] == reason && upstream.last().bytes == body.to_string(),
            "{reply:?}"
        );
    }
    assert_eq!(app.get("/export").await.text.lines().count(), 2);
}

#[tokio::test]
async fn a_base_url_is_enough_on_loopback_but_not_for_a_foreign_page_or_behind_a_gateway() {
    let bare = |app: &TestApp| app.without("X-Tenant-Id").without("X-User-Id");
    let (_upstream, app) = Upstream::with_proxy(&["--tenant=acme", "--user=ann"]).await;
    bare(&app).post(MESSAGES, history(1)).await.ok();
    bare(&app).get("/v1/models").await.ok();
    assert_eq!(app.get("/sessions/s1").await.ok()["turn_count"], 4);
    for origin in ["https://example.com", "null"] {
        bare(&app).with("Origin", origin).post(MESSAGES, history(1)).await.problem(403, "forbidden");
    }
    bare(&app).get("/sessions").await.problem(401, "identity_required");
    let (_upstream, app) = Upstream::with_proxy(&["--trust-headers"]).await;
    bare(&app).post(MESSAGES, history(1)).await.problem(401, "identity_required");
}

#[tokio::test]
async fn a_stopping_server_finishes_an_answer_unless_its_grace_runs_out() {
    let upstream = Upstream::start().await;
    upstream.respond_with(|seen| {
        let whole = wire::answer(seen, &Answer::text("At last.")).0.to_string();
        let late = futures_util::stream::once(async {
            // Longer than a server waits for work that has no client.
            tokio::time::sleep(recap::app::SHUTDOWN_GRACE + Duration::from_secs(1)).await;
            std::io::Result::Ok(whole)
        });
        Reaction::Respond(([("content-type", "application/json")], Body::from_stream(late)).into_response())
    });
    let turns_after_stop = async |flags: &[&str]| {
        let mut server = Server::start(&[&upstream.flags()[..], &[LONG_PROXY_TIMEOUT], flags].concat()).await;
        let response = server.request(Method::POST, MESSAGES).json(&history(0)).send().await.unwrap();
        assert!(server.terminate().await);
        let is_whole =
            response.json::<Value>().await.is_ok_and(|answer| answer["content"][1]["text"] == "At last.");
        (is_whole, TestApp::on(server.data, &[]).await.get("/status").await.ok()["turns"] == 2)
    };
    let outcomes = tokio::join!(turns_after_stop(&[]), turns_after_stop(&["--shutdown-grace=100ms"]));
    assert_eq!(outcomes, ((true, true), (false, false)));
}

#[tokio::test]
async fn the_log_warns_once_when_the_system_prompt_takes_most_of_the_budget() {
    let upstream = Upstream::start().await;
    let server =
        Server::start(&[&upstream.flags()[..], &["--proxy-token-budget=4000", LONG_PROXY_TIMEOUT]].concat())
            .await;
    for (session, words, warnings) in [("a", 500, 0), ("b", 2800, 1), ("b", 2800, 1)] {
        let mut body = history(14);
        body["system"] = json!("lorem ".repeat(words));
        server.in_session(session).post(MESSAGES, body).await.ok();
        assert_eq!(server.log().matches("over half of its budget").count(), warnings);
    }
    assert_eq!(server.metric(r#"recap_proxy_events_total{event="tight_budget"}"#).await, Some(2.0));
}

#[tokio::test]
async fn a_side_request_is_marked_and_not_stored_and_a_subagent_counts_as_its_parents() {
    let (_upstream, app) = Upstream::with_proxy(&[]).await;
    let (title, work) = (
        json!({"messages": chat(&["Give a title."])}),
        json!({"messages": chat(&["Fix it."]), "tools": [{"name": "Read"}]}),
    );
    let opencode = app.with("User-Agent", "opencode/1.19.5");
    for (client, body, is_side) in
        [(&opencode, &title, true), (&opencode, &work, false), (&app, &title, true)]
    {
        let reply = client.post("/v1/chat/completions", body.clone()).await;
        assert_eq!(reply.headers.contains_key("x-recap-side-request"), is_side);
    }
    assert_eq!(column(&app.turns_of("s1").await, "text"), json!(["Fix it.", "Hello."]));

    let claude = app
        .without("X-Session-Id")
        .with("x-claude-code-session-id", "cc")
        .with("x-claude-code-agent-id", "a2");
    claude.with("x-claude-code-parent-agent-id", "a1").post(MESSAGES, work).await.ok();
    assert!(!app.get("/briefing").await.text.contains("cc-agent"));
    assert_eq!(app.recap(&["resume", "cc-agent-a2"]).await.ok(), "claude --resume cc\n");
}
