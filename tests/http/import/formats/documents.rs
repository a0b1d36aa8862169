//! Files that hold whole conversations: agent runs and plain messages.

use serde_json::json;

use crate::support::{Client, Folder, TestApp, chat, lines, text, turn_lines};

async fn imported(name: &str, content: impl AsRef<[u8]>) -> TestApp {
    let app = TestApp::start().await;
    app.import(&Folder::with(name, content)).await.ok();
    app
}

async fn only_session(client: &Client) -> String {
    text(&client.get("/sessions").await.ok()["sessions"][0]["session_id"]).to_owned()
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
    assert_eq!(
        turn_lines(&app, "run").await,
        ["user: Count the piers.", "assistant: Counting.\n[tool call] count {}\n[tool result] eleven"]
    );

    let swe = json!({"trajectory": [{"thought": "Look first.", "action": "ls", "observation": "piers.py"}], "info": {},
        "history": [{"role": "user", "content": "An example.", "is_demo": true}, {"role": "user", "content": "Fix piers."}]});
    let app = imported("piers.traj", swe.to_string()).await;
    assert_eq!(
        turn_lines(&app, &only_session(&app).await).await,
        ["user: Fix piers.", "assistant: Look first.\n[tool call] ls\n[tool result] piers.py"]
    );
}

#[tokio::test]
async fn plain_messages_are_read_from_a_file_in_utf_16() {
    let file = format!("\u{feff}{}", lines(&chat(&["Café?", "Oui."])));
    let app = imported("chat.json", file.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).await;
    assert_eq!(turn_lines(&app, &only_session(&app).await).await, ["user: Café?", "assistant: Oui."]);
}
