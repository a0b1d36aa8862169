//! Messages in each format, read into turns.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json, value::to_raw_value};

use super::Message;

fn read(message: &Value) -> Message {
    Message::read(&to_raw_value(message).unwrap(), "").unwrap()
}

/// The messages' turns as JSON.
fn turns_of(messages: &Value) -> Value {
    messages.as_array().unwrap().iter().map(|message| json!(read(message).into_turn())).collect()
}

/// The messages' turns as JSON, after checking that these read as the same turns.
fn read_back(messages: Value) -> Value {
    let turns = turns_of(&messages);
    assert_eq!(turns_of(&turns), turns, "a turn that was read can be written back");
    turns
}

/// One field of every entry of a list.
fn column(entries: &Value, field: &str) -> Value {
    entries.as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

#[test]
fn roles_are_read_in_every_format_and_any_other_is_a_speaker() {
    let roles = ["Human", "AI", "model", "agent", "DEVELOPER", "function", "Project Manager"];
    let turns = read_back(roles.map(|role| json!({"role": role, "text": "Hi", "extra": 1})).into());
    assert_eq!(
        column(&turns, "role"),
        json!(["user", "assistant", "assistant", "assistant", "system", "tool", "user"])
    );
    assert_eq!(turns[6]["name"], "Project Manager");
}

#[test]
fn responses_items_are_a_turn_each_without_their_reasoning() {
    let turns = read_back(json!([
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "List files"}, {"type": "input_file", "filename": "a.pdf", "file_data": "AAAA"}]},
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Private"}], "content": [], "encrypted_content": "xyz"},
        {"type": "function_call", "call_id": "c1", "name": "ls", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "a.txt"},
        {"type": "web_search_call", "id": "ws_1", "action": {"query": "ls flags"}},
    ]));
    assert_eq!(column(&turns, "role"), json!(["user", "assistant", "assistant", "tool", "assistant"]));
    let texts = json!([
        "List files\n[file: a.pdf]",
        "",
        "[tool call] ls {}",
        "a.txt",
        "[tool call] web_search {\"query\":\"ls flags\"}"
    ]);
    assert_eq!(column(&turns, "text"), texts);
}

#[test]
fn an_anthropic_message_of_only_results_is_a_tool_turn() {
    let result = json!({"type": "tool_result", "tool_use_id": "t1", "content": [{"type": "text", "text": "denied"}], "is_error": true});
    let turns = read_back(json!([
        {"role": "assistant", "content": [
            {"type": "thinking", "thinking": "Private", "signature": "sig"},
            {"type": "text", "text": "Reading."},
            {"type": "tool_use", "id": "t1", "name": "read", "input": {"path": "a.rs"}},
        ]},
        {"role": "user", "content": [result]},
        {"role": "user", "content": [result, {"type": "text", "text": "Use sudo."}]},
    ]));
    assert_eq!(column(&turns, "role"), json!(["assistant", "tool", "user"]));
    let texts = json!([
        "Reading.\n[tool call] read {\"path\":\"a.rs\"}",
        "[error] denied",
        "Use sudo.\n[tool result] [error] denied"
    ]);
    assert_eq!(column(&turns, "text"), texts);
}

#[test]
fn a_failed_result_is_an_error_in_each_format() {
    let results = [
        json!({"type": "tool", "tool_call_id": "c", "content": "No seats.", "status": "error"}),
        json!({"kind": "request", "parts": [{"part_kind": "tool-return", "tool_name": "f", "tool_call_id": "c", "content": "No seats.", "outcome": "failed"}]}),
        json!({"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c", "output": {"type": "error-text", "value": "No seats."}}]}),
        json!({"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"error": "No seats."}}}]}),
        json!({"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": "No seats."}], "status": "error"}}]}),
    ];
    assert_eq!(column(&turns_of(&json!(results)), "text"), json!(vec!["[error] No seats."; 5]));
}

/// A document of that many pages, in base64.
fn pdf(pages: usize) -> String {
    BASE64_STANDARD.encode(format!("%PDF-1.4 <</Type /Pages>> {}", "<</Type /Page>> ".repeat(pages)))
}

#[test]
fn encrypted_reasoning_and_documents_are_counted_but_not_stored() {
    let sealed = "Qk".repeat(20_000);
    let said = |block: Value| json!({"role": "assistant", "content": [block]});
    let document = json!({"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": pdf(4)}});
    let found = json!({"type": "web_search_result", "title": "t", "url": "u", "encrypted_content": sealed});
    let cases = [
        said(json!({"type": "thinking", "thinking": "", "signature": sealed})),
        said(json!({"type": "redacted_thinking", "data": sealed})),
        json!({"type": "reasoning", "summary": [], "encrypted_content": sealed}),
        json!({"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "so ".repeat(10_000)}]}),
        said(document.clone()),
        said(json!({"type": "input_file", "file_data": format!("data:application/pdf;base64,{}", pdf(4))})),
        said(
            json!({"type": "document", "source": {"type": "content", "content": [{"type": "text", "text": "so ".repeat(10_000)}]}}),
        ),
        said(json!({"type": "web_search_tool_result", "tool_use_id": "s", "content": [found]})),
        said(
            json!({"type": "web_fetch_tool_result", "tool_use_id": "s", "content": {"type": "web_fetch_result", "url": "u", "content": document}}),
        ),
        json!({"role": "model", "parts": [{"text": "Hi", "thoughtSignature": sealed}]}),
        json!({"role": "user", "parts": [{"inlineData": {"mimeType": "application/pdf", "data": pdf(4)}}]}),
        said(json!({"reasoningContent": {"redactedContent": sealed}})),
        json!({"kind": "response", "parts": [{"part_kind": "thinking", "content": "", "signature": sealed}]}),
    ];
    for message in &cases {
        let tokens = read(message).cost().0;
        assert!((10_000..12_100).contains(&tokens), "{tokens}: {:.150}", message.to_string());
    }
    let stored = turns_of(&json!(cases)).to_string();
    assert!(!stored.contains("QkQk") && !stored.contains(&pdf(4)), "{stored:.2000}");
}
