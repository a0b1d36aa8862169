//! The logs of Copilot CLI, pi and Qwen Code, and what Gemini CLI and Cursor write in the user's and the model's name.

use recap::model::Owner;
use serde_json::{Value, json};

use crate::support::{
    CommandOutput, Folder, Home, INTERRUPTED, TAKEN_BACK, TestApp, lines, part_lines, session_fields,
    turn_lines, with_fields,
};

/// As JSON Lines, a second apart.
fn timed(records: &[Value]) -> String {
    let stamp = |(at, record): (usize, &Value)| {
        with_fields(record.clone(), json!({"timestamp": format!("2026-08-01T10:00:{at:02}Z")}))
    };
    lines(&records.iter().enumerate().map(stamp).collect::<Vec<_>>())
}

async fn imported(log: &[Value]) -> TestApp {
    let app = TestApp::start().await;
    app.import(&Folder::with("log.jsonl", timed(log))).await.ok();
    app
}

async fn notes(app: &TestApp, session: &str) -> Vec<String> {
    let owner = Owner::new("acme".parse().unwrap(), "ann".parse().unwrap());
    let item = app.app.store.item(&owner, &session.parse().unwrap()).await.unwrap().unwrap();
    app.app.store.agent_notes(item.key).await.unwrap().into_iter().map(|note| note.text).collect()
}

fn copilot_log() -> Vec<Value> {
    let event = |kind: &str, data: Value| json!({"type": kind, "data": data});
    let call = |id: &str, name: &str, arguments: Value| json!({"toolCallId": id, "name": name, "arguments": arguments});
    let done = |data| event("tool.execution_complete", data);
    let calls = [
        call("a", "bash", json!({"command": "make test"})),
        call("b", "view", json!({"path": "x"})),
        call("c", "task", json!({})),
        call("d", "bash", json!({"command": "ls"})),
    ];
    vec![
        event(
            "session.start",
            json!({"sessionId": "c1", "selectedModel": "auto", "context": {"cwd": "/srv/ferry", "branch": "pier"}}),
        ),
        event("system.message", json!({"role": "system", "content": "You are a terminal assistant."})),
        event(
            "user.message",
            json!({"content": "Test the pier.", "transformedContent": "<now/> Test the pier."}),
        ),
        event("user.message", json!({"content": "How to test", "source": "skill-testing"})),
        event("assistant.message", json!({"content": "", "model": "gpt-5", "toolRequests": calls})),
        event("tool.execution_start", json!({"toolCallId": "a", "toolName": "bash"})),
        done(
            json!({"toolCallId": "a", "success": true, "result": {"content": "no\n<shellId: 0 completed with exit code 2>"}}),
        ),
        done(json!({"toolCallId": "b", "success": false, "error": {"message": "Path does not exist"}})),
        with_fields(event("subagent.started", json!({"toolCallId": "c"})), json!({"agentId": "x"})),
        with_fields(
            event("assistant.message", json!({"content": "Looking.", "model": "mini"})),
            json!({"agentId": "x"}),
        ),
        event("assistant.message", json!({"content": "Found it.", "parentToolCallId": "c"})),
        done(json!({"toolCallId": "c", "success": true, "result": {"content": "Found it."}})),
        done(
            json!({"toolCallId": "d", "success": true, "result": {"content": "pier.rs"}, "shellExecution": {"exitCode": 0}}),
        ),
        event("session.compaction_complete", json!({"summaryContent": "The pier fails."})),
        event("session.error", json!({"message": "quota"})),
        event("abort", json!({"reason": "user_initiated"})),
    ]
}

#[tokio::test]
async fn copilot_cli_has_calls_failures_and_subagents() {
    let app = imported(&copilot_log()).await;
    assert_eq!(
        part_lines(&app, "c1").await,
        [
            "user: Test the pier.",
            r#"assistant: bash{"command":"make test"} + view{"path":"x"} + task{} + bash{"command":"ls"}"#,
            "tool: FAILED no\n<shellId: 0 completed with exit code 2>",
            "tool: FAILED Path does not exist",
            "tool: Found it.",
            "tool: Exit code: 0\npier.rs",
            "system: API Error: quota",
            INTERRUPTED,
        ]
    );
    assert_eq!(
        session_fields(&app, "c1", &["source", "repository", "branch", "model", "ended_at"]).await,
        json!(["copilot-cli", "/srv/ferry", "pier", "gpt-5", "2026-08-01T10:00:15Z"])
    );
    assert_eq!(notes(&app, "c1").await, ["The pier fails."]);
    assert_eq!(turn_lines(&app, "c1-agent-x").await, ["assistant: Looking.", "assistant: Found it."]);
    assert_eq!(
        session_fields(&app, "c1-agent-x", &["parent_session_id", "model"]).await,
        json!(["c1", "mini"])
    );
}

fn pi_log() -> Vec<Value> {
    let entry = |id: &str, parent: Option<&str>, message: Value| json!({"type": "message", "id": id, "parentId": parent, "message": message});
    let user = |text: &str| json!({"role": "user", "content": text});
    let reply = json!([
        {"type": "thinking", "thinking": "Hm."},
        {"type": "text", "text": "On it."},
        {"type": "toolCall", "id": "a", "name": "bash", "arguments": {"command": "make"}},
    ]);
    vec![
        json!({"type": "session", "version": 3, "id": "p1", "cwd": "/srv/ferry"}),
        entry("1", None, user("<skill name=\"build\" location=\"/s\">\nHow to build\n</skill>\n\nthe pier")),
        entry("2", Some("1"), json!({"role": "assistant", "model": "sonnet", "content": reply})),
        entry(
            "3",
            Some("2"),
            json!({"role": "toolResult", "toolCallId": "a", "content": [{"type": "text", "text": "no"}], "isError": true}),
        ),
        entry("4", Some("3"), user("Make it pink.")),
        entry("5", Some("4"), json!({"role": "assistant", "content": [], "stopReason": "aborted"})),
        entry("6", Some("3"), user("Make it blue.")),
        entry(
            "7",
            Some("6"),
            json!({"role": "bashExecution", "command": "ls", "output": "a", "exitCode": 0}),
        ),
        json!({"type": "compaction", "id": "8", "parentId": "7", "summary": "It is blue."}),
        json!({"type": "session_info", "id": "9", "parentId": "8", "name": "Pier"}),
    ]
}

#[tokio::test]
async fn pi_marks_the_branch_that_was_left() {
    let app = imported(&pi_log()).await;
    assert_eq!(
        part_lines(&app, "p1").await,
        [
            "user: /skill:build the pier",
            r#"assistant: On it. + bash{"command":"make"}"#,
            "tool: FAILED no",
            "user: Make it pink.",
            INTERRUPTED,
            TAKEN_BACK,
            "user: Make it blue.",
            "user: ! ls",
            "system: Exit code: 0\na",
        ]
    );
    assert_eq!(app.get("/sessions/p1/turns?parts=true").await.ok()["turns"][5]["takes_back"], 1);
    assert_eq!(
        session_fields(&app, "p1", &["source", "project", "model", "title"]).await,
        json!(["pi", "ferry", "sonnet", "Pier"])
    );
    assert_eq!(notes(&app, "p1").await, ["It is blue."]);
}

fn qwen_log() -> Vec<Value> {
    let line = |id: u8, kind: &str, rest: Value| {
        let parent = (id > 1).then(|| (id - 1).to_string());
        with_fields(
            json!({"uuid": id.to_string(), "parentUuid": parent, "sessionId": "q1", "type": kind, "cwd": "/srv/ferry"}),
            rest,
        )
    };
    let said = |role: &str, parts: Value| json!({"message": {"role": role, "parts": parts}});
    let reply = json!([{"text": "Hm.", "thought": true}, {"functionCall": {"id": "a", "name": "run_shell_command", "args": {"command": "make"}}}]);
    let output = json!({"output": "Command: make\nOutput: no\nExit Code: 2\nSignal: (none)"});
    vec![
        line(1, "system", json!({"subtype": "slash_command", "systemPayload": {"rawCommand": "/model"}})),
        line(2, "user", said("user", json!([{"text": "Build it."}]))),
        line(3, "assistant", with_fields(said("model", reply), json!({"model": "qwen3"}))),
        line(4, "tool_result", said("user", json!([{"functionResponse": {"id": "a", "response": output}}]))),
        line(
            5,
            "user",
            with_fields(said("user", json!([{"text": "A task ended."}])), json!({"subtype": "notification"})),
        ),
        line(6, "user", said("user", json!([{"text": "Delete it."}]))),
        line(7, "system", json!({"subtype": "rewind", "parentUuid": "5", "systemPayload": {}})),
    ]
}

#[tokio::test]
async fn qwen_code_is_not_taken_for_claude_code() {
    let app = imported(&qwen_log()).await;
    assert_eq!(
        part_lines(&app, "q1").await,
        [
            "user: Build it.",
            r#"assistant: run_shell_command{"command":"make"}"#,
            "tool: FAILED Command: make\nOutput: no\nExit Code: 2\nSignal: (none)",
            "system: A task ended.",
            "user: Delete it.",
            TAKEN_BACK,
        ]
    );
    assert_eq!(
        session_fields(&app, "q1", &["source", "project", "model"]).await,
        json!(["qwen-code", "ferry", "qwen3"])
    );
}

fn gemini(id: &str, kind: &str, texts: &[&str]) -> Value {
    let content: Vec<_> = texts.iter().map(|text| json!({"text": text})).collect();
    json!({"id": id, "type": kind, "content": content})
}

fn gemini_header() -> Value {
    json!({"sessionId": "g1", "projectHash": "abc"})
}

#[tokio::test]
async fn gemini_clis_compression_repeats_no_turn_and_its_context_is_not_the_users() {
    let call =
        json!({"id": "c", "name": "ls", "args": {}, "status": "success", "result": [{"text": "pier.rs"}]});
    let compression = |round: &str, goal: &str| {
        [
            gemini(&format!("s{round}"), "user", &[&format!("<state_snapshot>{goal}</state_snapshot>")]),
            gemini(&format!("r{round}"), "gemini", &["Got it. Thanks for the additional context!"]),
            gemini(&format!("c{round}"), "user", &["Again."]),
            gemini(&format!("d{round}"), "gemini", &["Count", "ing."]),
        ]
    };
    let mut log = vec![
        gemini_header(),
        gemini("0", "user", &["<session_context>\nThis is the Gemini CLI.\n</session_context>"]),
        gemini(
            "a",
            "user",
            &["<hook_context>Earlier work</hook_context>\n\nCount.", "<hook_context>More</hook_context>"],
        ),
        gemini("b", "user", &["Again."]),
        gemini("c", "user", &["Again."]),
        with_fields(gemini("d", "gemini", &["Counting."]), json!({"toolCalls": [call]})),
    ];
    let (app, folder) = (TestApp::start().await, Folder::new());
    let mut turns =
        vec!["user: Count.", "user: Again.", "user: Again.", "assistant: Counting. + ls{}", "tool: pier.rs"];
    let mut check = async |more: Vec<Value>, turns: &[&str]| {
        log.extend(more);
        folder.write("session.jsonl", timed(&log));
        app.import(&folder).await.ok();
        assert_eq!(part_lines(&app, "g1").await, turns);
    };
    let removal = |ids: &[&str]| vec![json!({"$patch": {"removeIds": ids}})];
    check(Vec::new(), &turns).await;
    check([compression("1", "First").into(), removal(&["a", "b", "c", "d"])].concat(), &turns).await;
    check([compression("2", "Second").into(), removal(&["s1", "r1", "c1", "d1"])].concat(), &turns).await;
    check(vec![json!({"$set": {"messages": compression("3", "Third")}})], &turns).await;
    turns.push("user: Again.");
    check(vec![gemini("e", "user", &["Again."])], &turns).await;
    assert_eq!(notes(&app, "g1").await, ["First", "Second", "Third"]);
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

#[tokio::test]
async fn each_agents_logs_are_found_in_its_own_home_and_can_be_resumed() {
    let gemini_log = vec![gemini_header(), gemini("a", "user", &["Count."])];
    let agents = [
        ("COPILOT_HOME", ".copilot", "session-state/c1/events.jsonl", copilot_log(), "copilot --resume c1"),
        (
            "PI_CODING_AGENT_DIR",
            ".pi/agent",
            "sessions/--srv-ferry--/1_p1.jsonl",
            pi_log(),
            "pi --session p1",
        ),
        ("QWEN_HOME", ".qwen", "projects/ferry/chats/q1.jsonl", qwen_log(), "qwen --resume q1"),
        ("GEMINI_CLI_HOME", ".", ".gemini/tmp/ferry/chats/s.jsonl", gemini_log, "gemini --resume g1"),
    ];
    for is_moved in [false, true] {
        let (home, elsewhere) = (Home::new().await, Folder::new());
        let mut import = home.command(&["import"]);
        for (variable, default, file, log, _) in &agents {
            if is_moved {
                elsewhere.write(&format!("{variable}/{file}"), timed(log));
                import.env(variable, format!("{}/{variable}", elsewhere.path()));
            } else {
                home.folder.write(&format!("{default}/{file}"), timed(log));
            }
        }
        home.folder
            .write(".copilot/session-state/c1/files/chat.json", r#"[{"role": "user", "content": "Hi"}]"#);
        let printed = CommandOutput::of(&mut import).await;
        assert!(
            printed.out.starts_with("Imported 5 sessions") && !printed.out.contains("unknown"),
            "{printed:?}"
        );
        for (.., command) in &agents {
            let printed = home.recap(&["resume", command.rsplit(' ').next().unwrap()]).await.ok();
            assert_eq!(printed.trim().trim_start_matches("cd /srv/ferry && "), *command);
        }
    }
}
