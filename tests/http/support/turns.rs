//! Turns in OpenAI's chat format. Each function gives a list, so that they concatenate.

use serde_json::{Value, json};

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

/// A call that reads page `n`, and its result: about 60 tokens.
pub fn audit_step(n: usize) -> [Value; 2] {
    let call = json!({"id": "c", "type": "function", "function": {"name": "read", "arguments": format!("{{\"page\":{n}}}")}});
    let result = format!("page{n} {}", "lorem ipsum dolor sit amet ".repeat(8));
    [
        json!({"role": "assistant", "content": null, "tool_calls": [call]}),
        json!({"role": "tool", "tool_call_id": "c", "content": result}),
    ]
}

/// A system prompt, the request to audit every page, and those steps.
pub fn audit_history(steps: std::ops::Range<usize>) -> Vec<Value> {
    let opening = [
        json!({"role": "system", "content": "Be careful."}),
        json!({"role": "user", "content": "Audit every page."}),
    ];
    opening.into_iter().chain(steps.flat_map(audit_step)).collect()
}

/// The words such as `w17x` in the text. The property tests put a new one in every turn.
pub fn marker_words(text: &str) -> Vec<String> {
    static WORD: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| regex::Regex::new(r"w\d+x").unwrap());
    WORD.find_iter(text).map(|word| word.as_str().to_owned()).collect()
}
