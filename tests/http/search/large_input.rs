//! Turns, titles and sessions far larger than usual are indexed at a bounded cost.

use serde_json::json;

use crate::support::{TestApp, assert_spans_cover, chat, column, list, text};

/// A text whose first 600 kB end with `quokka`, and whose last 600 kB begin with `numbat`.
fn huge_text(middle: &str) -> String {
    let filler = "…".repeat((600_000 - "quokka".len()) / "…".len());
    format!("{filler}quokka{middle}numbat{filler}")
}

#[tokio::test]
async fn both_ends_of_a_huge_turn_are_indexed_and_all_of_it_is_kept() {
    let app = TestApp::start().await;
    let huge = huge_text(" wombat OPS-7731 ");
    app.store("s1", &chat(&["Before.", &huge, "After."])).await;
    let row = app.summarize("s1").await;
    assert!(!row.to_string().contains("OPS-7731"), "{row}");
    for word in ["quokka", "numbat"] {
        let hit = &app.post("/context_search", json!({"query": word})).await.ok()["hits"][0];
        assert_eq!((&hit["message_index"], &hit["truncated"]), (&json!(1), &json!(true)));
        assert!(text(&hit["text"]).contains(word) && list(&hit["highlights"]).len() == 1, "{hit}");
    }
    assert_eq!(app.find("wombat").await, json!([]));
    assert!(app.turns_of("s1").await[1]["text"] == huge);

    let request = json!({"session_id": "s1", "message_index": 1, "max_chars": 6});
    let turns = app.post("/session_expand", request).await.ok()["turns"].take();
    assert_eq!(column(&turns, "text"), json!(["Before", "………………", "After."]));
    assert_eq!(column(&turns, "truncated"), json!([true, true, false]));
}

#[tokio::test]
async fn a_turn_that_the_database_cuts_is_found_by_its_last_word() {
    let app = TestApp::start().await;
    app.store("s1", &chat(&[&huge_text(&" ".repeat(2_000_000)), &(" ".repeat(2_000_000) + "bilby")])).await;
    for word in ["quokka", "numbat", "bilby"] {
        let hit = &app.post("/context_search", json!({"query": word})).await.ok()["hits"][0];
        assert!(text(&hit["text"]).contains(word), "{hit}");
    }
}

#[tokio::test]
async fn a_turn_at_the_limit_is_indexed_whole() {
    let app = TestApp::start().await;
    app.store("s1", &chat(&[&huge_text("")])).await;
    assert_eq!(app.find("quokkanumbat").await, json!(["s1"]));
}

#[tokio::test]
async fn a_huge_title_or_name_is_indexed_in_part() {
    let app = TestApp::start().await;
    let turn = json!({"role": "tool", "name": format!("bilby{}dingo", " ".repeat(200)), "content": "Done."});
    app.put("/sessions/s1", json!({"title": huge_text(" wombat "), "turns": [turn]})).await.ok();
    for (word, count) in [("quokka", 1), ("bilby", 1), ("wombat", 0), ("dingo", 0)] {
        assert_eq!(list(&app.find(word).await).len(), count, "{word}");
    }
}

#[tokio::test]
async fn a_session_over_16_mib_is_summarized_and_found_to_its_end() {
    let app = TestApp::start().await;
    let output = json!({"role": "system", "content": "\u{10100}".repeat(300_000)});
    let mut turns = chat(&["Please reconcile the ledger in OPS-7731."]);
    turns.extend(vec![output; 15]);
    turns.extend(chat(&["Now rename the quokka enclosure."]));
    app.store("s1", &turns).await;
    let row = app.summarize("s1").await;
    assert_spans_cover(&row["topics"], turns.len());
    assert_eq!(row["topics"][0]["summary"], "User: Please reconcile the ledger in OPS-7731.");
    assert_eq!(row["grounding"]["unsupported"], json!([]));
    let hits = app.post("/context_search", json!({"query": "quokka", "top_k": 1})).await.ok()["hits"].take();
    assert_eq!(column(&hits, "message_index"), json!([16]));
}

#[tokio::test]
async fn long_turns_are_read_in_bounded_batches_and_none_is_skipped() {
    let app = TestApp::with(&["--redact=false"]).await;
    for n in 0..7 {
        let turn = json!({"role": "tool", "content": format!("{n}{}", " ".repeat(10 << 20))});
        let turns = json!({"turns": [{"role": "user", "content": format!("Fetch part {n}.")}, turn]});
        app.post("/sessions/s1/turns", turns).await.ok();
    }
    let page = app.get("/sessions/s1/turns?span_end=4").await.ok();
    assert_eq!(column(&page["turns"], "message_index"), json!([0, 1, 2]));
    let rest =
        app.get(&format!("/sessions/s1/turns?span_end=4&cursor={}", text(&page["next_cursor"]))).await.ok();
    assert_eq!(
        (column(&rest["turns"], "message_index"), &rest["next_cursor"]),
        (json!([3, 4]), &json!(null))
    );

    let expand =
        |max_chars| json!({"session_id": "s1", "message_index": 7, "span": 7, "max_chars": max_chars});
    let refused = app.post("/session_expand", expand(0)).await;
    refused.invalid("these turns have more than 64 MiB of text; lower `span` or `max_chars`");
    assert_eq!(list(&app.post("/session_expand", expand(100)).await.ok()["turns"]).len(), 14);

    let context = app.post("/sessions/s1/context", json!({"token_budget": 3000})).await.ok();
    for n in 0..7 {
        assert!(text(&context["summary"]).contains(&format!("Fetch part {n}.")), "{}", context["summary"]);
    }
}
