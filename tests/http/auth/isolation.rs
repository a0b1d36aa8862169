//! No owner sees or changes another's data.

use std::{collections::HashMap, time::Duration};

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{
    Client, Model, OpenApiExample, Prompt, TestApp, chat, column, eventually, narrative, openapi_examples,
};

const WHOLE_TENANT: [&str; 7] = [
    "/sessions?all_users=true",
    "/overview?all_users=true&group_by=theme",
    "/overview?all_users=true&group_by=metadata.k",
    "/summary_search?all_users=true&query=pool",
    "/ui?all_users=true",
    "/ui?all_users=true&q=pool",
    "/ui?user=c",
];

#[tokio::test]
async fn no_route_shows_or_changes_another_owners_data() {
    let (model, app) = Model::with_app(&["--summarize-after=1h"]).await;
    // With the words that the examples search for.
    let turns =
        chat(&["Classified: logins time out, see the connection pool in src/db.rs", "Classified reply"]);
    let victim = app.as_owner("ab", "c");
    victim
        .put("/sessions/s1", json!({"turns": turns, "title": "Classified", "metadata": {"k": "Classified"}}))
        .await
        .ok();
    victim.store("Classified", &turns).await;
    victim.post("/sessions/s1/summary", json!({"engine": "extractive"})).await.ok();
    victim.post("/summarize", json!({"turns": turns, "pinned": ["Classified"]})).await.ok();
    victim
        .post("/trajectory/summarize", json!({"trajectory": {"messages": turns}, "pinned": ["Classified"]}))
        .await
        .ok();
    victim.in_session("Classified").post("/summarize", json!({"turns": turns})).await.ok();
    let state = async || {
        let paths = [
            "/sessions",
            "/sessions/s1/turns",
            "/sessions/s1/summary",
            "/jobs",
            "/audit",
            "/summary_search?query=classified",
        ];
        join_all(paths.map(async |path| victim.get(path).await.ok())).await
    };
    let before = state().await;
    model.respond_with(Prompt::succeed);

    let spec = app.get("/openapi.json").await.ok();
    let others = [("a", "bc"), ("ab", "other"), ("other", "c"), ("AB", "C")];
    for (at, OpenApiExample { method, path, body, needs_identity }) in
        openapi_examples(&spec).into_iter().enumerate()
    {
        let anonymous = app.without("X-Tenant-Id").send(method.clone(), &path, body.clone()).await;
        assert_eq!(anonymous.status == 401, needs_identity, "{method} {path}");
        assert!(
            needs_identity || matches!(&*path, "/healthz?" | "/readyz?" | "/metrics?"),
            "{path} is open to anyone"
        );
        let fresh =
            app.as_owner("ab", &format!("fresh-{at}")).send(method.clone(), &path, body.clone()).await;
        let names_an_item =
            path.contains("s1") || path.starts_with("/jobs/") || body.contains("\"session_id\"");
        if names_an_item && !body.contains("\"turns\"") {
            fresh.problem(404, "not_found");
        }
        for (tenant, user) in others {
            let reply = app.as_owner(tenant, user).send(method.clone(), &path, body.clone()).await;
            assert!(
                !reply.text.contains("Classified") && !fresh.text.contains("Classified"),
                "{method} {path}: {}",
                reply.text
            );
        }
    }
    for path in WHOLE_TENANT {
        assert!(app.as_owner("ab", "other").get(path).await.text.contains("Classified"), "{path}");
        for (tenant, user) in [("a", "bc"), ("other", "c"), ("AB", "C")] {
            let reply = app.as_owner(tenant, user).get(path).await;
            assert!(reply.status == 200 && !reply.text.contains("Classified"), "{path}: {reply:?}");
        }
    }
    for node in [
        "conversation_session:Classified",
        "conversation_session:Classified~n1",
        "rolling_summary:Classified/memory",
    ] {
        app.as_owner("a", "bc").get(&format!("/drill_tree?node_id={node}")).await.problem(404, "not_found");
    }
    assert!(model.requests().iter().all(|prompt| !prompt.user.contains("Classified")));
    assert_eq!(state().await, before);
}

#[tokio::test]
async fn all_users_is_refused_to_tools_behind_a_gateway_and_to_a_key_that_names_a_user() {
    let app = TestApp::start().await;
    let session = json!({"turns": chat(&["Classified pool"]), "metadata": {"k": "Classified"}});
    app.as_owner("acme", "c").put("/sessions/Classified", session).await.ok();
    for (tool, arguments) in [
        ("summary_search", json!({"query": "pool", "all_users": true})),
        ("session_list", json!({"all_users": true})),
    ] {
        let reply = app.post(&format!("/tools/{tool}"), arguments).await.ok();
        assert_eq!(
            reply,
            json!({
                "text": "`all_users` needs a key that names no user, and is not offered behind \
                         RECAP_TRUST_HEADERS or to tools. Correct that argument and call again.",
                "is_error": true,
            })
        );
    }
    let statuses = async |client: Client| {
        let replies = join_all(WHOLE_TENANT.map(async |path| client.get(path).await)).await;
        let seen = replies.iter().map(|reply| (reply.status, reply.text.contains("Classified")));
        seen.collect::<std::collections::BTreeSet<_>>().into_iter().collect::<Vec<_>>()
    };
    let app = app.restart(&["--trust-headers"]).await;
    assert_eq!(statuses(app.in_session("s1")).await, [(403, false)]);

    let key = async |flags: &[&str]| app.data.key(&[&["create"], flags].concat()).await.ok();
    let (user, tenant) =
        (key(&["--tenant=acme", "--user=ann"]).await, key(&["--tenant=acme", "--read-only"]).await);
    let (other, any) = (key(&["--tenant=other"]).await, key(&["--all-tenants"]).await);
    let app = app.restart(&[]).await;
    for (key, tenant, expected) in [
        (&user, "acme", (403, false)),
        (&tenant, "acme", (200, true)),
        (&other, "other", (200, false)),
        (&any, "other", (200, false)),
        (&any, "acme", (200, true)),
    ] {
        assert_eq!(statuses(app.with_key(key).as_owner(tenant, "ann")).await, [expected], "{tenant}");
    }
    assert!(statuses(app.with_key(&other).as_owner("acme", "ann")).await.iter().all(|(_, leaks)| !leaks));
    let app = app.restart(&["--trust-headers"]).await;
    assert_eq!(statuses(app.with_key(&tenant).as_owner("acme", "ann")).await, [(403, false)]);
}

#[tokio::test]
async fn every_owner_sees_an_outage_but_only_the_prompts_owner_sees_the_providers_message() {
    let (model, app) = Model::with_app(&["--summarize-after=10ms"]).await;
    model.fail(500, json!({"error": {"message": "choked on: Classified"}}));
    app.store("s1", &chat(&["Classified"])).await;
    let other = app.as_owner("acme", "bob");
    let paused = async || Some(other.get("/status").await.ok()).filter(|status| status["paused"].is_object());
    let status = eventually("the jobs pause", paused).await;
    assert!(status["outages"][0].is_object() && !status.to_string().contains("Classified"), "{status}");
    assert!(!other.get("/ui/usage").await.text.contains("Classified"));
    assert_eq!(
        app.get("/status").await.ok()["outages"][0]["error"]["upstream"],
        json!({"kind": "unavailable", "status": 500, "message": "choked on: Classified"})
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn each_of_200_concurrent_calls_reaches_the_provider_under_its_own_identity() {
    let (model, app) = Model::with_app(&["--llm-concurrency=200"]).await;
    let caller = |n: usize| {
        app.as_owner(&format!("tenant-{}", n % 7), &format!("user-{n}")).in_session(&format!("session-{n}"))
    };
    let call = async |n: usize, round: &str| {
        let body = json!({"turns": chat(&[&format!("{round} words from caller <{n}>")])});
        assert_eq!(
            narrative(&caller(n).post("/summarize", body).await.ok()["summary"]),
            format!("Caller {n} spoke.")
        );
    };
    let speaker = |user: &str| user.split(['<', '>']).nth(1).unwrap().to_owned();
    let hashes = || {
        model
            .requests()
            .iter()
            .map(|prompt| (speaker(&prompt.user), prompt.caller().to_owned()))
            .collect::<HashMap<_, _>>()
    };

    // One at a time, there can be no doubt whose hash is whose.
    model.respond_with(move |prompt| prompt.say(&format!("Caller {} spoke.", speaker(&prompt.user))));
    for n in 0..200 {
        call(n, "First").await;
    }
    let alone = hashes();
    assert_eq!(alone.values().collect::<std::collections::HashSet<_>>().len(), 200);
    assert!(alone.values().all(|hash| !hash.contains("user") && !hash.contains("tenant")));

    model.respond_with(move |prompt| {
        prompt.say(&format!("Caller {} spoke.", speaker(&prompt.user))).set_delay(Duration::from_millis(500))
    });
    join_all((0..200).map(|n| call(n, "Second"))).await;
    assert_eq!(hashes(), alone);
    for n in 0..200 {
        let session = format!("session-{n}");
        assert_eq!(
            column(&caller(n).get("/audit").await.ok()["calls"], "session_id"),
            json!([session, session])
        );
    }
}
