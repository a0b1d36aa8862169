//! Each format's traps, in small files of our own.

use serde_json::{Value, json};

use crate::support::{Client, Folder, TestApp, claude_line, lines, text, turn_lines, with_field};

async fn imported(name: &str, content: impl AsRef<[u8]>) -> TestApp {
    let app = TestApp::start().await;
    app.import(&Folder::with(name, content)).await.ok();
    app
}

async fn only_session(client: &Client) -> String {
    text(&client.get("/sessions").await.ok()["sessions"][0]["session_id"]).to_owned()
}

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
async fn codex_is_read_from_its_items_once_also_when_compressed() {
    let line =
        |kind: &str, payload| json!({"timestamp": "2026-02-03T10:00:00Z", "type": kind, "payload": payload});
    let said = |role: &str, text: &str| {
        line(
            "response_item",
            json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}),
        )
    };
    let log = lines(&[
        line("session_meta", json!({"id": "fork", "forked_from_id": "parent", "cwd": "C:\\work\\ferry"})),
        line("session_meta", json!({"id": "parent"})),
        said("developer", "Sandbox rules."),
        said("user", "<environment_context>bash</environment_context>"),
        said("user", "Fix the timetable."),
        line("event_msg", json!({"type": "user_message", "message": "Fix the timetable."})),
        line("response_item", json!({"type": "reasoning", "summary": []})),
        line(
            "response_item",
            json!({"type": "custom_tool_call", "call_id": "c", "name": "patch", "input": "+09:15"}),
        ),
        line("response_item", json!({"type": "custom_tool_call_output", "call_id": "c", "output": "Done"})),
        line(
            "compacted",
            json!({"message": "", "replacement_history": [{"role": "user", "content": "Fix the timetable."}]}),
        ),
        said("assistant", "Fixed."),
    ]);
    let app = imported("rollout.jsonl.zst", zstd::encode_all(log.as_bytes(), 1).unwrap()).await;
    assert_eq!(
        turn_lines(&app, "fork").await,
        [
            "user: Fix the timetable.",
            "assistant: [tool call] patch +09:15",
            "tool: Done",
            "assistant: Fixed."
        ]
    );
    let metadata = app.get("/sessions/fork").await.ok()["metadata"].take();
    assert_eq!([&metadata["parent_session_id"], &metadata["project"]], ["parent", "ferry"]);
}

#[tokio::test]
async fn a_chat_export_gives_the_branch_that_the_user_last_saw() {
    let node = |parent: &str, role: &str, text: &str| json!({"parent": parent, "message": {"author": {"role": role}, "content": {"content_type": "text", "parts": [text]}}});
    let chatgpt = json!([{"id": "gpt", "title": "Tides", "create_time": 1_770_000_000.5, "current_node": "c", "mapping": {
        "a": node("root", "user", "When is high tide?"),
        "root": {"parent": "c", "message": null},
        "b": node("a", "assistant", "A discarded answer."),
        "c": node("a", "assistant", "At noon."),
    }}]);
    let app = imported("conversations.json", format!("{chatgpt:#}")).await;
    assert_eq!(turn_lines(&app, "gpt").await, ["user: When is high tide?", "assistant: At noon."]);

    let claude = json!([{"uuid": "claude", "name": "Tides", "chat_messages": [
        {"uuid": "a", "sender": "human", "text": "And low tide?", "content": []},
        {"uuid": "b", "sender": "assistant", "text": "", "content": [{"type": "text", "text": "At six."}]},
    ]}]);
    app.import(&Folder::with("conversations.json", claude.to_string())).await.ok();
    assert_eq!(turn_lines(&app, "claude").await, ["user: And low tide?", "assistant: At six."]);
}

#[tokio::test]
async fn agent_runs_keep_their_task_calls_and_results() {
    let atif = json!({"schema_version": "ATIF-v1.8", "session_id": "run", "agent": {}, "steps": [
        {"step_id": 1, "source": "user", "message": "Count the piers."},
        {"step_id": 2, "source": "agent", "message": "Counting.",
            "tool_calls": [{"tool_call_id": "c", "function_name": "count", "arguments": {}}],
            "observation": {"results": [{"source_call_id": "c", "content": "eleven"}]}},
    ]});
    let app = imported("run.json", atif.to_string()).await;
    let turns = turn_lines(&app, "run").await.join("\n");
    assert!(turns.starts_with("user: Count the piers.") && turns.contains("[tool call] count"), "{turns}");
    assert!(turns.contains("[tool result] eleven"), "{turns}");

    let swe = json!({"trajectory": [{"thought": "Look first.", "action": "ls", "observation": "piers.py"}], "info": {},
        "history": [{"role": "user", "content": "An example.", "is_demo": true}, {"role": "user", "content": "Fix piers."}]});
    let app = imported("piers.traj", swe.to_string()).await;
    let turns = turn_lines(&app, &only_session(&app).await).await.join("\n");
    assert!(turns.starts_with("user: Fix piers.") && turns.contains("piers.py"), "{turns}");
}

#[tokio::test]
async fn plain_messages_read_alike_however_the_file_was_saved() {
    let messages =
        [json!({"role": "user", "content": "Café?"}), json!({"role": "assistant", "content": "Oui."})];
    let (as_list, as_lines) = (format!("{:#}", json!(messages)), lines(&messages));
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [Vec<u8>; 6] = [
        as_list.clone().into(),
        format!("\u{feff}{}", as_list.replace('\n', "\r\n")).into(),
        format!("\u{feff}\r\n{}\r\n", as_lines.replace('\n', "\r\n")).into(),
        as_lines.trim_end().into(),
        utf16(&as_lines),
        json!({"messages": messages}).to_string().into(),
    ];
    for file in files {
        let app = imported("chat.json", file).await;
        assert_eq!(turn_lines(&app, &only_session(&app).await).await, ["user: Café?", "assistant: Oui."]);
    }
}
