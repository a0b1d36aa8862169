//! A delete holds: against work in flight, logs that go on, and histories that are sent again.

use std::{io, sync::Mutex};

use axum::{body::Body, response::IntoResponse};
use reqwest::Method;
use serde_json::json;

use crate::support::{
    Answer, ClaudeConversation, Data, Folder, Model, Reaction, TestApp, Upstream, chat, column, eventually,
    lines, list, until_next_scan, watch_flags, wire,
};

#[tokio::test]
async fn an_answer_that_is_still_streaming_does_not_restore_a_deleted_session() {
    for (subagent, deleted) in [(None, "/sessions/cc"), (Some("a1"), "/sessions/cc"), (None, "/users/ann")] {
        let (upstream, app) = Upstream::with_proxy(&[]).await;
        let mut parent = ClaudeConversation::new("cc");
        parent.ask("Keep the quokka a secret.");
        let request = parent.answer(&Answer::text("I will."));
        parent.send((&upstream, &app), request, Answer::text("I will.")).await;

        let mut agent = ClaudeConversation { subagent, ..parent };
        agent.ask("Tell a tale.");
        let mut request = agent.answer(&Answer::text("Once."));
        request["stream"] = json!(true);
        let (release, released) = tokio::sync::oneshot::channel::<()>();
        let released = Mutex::new(Some(released));
        upstream.respond_with(move |seen| {
            let (events, released) =
                (wire::answer(seen, &Answer::text("Once.")).1.concat(), released.lock().unwrap().take());
            let body = Body::from_stream(futures_util::stream::once(async move {
                released.unwrap().await.map(|()| events).map_err(io::Error::other)
            }));
            Reaction::Respond(([("content-type", "text/event-stream")], body).into_response())
        });
        let response =
            agent.client(&app).request(Method::POST, "/v1/messages").json(&request).send().await.unwrap();
        assert_eq!(app.delete(deleted).await.status, 204);
        release.send(()).unwrap();
        assert!(response.text().await.unwrap().contains("message_stop"));
        assert_eq!(app.get("/status").await.ok()["sessions"], 0, "{subagent:?}, {deleted}");
    }
}

#[tokio::test]
async fn a_conversation_that_goes_on_after_its_delete_has_only_its_new_turns() {
    let (upstream, app) = Upstream::with_proxy(&[]).await;
    let mut agent = ClaudeConversation::new("cc");
    for n in 0..14 {
        if n == 12 {
            assert_eq!(app.delete("/sessions/cc").await.status, 204);
        }
        agent.ask(&format!("Question {n}?"));
        let said = Answer::text(&format!("Answer {n}."));
        let request = agent.answer(&said);
        agent.send((&upstream, &app), request, said).await;
    }
    let requests = app.summarize("cc").await["facts"]["requests"].take();
    assert_eq!(column(&requests, "text"), json!(["Question 12?", "Question 13?"]));
    assert_eq!(list(&app.turns_of("cc").await).len(), 4);
}

#[tokio::test]
async fn a_delete_takes_the_subagents_and_only_an_import_brings_any_back() {
    let folder = Folder::new();
    let write = |name: &str, subagent| {
        let mut agent = ClaudeConversation { subagent, ..ClaudeConversation::new("cc") };
        agent.ask("Find the quokka.");
        folder.write(name, lines(&agent.log));
    };
    write("cc.jsonl", None);
    write("cc/subagents/agent-a1.jsonl", Some("a1"));
    let app = TestApp::with(&watch_flags(&folder)).await;
    until_next_scan(&app, &folder, "z0").await;
    let child_of = |parent: &str| json!({"turns": chat(&["Quokka"]), "metadata": {"subagent": "true", "parent_session_id": parent}});
    app.put("/sessions/nested", child_of("agent-a1")).await.ok();
    app.in_session("agent-a1").post("/summarize", json!({"turns": chat(&["Quokka"])})).await.ok();
    app.put(
        "/sessions/resumed",
        json!({"turns": chat(&["Quokka"]), "metadata": {"parent_session_id": "cc"}}),
    )
    .await
    .ok();
    assert_eq!(list(&app.find("quokka").await).len(), 5);

    assert_eq!(app.delete("/sessions/cc").await.status, 204);
    write("cc/subagents/agent-a2.jsonl", Some("a2"));
    until_next_scan(&app, &folder, "z1").await;
    assert_eq!(app.find("quokka").await, json!(["resumed"]));
    app.import(&folder).await.ok();
    write("cc/subagents/agent-a3.jsonl", Some("a3"));
    until_next_scan(&app, &folder, "z2").await;
    assert_eq!(list(&app.find("quokka").await).len(), 5);
}

#[tokio::test]
async fn text_that_a_put_removes_is_erased_as_after_a_delete() {
    let app = TestApp::start().await;
    let kept = ["Water the ferns on Friday.", "They are watered."];
    let whole = chat(
        &[
            &kept[..],
            &["Now write the narwhalplan down.", &"The narwhalplan is written. ".repeat(80), "Go on."],
        ]
        .concat(),
    );
    for (before, after) in [
        (json!({"turns": whole}), json!({"turns": chat(&kept)})),
        (
            json!({"turns": chat(&kept), "title": "narwhalplan"}),
            json!({"turns": chat(&kept), "title": "Ferns"}),
        ),
        (
            json!({"turns": chat(&kept), "metadata": {"plan": "narwhalplan"}}),
            json!({"turns": chat(&kept), "metadata": {}}),
        ),
    ] {
        app.put("/sessions/s1", before).await.ok();
        app.summarize("s1").await;
        app.post("/sessions/s1/context", json!({"token_budget": 200})).await.ok();
        app.find("narwhalplan").await;
        app.put("/sessions/s1", after).await.ok();
        for path in ["/summary_search?query=narw", "/sessions/s1/summary", "/sessions", "/export"] {
            let answer = app.get(path).await.text;
            assert!(!answer.contains("narwhalplan"), "{answer}");
        }
        eventually("the text is gone", async || app.data.files_with("narwhalplan").is_empty().then_some(()))
            .await;
    }
}

#[tokio::test]
async fn evicted_turns_are_found_after_a_put_has_removed_them_from_their_session() {
    let app = TestApp::start().await;
    let messages = chat(&["Remember the wombat.", &"It is remembered. ".repeat(200), "Go on."]);
    app.post("/compact", json!({"messages": messages, "token_budget": 300, "record": true})).await.ok();
    let items = async || app.find("wombat").await;
    assert_eq!(items().await, json!(["s1"]));
    app.store("s1", &chat(&["Go on."])).await;
    assert_eq!(items().await, json!(["s1/memory"]));
}

#[tokio::test]
async fn one_call_erases_a_user_and_nobody_else() {
    let (_model, app) = Model::with_app(&[]).await;
    let (bob, stranger) = (app.as_owner("acme", "bob"), app.as_owner("other", "ann"));
    for (client, word) in [(&*app, "quokka4711"), (&bob, "wombat"), (&stranger, "wombat")] {
        client.store("s2", &chat(&[word])).await;
        client.post("/summarize", json!({"turns": chat(&[word])})).await.ok();
        client.post("/trajectory/summarize", json!({"trajectory": {"messages": chat(&[word])}})).await.ok();
    }
    bob.delete("/users/ann").await.problem(403, "forbidden");
    for _ in 0..2 {
        assert_eq!(app.delete("/users/ann").await.status, 204);
    }
    assert_eq!(app.get("/export").await.text.lines().count(), 2);
    assert_eq!(list(&bob.find("wombat").await).len(), 3);

    let key = async |scope: &[&str]| {
        app.with_key(&app.data.key(&[&["create", "--tenant=acme"], scope].concat()).await.ok())
    };
    let (as_ann, as_tenant) = (key(&["--user=ann"]).await, key(&[]).await.with("X-User-Id", "admin"));
    let read_only = key(&["--read-only"]).await.with("X-User-Id", "bob");
    eventually("the keys are known", async || (app.get("/status").await.status == 401).then_some(())).await;
    for refused in [as_ann, read_only] {
        refused.delete("/users/bob").await.problem(403, "forbidden");
    }
    assert_eq!(as_tenant.delete("/users/bob").await.status, 204);
    assert_eq!(as_tenant.with("X-User-Id", "bob").find("wombat").await, json!([]));
    // Last, since closing the database's file drops this process's locks on it.
    eventually("the text is gone", async || app.data.files_with("quokka4711").is_empty().then_some(())).await;
}

#[tokio::test]
async fn a_later_compaction_keeps_no_deleted_turn_but_still_tells_the_agent_of_it() {
    let app = TestApp::start().await;
    let exchange = |n: usize| {
        let topic = if n < 10 { "quokka" } else { "numbat" };
        chat(&[&format!("Please count the {topic} herd number {n}."), &format!("Herd {n} has {n}0 animals.")])
    };
    let compact = async |exchanges: usize, budget: usize| {
        let messages: Vec<_> = (0..exchanges).flat_map(exchange).collect();
        let request = json!({"messages": messages, "token_budget": budget, "record": true});
        app.in_session("s1").post("/compact", request).await.ok()
    };
    compact(10, 10_000).await;
    assert_eq!(app.delete("/sessions/s1").await.status, 204);

    for exchanges in [60, 120] {
        let answer = compact(exchanges, 1000).await;
        assert_eq!(answer["compacted"], true);
        assert!(answer["messages"].to_string().contains("quokka"), "{answer}");
        let read = json!({"session_id": "s1/memory", "message_index": 0, "span": 20});
        let memory = app.post("/session_expand", read).await.ok();
        let mut expected = vec!["[This turn was deleted.]"; 20];
        expected.push("Please count the numbat herd number 10.");
        assert_eq!(column(&memory["turns"], "text"), json!(expected));
        let search = json!({"query": "quokka", "scope": "rolling_summary"});
        assert_eq!(app.post("/summary_search", search).await.ok()["candidate_items"], json!([]));
    }
}

#[tokio::test]
async fn no_index_of_the_database_holds_a_repositorys_path() {
    let app = TestApp::on(Data::sqlite(), &[]).await;
    let session = json!({"turns": chat(&["Hi."]), "metadata": {"repository": "/srv/clients/birch"}});
    app.put("/sessions/s1", session).await.ok();
    let database = rusqlite::Connection::open(app.data_dir().join("summarization.db")).unwrap();
    let indexed: String =
        database.query_row("SELECT repository FROM summary_items", [], |row| row.get(0)).unwrap();
    assert!(indexed.chars().all(|c| c.is_ascii_hexdigit()), "{indexed}");
    let listed = app.get("/sessions?metadata.repository=/srv/clients/birch").await.ok();
    assert_eq!(column(&listed["sessions"], "session_id"), json!(["s1"]));
}
