//! The logs of Copilot CLI, pi and Qwen Code, and where each agent's logs are found.

use serde_json::{Value, json};

use crate::support::{
    CommandOutput, Folder, Home, INTERRUPTED, TAKEN_BACK, TestApp, part_lines, session_fields, timed_lines,
    turn_lines, with_fields,
};

async fn imported(log: &[Value]) -> TestApp {
    let app = TestApp::start().await;
    app.import(&Folder::with("log.jsonl", timed_lines(log))).await.ok();
    app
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
    assert_eq!(app.agent_notes("c1").await, ["The pier fails."]);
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
async fn pi_marks_an_abandoned_branch_as_taken_back() {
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
    assert_eq!(app.agent_notes("p1").await, ["It is blue."]);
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

#[tokio::test]
async fn each_agents_logs_are_found_in_its_own_home_and_can_be_resumed() {
    let gemini_log = vec![
        json!({"sessionId": "g1", "projectHash": "abc"}),
        json!({"id": "a", "type": "user", "content": [{"text": "Count."}]}),
    ];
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
                elsewhere.write(&format!("{variable}/{file}"), timed_lines(log));
                import.env(variable, format!("{}/{variable}", elsewhere.path()));
            } else {
                home.folder.write(&format!("{default}/{file}"), timed_lines(log));
            }
        }
        home.folder
            .write(".copilot/session-state/c1/files/chat.json", r#"[{"role": "user", "content": "Hi"}]"#);
        CommandOutput::of(&mut import).await.prints(
            "Imported 5 sessions with 26 turns from 4 files.\n\
             Passed over 4 records without a conversation.\n\
             Stored in DATABASE.\n",
        );
        for (.., command) in &agents {
            let printed = home.recap(&["resume", command.rsplit(' ').next().unwrap()]).await.ok();
            assert_eq!(printed.trim().trim_start_matches("cd /srv/ferry && "), *command);
        }
    }
}
