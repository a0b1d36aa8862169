//! Storing, listing, summarizing and deleting sessions.

use serde_json::{Value, json};

use crate::support::{TestApp, assert_spans_cover, chat, column, example, list, text};

#[tokio::test]
async fn a_summary_names_each_request_and_points_at_its_turns() {
    let app = TestApp::start().await;
    app.put("/sessions/s1", example("offsite-planning.json")).await.ok();
    let pending = app.get("/sessions/s1/summary").await.ok();
    assert_eq!(
        (&pending["status"], &pending["tldr"], &pending["topics"]),
        (&json!("pending"), &Value::Null, &json!([]))
    );

    let row = app.summarize("s1").await;
    assert_eq!(column(&row["topics"], "span_start"), json!([0, 4, 8]));
    assert_spans_cover(&row["topics"], 12);
    assert_eq!(
        column(&row["topics"], "title"),
        json!([
            "The venue must have step-free access, so book the loft",
            "Hold nine seats on that flight until I have the passport names",
            "Good, reserve the restaurant for dinner at 8 pm",
        ])
    );
    assert_eq!(row["topics"][1]["ts_start"], "2026-02-10T14:20:00Z");
    assert_eq!((&row["status"], &row["provenance"]["engine"]), (&json!("ok"), &json!("extractive")));
    assert_eq!(row["grounding"]["unsupported"], json!([]));
    let dashboard = app.get("/api/chats/s1/topics").await.ok();
    assert_eq!(
        dashboard,
        json!({"tldr": row["tldr"], "topics": row["topics"], "status": "ok", "error": null})
    );
}

#[tokio::test]
async fn the_same_turns_change_nothing_and_any_other_change_makes_the_summary_stale() {
    let app = TestApp::start().await;
    let turns = chat(&["Rename the walrus module.", "I renamed it.", "Thanks.", "You are welcome."]);
    let edited = [&chat(&["Rename the narwhal module."])[..], &turns[1..3]].concat();
    let status = async || app.get("/sessions/s1").await.ok()["status"].take();
    for changed in [&turns[..], &turns[..2], &edited] {
        app.store("s1", &turns[..3]).await;
        app.summarize("s1").await;
        app.store("s1", &turns[..3]).await;
        assert_eq!(status().await, "ok");
        app.store("s1", changed).await;
        assert_eq!(status().await, "stale");
        assert_spans_cover(&app.summarize("s1").await["topics"], changed.len());
    }
    assert_eq!((app.find("walrus").await, app.find("narwhal").await), (json!([]), json!(["s1"])));
}

#[tokio::test]
async fn with_start_index_a_retry_is_harmless_and_a_gap_or_other_content_conflicts() {
    let app = TestApp::start().await;
    let append = async |start, texts: &[&str]| {
        let turns: Vec<_> = texts.iter().map(|text| json!({"role": "user", "content": text})).collect();
        app.post("/sessions/s1/turns", json!({"start_index": start, "turns": turns})).await
    };
    append(1, &["late"]).await.problem(409, "conflict");
    app.get("/sessions/s1").await.problem(404, "not_found");
    assert_eq!(append(0, &["a", "b"]).await.ok(), json!({"session_id": "s1", "turn_count": 2}));
    assert_eq!(append(0, &["a", "b"]).await.ok()["turn_count"], 2);
    assert_eq!(append(1, &["b", "c"]).await.ok()["turn_count"], 3);
    append(2, &["other", "d"]).await.problem(409, "conflict");
    assert_eq!(column(&app.turns_of("s1").await, "text"), json!(["a", "b", "c"]));
}

#[tokio::test]
async fn concurrent_appends_are_each_stored_once_beside_failing_ones() {
    let app = TestApp::start().await;
    let append = async |n: usize| {
        let start_index = n.is_multiple_of(5).then_some(9999);
        app.post("/sessions/s1/turns", json!({"turns": chat(&[&n.to_string()]), "start_index": start_index}))
            .await
            .status
    };
    let statuses = futures_util::future::join_all((0..50).map(append)).await;
    assert!(statuses.iter().enumerate().all(|(n, status)| *status == if n % 5 == 0 { 409 } else { 200 }));
    let mut stored: Vec<usize> =
        list(&app.turns_of("s1").await).iter().map(|turn| text(&turn["text"]).parse().unwrap()).collect();
    stored.sort_unstable();
    assert!(stored.into_iter().eq((0..50).filter(|n| n % 5 != 0)));
}

#[tokio::test]
async fn sessions_list_newest_first_in_pages_and_filter_by_time_and_metadata() {
    let app = TestApp::start().await;
    for (id, day, project) in [("b", 2, "shop"), ("c", 3, "team"), ("a", 1, "shop")] {
        let turns =
            json!([{"role": "user", "content": "Hello", "timestamp": format!("2026-03-0{day}T12:00:00Z")}]);
        app.put(
            &format!("/sessions/{id}"),
            json!({"turns": turns, "title": id, "metadata": {"project": project}}),
        )
        .await
        .ok();
        app.put(&format!("/sessions/{id}"), json!({"turns": turns, "title": null})).await.ok();
    }
    let titles =
        async |query: &str| column(&app.get(&format!("/sessions?{query}")).await.ok()["sessions"], "title");
    let first = app.get("/sessions?limit=2").await.ok();
    assert_eq!(column(&first["sessions"], "session_id"), json!(["c", "b"]));
    let rest = app.get(&format!("/sessions?limit=2&cursor={}", text(&first["next_cursor"]))).await.ok();
    assert_eq!((column(&rest["sessions"], "session_id"), &rest["next_cursor"]), (json!(["a"]), &Value::Null));
    assert_eq!(titles("metadata.project=shop").await, json!(["b", "a"]));
    assert_eq!(titles("since=2026-03-02&until=2026-03-02").await, json!(["b"]));
    assert_eq!(titles("since=2026-03-03T13:00:00+02:00").await, json!(["c"]));
    let status = app.get("/status").await.ok();
    assert_eq!((&status["sessions"], &status["turns"]), (&json!(3), &json!(3)));
}

#[tokio::test]
async fn turns_are_read_by_inclusive_span_in_pages() {
    let app = TestApp::start().await;
    app.store("s1", &chat(&["0", "1", "2", "3", "4", "5"])).await;
    let first = app.get("/sessions/s1/turns?span_start=1&span_end=4&limit=3").await.ok();
    assert_eq!(column(&first["turns"], "message_index"), json!([1, 2, 3]));
    let rest = app
        .get(&format!("/sessions/s1/turns?span_start=1&span_end=4&cursor={}", text(&first["next_cursor"])))
        .await
        .ok();
    assert_eq!((column(&rest["turns"], "text"), &rest["next_cursor"]), (json!(["4"]), &Value::Null));
}

#[tokio::test]
async fn deleting_a_session_takes_its_memory_runs_and_index_entries() {
    let app = TestApp::start().await;
    let turns = chat(&["The capybara enclosure needs a new gate."]);
    app.store("s1", &turns).await;
    app.store("s10", &turns).await;
    app.summarize("s1").await;
    app.post("/summarize", json!({"turns": turns})).await.ok();
    app.post("/trajectory/summarize", json!({"trajectory": {"messages": turns}})).await.ok();
    app.in_session("only-compacted").post("/summarize", json!({"turns": turns})).await.ok();
    assert_eq!(list(&app.find("capybara").await).len(), 5);

    assert_eq!(app.delete("/sessions/s1").await.status, 204);
    assert_eq!(app.delete("/sessions/only-compacted").await.status, 204);
    assert_eq!(app.find("capybara").await, json!(["s10"]));
    app.delete("/sessions/s1").await.problem(404, "not_found");
    app.get("/drill_tree?node_id=rolling_summary:s1/memory").await.problem(404, "not_found");
}

#[tokio::test]
async fn a_briefing_lists_recent_sessions_with_node_ids_within_its_budget() {
    let app = TestApp::start().await;
    for name in ["offsite-planning", "checkout-timeouts"] {
        app.put(&format!("/sessions/{name}"), example(&format!("{name}.json"))).await.ok();
        app.summarize(name).await;
    }
    let briefing =
        async |query: &str| text(&app.get(&format!("/briefing?{query}")).await.ok()["text"]).to_owned();
    let (whole, row) = (briefing("").await, app.summarize("offsite-planning").await);
    insta::assert_snapshot!("a_briefing", whole);
    assert_eq!(whole.matches(text(&row["drill_node_id"])).count(), 1);
    assert!(!briefing("exclude=offsite-planning").await.contains("offsite"));
    assert!(!briefing("since=2026-03-01").await.contains("offsite"));
    for budget in [5, 150, 250] {
        let short = briefing(&format!("max_tokens={budget}")).await;
        assert!(!short.is_empty() && recap::text::Tokens(budget).holds(&short), "{short}");
    }
}

#[tokio::test]
async fn a_changed_session_is_summarized_in_the_background() {
    let app = TestApp::with(&["--summarize-after=10ms"]).await;
    app.put("/sessions/s1", example("checkout-timeouts.json")).await.ok();
    app.store("empty", &[]).await;
    app.until_idle().await;
    let row = app.get("/sessions/s1/summary").await.ok();
    assert_eq!(row["status"], "ok");
    assert_spans_cover(&row["topics"], 21);
}
