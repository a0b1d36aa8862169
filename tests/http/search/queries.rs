//! Search in agents' logs: what counts most, how hits read, typos, other languages, and finding nothing.

use serde_json::{Value, json};

use crate::support::{Client, TestApp, chat, column, list, text, undated};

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
    assert_eq!(
        found["hits"][0]["text"],
        "Edit(upload.go)\n\
         file_path: src/upload.go\n\
         old_string: \n\
         new_string: for {\n\
         \tbackoff(\"slowly\")\n\
         }"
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
async fn a_real_word_that_the_data_lacks_stays_and_a_correction_is_a_whole_word() {
    let app = TestApp::start().await;
    app.store("s1", &chat(&["Both chart the ingredients.", "They are configured."])).await;
    for (query, corrected, not_found) in [
        ("kubernetes helm chart ingress", json!({}), json!(["kubernetes", "helm", "ingress"])),
        ("botched", json!({}), json!(["botched"])),
        (
            "ingredeints confgured",
            json!({"ingredeints": "ingredients", "confgured": "configured"}),
            json!([]),
        ),
    ] {
        let found = app.post("/summary_search", json!({"query": query, "drill": false})).await.ok();
        assert_eq!([&found["corrected"], &found["not_found"]], [&corrected, &not_found]);
    }
    app.put("/sessions/titled", json!({"turns": chat(&["Go on"]), "title": "Terraform migration"}))
        .await
        .ok();
    assert_eq!(search(&app, "terrafrom").await["corrected"], json!({"terrafrom": "terraform"}));
    assert_eq!(
        undated(&app.recap(&["search", "helm chart"]).await.ok()),
        "No turn has: helm.\n\
         Nothing matches well. These come nearest:\n\n\
         Not summarized yet  DATE  s1\n    \
         #0 user: Both chart the ingredients.\n\n\
         Read on: recap show s1 --turn 0\n"
    );
}

#[tokio::test]
async fn a_pasted_error_finds_the_turns_that_hold_it_before_those_that_say_its_words() {
    let (app, error) = (TestApp::start().await, "gift card balance is not enough");
    for at in 0..60 {
        let said = chat(&["Is my gift card balance enough?", "The balance of your gift card is enough."]);
        let failed =
            [chat(&["Move my crossing."]), step("pay", json!({}), &format!("Error: {error}")).to_vec()]
                .concat();
        app.store(
            &format!("{}{at}", if at % 10 == 0 { "failed" } else { "said" }),
            if at % 10 == 0 { &failed } else { &said },
        )
        .await;
    }
    let found = app.post("/summary_search", json!({"query": error})).await.ok();
    let kinds: Vec<_> =
        list(&found["candidate_items"]).iter().map(|item| &text(&item["item_id"])[..4]).collect();
    assert_eq!((kinds, &found["weak"]), ([&["fail"; 6][..], &["said"; 2]].concat(), &json!(false)));
}

#[tokio::test]
async fn a_korean_particle_neither_hides_a_word_nor_matches_alone() {
    let app = TestApp::start().await;
    for (session, said) in [
        ("server", "서버가 멈췄어요"),
        ("book", "책이 없어요"),
        ("particles", "학교에서 밥을 먹고 공원에서 놀았어요"),
        ("cat", "고양이 사료"),
    ] {
        app.store(session, &chat(&[said])).await;
    }
    for (query, session) in
        [("서버에서", "server"), ("책을", "book"), ("고양이", "cat"), ("서버에서 오류를", "server")]
    {
        assert_eq!(app.find(query).await, json!([session]), "{query}");
    }
    app.store("company", &chat(&["회사 결혼 경기"])).await;
    assert_eq!(app.find("회의 결과 경로").await, json!([]));
}

#[tokio::test]
async fn a_session_comes_before_its_subagents_copy() {
    let app = TestApp::start().await;
    let turns = chat(&["Why does the nightly export run twice?"]);
    app.store("parent", &[turns.clone(), chat(&["Go on with the rest"; 20])].concat()).await;
    app.put(
        "/sessions/copy",
        json!({"turns": turns, "metadata": {"subagent": "review", "parent_session_id": "parent"}}),
    )
    .await
    .ok();
    assert_eq!(app.find("the export that ran twice").await, json!(["parent", "copy"]));
}

#[tokio::test]
async fn a_search_says_when_nothing_matches_well() {
    let app = with_work().await;
    let hash = "9fceb02d0ae598e95dc970b74767f19372d61af8";
    app.store(
        "log",
        &step("Bash", json!({"command": "git log"}), &format!("commit {hash}\nmerge histories")),
    )
    .await;
    for (query, is_weak) in [
        (hash, false),
        ("fatal: refusing to merge unrelated histories", true),
        ("why do we retry the upload", false),
        ("upload.go", false),
        ("nosuchfile_zzz.go", true),
        ("kayak", true),
        ("when did Marisol sell her kayak after the upload", true),
    ] {
        assert_eq!(search(&app, query).await["weak"], is_weak, "{query}");
    }
    let told = app.post("/tools/summary_search", json!({"query": "nosuchfile_zzz.go"})).await.ok();
    assert_eq!(
        serde_json::from_str::<Value>(text(&told["text"])).unwrap()["hint"],
        "Nothing matches well, so this is probably not in the record."
    );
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
