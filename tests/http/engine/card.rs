//! What titles and TL;DRs say of an agent's work.

use serde_json::{Value, json};

use crate::support::{
    Client, Folder, Model, Prompt, TestApp, app_on_stored_format, audit_history, booking_session, chat,
    claude_line, coding_session, eventually, lines, text, with_field,
};

/// The title and the TL;DR of a session with those turns.
async fn title_and_tldr(client: &Client, turns: &[Value]) -> [String; 2] {
    client.store("s1", turns).await;
    let row = client.summarize("s1").await;
    assert_eq!(row["grounding"]["unsupported"], json!([]));
    [&client.get("/sessions/s1").await.ok()["title"], &row["tldr"]].map(|words| text(words).to_owned())
}

/// A request, one call, and the answer.
fn exchange(request: &str, answer: &str) -> Vec<Value> {
    let turns = chat(&[request, answer]);
    [&turns[..1], &booking_session()[1..3], &turns[1..]].concat()
}

#[tokio::test]
async fn a_summary_tells_what_was_asked_what_was_done_and_how_it_ended() {
    let app = TestApp::start().await;
    assert_eq!(
        title_and_tldr(&app, &coding_session()).await,
        [
            "Retry uploads",
            "Asked: Retry uploads that time out. Committed: 4f2a91c \"Retry uploads\". Opened: https://example.com/pull/7 \
             `go test ./...` passed when last run. Edited: `upload/client.go`. Ended asking: Shall I merge it?"
        ]
    );
    assert_eq!(
        title_and_tldr(&app, &booking_session()).await[1],
        "Asked: Cancel trip ZFA04Y and rebook me. Done: cancel_reservation ZFA04Y. Failed: book_reservation. \
         Stopped on an error: no seats."
    );
}

#[tokio::test]
async fn the_tldr_names_the_tests_rather_than_the_linter_and_gives_no_count_of_requests() {
    let mut turns = chat(&["Add a ferry stop.", "The stop is in the timetable."]);
    for town in ["Oban", "Tobermory", "Mallaig", "Ullapool"] {
        turns.extend(chat(&[&format!("Add the ferry stop of {town} to the timetable."), "Done."]));
    }
    for command in ["cargo test", "cargo clippy"] {
        let call = json!({"name": "Bash", "arguments": json!({"command": command}).to_string()});
        turns.push(json!({"role": "assistant", "tool_calls": [{"id": command, "function": call}]}));
        turns.push(json!({"role": "tool", "tool_call_id": command, "content": "Exit code: 0"}));
    }
    let [_, tldr] = title_and_tldr(&*TestApp::start().await, &turns).await;
    assert_eq!(
        tldr,
        "Asked: Add a ferry stop. Answer: The stop is in the timetable. `cargo test` passed when last \
         run. Last asked: Add the ferry stop of Ullapool to the timetable. The record ends before a \
         final answer."
    );
}

#[tokio::test]
async fn neither_a_stock_prompt_nor_json_nor_a_marker_reaches_a_summary() {
    let app = TestApp::start().await;
    let review = json!({"findings": [{"title": "The retry loop never backs off"}], "overall_correctness": "patch is incorrect"});
    let [title, tldr] = title_and_tldr(
        &app,
        &exchange("Review the code changes against the base branch 'main'.", &review.to_string()),
    )
    .await;
    assert_eq!(title, "Review: The retry loop never backs off");
    assert_eq!(
        tldr,
        "Asked: Review the code changes against the base branch 'main'. Answer: patch is incorrect; The \
         retry loop never backs off."
    );

    let answer = "\u{1b}[32mThe ferry\u{1b}[0m now stops at \u{e200}entity\u{e202}[\"city\",\"Porto\",0]\u{e201} daily.\n::git-push{cwd=\"/w\"}";
    let plan = "Implement the following plan:\n\n# Plan: Add a ferry stop\n\n## Context";
    assert_eq!(
        title_and_tldr(&app, &exchange(plan, answer)).await,
        ["Add a ferry stop", "Asked: Add a ferry stop. Answer: The ferry now stops at Porto daily."]
    );
}

#[tokio::test]
async fn the_agents_own_notes_are_findable_and_a_current_recap_is_the_tldr() {
    let mut log = vec![
        claude_line("user", json!("Fix the timetable.")),
        with_field(
            claude_line("user", json!("Earlier we discussed the quokka.")),
            "isCompactSummary",
            json!(true),
        ),
        claude_line("assistant", json!("The timetable lists the noon ferry now.")),
        json!({"type": "ai-title", "sessionId": "s1", "aiTitle": "Noon ferry"}),
    ];
    let (app, folder) = (TestApp::start().await, Folder::new());
    let row_of = async |log: &[Value]| {
        folder.write("s1.jsonl", lines(log));
        app.import(&folder).await.ok();
        app.summarize("s1").await
    };
    assert_eq!(row_of(&log).await["provenance"]["from_agent"], json!(["title"]));
    log.push(json!({"type": "system", "subtype": "away_summary", "content": "Wombat times are fixed. (disable recaps in /config)"}));
    let row = row_of(&log).await;
    assert_eq!((&row["tldr"], &row["turn_count"]), (&json!("Wombat times are fixed."), &json!(2)));
    assert_eq!(row["provenance"]["from_agent"], json!(["title", "tldr"]));

    log.push(claude_line("user", json!("Add the night ferry too.")));
    assert_eq!(row_of(&log).await["provenance"]["from_agent"], json!(["title"]));
    let other = TestApp::start().await;
    other.import(&Folder::with("export.jsonl", app.get("/export").await.text)).await.ok();
    for app in [&app, &other] {
        assert_eq!([app.find("quokka").await, app.find("wombat").await], [json!(["s1"]), json!(["s1"])]);
        assert!(
            app.get("/drill_tree?node_id=conversation_session:s1&depth=full")
                .await
                .text
                .contains("the quokka")
        );
    }
    app.store("s1", &chat(&["Something else."])).await;
    assert_eq!(app.find("quokka").await, json!([]));
}

#[tokio::test]
async fn the_default_prompt_shows_events_and_facts_and_prompt_v1_shows_raw_turns() {
    let (model, app) = Model::with_app(&[]).await;
    app.store("s1", &coding_session()).await;
    assert_eq!(app.summarize("s1").await["provenance"]["prompt_version"], "v3");
    let shown = &model.requests()[0].user;
    insta::assert_snapshot!("events_and_facts", shown);
    model.respond_with(Prompt::succeed);
    app.post("/sessions/s1/summary", json!({"prompt_version": "v1"})).await.ok();
    insta::assert_snapshot!("raw_turns", model.requests()[0].user);

    let request = json!({"messages": audit_history(0..30), "token_budget": 1000});
    let first = app.post("/compact", with_field(request.clone(), "prompt_version", json!("v1"))).await.ok();
    let later = app.post("/compact", request).await.ok();
    assert_eq!((&later["summary"], &later["usage"]["llm_calls"]), (&first["summary"], &json!(0)));
}

#[tokio::test]
async fn summaries_of_an_older_extractive_engine_are_rewritten_in_the_background() {
    let app = app_on_stored_format("1-resumed").await;
    let app = app.restart(&["--summarize-after=1ms"]).await;
    let is_redone =
        async || Some(app.get("/sessions/claude/summary").await.ok()).filter(|row| row["card"].is_object());
    let row = eventually("the tree is redone", is_redone).await;
    assert_eq!(row["provenance"]["engine_version"], "4");
    assert_eq!(
        row["tldr"],
        "Asked: Fix the late ferry in the timetable. Committed: 1a2b3c4 \"Move the ferry\". Edited: \
         `timetable.md`."
    );
}

#[tokio::test]
async fn a_models_card_keeps_the_lines_that_cite_a_turn_and_invent_nothing() {
    let (model, app) = Model::with_app(&[]).await;
    model.respond_with(|prompt| {
        let mut answer: Value = serde_json::from_str(&prompt.good_text()).unwrap();
        answer["card"] = json!({
            "asked": [{"text": "Cancel ZFA04Y.", "turn": 0}],
            "outcome": [{"text": "ZFA04Y is cancelled.", "turn": 4}, {"text": "QQ7781X is booked.", "turn": 6}],
            "open": [{"text": "Nothing.", "turn": 70}],
        });
        prompt.say(&answer.to_string())
    });
    app.store("s1", &booking_session()).await;
    let row = app.summarize("s1").await;
    let line = |text, turn| json!([{"text": text, "message_index": turn}]);
    assert_eq!(
        row["card"],
        json!({"asked": line("Cancel ZFA04Y.", 0), "outcome": line("ZFA04Y is cancelled.", 4), "open": []})
    );
    assert_eq!(row["tldr"], "Asked: Cancel ZFA04Y. Outcome: ZFA04Y is cancelled.");
}

#[tokio::test]
async fn the_tldr_quotes_what_the_end_of_a_long_answer_leaves_open() {
    let details = "The parser keeps its position in a cursor. ".repeat(60);
    let answer = format!("I rewrote the parser.\n\n{details}\n\nThe integration tests were not run.");
    let [_, tldr] =
        title_and_tldr(&*TestApp::start().await, &exchange("Rewrite the config parser.", &answer)).await;
    assert_eq!(
        tldr,
        "Asked: Rewrite the config parser. Answer: I rewrote the parser. The parser keeps its position \
         in a cursor. Left open: The integration tests were not run."
    );
}
