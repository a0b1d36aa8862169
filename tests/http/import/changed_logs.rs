//! Importing a log again after it has changed.

use serde_json::{Value, json};

use crate::support::{
    Client, Folder, TestApp, chat, claude_line, column, lines, list, prompt_log, scrubbed, text, with_field,
};

async fn texts(client: &Client, session: &str) -> Value {
    column(&client.turns_of(session).await, "text")
}

#[tokio::test]
async fn a_trimmed_rotated_or_edited_log_only_adds_unless_asked_to_replace() {
    let (app, folder) = (TestApp::start().await, Folder::new());
    let versions: [&[&str]; 5] =
        [&["A", "B", "C"], &["A"], &["C", "D"], &["E", "F"], &["A", "edited", "C", "G"]];
    for version in versions.iter().chain(&versions) {
        folder.write("s1.jsonl", prompt_log(version));
        app.import(&folder).await.ok();
    }
    assert_eq!(texts(&app, "s1").await, json!(["A", "B", "C", "D", "E", "F", "edited", "G"]));
    app.recap(&["import", "--replace", folder.path()]).await.ok();
    assert_eq!(texts(&app, "s1").await, json!(versions[4]));
}

#[tokio::test]
async fn undated_turns_that_recur_after_a_rotation_are_new() {
    let (app, folder) = (TestApp::start().await, Folder::new());
    for version in [
        &["Ship?", "Yes", "Tag?", "No"][..],
        &["Tag?", "No", "Merge?", "Yes"],
        &["Sign?", "Yes", "Ship?"],
        &["Merge?", "Never"],
    ] {
        folder.write("a.json", json!({"id": "s1", "turns": chat(version)}).to_string());
        app.import(&folder).await.ok();
        app.import(&folder).await.ok();
    }
    let all = ["Ship?", "Yes", "Tag?", "No", "Merge?", "Yes", "Sign?", "Yes", "Ship?", "Merge?", "Never"];
    assert_eq!(texts(&app, "s1").await, json!(all));
}

#[tokio::test]
async fn a_log_that_is_cut_within_a_step_gives_the_same_turns_as_the_whole() {
    let reply = |second: usize, block: Value| {
        let mut line =
            with_field(claude_line("assistant", json!([block])), "timestamp", json!(1_770_000_000 + second));
        line["message"]["id"] = json!("reply");
        line
    };
    let whole = [
        claude_line("user", json!("Read it.")),
        reply(0, json!({"type": "text", "text": "Reading."})),
        reply(1, json!({"type": "tool_use", "id": "a", "name": "Read", "input": {}})),
        claude_line("user", json!([{"type": "tool_result", "tool_use_id": "a", "content": "Tides"}])),
        claude_line("assistant", json!("It is about tides.")),
    ];
    let (app, folder) = (TestApp::start().await, Folder::new());
    for part in [0..2, 0..3, 0..5, 0..2, 2..5, 3..5] {
        folder.write("s1.jsonl", lines(&whole[part]));
        app.import(&folder).await.ok();
    }
    let all = ["Read it.", "Reading.\n[tool call] Read {}", "Tides", "It is about tides."];
    assert_eq!(texts(&app, "s1").await, json!(all));
}

#[tokio::test]
async fn conversations_without_ids_do_not_mix_when_the_first_is_removed() {
    let (app, folder) = (TestApp::start().await, Folder::new());
    let conversation = |word| json!({"system": "Be brief.", "messages": chat(&[word])});
    for words in [&["One", "Two"][..], &["Two"], &["Two"]] {
        folder.write("a.jsonl", lines(&words.iter().copied().map(conversation).collect::<Vec<_>>()));
        app.import(&folder).await.ok();
    }
    let sessions = app.get("/sessions").await.ok()["sessions"].take();
    assert_eq!(column(&sessions, "turn_count"), json!([2, 2, 2]));
    assert_eq!(list(&app.find("One").await).len(), 1);
}

#[tokio::test]
async fn a_long_log_that_changed_in_its_first_batch_stores_the_rest_once() {
    let (app, folder) = (TestApp::with(&["--redact=false"]).await, Folder::new());
    let large = ["a", "b"].map(|word| word.to_owned() + &".".repeat(4 << 20));
    for first in ["One", "Edited"] {
        folder.write("s1.jsonl", prompt_log(&[first, &large[0], &large[1], "Last"]));
        app.import(&folder).await.ok();
    }
    assert_eq!(app.get("/sessions/s1").await.ok()["turn_count"], 5);
}

#[tokio::test]
async fn the_project_is_a_worktrees_repository_and_the_branch_is_the_last() {
    let folders = [
        "/w/shop/.worktrees/login",
        "/w/shop/.worktrees/ann/login/src",
        "/w/shop/.claude/worktrees/x",
        r"C:\w\shop.worktrees\login",
        "/home/ann/.codex/worktrees/4f2a/shop",
        "/home/ann/.worktrees/login/shop",
    ];
    let (app, folder) = (TestApp::start().await, Folder::new());
    for (at, cwd) in folders.into_iter().enumerate() {
        let line = with_field(
            with_field(claude_line("user", json!("Hi")), "cwd", json!(cwd)),
            "sessionId",
            json!(at.to_string()),
        );
        let log =
            ["main", "login", "HEAD"].map(|branch| with_field(line.clone(), "gitBranch", json!(branch)));
        folder.write(&format!("{at}.jsonl"), lines(&log));
    }
    app.import(&folder).await.ok();
    let found = app.get("/sessions?metadata.project=shop&metadata.branch=login").await.ok();
    assert_eq!(list(&found["sessions"]).len(), folders.len());
}

#[tokio::test]
async fn a_turn_with_empty_content_is_left_out_with_a_warning() {
    let app = TestApp::start().await;
    let printed = app.import(&Folder::with("a.jsonl", lines(&chat(&["One", "", "Two"])))).await;
    assert!(printed.succeeded, "{printed:?}");
    assert_eq!(scrubbed(&printed.err), "TMP/a.jsonl: left out 1 turn with empty content\n");
    assert!(text(&app.find("Two").await[0]).starts_with("a-"));
}

#[tokio::test]
async fn a_rollout_without_its_header_and_a_chat_with_another_system_prompt_are_the_same_sessions() {
    let id = "019d6d29-0000-7000-8000-000000000001";
    let said = |text| json!({"timestamp": 1, "type": "response_item", "payload": {"type": "message", "role": "user", "content": text}});
    let rollout = [json!({"type": "session_meta", "payload": {"id": id}}), said("One"), said("Two")];
    let (app, folder) = (TestApp::start().await, Folder::new());
    for (first_line, system) in [(0, "It is Monday."), (2, "It is Tuesday.")] {
        folder.write(&format!("rollout-{id}.jsonl"), lines(&rollout[first_line..]));
        folder.write("chat.json", json!({"system": system, "messages": chat(&["Hi", "Hello"])}).to_string());
        app.import(&folder).await.ok();
    }
    assert_eq!(column(&app.get("/sessions").await.ok()["sessions"], "turn_count"), json!([4, 2]));
}
