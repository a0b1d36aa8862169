//! A stored session's facts, and the list's filters on them.

use serde_json::{Value, json};

use crate::support::{
    Data, Folder, Model, TestApp, bash_step, booking_session, chat, claude_line, coding_session, column,
    edit_step, eventually, lines, stored_facts, tool_step, with_field,
};

#[tokio::test]
async fn a_coding_sessions_facts_are_the_same_however_its_turns_arrive_and_need_no_model() {
    let (model, app) = Model::with_app(&[]).await;
    app.put("/sessions/s1", json!({"turns": coding_session(), "metadata": {"cwd": "/w/shop"}})).await.ok();
    let expected = json!({
        "requests": [{"message_index": 0, "text": "Retry uploads that time out."}],
        "files_changed": [{"message_index": 9, "path": "upload/client.go"}],
        "checks": [
            {"message_index": 12, "command": "go vet ./...", "passed": true},
            {"message_index": 12, "command": "go test ./...", "passed": true},
            {"message_index": 14, "command": "make lint", "passed": null},
        ],
        "commits": [{"message_index": 18, "sha": "4f2a91c", "subject": "Retry uploads"}],
        "actions": [{"message_index": 19, "tool": "Bash", "arguments": r#"{"command":"gh pr create --fill"}"#, "shown": "gh pr create --fill", "ok": true}],
        "errors": [
            {"message_index": 6, "tool": "Edit", "text": "String not found"},
            {"message_index": 8, "tool": "Bash", "text": "--- FAIL: TestRetry"},
        ],
        "links": [{"message_index": 20, "url": "https://example.com/pull/7"}],
        "ending": {"message_index": 21, "state": "asked", "text": "Shall I merge it?"},
    });
    assert_eq!(stored_facts(&app, "s1").await, expected);
    app.put("/sessions/s2", json!({"turns": [], "metadata": {"project": "shop"}})).await.ok();
    for turn in coding_session() {
        stored_facts(&app, "s2").await;
        app.post("/sessions/s2/turns", json!({"turns": [turn]})).await.ok();
    }
    assert_eq!(stored_facts(&app, "s2").await, expected);
    assert!(model.requests().is_empty());

    let shown = app.recap(&["show", "s1"]).await.ok();
    insta::assert_snapshot!("shown_by_the_command", shown.split_once("\n\n#0 user").unwrap().0);
    app.store("s1", &chat(&["Water the ferns."])).await;
    assert_eq!(stored_facts(&app, "s1").await["commits"], json!([]));
}

#[tokio::test]
async fn facts_grow_without_reading_the_earlier_turns_again() {
    let app = TestApp::start().await;
    app.store("s1", &booking_session()).await;
    stored_facts(&app, "s1").await;
    app.data.sql("UPDATE turns SET text = 'Never read.' WHERE position = 0").await;
    app.post("/sessions/s1/turns", json!({"turns": chat(&["Try the 13th."])})).await.ok();
    let facts = stored_facts(&app, "s1").await;
    assert_eq!(
        column(&facts["requests"], "text"),
        json!(["Cancel trip ZFA04Y and rebook me.", "Try the 13th."])
    );
    assert_eq!(column(&facts["actions"], "tool"), json!(["cancel_reservation", "book_reservation"]));
    assert_eq!(column(&facts["actions"], "ok"), json!([true, false]));
}

#[tokio::test]
async fn the_list_filters_by_facts_and_pages() {
    let app = TestApp::start().await;
    for (session, turns) in
        [("code", coding_session()), ("trip", booking_session()), ("chat", chat(&["Hi", "Hello."]))]
    {
        app.store(session, &turns).await;
    }
    let found = async |query: &str| {
        column(&app.get(&format!("/sessions?{query}")).await.ok()["sessions"], "session_id")
    };
    for (query, sessions) in [
        ("file=upload/client.go", json!(["code"])),
        ("file=.go&ending=asked", json!(["code"])),
        ("file=ent.go", json!([])),
        ("file=oauth.go", json!([])),
        ("action=cancel_reservation", json!(["trip"])),
        ("action=get_reservation_details", json!([])),
        ("has_errors=false", json!(["chat"])),
    ] {
        assert_eq!(found(query).await, sessions, "{query}");
    }
    let first = app.get("/sessions?has_errors=true&limit=1").await.ok();
    assert_eq!(
        (&first["sessions"][0]["ending"], &first["sessions"][0]["error_count"]),
        (&json!("failed"), &json!(1))
    );
    assert_eq!(
        found(&format!("has_errors=true&cursor={}", first["next_cursor"].as_str().unwrap())).await,
        json!(["code"])
    );
    app.get("/sessions?ending=done")
        .await
        .invalid("`ending`: expected some of answered, asked, interrupted, failed, open, handed_over");
}

#[tokio::test]
async fn rewound_turns_stay_stored_but_give_no_facts() {
    let turns = [
        chat(&["Fix a.", "Fixed."]),
        edit_step("a.rs", false),
        chat(&["Fix b too."]),
        edit_step("b.rs", false),
        edit_step("a.rs", false),
        chat(&["Fix c instead."]),
    ]
    .concat();
    let line = |(at, turn): (usize, &Value)| {
        let line = with_field(
            claude_line(turn["role"].as_str().unwrap(), turn["content"].clone()),
            "uuid",
            json!(at.to_string()),
        );
        with_field(
            line,
            "parentUuid",
            json!(if at == 9 { Some(3) } else { at.checked_sub(1) }.map(|parent| parent.to_string())),
        )
    };
    let (app, folder, log) =
        (TestApp::start().await, Folder::new(), turns.iter().enumerate().map(line).collect::<Vec<_>>());
    for (count, files) in [(9, json!(["b.rs", "a.rs"])), (10, json!(["a.rs"]))] {
        folder.write("s1.jsonl", lines(&log[..count]));
        app.import(&folder).await.ok();
        assert_eq!(column(&stored_facts(&app, "s1").await["files_changed"], "path"), files);
    }
    let row = app.summarize("s1").await;
    assert_eq!(
        (column(&row["facts"]["requests"], "text"), &row["turn_count"]),
        (json!(["Fix a.", "Fix c instead."]), &json!(10))
    );
}

#[tokio::test]
async fn sessions_of_format_1_get_their_facts_in_the_background() {
    let data = Data::sqlite();
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1-resumed/summarization.db");
    std::fs::copy(fixture, data.folder.path().join("summarization.db")).unwrap();
    let app = TestApp::on(data, &[]).await;
    let database = rusqlite::Connection::open(app.data_dir().join("summarization.db")).unwrap();
    let count = || database.query_row("SELECT COUNT(*) FROM facts", [], |row| row.get::<_, i64>(0)).unwrap();
    eventually("all have facts", async || (count() == 3).then_some(())).await;
    let claude = stored_facts(&app, "claude").await;
    assert_eq!(
        (&claude["files_changed"][0]["path"], &claude["commits"][0]["sha"]),
        (&json!("timetable.md"), &json!("1a2b3c4"))
    );
    assert_eq!(column(&stored_facts(&app, "codex").await["requests"], "text"), json!(["List the piers."]));
}

#[tokio::test]
async fn the_filters_know_every_file_and_action_however_many_follow() {
    let app = TestApp::start().await;
    let patch: String = (0..600).map(|at| format!("*** Add File: patched{at}.rs\n+\n")).collect();
    let script: String = (0..60).map(|at| format!("echo hello > scripted{at}.rs\n")).collect();
    let mut turns = [
        edit_step("/w/shop/first.rs", false),
        tool_step("cancel_order", json!({"order": 1}), "Cancelled", false),
        tool_step(
            "apply_patch",
            json!({"input": format!("*** Begin Patch\n{patch}*** End Patch")}),
            "Done",
            false,
        ),
        bash_step(&script, "", false),
    ]
    .concat();
    app.store("s1", &turns).await;
    // The later ones are added to stored facts.
    stored_facts(&app, "s1").await;
    turns = (0..201).flat_map(|at| edit_step(&format!("/w/shop/later{at}.rs"), false)).collect();
    turns.extend((0..201).flat_map(|at| tool_step("send_email", json!({"to": at}), "Sent", false)));
    app.post("/sessions/s1/turns", json!({"turns": turns})).await.ok();
    for filter in
        ["file=first.rs", "file=patched599.rs", "file=scripted59.rs", "file=later0.rs", "action=cancel_order"]
    {
        let listed = app.get(&format!("/sessions?{filter}")).await.ok();
        assert_eq!(column(&listed["sessions"], "session_id"), json!(["s1"]), "{filter}");
    }
    assert_eq!(stored_facts(&app, "s1").await["files_changed"].as_array().unwrap().len(), 200);
}
