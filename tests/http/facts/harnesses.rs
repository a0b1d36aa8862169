//! Facts from what each harness records, and none from what it says or does for itself.

use serde_json::{Value, json};

use crate::support::{
    Folder, TestApp, bash_step, chat, claude_line, column, lines, list, stored_facts, turn_lines, with_field,
};

fn rollout(payloads: &[Value]) -> String {
    let opening = [
        json!({"id": "s1", "cwd": "/w/shop"}),
        json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Fix the cart."}]}),
    ];
    let line = |(at, payload): (usize, &Value)| {
        let is_event = payload.get("item").is_some() || payload["type"] == "patch_apply_end";
        let kind = if at == 0 {
            "session_meta"
        } else if is_event {
            "event_msg"
        } else {
            "response_item"
        };
        json!({"timestamp": "2026-02-03T10:00:00Z", "type": kind, "payload": payload})
    };
    lines(&opening.iter().chain(payloads).enumerate().map(line).collect::<Vec<_>>())
}

fn exec(id: &str, source: &str) -> Value {
    json!({"type": "custom_tool_call", "call_id": id, "name": "exec", "input": source})
}

fn printed(id: &str, state: &str, text: &str) -> Value {
    let blocks = [&format!("Script {state}\nWall time 0.1 seconds\nOutput:\n"), text];
    json!({"type": "custom_tool_call_output", "call_id": id, "output": blocks.map(|text| json!({"type": "input_text", "text": text}))})
}

async fn facts_of(app: &TestApp, log: String) -> Value {
    app.import(&Folder::with("rollout.jsonl", log)).await.ok();
    stored_facts(app, "s1").await
}

#[tokio::test]
async fn a_scripts_literal_calls_are_read_and_nothing_else_in_it() {
    let chunk = |fields: &str| format!(r#"{{"chunk_id":"a1",{fields}}}"#);
    let log = rollout(&[
        exec(
            "a",
            "const p = \"*** Begin Patch\\n*** Add File: cart.rs\\n+a\\n*** End Patch\";\ntext(await tools.apply_patch(p));",
        ),
        printed("a", "completed", "{}"),
        exec("b", "text(ALL_TOOLS.filter(x => /github/.test(x.name)))"),
        printed("b", "completed", "[]"),
        exec(
            "c",
            "// tools.exec_command({cmd:'rm a.rs'})\nif (x) await tools.exec_command({cmd:'rm b.rs'});\nawait tools.exec_command({cmd:`rm ${x}.rs`})",
        ),
        printed("c", "completed", ""),
        exec(
            "d",
            "text(await tools.apply_patch('*** Begin Patch\\n*** Update File: gone.rs\\n*** End Patch'))",
        ),
        printed("d", "failed", "Script error:\napply_patch verification failed"),
        exec("e", "const r = await tools.exec_command({cmd:'make lint'}); text(r.output)"),
        printed("e", "completed", ""),
        exec(
            "f",
            "text(await tools.exec_command({cmd:\"cargo test && git commit -m fix\", yield_time_ms: 10}))",
        ),
        printed("f", "completed", &chunk(r#""session_id":7,"output":"""#)),
        exec("g", "text(await tools.write_stdin({session_id: 7}))"),
        printed("g", "running with cell ID 2", ""),
        json!({"type": "function_call", "call_id": "h", "name": "wait", "arguments": r#"{"cell_id":"2"}"#}),
        printed("h", "completed", &chunk(r#""exit_code":0,"output":"done\n[main 4f2a91c] fix\n""#)),
    ]);
    let facts = facts_of(&TestApp::start().await, log).await;
    assert_eq!(column(&facts["files_changed"], "path"), json!(["cart.rs"]));
    assert_eq!(
        facts["checks"],
        json!([
            {"message_index": 10, "command": "make lint", "passed": null},
            {"message_index": 16, "command": "cargo test", "passed": true},
        ])
    );
    assert_eq!(column(&facts["commits"], "sha"), json!(["4f2a91c"]));
    assert_eq!(column(&facts["errors"], "text"), json!(["Script error: apply_patch verification failed"]));
    assert_eq!(facts["actions"], json!([]));
}

#[tokio::test]
async fn codexs_events_override_the_script_and_add_facts_to_stored_turns() {
    let command = json!({"type": "CommandExecution", "id": "exec-1", "command": ["/bin/sh", "-lc", "make test"],
        "cwd": "file:///w/shop", "exit_code": 2, "aggregated_output": "error: off by one\n"});
    let change = json!({"type": "FileChange", "id": "exec-2", "status": "completed", "changes": {"/w/shop/a b.rs": {}}});
    let events = [command, change].map(|item| json!({"type": "item_completed", "item": item}));
    let call = [exec("a", "await tools.exec_command({cmd:'make test'}); await tools.apply_patch(build());")];
    let rest = [
        printed("a", "completed", ""),
        json!({"type": "message", "role": "assistant", "content": "It fails."}),
    ];

    let (app, folder) = (TestApp::start().await, Folder::new());
    for (events, passed, files) in
        [(&[][..], json!([null]), json!([])), (&events, json!([false]), json!(["a b.rs"]))]
    {
        folder.write("rollout.jsonl", rollout(&[&call, events, &rest].concat()));
        app.import(&folder).await.ok();
        let facts = stored_facts(&app, "s1").await;
        assert_eq!(
            (column(&facts["checks"], "passed"), column(&facts["files_changed"], "path")),
            (passed, files)
        );
        assert_eq!(
            column(&app.turns_of("s1").await, "role"),
            json!(["user", "assistant", "tool", "assistant"])
        );
    }
    assert_eq!(column(&stored_facts(&app, "s1").await["errors"], "text"), json!(["error: off by one"]));
}

#[tokio::test]
async fn a_teammates_task_stored_as_a_system_turn_becomes_the_request_on_import() {
    let (app, at) = (TestApp::start().await, "2026-02-03T10:00:00Z");
    let stored = [("system", "Port the cart."), ("assistant", "Ported.")];
    app.store("s1", &stored.map(|(role, text)| json!({"role": role, "content": text, "timestamp": at})))
        .await;
    let task = json!("<teammate-message teammate_id=\"lead\">\nPort the cart.\n</teammate-message>");
    let log = [
        claude_line("user", task),
        with_field(claude_line("assistant", json!("Ported.")), "uuid", json!("2")),
    ];
    assert_eq!(column(&facts_of(&app, lines(&log)).await["requests"], "text"), json!(["Port the cart."]));
    assert_eq!(turn_lines(&app, "s1").await, ["user: Port the cart.", "assistant: Ported."]);
}

#[tokio::test]
async fn a_result_that_is_logged_before_its_call_is_paired_with_it() {
    let app = TestApp::start().await;
    let mut swapped = bash_step("git push", "Exit code 1\nfatal: no remote", true);
    swapped.reverse();
    app.store("s1", &[chat(&["Push it."]), swapped].concat()).await;
    let facts = stored_facts(&app, "s1").await;
    assert_eq!(column(&facts["actions"], "ok"), json!([false]));
    assert_eq!(facts["errors"], json!([{"message_index": 1, "tool": "Bash", "text": "fatal: no remote"}]));
    assert_eq!(list(&app.turns_of("s1").await).len(), 3);
}
