//! Codex's rollouts.

use serde_json::{Value, json};

use crate::support::{Folder, TAKEN_BACK, TestApp, column, lines, stored_facts, turn_lines};

const THREAD: &str = "019a0000-0000-7000-8000-000000000001";

fn rollout_line(ordinal: u64, minute: u64, kind: &str, payload: Value) -> Value {
    json!({"timestamp": format!("2026-08-01T10:{minute:02}:00Z"), "ordinal": ordinal, "type": kind, "payload": payload})
}

fn message_line(ordinal: u64, minute: u64, role: &str, text: &str) -> Value {
    rollout_line(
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
        rollout_line(3, minute, "session_meta", json!({"id": THREAD, "history_base": base}))
    };
    let header = rollout_line(0, 0, "session_meta", json!({"id": THREAD, "cwd": "/srv/ferry"}));
    let first = [
        header,
        message_line(1, 1, "user", "Add a timetable."),
        message_line(2, 2, "assistant", "Added."),
        message_line(3, 3, "user", "Make it pink."),
    ];
    let folder = Folder::new();
    let files = [
        folder.write(&format!("sessions/08/01/rollout-2026-08-01T10-00-00-{THREAD}.jsonl"), lines(&first)),
        folder.write(
            &format!("sessions/08/02/rollout-2026-08-02T10-00-00-{THREAD}_b.jsonl"),
            lines(&[revert(4), message_line(4, 5, "user", "Make it red.")]),
        ),
        folder.write(
            &format!("sessions/08/03/rollout-2026-08-03T10-00-00-{THREAD}_c.jsonl"),
            lines(&[revert(6), message_line(4, 7, "user", "Make it blue.")]),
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
        rollout_line(0, 0, "session_meta", header),
        rollout_line(1, 0, "session_meta", json!({"id": "parent"})),
        message_line(2, 1, "user", "The parent's request."),
        message_line(3, 2, "user", preamble),
        rollout_line(4, 3, "inter_agent_communication", json!({"author": "/root", "content": "Tests too."})),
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
    let app = TestApp::start().await;
    app.import(&Folder::with("rollout.jsonl.zst", zstd::encode_all(log.as_bytes(), 1).unwrap())).await.ok();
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
