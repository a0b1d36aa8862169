//! Turns in Anthropic's format, in which a result can be marked as an error.

use serde_json::{Value, json};

use super::chat;

/// A call without a result.
fn tool_use(name: &str, input: Value) -> Value {
    json!({"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": name, "input": input}]})
}

/// A call and its result.
pub fn tool_step(name: &str, input: Value, result: &str, is_error: bool) -> Vec<Value> {
    let result = json!({"type": "tool_result", "tool_use_id": "c", "content": result, "is_error": is_error});
    vec![tool_use(name, input), json!({"role": "user", "content": [result]})]
}

pub fn bash_step(command: &str, result: &str, is_error: bool) -> Vec<Value> {
    tool_step("Bash", json!({"command": command}), result, is_error)
}

pub fn edit_step(path: &str, is_error: bool) -> Vec<Value> {
    tool_step(
        "Edit",
        json!({"file_path": path}),
        if is_error { "String not found" } else { "Updated" },
        is_error,
    )
}

/// A session with edits, checks, a commit and a pull request, which ends with a question.
pub fn coding_session() -> Vec<Value> {
    [
        chat(&[
            "<system-reminder>Be brief.</system-reminder>Retry uploads that time out.",
            "With backoff?",
            "yes",
        ]),
        edit_step("/w/shop/upload/client.go", false),
        edit_step("/w/shop/oauth.go", true),
        bash_step("go test ./...", "Exit code 1\n--- FAIL: TestRetry", true),
        edit_step("/w/shop/upload/client.go", false),
        bash_step("go vet ./... && go test ./...", "ok", false),
        bash_step("make lint | tail -1", "", false),
        bash_step("cat notes.txt", "[main 9999999] Only read", false),
        bash_step("git commit -am 'Retry uploads'", "[main 4f2a91c] Retry uploads\n 1 file changed", false),
        bash_step("gh pr create --fill", "https://example.com/pull/7", false),
        vec![json!({"role": "assistant", "content": "It is in review. Shall I merge it?"})],
    ]
    .concat()
}

/// A session that cancels a trip, and then fails to book another.
pub fn booking_session() -> Vec<Value> {
    [
        chat(&["Cancel trip ZFA04Y and rebook me."]),
        tool_step("get_reservation_details", json!({"id": "ZFA04Y"}), "{}", false),
        tool_step("cancel_reservation", json!({"id": "ZFA04Y"}), "{}", false),
        tool_step("book_reservation", json!({"day": 12}), "Error: no seats", false),
    ]
    .concat()
}

/// A user message with a block for each text.
pub fn user_blocks(texts: &[&str]) -> Value {
    json!({"role": "user", "content": texts.iter().map(|text| json!({"type": "text", "text": text})).collect::<Value>()})
}

/// A call and a long result, with the texts that are `beside` the result in its message.
pub fn read_step(id: &str, beside: &[&str]) -> Vec<Value> {
    let mut results = user_blocks(beside);
    let result = json!({"type": "tool_result", "tool_use_id": id, "content": format!("{id} {}", "lorem ".repeat(300))});
    results["content"].as_array_mut().unwrap().insert(0, result);
    vec![
        json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "Read", "input": {}}]}),
        results,
    ]
}

pub fn read_steps(steps: std::ops::Range<usize>) -> Vec<Value> {
    steps.flat_map(|step| read_step(&format!("r{step}"), &[])).collect()
}
