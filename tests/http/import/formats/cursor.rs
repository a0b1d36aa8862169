//! Cursor's logs.

use serde_json::json;

use crate::support::{Folder, INTERRUPTED, TestApp, column, lines, stored_facts, turn_lines};

#[tokio::test]
async fn cursor_has_the_users_words_their_time_and_the_files_changed() {
    let line = |role, content| json!({"role": role, "message": {"content": content}});
    let asked = "<timestamp>Saturday, Aug 1, 2026, 3:05 PM (UTC+5:30)</timestamp>\n<user_query>\nRename the pier.\n</user_query>";
    let log = [
        line("user", json!([{"type": "text", "text": asked}])),
        line("assistant", json!([{"type": "tool_use", "name": "StrReplace", "input": {"path": "pier.rs"}}])),
        line("assistant", json!([{"type": "text", "text": "It is renamed."}])),
        json!({"type": "turn_ended", "status": "success"}),
    ];
    let app = TestApp::start().await;
    app.import(&Folder::with("srv-ferry/agent-transcripts/c1/c1.jsonl", lines(&log))).await.ok();
    assert_eq!(turn_lines(&app, "c1").await[0], "user: Rename the pier.");
    let entry = app.get("/sessions/c1").await.ok();
    assert_eq!(
        [&entry["ended_at"], &entry["ending"], &entry["metadata"]["project"]],
        ["2026-08-01T09:35:00Z", "answered", "srv-ferry"]
    );
    assert_eq!(column(&stored_facts(&app, "c1").await["files_changed"], "path"), json!(["pier.rs"]));
}

#[tokio::test]
async fn cursors_placeholders_are_dropped_and_its_failures_are_remarks() {
    let line = |role, text| json!({"role": role, "message": {"content": [{"type": "text", "text": text}]}});
    let ended = |error| json!({"type": "turn_ended", "status": "error", "error": error});
    let log = [
        line("user", "Why is it [REDACTED]"),
        line("assistant", "Looking.\n\n[REDACTED]"),
        ended("Connection aborted"),
        line("assistant", "[REDACTED]"),
        ended("User aborted request"),
    ];
    let app = TestApp::start().await;
    app.import(&Folder::with("ferry/agent-transcripts/c1/c1.jsonl", lines(&log))).await.ok();
    assert_eq!(
        turn_lines(&app, "c1").await,
        [
            "user: Why is it [REDACTED]",
            "assistant: Looking.",
            "system: API Error: Connection aborted",
            INTERRUPTED
        ]
    );
}
