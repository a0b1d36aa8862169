//! What counts for a turn besides its own words.

use serde_json::{Value, json};

use crate::support::{Client, TestApp, chat, column};

fn said(name: &str, content: &str, day: &str) -> Value {
    json!({"role": name, "content": content, "timestamp": day})
}

async fn best(client: &Client, query: &str) -> Value {
    let hit = client.post("/context_search", json!({"query": query})).await.ok()["hits"][0].take();
    json!([hit["item_id"], hit["message_index"]])
}

#[tokio::test]
async fn the_speaker_and_the_date_that_a_query_names_come_first() {
    let app = TestApp::start().await;
    for (session, day) in [("spring", "2025-03-04"), ("summer", "2025-07-19"), ("autumn", "2024-10-02")] {
        let turns =
            [("Ana Sousa", "I bought a kayak."), ("Ben", "I bought a tent."), ("Ana Sousa", "Nice, Ben.")];
        app.store(session, &turns.map(|(name, content)| said(name, content, day))).await;
    }
    for (query, expected) in [
        ("What did Ben buy on 4 March 2025?", json!(["spring", 1])),
        ("what did ana buy in July", json!(["summer", 0])),
        ("which kayak did we discuss in 2024", json!(["autumn", 0])),
        ("the tent from 2025-03-02", json!(["spring", 1])),
    ] {
        assert_eq!(best(&app, query).await, expected, "{query}");
    }
    let by_name = app.get("/session_search?session_id=spring&query=Sousa").await.ok();
    assert_eq!(column(&by_name["hits"], "message_index"), json!([0, 2]));
    app.store("now", &chat(&["Fresh words."])).await;
    assert_eq!(app.find("what did we do today").await, json!(["now"]));
}

#[tokio::test]
async fn the_answer_beside_a_match_is_a_hit_for_a_question_but_not_for_a_single_word() {
    let app = TestApp::start().await;
    app.store(
        "s1",
        &chat(&["Hello", "Hi", "Which port does staging use?", "It is 8443, since May.", "Thanks"]),
    )
    .await;
    assert_eq!(best(&app, "which port does the staging server use").await, json!(["s1", 3]));
    let hits = app.get("/context_search?query=staging").await.ok()["hits"].take();
    assert_eq!(column(&hits, "message_index"), json!([2]));
}

#[tokio::test]
async fn a_turn_with_the_whole_identifier_beats_sessions_full_of_its_parts() {
    let app = TestApp::start().await;
    for at in 0..60 {
        app.store(
            &format!("noise-{at}"),
            &chat(&["The pool in src is a db pool.", "The rs pool, src and db."]),
        )
        .await;
    }
    let log = format!("{} at src/db/pool.rs:12 {}", "compiling crate ".repeat(3000), "linking ".repeat(3000));
    app.store("exact", &[json!({"role": "tool", "content": log})]).await;
    assert_eq!(best(&app, "db/pool.rs").await, json!(["exact", 0]));
    assert_eq!(best(&app, "pool.rs").await, json!(["exact", 0]));
}

#[tokio::test]
async fn scores_do_not_depend_on_how_the_turns_arrived() {
    let (app, lines) =
        (TestApp::start().await, ["Is the kiln hot?", "It is at 900 degrees.", "Glaze the kiln shelf."]);
    let (piecemeal, whole) = (app.as_owner("a", "piecemeal"), app.as_owner("a", "whole"));
    let turns = lines.map(|line| said("Ana", line, "2025-01-01"));
    for turn in &turns {
        for session in ["s1", "s2"] {
            piecemeal.post(&format!("/sessions/{session}/turns"), json!({"turns": [turn]})).await.ok();
            piecemeal.find("kiln").await;
        }
    }
    whole.store("s1", &turns).await;
    whole.store("s2", &turns).await;
    let path = "/context_search?query=how+hot+is+Ana%27s+kiln";
    assert_eq!(piecemeal.get(path).await.ok(), whole.get(path).await.ok());
}

#[tokio::test]
async fn a_summary_of_what_was_said_outside_the_time_range_finds_nothing() {
    let app = TestApp::start().await;
    for session in ["a", "b", "c"] {
        let turns = [
            said("user", "Renew the ingress certificate.", "2025-01-10"),
            said("user", "Thanks, bye.", "2025-06-10"),
        ];
        app.store(session, &turns).await;
        app.summarize(session).await;
    }
    app.store("june", &[said("user", "The certificate expired.", "2025-06-11")]).await;
    for (range, found) in
        [("since=2025-06-01", json!(["june"])), ("since=2025-03-01&until=2025-03-31", json!([]))]
    {
        let answer =
            app.get(&format!("/summary_search?query=ingress+certificate&top_k=3&{range}")).await.ok();
        assert_eq!(column(&answer["candidate_items"], "item_id"), found);
    }
}

#[tokio::test]
async fn windows_paths_language_names_and_thai_are_found() {
    let app = TestApp::start().await;
    let lines = [
        r"Open C:\temp\reports\notes.txt",
        "We use C++ and C here, C mostly.",
        "Port it to C#.",
        "เราใช้ฐานข้อมูลใหม่",
    ];
    app.store("s1", &chat(&lines)).await;
    for (query, turn) in
        [("reports", 0), ("notes.txt", 0), (r"temp\reports", 0), ("c++", 1), ("C#", 2), ("ฐานข้อมูล", 3)]
    {
        assert_eq!(best(&app, query).await, json!(["s1", turn]), "{query}");
    }
}
