//! Keys, listeners and browsers.

use std::time::Duration;

use reqwest::Method;
use serde_json::json;

use crate::support::{
    Client, CommandOutput, Data, OpenApiExample, Server, TestApp, chat, column, openapi_examples, text,
    undated,
};

/// The longest that a new or revoked key may take to come into effect.
const KEY_CHANGE_DELAY: Duration = Duration::from_secs(1);

#[tokio::test]
async fn every_route_in_the_document_checks_the_key_and_what_it_allows() {
    let app = TestApp::with(&["--summarize-after=1h"]).await;
    app.store("s1", &chat(&["Classified: logins time out, see the connection pool in src/db.rs", "Yes"]))
        .await;
    let key = async |flags: &[&str]| app.data.key(&[&["create"], flags].concat()).await.ok();
    let own = key(&["--tenant=acme", "--user=ann"]).await;
    let reader = key(&["--tenant=acme", "--user=ann", "--read-only"]).await;
    let (stranger, revoked) = (key(&["--tenant=other", "--user=ann"]).await, key(&["--all-tenants"]).await);
    app.data.key(&["revoke", revoked.split('_').nth(1).unwrap()]).await.ok();
    tokio::time::sleep(KEY_CHANGE_DELAY).await;

    let mut examples = openapi_examples(&app.get("/openapi.json").await.ok());
    examples.sort_by_key(|example| (!example.path.starts_with("/jobs"), example.path.starts_with("/users")));
    for OpenApiExample { method, path, body, needs_identity } in examples {
        let call = async |client: Client| client.send(method.clone(), &path, body.clone()).await;
        if !needs_identity {
            assert_eq!(call(app.without("X-Tenant-Id")).await.status, 200, "{path}");
            continue;
        }
        for refused in [
            app.in_session("s1"),
            app.with_key("recap_nonsense"),
            app.with_key(&revoked).as_owner("acme", "ann"),
        ] {
            let reply = call(refused).await;
            reply.problem(401, "unauthorized");
            assert_eq!(reply.headers["www-authenticate"], "Bearer");
        }
        for (tenant, user) in [("acme", "bob"), ("other", "ann")] {
            call(app.with_key(&own).as_owner(tenant, user)).await.problem(403, "forbidden");
        }
        assert!(!call(app.with_key(&stranger)).await.text.contains("Classified"), "{method} {path}");
        let reads = method == Method::GET
            || ["_search", "/drill_tree", "_expand"].iter().any(|end| path.contains(end));
        assert_eq!(
            call(app.with_key(&reader)).await.status,
            if reads { 200 } else { 403 },
            "{method} {path}"
        );
        if !path.starts_with("/sessions/s1?") || method != Method::PUT {
            assert!(matches!(call(app.with_key(&own)).await.status, 200 | 204), "{method} {path}");
        }
    }
}

#[tokio::test]
async fn a_key_sets_the_tenant_it_names_and_revoking_the_last_key_does_not_open_the_service() {
    let app = TestApp::start().await;
    app.store("s1", &chat(&["Hello"])).await;
    let of_tenant = app.data.key(&["create", "--tenant=acme"]).await.ok();
    let of_all = app.data.key(&["create", "--all-tenants"]).await.ok();
    assert_eq!(of_tenant.lines().count(), 1);
    tokio::time::sleep(KEY_CHANGE_DELAY).await;
    let problem = app.with_key(&of_tenant).get("/sessions").await.problem(401, "identity_required");
    assert_eq!(problem["detail"], "missing headers: X-User-Id");
    app.with_key(&of_all).with("X-User-Id", "ann").get("/sessions").await.problem(401, "identity_required");
    for client in
        [app.with_key(&of_tenant).with("X-User-Id", "ann"), app.with_key(&of_all).as_owner("acme", "ann")]
    {
        let listed = client.with("Host", "recap.example.com").get("/sessions").await.ok();
        assert_eq!(column(&listed["sessions"], "session_id"), json!(["s1"]));
    }

    let secret = of_tenant.trim().rsplit('_').next().unwrap();
    assert!(app.data.files_with(secret).is_empty());
    let listed = app.data.key(&["list"]).await.ok();
    let mut rows: Vec<_> = listed.lines().skip(1).map(|row| undated(&row[10..])).collect();
    rows.sort();
    assert_eq!(rows, ["active   read-write  DATE  (any) / (any)", "active   read-write  DATE  acme / (any)"]);
    for line in listed.lines().skip(1) {
        app.data.key(&["revoke", &line[..8]]).await.ok();
    }
    app.data
        .key(&["revoke", "0"])
        .await
        .fails_with("recap: DATABASE has no key with that id; `recap key list` shows the ids");
    app.data.key(&["create"]).await.fails_mentioning("--tenant");
    tokio::time::sleep(KEY_CHANGE_DELAY).await;
    app.with_key(&of_tenant).with("X-User-Id", "ann").get("/sessions").await.problem(401, "unauthorized");
    app.restart(&[]).await.get("/sessions").await.problem(401, "unauthorized");
}

#[tokio::test]
async fn with_a_key_the_server_may_listen_beyond_loopback() {
    let data = Data::new().await;
    let key = data.key(&["create", "--tenant=acme", "--user=ann"]).await.ok();
    let server = Server::on(data, &["--listen=0.0.0.0:0"]).await;
    let client = server.at(&server.url.replace("0.0.0.0", "127.0.0.1"));
    client.get("/status").await.problem(401, "unauthorized");
    client.with_key(&key).store("s1", &chat(&[&format!("My key is {key}")])).await;
    assert!(!text(&client.with_key(&key).turns_of("s1").await[0]["text"]).contains(key.trim()));
    assert!(!server.log().contains(key.trim()));
}

#[tokio::test]
async fn only_a_listed_origin_may_call_from_a_browser_and_it_can_read_errors() {
    let app = TestApp::with(&["--cors-origins=https://App.example.com/, http://localhost:5173"]).await;
    let from = |origin| app.without("X-Tenant-Id").with("Origin", origin);
    let preflight = from("https://app.example.com")
        .with("Access-Control-Request-Method", "PUT")
        .with("Access-Control-Request-Headers", "authorization,x-user-id");
    let allowed = preflight.send(Method::OPTIONS, "/sessions/s1", "").await;
    assert_eq!(
        (allowed.status, &allowed.headers["access-control-allow-methods"]),
        (200, &"PUT".parse().unwrap())
    );
    assert_eq!(allowed.headers["access-control-allow-headers"], "authorization,x-user-id");
    for (path, status) in [("/sessions", 401), ("/nowhere", 404)] {
        let error = from("http://localhost:5173").get(path).await;
        assert_eq!(error.status, status);
        assert_eq!(error.headers["access-control-allow-origin"], "http://localhost:5173");
        assert_eq!(
            error.headers["access-control-expose-headers"].to_str().unwrap(),
            "x-request-id,retry-after"
        );
    }
    assert!(
        !from("https://evil.example")
            .get("/healthz")
            .await
            .headers
            .contains_key("access-control-allow-origin")
    );
}

#[tokio::test]
async fn only_key_create_creates_a_database() {
    let data = Data::sqlite();
    let typo = data.folder.path().join("typo");
    let places = [
        (format!("--data-dir={}", typo.display()), "TMP/typo/summarization.db"),
        (format!("--database-url=sqlite://{}?mode=rwc", typo.display()), "TMP/typo"),
    ];
    let missing = |file: &str| {
        format!(
            "recap: there is no database at {file}, and none was created; give the server's --data-dir \
             or --database-url"
        )
    };
    for action in [&["list"][..], &["revoke", "0"]] {
        data.key(action).await.fails_with(&missing("DATABASE"));
        for (place, file) in &places {
            CommandOutput::of(Server::command().arg("key").args(action).arg(place))
                .await
                .fails_with(&missing(file));
        }
    }
    assert_eq!(std::fs::read_dir(data.folder.path()).unwrap().count(), 0);
    data.key(&["create", "--tenant=acme"]).await.ok();
    let listed = data.key(&["list"]).await.ok();
    assert_eq!(undated(&listed.lines().nth(1).unwrap()[10..]), "active   read-write  DATE  acme / (any)");
}
