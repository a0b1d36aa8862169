//! A model's answer as each protocol writes it: whole, and as server-sent events.

use serde_json::{Value, json};

use super::{Answer, MessageFormat, UpstreamRequest};

const OUTPUT_TOKENS: usize = 7;

pub fn answer(seen: &UpstreamRequest, said: &Answer) -> (Value, Vec<String>) {
    let (whole, events) = match seen.format() {
        Some(MessageFormat::Responses) => responses(seen, said),
        Some(MessageFormat::Anthropic) => anthropic(seen, said),
        _ => chat(seen, said),
    };
    let line = |event: &Value| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {}\n\n", event.as_str().map_or(event.to_string(), String::from)),
    };
    (whole, events.iter().map(line).collect())
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}

fn chat(seen: &UpstreamRequest, said: &Answer) -> (Value, Vec<Value>) {
    let usage = json!({"prompt_tokens": seen.tokens(), "completion_tokens": OUTPUT_TOKENS, "total_tokens": seen.tokens() + OUTPUT_TOKENS});
    let wrap = |object: &str, choices: Value| json!({"id": format!("chatcmpl-{}", seen.ordinal), "object": object, "created": 1, "model": "mock", "choices": choices});
    let chunk = |delta: Value, end: Option<&str>| {
        wrap("chat.completion.chunk", json!([{"index": 0, "delta": delta, "finish_reason": end}]))
    };
    let mut message = json!({"role": "assistant", "content": said.text});
    let mut events = vec![chunk(json!({"role": "assistant"}), None)];
    events.extend(halves(&said.text).map(|half| chunk(json!({"content": half}), None)));
    let mut calls = Vec::new();
    for (index, (id, name, input)) in said.calls.iter().enumerate() {
        let call = |arguments: &str| json!({"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
        calls.push(call(&input.to_string()));
        events.push(chunk(json!({"tool_calls": [call("")]}), None));
        events.extend(halves(&input.to_string()).map(|half| {
            chunk(json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]}), None)
        }));
    }
    let end = if calls.is_empty() { "stop" } else { "tool_calls" };
    message["tool_calls"] = json!(Some(calls).filter(|calls| !calls.is_empty()));
    events.push(chunk(json!({}), Some(end)));
    let (mut whole, mut counted) = (
        wrap("chat.completion", json!([{"index": 0, "message": message, "finish_reason": end}])),
        wrap("chat.completion.chunk", json!([])),
    );
    (whole["usage"], counted["usage"]) = (usage.clone(), usage);
    events.extend((seen.body["stream_options"]["include_usage"] == true).then_some(counted));
    events.push(json!("[DONE]"));
    (whole, events)
}

fn responses(seen: &UpstreamRequest, said: &Answer) -> (Value, Vec<Value>) {
    let n = seen.ordinal;
    let text = json!([{"type": "output_text", "text": said.text, "annotations": []}]);
    let mut output = vec![
        json!({"type": "reasoning", "id": format!("rs_{n}"), "summary": [], "encrypted_content": "gAAA"}),
        json!({"type": "message", "id": format!("msg_{n}"), "role": "assistant", "status": "completed", "content": text}),
    ];
    output.extend(said.calls.iter().map(|(id, name, input)| {
        json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": input.to_string()})
    }));
    let usage = json!({
        "input_tokens": seen.tokens(), "output_tokens": OUTPUT_TOKENS, "total_tokens": seen.tokens() + OUTPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0},
    });
    let response = |status: &str, output: &[Value]| {
        json!({
            "id": format!("resp_{n}"), "object": "response", "created_at": 1, "model": "mock", "status": status, "output": output,
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [], "usage": (status == "completed").then_some(&usage),
        })
    };
    let mut events = vec![json!({"type": "response.created", "response": response("in_progress", &[])})];
    for (index, item) in output.iter().enumerate() {
        events.extend(["added", "done"].map(|step| json!({"type": format!("response.output_item.{step}"), "output_index": index, "item": item})));
    }
    events.push(json!({"type": "response.completed", "response": response("completed", &output)}));
    events.iter_mut().zip(0..).for_each(|(event, number)| event["sequence_number"] = json!(number));
    (response("completed", &output), events)
}

fn anthropic(seen: &UpstreamRequest, said: &Answer) -> (Value, Vec<Value>) {
    let delta = |kind: &str, field: &str, text: &str| {
        halves(text).map(|half| json!({"type": kind, field: half})).to_vec()
    };
    // Each as it ends, as it starts, and what comes between.
    let mut blocks = vec![
        (
            json!({"type": "thinking", "thinking": "Musing.", "signature": "EqQB"}),
            json!({"type": "thinking", "thinking": "", "signature": ""}),
            [
                delta("thinking_delta", "thinking", "Musing."),
                vec![json!({"type": "signature_delta", "signature": "EqQB"})],
            ]
            .concat(),
        ),
        (
            json!({"type": "text", "text": said.text}),
            json!({"type": "text", "text": ""}),
            delta("text_delta", "text", &said.text),
        ),
    ];
    blocks.extend(said.calls.iter().map(|(id, name, input)| {
        let call = |input: &Value| json!({"type": "tool_use", "id": id, "name": name, "input": input});
        (call(input), call(&json!({})), delta("input_json_delta", "partial_json", &input.to_string()))
    }));
    let end = if said.calls.is_empty() { "end_turn" } else { "tool_use" };
    let message = |content: Vec<&Value>, end: Option<&str>, output_tokens: usize| {
        let usage = json!({"input_tokens": 3, "cache_read_input_tokens": seen.tokens().saturating_sub(3), "output_tokens": output_tokens});
        json!({"id": format!("msg_{}", seen.ordinal), "type": "message", "role": "assistant", "model": "mock", "content": content, "stop_reason": end, "usage": usage})
    };
    let mut events = vec![
        json!({"type": "message_start", "message": message(Vec::new(), None, 1)}),
        json!({"type": "ping"}),
    ];
    for (index, (_, start, deltas)) in blocks.iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        events.extend(
            deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": end}, "usage": {"output_tokens": OUTPUT_TOKENS}}));
    events.push(json!({"type": "message_stop"}));
    (message(blocks.iter().map(|(block, ..)| block).collect(), Some(end), OUTPUT_TOKENS), events)
}
