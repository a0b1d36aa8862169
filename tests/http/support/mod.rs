mod app;
mod client;
mod command;
pub mod html;
mod model;
mod process;
mod spelling;
pub mod turns;
mod upstream;
pub mod wire;

pub use app::{Data, PATIENT_PROXY, TestApp};
pub use client::{Client, Reply};
pub use command::{Folder, Home, Printed, lines, python};
pub use model::{Model, Prompt, Protocol};
pub use process::Server;
use serde_json::{Value, json};
pub use spelling::{SYSTEM_PROMPT, Spelling};
pub use upstream::{Reaction, Said, Seen, Upstream, error};

/// Alternating user and assistant turns.
pub fn chat(texts: &[&str]) -> Vec<Value> {
    let roles = ["user", "assistant"].into_iter().cycle();
    roles.zip(texts).map(|(role, text)| json!({"role": role, "content": text})).collect()
}

/// An agent's call, and its result.
pub fn step(tool: &str, arguments: Value, result: &str) -> Vec<Value> {
    let call = json!({"id": "c", "type": "function", "function": {"name": tool, "arguments": arguments.to_string()}});
    vec![
        json!({"role": "assistant", "tool_calls": [call]}),
        json!({"role": "tool", "tool_call_id": "c", "content": result}),
    ]
}

/// A request body from `examples/`.
pub fn example(name: &str) -> Value {
    let path = format!("{}/examples/{name}", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

pub fn number(value: &Value) -> usize {
    value.as_u64().unwrap_or_else(|| panic!("not a count: {value}")) as usize
}

/// One field of every entry of a list.
pub fn column(entries: &Value, field: &str) -> Value {
    list(entries).iter().map(|entry| entry[field].clone()).collect()
}

/// Polls until `probe` gives a value. The limit only turns a hang into a failure.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    for _ in 0..1200 {
        if let Some(value) = probe().await {
            return value;
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    panic!("never happened: {what}");
}

/// Every string in `value`, in order.
pub fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(values) => values.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

/// What the model has written of a fold's summary.
pub fn narrative(summary: &Value) -> &str {
    let rest = text(summary).split_once("A model's summary:\n").map_or(text(summary), |(_, rest)| rest);
    rest.split("\n[Identifiers]").next().unwrap()
}
