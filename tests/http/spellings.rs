//! Every spelling of a conversation gives the same turns.

use serde_json::{Value, json};

use crate::support::{Folder, Spelling, TestApp, column, lines, list, text};

fn conversation(spelling: Spelling) -> Vec<Value> {
    let calls = spelling.calls(&[("c1".into(), json!({"path": "ferry.md"}))]);
    let results = spelling.results(&[("c1".into(), "It sails at ten.".into())]);
    [
        spelling.opening("Find the ferry times."),
        calls,
        results,
        vec![spelling.reply("The ferry sails at ten.")],
    ]
    .concat()
}

#[tokio::test]
async fn each_spelling_gives_the_same_turns_and_facts() {
    let app = TestApp::start().await;
    for spelling in Spelling::ALL {
        app.store("s1", &conversation(spelling)).await;
        let turns = app.get("/sessions/s1/turns?parts=true").await.ok();
        let parts = list(&turns["turns"]).iter().filter(|turn| turn["role"] != "system").flat_map(|turn| {
            let said = list(&turn["parts"]).iter().filter(|part| part["type"] != "attachment");
            said.map(|part| {
                json!([
                    turn["role"],
                    part["type"],
                    part["name"],
                    part.get("text").unwrap_or(&part["arguments"])
                ])
            })
        });
        let expected = json!([
            ["user", "text", null, "Find the ferry times."],
            ["assistant", "call", "run", r#"{"path":"ferry.md"}"#],
            ["tool", "result", null, "It sails at ten."],
            ["assistant", "text", null, "The ferry sails at ten."],
        ]);
        assert_eq!(parts.collect::<Value>(), expected, "{spelling:?}");
        assert_eq!(
            column(&app.summarize("s1").await["facts"]["requests"], "text"),
            json!(["Find the ferry times."]),
            "{spelling:?}"
        );
    }
}

#[tokio::test]
async fn a_failed_result_is_an_error_in_each_spelling() {
    let app = TestApp::start().await;
    let results = [
        json!({"type": "tool", "tool_call_id": "c", "content": "No seats.", "status": "error"}),
        json!({"kind": "request", "parts": [{"part_kind": "tool-return", "tool_name": "f", "tool_call_id": "c", "content": "No seats.", "outcome": "failed"}]}),
        json!({"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c", "output": {"type": "error-text", "value": "No seats."}}]}),
        json!({"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"error": "No seats."}}}]}),
        json!({"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "No seats."}], "status": "error"}}]}),
    ];
    app.store("s1", &results).await;
    assert_eq!(column(&app.turns_of("s1").await, "text"), json!(vec!["[error] No seats."; 5]));
}

#[tokio::test]
async fn a_file_of_a_frameworks_messages_is_imported() {
    let (app, folder) = (TestApp::start().await, Folder::new());
    for spelling in Spelling::ALL {
        folder.write(&format!("{spelling:?}.jsonl"), lines(&conversation(spelling)));
    }
    app.import(&folder).await.ok();
    assert_eq!(list(&app.find("ferry sails").await).len(), 8);
    assert_eq!(app.get("/status").await.ok()["sessions"], Spelling::ALL.len());
}

#[tokio::test]
async fn a_pydantic_summary_keeps_the_instructions_and_the_loaded_tools() {
    let (app, spelling) = (TestApp::start().await, Spelling::Pydantic);
    let delta = json!({"part_kind": "tool-availability-delta", "tools_added": ["refund"]});
    let mut messages = conversation(spelling);
    messages[2]["parts"].as_array_mut().unwrap().push(delta.clone());
    messages.extend([
        spelling.user("And back?"),
        spelling.reply(&"At six. ".repeat(400)),
        spelling.user("Book it."),
    ]);
    messages[6]["instructions"] = json!("Be brief.");
    let answer = app.post("/compact", json!({"messages": messages, "token_budget": 300})).await.ok();
    let [summary] = list(&answer["messages"]) else { panic!("{answer}") };
    assert_eq!((&summary["parts"][1], &summary["instructions"]), (&delta, &json!("Be brief.")));
    assert!(text(&summary["parts"][2]["content"]).ends_with("Book it."));
}
