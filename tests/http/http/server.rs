//! What goes wrong around a running server. Kills are in `store::soak`.

use std::time::Duration;

use serde_json::json;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{
    Client, Data, Model, Prompt, Protocol, Server, TestApp, chat, column, eventually, text,
};

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_refuses_writes_clearly_and_service_resumes_with_space() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};
    let server = Server::on(Data::sqlite(), &[]).await;
    // Writes past this size fail as they do on a full disk, and setting it needs no privilege.
    let limit_files = |bytes| {
        let limit = Rlimit { current: bytes, maximum: None };
        prlimit(Pid::from_raw(server.pid().cast_signed()), Resource::Fsize, limit).unwrap();
    };
    server.store("indexed", &chat(&["About otters."])).await;
    server.find("otters").await;
    server.store("unindexed", &chat(&["More about otters."])).await;
    server.get("/readyz").await.ok();
    limit_files(Some(0));
    let append = async |at: usize| {
        server
            .post(
                &format!("/sessions/s{at}/turns"),
                json!({"turns": chat(&[&"otters ".repeat(at * 50_000)])}),
            )
            .await
    };
    for refusal in futures_util::future::join_all((1..12).map(append)).await {
        assert!(text(&refusal.problem(503, "store_unavailable")["detail"]).contains("database"));
    }
    server.get("/readyz").await.problem(503, "store_unavailable");
    assert_eq!(server.turns_of("unindexed").await[0]["text"], "More about otters.");
    let search = server.get("/summary_search?query=otters").await;
    assert!(search.text.contains("unindexed") || search.status == 503, "{search:?}");

    limit_files(None);
    until_readyz_is(200, &server).await;
    assert_eq!(append(1).await.ok()["turn_count"], 1);
    assert_eq!(server.find("otters").await.as_array().unwrap().len(), 3);
}

async fn until_readyz_is(status: u16, client: &Client) {
    eventually("/readyz changes", async || (client.get("/readyz").await.status == status).then_some(()))
        .await;
}

#[tokio::test]
async fn a_locked_database_is_not_ready_until_it_is_free_though_no_client_writes() {
    let app = TestApp::on(Data::sqlite(), &[]).await;
    app.get("/readyz").await.ok();
    let other = rusqlite::Connection::open(app.data_dir().join("summarization.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    until_readyz_is(503, &app).await;
    app.get("/healthz").await.ok();
    drop(other);
    until_readyz_is(200, &app).await;
}

#[tokio::test]
async fn concurrent_readiness_checks_share_a_write() {
    let app = TestApp::on(Data::sqlite(), &[]).await;
    let logged = || std::fs::metadata(app.data_dir().join("summarization.db-wal")).unwrap().len();
    let before = logged();
    for reply in futures_util::future::join_all((0..200).map(|_| app.get("/readyz"))).await {
        reply.ok();
    }
    assert!((1..50).contains(&((logged() - before) / 4096)));
}

#[tokio::test]
async fn a_client_that_stops_reading_is_cut_off_and_a_slow_one_is_not() {
    let app = TestApp::with(&["--client-timeout=2s"]).await;
    app.store("s1", &chat(&[&"-".repeat(2 << 20)[..]; 5])).await;
    for path in ["/export", "/sessions/s1/turns"] {
        let mut stalled = app.raw(&format!("GET {path} HTTP/1.1\r\n\r\n")).await;
        stalled.read_exact(&mut [0; 12]).await.unwrap();
        eventually("it is cut off", async || stalled.write_all(b"\r\n").await.err()).await;
        let mut rest = Vec::new();
        let _ = stalled.read_to_end(&mut rest).await;
        assert!(rest.len() < 10 << 20);
    }

    let (mut slow, mut answer) =
        (app.raw("GET /export HTTP/1.1\r\nConnection: close\r\n\r\n").await, Vec::new());
    for _ in 0..40 {
        slow.read_exact(&mut [0; 32 << 10]).await.unwrap();
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    slow.read_to_end(&mut answer).await.unwrap();
    assert!(String::from_utf8(answer).unwrap().contains(r#"{"end":"#));
}

#[tokio::test]
#[ignore = "needs RECAP_TEST_POSTGRES_URL"]
async fn postgres_going_away_is_a_503_and_service_resumes_when_it_is_back() {
    let mut admin = PgConnection::connect(&std::env::var("RECAP_TEST_POSTGRES_URL").unwrap()).await.unwrap();
    let server = Server::start(&["--summarize-after=2s"]).await;
    let name = server.data.url().rsplit('/').next().unwrap().to_owned();
    let mut run = async |sql: String| sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut admin).await.unwrap();
    server.store("s1", &chat(&["About otters."])).await;
    run(format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false")).await;
    run(format!("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"))
        .await;
    let append = async || server.post("/sessions/s1/turns", json!({"turns": chat(&["And herons."])})).await;
    for reply in
        [append().await, server.get("/summary_search?query=otters").await, server.get("/readyz").await]
    {
        reply.problem(503, "store_unavailable");
    }
    assert_eq!((server.get("/healthz").await.status, server.get("/metrics").await.status), (200, 200));

    run(format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true")).await;
    assert_eq!(append().await.ok()["turn_count"], 2);
    assert_eq!(server.find("herons").await, json!(["s1"]));
    server.until_idle().await;
    assert_eq!(server.get("/sessions/s1").await.ok()["status"], "ok");
}

#[tokio::test]
async fn a_client_that_hangs_up_or_trickles_stores_nothing_and_is_cut_off() {
    let app = TestApp::with(&["--client-timeout=500ms"]).await;
    let body = json!({"turns": chat(&["Hello"])}).to_string();
    let start = format!("PUT /sessions/s1 HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len() + 1000);
    drop(app.raw(&start).await);

    let (mut reader, mut writer) = app.raw(&start).await.into_split();
    let trickle = tokio::spawn(async move {
        while writer.write_all(b" ").await.is_ok() {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    });
    let mut answer = Vec::new();
    let _ = reader.read_to_end(&mut answer).await;
    trickle.abort();
    let answer = String::from_utf8(answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    assert_eq!(head.split(' ').nth(1), Some("400"));
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(body).unwrap()["detail"],
        "the body arrived too slowly; nothing was stored"
    );

    let mut unfinished_headers = app.raw("GET /status HTTP/1.1\r\n").await;
    let closed = tokio::time::timeout(Duration::from_secs(60), unfinished_headers.read(&mut [0; 1])).await;
    assert_eq!(closed.unwrap().unwrap_or(0), 0);
    assert_eq!(column(&app.get("/sessions").await.ok()["sessions"], "session_id"), json!([]));
}

#[tokio::test]
async fn sigterm_ends_the_server_despite_a_hung_model_and_its_job_resumes() {
    let model = Model::start(Protocol::OpenAi).await;
    model.respond_with(|prompt| prompt.succeed().set_delay(Duration::from_secs(3600)));
    let flags =
        [&model.flags()[..], &["--summarize-after=10ms", "--llm-timeout=1h", "--shutdown-grace=1s"]].concat();
    let mut server = Server::start(&flags).await;
    server.store("s1", &chat(&["Why is the build red?"])).await;
    let body = json!({"turns": chat(&["Hello"])}).to_string();
    let _waiting = server
        .raw(&format!("POST /summarize HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len()))
        .await;
    eventually("both calls hang", async || (model.requests().len() == 2).then_some(())).await;
    assert!(tokio::time::timeout(Duration::from_secs(60), server.terminate()).await.unwrap());

    model.respond_with(Prompt::succeed);
    let server = Server::on(server.data, &flags).await;
    server.until_idle().await;
    assert_eq!(server.get("/sessions/s1").await.ok()["tldr"], "Model overview.");
    server.get("/drill_tree?node_id=rolling_summary:s1/memory").await.problem(404, "not_found");
}
