//! Requests and responses of Anthropic's Messages API.

use serde_json::{Value, json};

use super::{
    Attempt,
    answer::{Answer, StopReason},
    dialect::{Dialect, JsonMode},
};

pub(super) const VERSION: &str = "2023-06-01";

pub(super) fn body(attempt: &Attempt, dialect: Dialect) -> Value {
    let mut body = json!({
        "system": attempt.system(),
        "messages": [{"role": "user", "content": attempt.request.body.user}],
        "max_tokens": attempt.output_cap,
        "metadata": {"user_id": attempt.end_user},
    });
    if let (Some(schema), JsonMode::Schema) = (attempt.request.body.schema, dialect.json_mode) {
        body["output_config"] = json!({"format": {"type": "json_schema", "schema": schema.json}});
    }
    body
}

/// Parses a response. `None` if the body is not a message.
pub(super) fn answer(body: &Value) -> Option<Answer> {
    body["content"].as_array()?;
    let stop_reason = match body["stop_reason"].as_str() {
        Some("refusal") => StopReason::Refused("stop_reason: refusal".into()),
        Some(reason @ ("max_tokens" | "pause_turn")) => StopReason::CutOff(format!("stop_reason: {reason}")),
        Some(reason @ "model_context_window_exceeded") => {
            StopReason::OutOfContext(format!("stop_reason: {reason}"))
        }
        _ => StopReason::Complete,
    };
    let usage = &body["usage"];
    Some(Answer {
        text: Answer::text_of(&body["content"]),
        stop_reason,
        input_tokens: input_tokens(usage),
        output_tokens: usage["output_tokens"].as_u64(),
    })
}

/// The input tokens, including those read from the prompt cache and written to it.
pub(super) fn input_tokens(usage: &Value) -> Option<u64> {
    let parts = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    parts.iter().filter_map(|part| usage[part].as_u64()).reduce(u64::saturating_add)
}
