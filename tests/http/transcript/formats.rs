//! A conversation gives the same turns in every message format.

use serde_json::{Value, json};

use crate::support::{Folder, MessageFormat, TestApp, column, lines, list, text};

fn conversation(format: MessageFormat) -> Vec<Value> {
    let calls = format.calls(&[("c1".into(), json!({"path": "ferry.md"}))]);
    let results = format.results(&[("c1".into(), "It sails at ten.".into())]);
    [format.opening("Find the ferry times."), calls, results, vec![format.reply("The ferry sails at ten.")]]
        .concat()
}

#[tokio::test]
async fn each_format_gives_the_same_turns_and_facts() {
    let app = TestApp::start().await;
    for format in MessageFormat::ALL {
        app.store("s1", &conversation(format)).await;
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
        assert_eq!(parts.collect::<Value>(), expected, "{format:?}");
        assert_eq!(
            column(&app.summarize("s1").await["facts"]["requests"], "text"),
            json!(["Find the ferry times."]),
            "{format:?}"
        );
    }
}

#[tokio::test]
async fn a_file_of_a_frameworks_messages_is_imported() {
    let (app, folder) = (TestApp::start().await, Folder::new());
    for format in MessageFormat::ALL {
        folder.write(&format!("{format:?}.jsonl"), lines(&conversation(format)));
    }
    app.import(&folder).await.ok();
    assert_eq!(list(&app.find("ferry sails").await).len(), 8);
    assert_eq!(app.get("/status").await.ok()["sessions"], MessageFormat::ALL.len());
}

#[tokio::test]
async fn a_pydantic_summary_keeps_the_instructions_and_the_loaded_tools() {
    let (app, format) = (TestApp::start().await, MessageFormat::Pydantic);
    let delta = json!({"part_kind": "tool-availability-delta", "tools_added": ["refund"]});
    let mut messages = conversation(format);
    messages[2]["parts"].as_array_mut().unwrap().push(delta.clone());
    messages.extend([
        format.user("And back?"),
        format.reply(&"At six. ".repeat(400)),
        format.user("Book it."),
    ]);
    messages[6]["instructions"] = json!("Be brief.");
    let answer = app.post("/compact", json!({"messages": messages, "token_budget": 300})).await.ok();
    let [summary] = list(&answer["messages"]) else { panic!("{answer}") };
    assert_eq!((&summary["parts"][1], &summary["instructions"]), (&delta, &json!("Be brief.")));
    assert!(text(&summary["parts"][2]["content"]).ends_with("Book it."));
}

#[tokio::test]
async fn an_image_in_the_newest_message_stays_where_roles_must_alternate() {
    let app = TestApp::start().await;
    let prompt = json!({"part_kind": "user-prompt", "content": ["What is this?", {"kind": "image-url", "url": "a.png"}]});
    for (format, newest) in [
        (
            MessageFormat::Gemini,
            json!({"role": "user", "parts": [{"inlineData": {"mimeType": "image/png", "data": "AA"}}]}),
        ),
        (
            MessageFormat::Bedrock,
            json!({"role": "user", "content": [{"text": "And?"}, {"image": {"source": {"bytes": "AA"}}}]}),
        ),
        (MessageFormat::Pydantic, json!({"kind": "request", "parts": [prompt]})),
    ] {
        let session = format!("{format:?}");
        let compact = async |messages: Value| {
            let request = json!({"messages": messages, "token_budget": 5000, "record": true});
            app.in_session(&session).post("/compact", request).await.ok()
        };
        let first =
            compact(json!([format.user("Write."), format.reply(&"word ".repeat(4000)), newest])).await;
        let messages = &first["messages"];
        assert!(
            messages[2] == newest
                && (messages[1]["kind"] == "response"
                    || messages[1]["role"].as_str().is_some_and(|role| role != "user")),
            "{first}"
        );
        assert_eq!(compact(messages.clone()).await["tokens_before"], first["tokens_after"]);
        assert_eq!(app.get(&format!("/sessions/{session}")).await.ok()["turn_count"], 3);
    }
}

#[tokio::test]
async fn an_empty_message_does_not_decide_the_format() {
    let app = TestApp::start().await;
    for (format, empty) in [
        (MessageFormat::Gemini, json!({"role": "model", "parts": []})),
        (MessageFormat::Gemini, json!({"role": "model"})),
        (MessageFormat::Bedrock, json!({"role": "assistant", "content": []})),
    ] {
        let messages =
            [format.user("Write."), format.reply(&"word ".repeat(4000)), format.user("More."), empty];
        let answer = app.post("/compact", json!({"messages": messages, "token_budget": 1000})).await.ok();
        assert_eq!(answer["messages"][0], format.user(answer["summary"].as_str().unwrap()));
    }
}

#[tokio::test]
async fn parts_stored_as_json_text_match_after_an_upgrade_and_similar_data_is_accepted() {
    let app = TestApp::start().await;
    let call = json!({"toolUse": {"toolUseId": "a", "name": "run", "input": {}}});
    let result = json!({"type": "tool-result", "toolCallId": "a", "output": "plain"});
    let turns = |call: Value, result: Value| json!([{"role": "assistant", "content": call}, {"role": "tool", "content": result}]);
    let stored = turns(json!(call.to_string()), json!(result.to_string()));
    app.post("/sessions/s1/turns", json!({"turns": stored})).await.ok();
    app.data.sql("DELETE FROM upgrades").await;
    let app = app.restart(&[]).await;
    app.post("/sessions/s1/turns", json!({"turns": turns(json!([call]), json!([result])), "start_index": 0}))
        .await
        .ok();
    let others = json!([
        {"role": "user", "content": [{"document": {"source": "a.txt"}}]},
        {"type": "system", "data": {"a": 1}},
        {"type": "tool", "data": "x"},
        {"type": "agent_message", "author": "a", "recipient": "b", "content": [{"type": "input_text", "text": "hi"}]},
    ]);
    app.post("/sessions/s1/turns", json!({"turns": others})).await.ok();
    assert_eq!(app.get("/sessions/s1").await.ok()["turn_count"], 6);
}
