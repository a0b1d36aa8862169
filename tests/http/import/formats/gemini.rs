//! Gemini CLI's logs.

use serde_json::{Value, json};

use crate::support::{
    Folder, TAKEN_BACK, TestApp, column, lines, list, part_lines, stored_facts, timed_lines, turn_lines,
    with_fields,
};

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

fn message_line(id: &str, kind: &str, texts: &[&str]) -> Value {
    let content: Vec<_> = texts.iter().map(|text| json!({"text": text})).collect();
    json!({"id": id, "type": kind, "content": content})
}

fn header_line() -> Value {
    json!({"sessionId": "g1", "projectHash": "abc"})
}

#[tokio::test]
async fn gemini_clis_compression_repeats_no_turn_and_its_context_is_not_the_users() {
    let call =
        json!({"id": "c", "name": "ls", "args": {}, "status": "success", "result": [{"text": "pier.rs"}]});
    let compression = |round: &str, goal: &str| {
        [
            message_line(
                &format!("s{round}"),
                "user",
                &[&format!("<state_snapshot>{goal}</state_snapshot>")],
            ),
            message_line(&format!("r{round}"), "gemini", &["Got it. Thanks for the additional context!"]),
            message_line(&format!("c{round}"), "user", &["Again."]),
            message_line(&format!("d{round}"), "gemini", &["Count", "ing."]),
        ]
    };
    let mut log = vec![
        header_line(),
        message_line("0", "user", &["<session_context>\nThis is the Gemini CLI.\n</session_context>"]),
        message_line(
            "a",
            "user",
            &["<hook_context>Earlier work</hook_context>\n\nCount.", "<hook_context>More</hook_context>"],
        ),
        message_line("b", "user", &["Again."]),
        message_line("c", "user", &["Again."]),
        with_fields(message_line("d", "gemini", &["Counting."]), json!({"toolCalls": [call]})),
    ];
    let (app, folder) = (TestApp::start().await, Folder::new());
    let mut turns =
        vec!["user: Count.", "user: Again.", "user: Again.", "assistant: Counting. + ls{}", "tool: pier.rs"];
    let mut check = async |more: Vec<Value>, turns: &[&str]| {
        log.extend(more);
        folder.write("session.jsonl", timed_lines(&log));
        app.import(&folder).await.ok();
        assert_eq!(part_lines(&app, "g1").await, turns);
    };
    let removal = |ids: &[&str]| vec![json!({"$patch": {"removeIds": ids}})];
    check(Vec::new(), &turns).await;
    check([compression("1", "First").into(), removal(&["a", "b", "c", "d"])].concat(), &turns).await;
    check([compression("2", "Second").into(), removal(&["s1", "r1", "c1", "d1"])].concat(), &turns).await;
    check(vec![json!({"$set": {"messages": compression("3", "Third")}})], &turns).await;
    turns.push("user: Again.");
    check(vec![message_line("e", "user", &["Again."])], &turns).await;
    assert_eq!(app.agent_notes("g1").await, ["First", "Second", "Third"]);
}
