//! Search in agents' logs: what counts most, how hits read, typos, other languages, and finding nothing.

use serde_json::{Value, json};

use crate::support::{Client, TestApp, chat, column, text};

fn step(tool: &str, input: Value, output: &str) -> [Value; 2] {
    let call = json!({"type": "tool_use", "id": "c", "name": tool, "input": input});
    let result = json!({"type": "tool_result", "tool_use_id": "c", "content": output});
    [json!({"role": "assistant", "content": [call]}), json!({"role": "user", "content": [result]})]
}

async fn search(client: &Client, query: &str) -> Value {
    client.post("/context_search", json!({"query": query})).await.ok()
}

async fn with_work() -> TestApp {
    let app = TestApp::start().await;
    let read = step("Read", json!({"file_path": "src/upload.go"}), &"// retry the upload\n".repeat(4));
    app.store("reads", &[chat(&["Tidy the README."]), read.to_vec()].concat()).await;
    let edit = json!({"file_path": "src/upload.go", "old_string": "", "new_string": "for {\n\tbackoff(\"slowly\")\n}"});
    let failure = "\u{1b}[31mdeadlock\u{1b}[0m in scheduler";
    let steps = [step("Edit", edit, "ok"), step("Bash", json!({"command": "go vet ./..."}), failure)];
    app.store(
        "edits",
        &[chat(&["Please retry the upload when the connection drops."]), steps.concat()].concat(),
    )
    .await;
    app
}

#[tokio::test]
async fn what_was_asked_or_changed_comes_before_what_was_only_read() {
    let app = with_work().await;
    for query in ["retry upload", "upload.go"] {
        assert_eq!(app.find(query).await, json!(["edits", "reads"]), "{query}");
    }
    for (file, sessions) in [("upload.go", json!(["edits"])), ("load.go", json!([]))] {
        let found = app.post("/summary_search", json!({"query": "retry upload", "file": file})).await.ok();
        assert_eq!(column(&found["candidate_items"], "session_id"), sessions);
    }
}

#[tokio::test]
async fn a_rare_word_in_a_result_comes_before_a_common_one_in_the_request() {
    let app = TestApp::start().await;
    let state = |at| if at == 3 { "It was damaged in transit." } else { "It was delivered on time." };
    let steps = (0..20).flat_map(|at| step("get_order", json!({"number": at}), state(at)));
    app.store("audit", &[chat(&["Check every order from last week."]), steps.collect()].concat()).await;
    assert_eq!(search(&app, "damaged order").await["hits"][0]["text"], state(3));
}

#[tokio::test]
async fn a_sessions_id_or_title_finds_it_first() {
    let app = TestApp::start().await;
    app.put("/sessions/k7-plan", json!({"title": "Cache plan", "turns": chat(&["Hello there."])})).await.ok();
    app.store("talk", &chat(&["The cache plan in k7-plan is a cache plan.", "Yes, k7-plan: a cache plan."]))
        .await;
    for query in ["k7-plan", "cache plan"] {
        assert_eq!(app.find(query).await, json!(["k7-plan", "talk"]), "{query}");
    }
}

#[tokio::test]
async fn an_excerpt_has_no_json_escape_or_terminal_code() {
    let app = with_work().await;
    app.store("json", &step("fetch", json!({}), r#"{"city": "Z\u00fcrich", "note": "two\nlines"}"#)).await;
    app.store(
        "review",
        &[json!({"role": "assistant", "content": r#"{"findings": [], "verdict": "sound"}"#})],
    )
    .await;
    for (query, excerpt) in [
        ("verdict", "findings: []\nverdict: sound"),
        ("deadlock", "deadlock in scheduler"),
        ("vet", "Bash `go vet ./...`"),
        ("zürich", "city: Zürich\nnote: two\nlines"),
    ] {
        assert_eq!(search(&app, query).await["hits"][0]["text"], excerpt);
    }
    let found = search(&app, "backoff").await;
    let code = text(&found["hits"][0]["text"]);
    assert!(
        code.starts_with("Edit(upload.go)\n") && code.ends_with("for {\n\tbackoff(\"slowly\")\n}"),
        "{code}"
    );
}

#[tokio::test]
async fn a_word_that_the_data_lacks_is_corrected_unless_it_is_quoted() {
    let app = with_work().await;
    for (typed, meant) in [
        ("conection", "connection"),
        ("scheudler", "scheduler"),
        ("deadl", "deadlock"),
        ("schadulr", "scheduler"),
    ] {
        let found = search(&app, typed).await;
        assert_eq!(
            (&found["corrected"], &found["hits"][0]["item_id"]),
            (&json!({typed: meant}), &json!("edits"))
        );
    }
    for query in ["connection", "\"conection\""] {
        assert_eq!(search(&app, query).await["corrected"], json!({}));
    }
    assert_eq!(search(&app.as_owner("acme", "bob"), "conection").await["corrected"], json!({}));
}

#[tokio::test]
async fn a_search_says_when_nothing_matches_well() {
    let app = with_work().await;
    for (query, is_weak) in [
        ("why do we retry the upload", false),
        ("upload.go", false),
        ("nosuchfile_zzz.go", true),
        ("kayak", true),
        ("when did Marisol sell her kayak after the upload", true),
    ] {
        assert_eq!(search(&app, query).await["weak"], is_weak, "{query}");
    }
    let told = app.post("/tools/summary_search", json!({"query": "nosuchfile_zzz.go"})).await.ok();
    assert!(text(&told["text"]).contains("probably not"), "{told}");
}

#[tokio::test]
async fn words_are_found_through_marks_letter_forms_and_other_languages_endings() {
    let app = TestApp::start().await;
    let cases = [
        ("هَذَا كِتَابٌ جَدِيدٌ", "كتاب"),
        ("این کیفیت است", "كيفيت"),
        ("Made by Acme™ with 12 m² of glass", "acme"),
        ("A hyphen\u{ad}ated term", "hyphenated"),
        ("left\u{200b}right", "right"),
        ("Shipped🚀today", "🚀"),
        ("Wir haben die Rechnungen nicht bezahlt und sie sind weg", "Rechnung"),
        ("Nous avons vendu les chevaux et nous sommes partis", "cheval"),
        ("Ayer compramos las entradas para el teatro de la ciudad", "comprar"),
        ("Мы купили новые книги", "книга"),
    ];
    for (at, (said, _)) in cases.iter().enumerate() {
        app.store(&format!("s{at}"), &chat(&[said])).await;
    }
    for (said, query) in cases {
        let found = search(&app, query).await;
        let hit = &found["hits"][0];
        assert!(
            hit["text"] == said && hit["highlights"][0].is_array() && found["corrected"] == json!({}),
            "{query}: {found}"
        );
    }
    // Its stop words would match every German turn.
    assert_eq!(app.find("wo sind die Schlüssel und das Geld").await, json!([]));
}
