//! Assembling a model's answer and its usage from the response, streamed or not, as that passes through.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::{Protocol, sse};
use crate::{
    llm::is_overflow,
    model::TokenCounts,
    transcript::{json, usage},
};

/// The longest answer that is parsed. A longer one still reaches the client.
const MAX_ANSWER_BYTES: usize = 64 << 20;

/// The body of an answer that is not streamed, in any of the protocols.
#[derive(Deserialize)]
struct UnstreamedBody {
    #[serde(default)]
    choices: Vec<Choice>,
    content: Option<Box<RawValue>>,
    #[serde(default)]
    output: Vec<Box<RawValue>>,
    status: Option<String>,
    #[serde(default)]
    usage: Value,
    #[serde(default)]
    model: Value,
}

#[derive(Deserialize)]
struct Choice {
    message: Box<RawValue>,
    finish_reason: Option<String>,
}

/// How far a streamed answer has come.
#[derive(Default, PartialEq)]
pub(super) enum AnswerProgress {
    /// The provider has only acknowledged the request.
    #[default]
    Announced,
    UnderWay,
    Ended,
}

/// Collects an answer's messages, model and usage from the bytes of a response.
pub(super) struct AnswerReader {
    protocol: Protocol,
    is_stream: bool,
    /// The body so far, if it is no stream.
    pending: Vec<u8>,
    events: sse::SseParser,
    length: usize,
    pub progress: AnswerProgress,
    /// Whether the stream has failed because the prompt was too long.
    pub overflowed: bool,
    /// Whether the usage is the sum of several passes over the prompt.
    pub has_passes: bool,
    /// Whether the provider has said that the answer is finished, and has reported no error.
    is_whole: bool,
    /// The text of a streamed chat message.
    text: String,
    /// A streamed chat message's calls, or Anthropic's blocks, by their index.
    pieces: BTreeMap<u64, Value>,
    messages: Vec<Box<RawValue>>,
    usage: serde_json::Map<String, Value>,
    /// The model that has answered, which a router may have chosen.
    pub model: Option<String>,
}

fn push(text: &mut Value, more: &Value) {
    match (text, more.as_str()) {
        (Value::String(text), Some(more)) => text.push_str(more),
        (text, Some(more)) => *text = more.into(),
        _ => {}
    }
}

fn raw(value: &impl serde::Serialize) -> Option<Box<RawValue>> {
    to_raw_value(value).ok()
}

impl AnswerReader {
    pub fn new(protocol: Protocol, is_stream: bool) -> Self {
        Self {
            protocol,
            is_stream,
            pending: Vec::new(),
            events: sse::SseParser::default(),
            length: 0,
            progress: AnswerProgress::default(),
            overflowed: false,
            has_passes: false,
            is_whole: false,
            text: String::new(),
            pieces: BTreeMap::new(),
            messages: Vec::new(),
            usage: serde_json::Map::new(),
            model: None,
        }
    }

    pub fn read(&mut self, bytes: &[u8]) {
        self.length += bytes.len();
        if self.length > MAX_ANSWER_BYTES {
            (self.pending, self.events, self.is_whole) = (Vec::new(), sse::SseParser::default(), false);
        } else if !self.is_stream {
            self.pending.extend_from_slice(bytes);
        } else {
            for event in self.events.feed(bytes) {
                self.read_sse(&event);
            }
        }
    }

    /// Finishes reading, once the body has come to its proper end.
    pub fn end(&mut self) {
        if self.is_stream {
            if let Some(event) = self.events.finish() {
                self.read_sse(&event);
            }
            return;
        }
        let body = std::mem::take(&mut self.pending);
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        let Ok(whole) = serde_json::from_str::<UnstreamedBody>(&json::replace_broken_escapes(
            &String::from_utf8_lossy(body),
        )) else {
            return;
        };
        self.note_usage(&json!({"usage": whole.usage, "model": whole.model}));
        self.is_whole = whole.status.is_none_or(|status| matches!(&*status, "completed" | "incomplete"));
        self.messages = match self.protocol {
            Protocol::Chat => {
                let first = whole.choices.into_iter().next();
                first
                    .filter(|choice| choice.finish_reason.as_deref() != Some("error"))
                    .map(|choice| choice.message)
                    .into_iter()
                    .collect()
            }
            Protocol::Responses => whole.output,
            Protocol::Messages => {
                let message = |content: Box<RawValue>| {
                    RawValue::from_string(format!(r#"{{"role":"assistant","content":{content}}}"#)).ok()
                };
                whole.content.and_then(message).into_iter().collect()
            }
        };
    }

    fn read_sse(&mut self, sse::SseEvent { name, data }: &sse::SseEvent) {
        let parse = |data: &str| serde_json::from_str::<Value>(&json::replace_broken_escapes(data));
        match parse(data) {
            Ok(event) => self.read_data(name, data, event),
            // `[DONE]`, or the events of a server that puts no blank line between them.
            Err(_) => {
                for line in data.lines().map(str::trim).filter(|line| !line.is_empty()) {
                    self.read_data(name, line, parse(line).unwrap_or_default());
                }
            }
        }
    }

    /// Handles one event of a stream. `event` is `data` as JSON, or null.
    fn read_data(&mut self, name: &str, data: &str, mut event: Value) {
        if self.progress == AnswerProgress::Ended {
            return;
        }
        let kind = event["type"].as_str().unwrap_or(name).to_owned();
        if matches!(&*kind, "error" | "response.failed")
            || !event["error"].is_null()
            || event["choices"][0]["finish_reason"] == "error"
        {
            let error = if kind == "response.failed" { &event["response"] } else { &event };
            self.overflowed = is_overflow(400, error.to_string().as_bytes());
            (self.progress, self.is_whole) = (AnswerProgress::Ended, false);
            return;
        }
        if !matches!(&*kind, "response.created" | "response.queued" | "response.in_progress") {
            self.progress = AnswerProgress::UnderWay;
        }
        match self.protocol {
            Protocol::Chat if data == "[DONE]" => {
                (self.progress, self.is_whole) = (AnswerProgress::Ended, true)
            }
            Protocol::Chat => self.read_chat_chunk(&event),
            Protocol::Responses if kind == "response.output_item.done" => {
                self.messages.extend(raw(&event["item"]))
            }
            Protocol::Responses if matches!(&*kind, "response.completed" | "response.incomplete") => {
                self.note_usage(&event["response"]);
                if let Some(output) =
                    event["response"]["output"].as_array().filter(|output| !output.is_empty())
                {
                    self.messages = output.iter().filter_map(raw).collect();
                }
                (self.progress, self.is_whole) = (AnswerProgress::Ended, true);
            }
            Protocol::Responses => {}
            Protocol::Messages => self.read_anthropic_event(&kind, &mut event),
        }
    }

    fn read_chat_chunk(&mut self, chunk: &Value) {
        self.note_usage(chunk);
        let choices = chunk["choices"].as_array().into_iter().flatten();
        for choice in choices.filter(|choice| choice["index"].as_u64().unwrap_or(0) == 0) {
            let delta = &choice["delta"];
            self.text.extend(["content", "refusal"].iter().filter_map(|key| delta[key].as_str()));
            for call in delta["tool_calls"].as_array().into_iter().flatten() {
                // Some servers give every call the same index, or none.
                let id = call["id"].as_str().filter(|id| !id.is_empty());
                let begun = self.pieces.iter().rfind(|(_, piece)| match id {
                    Some(id) => piece["id"] == id,
                    None => piece["index"] == call["index"],
                });
                let index = begun.map_or(self.pieces.len() as u64, |(index, _)| *index);
                let opening = || json!({"id": call["id"], "index": call["index"], "function": {"name": call["function"]["name"]}});
                push(
                    &mut self.pieces.entry(index).or_insert_with(opening)["function"]["arguments"],
                    &call["function"]["arguments"],
                );
            }
            self.is_whole |= choice["finish_reason"].is_string();
        }
    }

    fn read_anthropic_event(&mut self, kind: &str, event: &mut Value) {
        let index = event["index"].as_u64().unwrap_or(0);
        match kind {
            "message_start" => self.note_usage(&event["message"]),
            "message_delta" => self.note_usage(event),
            "message_stop" => (self.progress, self.is_whole) = (AnswerProgress::Ended, true),
            "content_block_start" if event["content_block"].is_object() => {
                drop(self.pieces.insert(index, event["content_block"].take()))
            }
            "content_block_delta" => {
                let Some(block) = self.pieces.get_mut(&index) else { return };
                for key in ["text", "partial_json", "content"]
                    .into_iter()
                    .filter(|key| event["delta"][key].is_string())
                {
                    push(&mut block[key], &event["delta"][key]);
                }
            }
            _ => {}
        }
    }

    fn note_usage(&mut self, answer: &Value) {
        let usage = &answer["usage"];
        let model = answer["model"].as_str().filter(|model| !model.is_empty());
        self.model = self.model.take().or(model.map(String::from));
        let tool_uses = usage["server_tool_use"].as_object().into_iter().flat_map(|uses| uses.values());
        self.has_passes |=
            !usage["iterations"][1].is_null() || tool_uses.filter_map(Value::as_u64).any(|uses| uses > 0);
        let counts =
            usage.as_object().into_iter().flatten().filter(|(_, count)| count.is_u64() || count.is_object());
        self.usage.extend(counts.map(|(key, count)| (key.clone(), count.clone())));
    }

    /// The token counts. `None` if the provider has reported none.
    pub fn tokens(&self) -> Option<TokenCounts> {
        let counts = Value::Object(self.usage.clone());
        self.usage.values().any(Value::is_u64).then(|| match self.protocol {
            Protocol::Chat => usage::openai(&counts, "prompt", "completion"),
            Protocol::Responses => usage::openai(&counts, "input", "output"),
            Protocol::Messages => usage::anthropic(&counts),
        })
    }

    /// Takes the answer's messages, as the client will send them back. An incomplete answer gives none.
    pub fn messages(&mut self) -> Vec<Box<RawValue>> {
        let mut pieces: Vec<_> = std::mem::take(&mut self.pieces).into_values().collect();
        let streamed = match self.protocol {
            _ if !self.is_whole => return Vec::new(),
            Protocol::Chat if self.is_stream => {
                json!({"role": "assistant", "content": self.text, "tool_calls": pieces})
            }
            Protocol::Messages if self.is_stream => {
                for block in &mut pieces {
                    if let Some(input) = block["partial_json"].as_str().filter(|input| !input.is_empty()) {
                        block["input"] = json::one_line(input).into();
                    }
                }
                json!({"role": "assistant", "content": pieces})
            }
            _ => return std::mem::take(&mut self.messages),
        };
        raw(&streamed).into_iter().collect()
    }
}
