//! Input far larger than usual is bounded in what it costs.

use serde_json::json;

use crate::support::{Data, Folder, TestApp, assert_spans_cover, chat, column, list, text};

/// `before`, more than 100 MiB of one letter, and `after`, compressed.
fn around_a_huge_text(before: &str, after: &str) -> Vec<u8> {
    let pack = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    [pack(before), pack(&"a".repeat(1 << 20)).repeat(101), pack(after)].concat()
}

#[tokio::test]
async fn a_line_past_the_limit_is_reported_and_the_rest_is_imported() {
    let app = TestApp::start().await;
    let chat = |id: &str| json!({"id": id, "turns": chat(&[id])});
    let before =
        format!("{}\n{{\"id\": \"huge\", \"turns\": [{{\"role\": \"user\", \"content\": \"", chat("first"));
    let file = around_a_huge_text(&before, &format!("\"}}]}}\n{}\n{{oops}}\n", chat("last")));
    let printed = app.import(&Folder::with("a.jsonl.zst", file)).await;
    printed.fails_with("a.jsonl.zst:2: a record of more than 100 MiB was left out");
    printed.fails_with("a.jsonl.zst:4: not valid JSON");
    assert_eq!(app.get("/status").await.ok()["sessions"], 2);
    assert_eq!(column(&app.turns_of("last").await, "text"), json!(["last"]));
}

#[tokio::test]
async fn an_entry_past_the_limit_is_reported_and_the_rest_of_its_list_is_imported() {
    let app = TestApp::start().await;
    let last = json!({"id": "last", "turns": chat(&["Still here."])});
    let file = around_a_huge_text("[\n\n{\"title\": \"", &format!("\\\"]\"}},\n{last}\n]"));
    let printed = app.import(&Folder::with("a.json.zst", file)).await;
    printed.fails_with("a.json.zst:3: a record of more than 100 MiB was left out");
    assert_eq!(column(&app.turns_of("last").await, "text"), json!(["Still here."]));
}

#[tokio::test]
async fn a_fault_in_a_list_is_reported_with_its_line_and_column() {
    let app = TestApp::start().await;
    let turn = r#"{"role": "user", "content": "Hi"}"#;
    for (file, report) in [
        (format!("[\n  {turn}, {{\"role\" 1}}]"), "a.json:2: not valid JSON at column 46: expected `:`"),
        (format!("[\n{turn}\n  {turn}]"), "a.json:3: not valid JSON at column 3: expected `,` or `]`"),
        (format!("[\n{turn},\n]"), "a.json:3: not valid JSON at column 1: expected value"),
        (format!("[\n{turn},\n{{\n\"role\": \"us"), "a.json:4: not valid JSON at column 11: EOF"),
    ] {
        app.import(&Folder::with("a.json", file)).await.fails_with(report);
    }
    assert_eq!(app.get("/status").await.ok()["sessions"], 0);
}

/// Its first 600 kB end with `quokka`, and its last begin with `numbat`.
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
async fn a_session_of_several_stretches_is_covered_and_found_to_its_end() {
    let app = TestApp::start().await;
    let output = json!({"role": "system", "content": "\u{10100}".repeat(300_000)});
    let mut turns = chat(&["Please reconcile the ledger in OPS-7731."]);
    turns.extend(vec![output; 15]);
    turns.extend(chat(&["Now rename the quokka enclosure."]));
    app.store("s1", &turns).await;
    let row = app.summarize("s1").await;
    assert_spans_cover(&row["topics"], turns.len());
    assert!(text(&row["topics"][0]["summary"]).contains("OPS-7731"), "{row}");
    assert_eq!(row["grounding"]["unsupported"], json!([]));
    let hits = app.post("/context_search", json!({"query": "quokka", "top_k": 1})).await.ok()["hits"].take();
    assert_eq!(column(&hits, "message_index"), json!([16]));
}

/// Writes that share a commit get a savepoint each, and no client can make them share one.
#[tokio::test]
async fn a_savepoint_may_change_more_than_it_keeps_in_memory() {
    let app = TestApp::on(Data::sqlite(), &[]).await;
    app.store("s1", &chat(&[&" ".repeat(6_000_000)])).await;
    app.data
        .sql("PRAGMA secure_delete = ON; BEGIN IMMEDIATE; SAVEPOINT w; DELETE FROM turns; ROLLBACK")
        .await;
}
