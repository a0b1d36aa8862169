//! OpenAI's chat completions, as OpenAI, Ollama, llama.cpp, vLLM and OpenRouter speak them.

use serde_json::{Value, json};

use super::{
    Attempt,
    answer::{Answer, StopReason},
    dialect::{Dialect, JsonMode},
};

pub(super) fn body(attempt: &Attempt, dialect: Dialect) -> Value {
    let mut body = json!({
        "messages": [
            {"role": "system", "content": attempt.system()},
            {"role": "user", "content": attempt.request.body.user},
        ],
    });
    body[dialect.cap_name()] = json!(attempt.output_cap);
    if let Some(field) = dialect.user_field {
        body[field] = json!(attempt.end_user);
    }
    match (attempt.request.body.schema, dialect.json_mode) {
        (Some(schema), JsonMode::Schema) => {
            let format =
                json!({"name": schema.name, "strict": true, "schema": schema.bounded(attempt.max_entries)});
            body["response_format"] = json!({"type": "json_schema", "json_schema": format});
        }
        (Some(_), JsonMode::Object) => body["response_format"] = json!({"type": "json_object"}),
        _ => {}
    }
    body
}

/// Parses a response. `None` if the body is not a chat completion.
pub(super) fn answer(body: &Value) -> Option<Answer> {
    let choice = body["choices"].as_array()?.first().unwrap_or(&Value::Null);
    let message = &choice["message"];
    let refusal = message["refusal"].as_str().filter(|refusal| !refusal.is_empty());
    let stop_reason = match (refusal, choice["finish_reason"].as_str()) {
        (Some(refusal), _) => StopReason::Refused(refusal.into()),
        (_, Some("content_filter")) => StopReason::Refused("finish_reason: content_filter".into()),
        (_, Some(reason @ ("length" | "model_length"))) => {
            StopReason::CutOff(format!("finish_reason: {reason}"))
        }
        (_, Some(reason @ ("error" | "abort"))) => StopReason::Broken(format!("finish_reason: {reason}")),
        _ => StopReason::Complete,
    };
    Some(Answer {
        text: Answer::text_of(&message["content"]),
        stop_reason,
        input_tokens: body["usage"]["prompt_tokens"].as_u64(),
        output_tokens: body["usage"]["completion_tokens"].as_u64(),
    })
}
