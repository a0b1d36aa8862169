//! Turns for small conversations. Each function gives a list, so that they concatenate.

use serde_json::{Value, json};

use super::step;

pub fn user(words: &str) -> Vec<Value> {
    vec![json!({"role": "user", "content": words})]
}

pub fn agent(words: &str) -> Vec<Value> {
    vec![json!({"role": "assistant", "content": words})]
}

pub fn shell(command: &str, exit_code: u8, output: &str) -> Vec<Value> {
    step("Bash", json!({"command": command}), &format!("Exit code: {exit_code}\n{output}"))
}

pub fn edit(path: &str) -> Vec<Value> {
    step("Edit", json!({"file_path": path}), "ok")
}

/// Requests that are each dealt with at once, to fill a history.
pub fn chores(numbers: std::ops::Range<usize>) -> Vec<Value> {
    let chore = |n| {
        [
            user(&format!("Please tidy the imports of widget{n}.")),
            edit(&format!("src/widget{n}.ts")),
            agent(&format!("I updated widget{n}, and its tests pass.")),
        ]
    };
    numbers.flat_map(chore).flatten().collect()
}
