//! Claude Code's logs.

use serde_json::{Value, json};

use crate::support::{Folder, TestApp, claude_line, lines, text, turn_lines, with_field};

#[tokio::test]
async fn claude_code_keeps_every_prompt_and_result_and_no_harness_text_poses_as_the_user() {
    let call = |id: &str| {
        let mut line = claude_line(
            "assistant",
            json!([{"type": "tool_use", "id": id, "name": "Read", "input": {"file": id}}]),
        );
        line["message"]["id"] = json!("reply-1");
        line
    };
    let result = |id: &str| {
        let content = format!("text of {id}\n<system-reminder>Be careful.</system-reminder>");
        claude_line("user", json!([{"type": "tool_result", "tool_use_id": id, "content": content}]))
    };
    let mut log = lines(&[
        json!({"type": "file-history-snapshot", "snapshot": {}}),
        with_field(claude_line("user", json!("Caveat: local commands follow.")), "isMeta", json!(true)),
        claude_line("user", json!("<ide_opened_file>a.rs is open</ide_opened_file>Why is the ferry late?")),
        call("a"),
        call("b"),
        result("a"),
        result("b"),
        json!({"type": "attachment", "sessionId": "s1",
            "attachment": {"type": "queued_command", "commandMode": "prompt", "prompt": "Check the tide too."}}),
        with_field(
            claude_line("user", json!("This session is being continued.")),
            "isCompactSummary",
            json!(true),
        ),
        claude_line("user", json!("<command-name>/review</command-name><command-args>tides</command-args>")),
        json!({"type": "a-type-from-the-future", "sessionId": "s1"}),
        json!({"type": "ai-title", "sessionId": "s1", "aiTitle": "Late ferry"}),
    ]);
    // Two records on one line, and half a surrogate pair.
    log += &format!(
        "{}{}\n",
        claude_line("assistant", json!("Low tide HALF")),
        claude_line("user", json!("Thanks"))
    );
    let folder = Folder::with("s1.jsonl", log.replace("HALF", r"\ud83d"));
    let delegated = with_field(claude_line("user", json!("List the piers.")), "isSidechain", json!(true));
    folder.write("s1/subagents/agent-7.jsonl", lines(&[with_field(delegated, "agentId", json!("7"))]));
    let app = TestApp::start().await;
    app.import(&folder).await.ok();

    assert_eq!(
        turn_lines(&app, "s1").await,
        [
            "user: Why is the ferry late?",
            "assistant: [tool call] Read {\"file\":\"a\"}\n[tool call] Read {\"file\":\"b\"}",
            "tool: text of a",
            "tool: text of b",
            "user: Check the tide too.",
            "user: /review tides",
            "assistant: Low tide \u{fffd}",
            "user: Thanks",
        ]
    );
    let entry = app.get("/sessions/s1").await.ok();
    let metadata = ["source", "project", "branch"].map(|key| text(&entry["metadata"][key]));
    assert_eq!((text(&entry["title"]), metadata), ("Late ferry", ["claude-code", "ferry", "main"]));
    assert_eq!(app.get("/sessions/agent-7").await.ok()["metadata"]["parent_session_id"], "s1");
}

#[tokio::test]
async fn a_persisted_tool_output_is_read_only_from_beside_its_log() {
    let (folder, app) = (Folder::new(), TestApp::start().await);
    let secret = folder.write("secret.txt", "not for recap");
    let preview = |place: &str| {
        format!(
            "<persisted-output>\nOutput too large (40KB). Full output saved to: {place}\n\nPreview:\nok\n</persisted-output>"
        )
    };
    let result = |place| {
        claude_line("user", json!([{"type": "tool_result", "tool_use_id": "a", "content": preview(place)}]))
    };
    let mut log = vec![
        claude_line("user", json!("Run it.")),
        result("/elsewhere/s1/tool-results/a.json"),
        result(secret.to_str().unwrap()),
    ];
    folder.write("s1.jsonl", lines(&log));
    let output = folder.write("s1/tool-results/a.json", "ok\nand at last a deadlock");
    app.import(&folder).await.ok();
    let stored = [
        "user: Run it.",
        "tool: ok\nand at last a deadlock",
        &format!("tool: {}", preview(secret.to_str().unwrap())),
    ];
    assert_eq!(turn_lines(&app, "s1").await, stored);

    std::fs::remove_file(output).unwrap();
    log.push(claude_line("user", json!("Again.")));
    folder.write("s1.jsonl", lines(&log));
    app.import(&folder).await.ok();
    assert_eq!(turn_lines(&app, "s1").await, [&stored[..], &["user: Again."]].concat());
}

#[tokio::test]
async fn a_summary_record_is_the_title_only_of_its_own_conversation() {
    let app = TestApp::start().await;
    let summary =
        |leaf: &str| json!({"type": "summary", "summary": format!("About {leaf}"), "leafUuid": leaf});
    let said = |session: &str| {
        with_field(
            with_field(claude_line("user", json!("Hi")), "uuid", json!("own")),
            "sessionId",
            json!(session),
        )
    };
    let folder = Folder::with("a.jsonl", lines(&[summary("own"), summary("other"), said("a")]));
    folder.write("b.jsonl", lines(&[summary("other"), said("b")]));
    app.import(&folder).await.ok();
    assert_eq!(app.get("/sessions/a").await.ok()["title"], "About own");
    assert_eq!(app.get("/sessions/b").await.ok()["title"], Value::Null);
}
