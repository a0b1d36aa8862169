//! Logs that span files, and the formats of Gemini CLI, Cursor and opencode, in small files of our own.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::{
    Folder, TAKEN_BACK, TestApp, claude_line, column, lines, list, stored_facts, turn_lines,
};

const THREAD: &str = "019a0000-0000-7000-8000-000000000001";

fn codex(ordinal: u64, minute: u64, kind: &str, payload: Value) -> Value {
    json!({"timestamp": format!("2026-08-01T10:{minute:02}:00Z"), "ordinal": ordinal, "type": kind, "payload": payload})
}

fn said(ordinal: u64, minute: u64, role: &str, text: &str) -> Value {
    codex(
        ordinal,
        minute,
        "response_item",
        json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}),
    )
}

#[tokio::test]
async fn a_reverted_codex_thread_is_one_session_in_any_order_and_has_its_name() {
    let revert = |minute| {
        let base = json!({"thread_id": THREAD, "end_ordinal_exclusive": 3, "end_byte_offset": 1});
        codex(3, minute, "session_meta", json!({"id": THREAD, "history_base": base}))
    };
    let header = codex(0, 0, "session_meta", json!({"id": THREAD, "cwd": "/srv/ferry"}));
    let first = [
        header,
        said(1, 1, "user", "Add a timetable."),
        said(2, 2, "assistant", "Added."),
        said(3, 3, "user", "Make it pink."),
    ];
    let folder = Folder::new();
    let files = [
        folder.write(&format!("sessions/08/01/rollout-2026-08-01T10-00-00-{THREAD}.jsonl"), lines(&first)),
        folder.write(
            &format!("sessions/08/02/rollout-2026-08-02T10-00-00-{THREAD}_b.jsonl"),
            lines(&[revert(4), said(4, 5, "user", "Make it red.")]),
        ),
        folder.write(
            &format!("sessions/08/03/rollout-2026-08-03T10-00-00-{THREAD}_c.jsonl"),
            lines(&[revert(6), said(4, 7, "user", "Make it blue.")]),
        ),
    ];
    let name = |name| json!({"id": THREAD, "thread_name": name, "updated_at": "2026-08-01T10:00:00Z"});
    folder.write("session_index.jsonl", lines(&[name("Old"), name("Timetable")]));
    for order in [[0, 1, 2], [2, 0, 1]] {
        let app = TestApp::start().await;
        for at in order {
            app.recap(&["import", files[at].to_str().unwrap()]).await.ok();
        }
        assert_eq!(column(&app.get("/sessions").await.ok()["sessions"], "title"), json!(["Timetable"]));
        assert_eq!(
            turn_lines(&app, THREAD).await[2..],
            ["user: Make it pink.", TAKEN_BACK, "user: Make it red.", TAKEN_BACK, "user: Make it blue."]
        );
        assert_eq!(
            column(&stored_facts(&app, THREAD).await["requests"], "text"),
            json!(["Add a timetable.", "Make it blue."])
        );
    }
}

#[tokio::test]
async fn a_codex_subagent_has_only_its_own_lines_and_a_preamble_is_not_the_users() {
    let header = json!({"id": "child", "parent_thread_id": "parent", "subagent_history_start_ordinal": 3});
    let preamble = "# Files mentioned by the user:\n\n## a.md: /a.md\n\n## My request:\nFix it.";
    let log = [
        codex(0, 0, "session_meta", header),
        codex(1, 0, "session_meta", json!({"id": "parent"})),
        said(2, 1, "user", "The parent's request."),
        said(3, 2, "user", preamble),
        codex(4, 3, "inter_agent_communication", json!({"author": "/root", "content": "Tests too."})),
    ];
    let app = TestApp::start().await;
    let folder = Folder::with("child.jsonl", lines(&log));
    app.import(&folder).await.ok();
    assert_eq!(turn_lines(&app, "child").await, ["user: Fix it.", "system: Tests too."]);
    assert_eq!(app.get("/sessions/child").await.ok()["metadata"]["subagent"], "true");

    // As an earlier release stored it.
    app.store("child", &[json!({"role": "user", "content": preamble, "timestamp": "2026-08-01T10:02:00Z"})])
        .await;
    app.import(&folder).await.ok();
    assert_eq!(turn_lines(&app, "child").await, [&format!("user: {preamble}"), "system: Tests too."]);
}

#[tokio::test]
async fn a_large_output_is_read_from_beside_its_log_and_from_nowhere_else() {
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
async fn gemini_cli_keeps_the_last_version_of_a_message_and_marks_a_rewind() {
    let message = |id: u8, kind: &str, content: Value| json!({"id": id.to_string(), "timestamp": format!("2026-08-01T10:0{id}:00Z"), "type": kind, "content": content});
    let (mut asked, mut acted) = (
        message(1, "user", json!([{"text": "Fix @a.py"}, {"text": "Content of a.py"}])),
        message(2, "gemini", json!("On it.")),
    );
    asked["displayContent"] = json!({"text": "Fix @a.py"});
    let response =
        json!([{"functionResponse": {"id": "c", "name": "replace", "response": {"output": "Changed."}}}]);
    acted["toolCalls"] = json!([{"id": "c", "name": "replace", "args": {"file_path": "/srv/ferry/a.py"}, "result": response, "status": "success"}]);
    let header =
        json!({"sessionId": "g1", "projectHash": "abc", "startTime": "2026-08-01T10:00:00Z", "kind": "main"});
    let log = [
        header.clone(),
        asked.clone(),
        message(2, "gemini", json!("On it.")),
        acted.clone(),
        message(3, "info", json!("Update available")),
        message(4, "user", json!("Delete it all.")),
        json!({"$rewindTo": "4"}),
        json!({"$set": {"summary": "Fix the script"}}),
    ];
    let folder = Folder::with("tmp/ferry/chats/session-1.jsonl", lines(&log));
    folder.write("projects.json", json!({"projects": {"/srv/ferry": "ferry"}}).to_string());
    let older = json!({"sessionId": "g0", "projectHash": "abc", "messages": [asked, acted]});
    folder.write("tmp/ferry/chats/g1/g0.json", format!("{older:#}"));
    let app = TestApp::start().await;
    app.import(&folder).await.ok();
    let turns = turn_lines(&app, "g1").await;
    assert_eq!(
        [&turns[0], &turns[2], &turns[3], &turns[4]],
        ["user: Fix @a.py", "tool: Changed.", "user: Delete it all.", TAKEN_BACK]
    );
    assert_eq!(turn_lines(&app, "g0").await, turns[..3]);
    let (entry, facts) = (app.get("/sessions/g1").await.ok(), stored_facts(&app, "g1").await);
    assert_eq!(
        [&entry["title"], &entry["metadata"]["project"], &entry["metadata"]["source"]],
        ["Fix the script", "ferry", "gemini-cli"]
    );
    assert_eq!(
        (column(&facts["files_changed"], "path"), list(&facts["requests"]).len()),
        (json!(["a.py"]), 1)
    );
    assert_eq!(app.get("/sessions/g0").await.ok()["metadata"]["parent_session_id"], "g1");
}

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
async fn opencode_has_a_call_and_a_result_for_each_tool_part() {
    let message = |role, parts| json!({"info": {"role": role, "time": {"created": 1_785_578_400_000_i64}}, "parts": parts});
    let tool = |name, state| json!({"type": "tool", "callID": name, "tool": name, "state": state});
    let export = json!({"info": {"id": "ses_1", "title": "Pier tests", "directory": "/srv/ferry"}, "messages": [
        message("user", json!([{"type": "text", "text": "Test the pier."}, {"type": "text", "text": "Called Read", "synthetic": true}])),
        message("assistant", json!([
            {"type": "step-start"},
            {"type": "reasoning", "text": "Hm."},
            tool("write", json!({"status": "completed", "input": {"filePath": "/srv/ferry/pier_test.go"}, "output": "Wrote it."})),
            tool("bash", json!({"status": "completed", "input": {"command": "go test ./..."}, "output": "FAIL", "metadata": {"exit": 1}})),
        ])),
    ]});
    let app = TestApp::start().await;
    app.import(&Folder::with("export.json", format!("{export:#}"))).await.ok();
    let (turns, facts) = (turn_lines(&app, "ses_1").await, stored_facts(&app, "ses_1").await);
    assert_eq!((turns.len(), &*turns[0], &*turns[2]), (4, "user: Test the pier.", "tool: Wrote it."));
    assert_eq!(column(&facts["files_changed"], "path"), json!(["pier_test.go"]));
    assert_eq!(column(&facts["checks"], "passed"), json!([false]));
}

#[tokio::test]
async fn an_accounts_zip_is_read_as_downloaded() {
    let zipped = |entries: &[(&str, String)]| {
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        for (name, content) in entries {
            zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(content.as_bytes()).unwrap();
        }
        zip.finish().unwrap().into_inner()
    };
    let chats = |id| {
        json!([{"uuid": id, "name": "Tides", "chat_messages": [{"uuid": "m", "sender": "human", "text": "When is low tide?"}]}]).to_string()
    };
    let export = zipped(&[
        ("users.json", "[{}]".into()),
        ("data/conversations-000.json", chats("a")),
        ("data/conversations-001.json", chats("b")),
    ]);
    let (folder, app) = (Folder::with("export.ZIP", &export), TestApp::start().await);
    let photos = folder.write("photos.zip", zipped(&[("a.jpg", "x".into())]));
    assert!(
        app.import(&folder)
            .await
            .ok()
            .starts_with("Imported 2 sessions with 2 turns from 1 file.\nPassed over 1 file")
    );
    app.recap(&["import", photos.to_str().unwrap()]).await.fails_with("not a known transcript format");
    app.import(&Folder::with("cut.zip", &export[..export.len() / 2]))
        .await
        .fails_with("cut.zip: invalid Zip archive");
}
