//! Running the real Claude Code and the real Codex against a scripted model on loopback.

use std::process::Stdio;

use axum::response::IntoResponse;
use serde_json::{Value, json};
use tokio::{io::AsyncWriteExt, process::Command};

use super::{Folder, Reaction};

/// Runs an agent in a home and a working folder, with no other variables than these.
pub async fn run_agent(
    command: &mut Command,
    (home, work): (&Folder, &str),
    variables: &[(&str, &str)],
    prompt: &str,
) {
    command.current_dir(work).env_clear().envs(variables.iter().copied());
    command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", home.path()).kill_on_drop(true);
    let mut agent =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    agent.stdin.take().unwrap().write_all(prompt.as_bytes()).await.unwrap();
    let output = agent.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// The variables that point Claude Code at `url`, and at nothing else.
pub fn claude_variables(url: &str) -> [(&str, &str); 6] {
    [
        ("ANTHROPIC_BASE_URL", url.trim_end_matches("/v1")),
        ("ANTHROPIC_API_KEY", "made-up"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("DISABLE_TELEMETRY", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
        ("DISABLE_AUTO_COMPACT", "1"),
    ]
}

pub const CODEX_VARIABLES: [(&str, &str); 1] = [("OPENAI_API_KEY", "made-up")];

/// The `config.toml` that points Codex at `url`, and at nothing else.
pub fn codex_settings(url: &str) -> String {
    format!(
        "model_provider = 'test'\ncheck_for_update_on_startup = false\n[analytics]\nenabled = false\n\
         [features]\nplugins = false\napps = false\n\
         [model_providers.test]\nname = 'test'\nbase_url = '{}/v1'\nenv_key = 'OPENAI_API_KEY'\n",
        url.trim_end_matches("/v1")
    )
}

/// A model's answer to Codex: a call of its script tool, or else words.
pub fn codex_answer(n: usize, script: Option<String>) -> Reaction {
    let item = match script {
        Some(script) => {
            json!({"type": "custom_tool_call", "call_id": format!("call_0123456789abcdef{n}"), "name": "exec", "input": script})
        }
        None => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": format!("Step {n}.")}]})
        }
    };
    let events = [
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": format!("resp_{n}")}}),
    ];
    let stream: String = events.iter().map(|event: &Value| format!("data: {event}\n\n")).collect();
    Reaction::Respond(([("content-type", "text/event-stream")], stream).into_response())
}
