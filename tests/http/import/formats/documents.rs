//! Files that hold whole conversations: chat exports, agent runs and plain messages.

use serde_json::{Value, json};

use crate::support::{Client, Folder, TestApp, lines, text, turn_lines};

async fn imported(name: &str, content: impl AsRef<[u8]>) -> TestApp {
    let app = TestApp::start().await;
    app.import(&Folder::with(name, content)).await.ok();
    app
}

async fn only_session(client: &Client) -> String {
    text(&client.get("/sessions").await.ok()["sessions"][0]["session_id"]).to_owned()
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
