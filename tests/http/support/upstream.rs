//! The model behind an agent, on loopback. It speaks the three protocols, streamed or not, and
//! rejects what the real providers reject.

use std::{
    io,
    sync::{Arc, Mutex},
};

use axum::{
    body::{Body, Bytes},
    extract::DefaultBodyLimit,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use recap::{text::Tokens, transcript::json::replace_broken_escapes};
use serde_json::{Value, json};

use super::{MessageFormat, TestApp, list, strings, wire};

/// One request as the provider saw it.
#[derive(Clone, Debug)]
pub struct UpstreamRequest {
    /// The request's number, from 0 since the last [`Upstream::respond_with`].
    pub ordinal: usize,
    pub uri: String,
    pub headers: HeaderMap,
    pub bytes: Bytes,
    pub body: Value,
    /// Why it was rejected.
    pub fault: Option<String>,
}

/// What the model says, and the calls that it makes: each an id, a tool and its input.
#[derive(Clone, Default)]
pub struct Answer {
    pub text: String,
    pub calls: Vec<(String, &'static str, Value)>,
}

/// What the upstream does with a request.
pub enum Reaction {
    Say(Answer),
    /// The connection ends when half of the answer is sent.
    BreakOff(Answer),
    Respond(Response),
}

impl Answer {
    /// An answer without calls.
    pub fn text(text: &str) -> Self {
        Self { text: text.into(), calls: Vec::new() }
    }
}

impl Reaction {
    pub fn say(text: &str) -> Self {
        Self::Say(Answer::text(text))
    }
}

impl UpstreamRequest {
    pub fn format(&self) -> Option<MessageFormat> {
        match self.uri.split('?').next()? {
            "/v1/chat/completions" => Some(MessageFormat::Chat),
            "/v1/responses" => Some(MessageFormat::Responses),
            "/v1/messages" => Some(MessageFormat::Anthropic),
            _ => None,
        }
    }

    pub fn messages(&self) -> &[Value] {
        ["messages", "input"].iter().find_map(|key| self.body[key].as_array()).map_or(&[], Vec::as_slice)
    }

    /// The request's tokens by the mock's own count, which is higher than recap's: ids and kinds cost too.
    pub fn tokens(&self) -> usize {
        let counted =
            ["messages", "input", "system", "instructions", "tools"].map(|key| strings(&self.body[key]));
        counted.into_iter().flatten().map(|text| Tokens::of(text).0 + 1).sum()
    }

    /// Checks that each call is answered before the conversation goes on, and that each result answers a call.
    fn check(&self) -> Result<(), String> {
        let mut open = Vec::new();
        for (at, message) in self.messages().iter().enumerate() {
            let blocks = ["content", "tool_calls"].iter().flat_map(|key| message[key].as_array()).flatten();
            let (mut calls, mut answers) = (Vec::new(), false);
            for piece in blocks.chain([message]) {
                let result = match piece["type"].as_str() {
                    Some("function_call") => {
                        calls.push(&piece["call_id"]);
                        continue;
                    }
                    Some("function" | "tool_use") => {
                        calls.push(&piece["id"]);
                        continue;
                    }
                    Some("function_call_output") => &piece["call_id"],
                    Some("tool_result") => &piece["tool_use_id"],
                    _ if piece["role"] == "tool" => &piece["tool_call_id"],
                    _ => continue,
                };
                open.remove(
                    open.iter()
                        .position(|call| *call == result)
                        .ok_or(format!("message {at} answers no call"))?,
                );
                answers = true;
            }
            let follows_item = at > 0
                && self.messages()[at - 1].get("type").is_some_and(|kind| kind != "function_call_output");
            let role = |at: usize| self.messages().get(at).and_then(|message| message["role"].as_str());
            let is_misplaced = role(at) == Some("system")
                && (!matches!(at.checked_sub(1).and_then(role), Some("user" | "system"))
                    || role(at + 1) == Some("user"));
            if is_misplaced && self.format() == Some(MessageFormat::Anthropic) {
                return Err(format!("system message {at} must follow a user's and precede an answer"));
            } else if message["type"] == "function_call" && !follows_item {
                return Err(format!("message {at} lacks its reasoning item"));
            } else if !open.is_empty() && !answers && message["type"] != "function_call" {
                return Err(format!("message {at} follows a call without a result"));
            }
            open.extend(calls);
        }
        match self.format() {
            _ if self.body.to_string().matches("\"cache_control\":").count() > 4 => {
                Err("at most 4 cache marks".into())
            }
            _ if !open.is_empty() => Err("the last call has no result".into()),
            Some(MessageFormat::Anthropic) if list(&self.body["messages"])[0]["role"] != "user" => {
                Err("the first message must be the user's".into())
            }
            _ => Ok(()),
        }
    }
}

struct Script {
    behaviour: Box<dyn Fn(&UpstreamRequest) -> Reaction + Send>,
    seen: Vec<UpstreamRequest>,
}

/// A mock of the provider to which the proxy forwards.
pub struct Upstream {
    /// The base URL, which ends in `/v1`.
    pub url: String,
    script: Arc<Mutex<Script>>,
}

impl Upstream {
    pub async fn start() -> Self {
        let script = Arc::new(Mutex::new(Script {
            behaviour: Box::new(|_| Reaction::say("Hello.")),
            seen: Vec::new(),
        }));
        let shared = script.clone();
        let answer = async move |uri: Uri, headers: HeaderMap, bytes: Bytes| {
            let mut script = shared.lock().unwrap();
            let body = serde_json::from_str(&replace_broken_escapes(&String::from_utf8_lossy(&bytes)))
                .unwrap_or_default();
            let mut seen = UpstreamRequest {
                ordinal: script.seen.len(),
                uri: uri.to_string(),
                headers,
                bytes,
                body,
                fault: None,
            };
            seen.fault =
                seen.format().filter(|_| !seen.messages().is_empty()).and_then(|_| seen.check().err());
            let response = match &seen.fault {
                Some(fault) => error(400, fault),
                None => respond(&seen, (script.behaviour)(&seen)),
            };
            script.seen.push(seen);
            response
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1", listener.local_addr().unwrap());
        let router = axum::Router::new().fallback(answer).layer(DefaultBodyLimit::disable());
        tokio::spawn(async move { axum::serve(listener, router).await });
        Self { url, script }
    }

    /// The flags that make this mock both of a service's upstreams.
    pub fn flags(&self) -> [&str; 4] {
        ["--proxy-openai-url", &self.url, "--proxy-anthropic-url", &self.url]
    }

    pub async fn with_proxy(flags: &[&str]) -> (Self, TestApp) {
        let upstream = Self::start().await;
        let app = TestApp::with(&[&upstream.flags(), flags].concat()).await;
        (upstream, app)
    }

    pub fn last(&self) -> UpstreamRequest {
        self.script.lock().unwrap().seen.last().unwrap().clone()
    }

    /// Sets how requests are answered, and forgets the requests so far.
    pub fn respond_with(&self, behaviour: impl Fn(&UpstreamRequest) -> Reaction + Send + 'static) {
        *self.script.lock().unwrap() = Script { behaviour: Box::new(behaviour), seen: Vec::new() };
    }

    pub fn requests(&self) -> Vec<UpstreamRequest> {
        self.script.lock().unwrap().seen.clone()
    }
}

/// An error response in a shape that both SDKs read.
pub fn error(status: u16, message: &str) -> Response {
    let body = json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}});
    (StatusCode::from_u16(status).unwrap(), axum::Json(body)).into_response()
}

fn respond(seen: &UpstreamRequest, reaction: Reaction) -> Response {
    let (said, breaks) = match reaction {
        Reaction::Respond(response) => return response,
        Reaction::Say(said) => (said, false),
        Reaction::BreakOff(said) => (said, true),
    };
    let (whole, events) = wire::answer(seen, &said);
    let (kind, body) = match seen.body["stream"] == true {
        true => ("text/event-stream", events.concat()),
        false => ("application/json", whole.to_string()),
    };
    // Chunks end anywhere, also within a character.
    let sent = &body.as_bytes()[..if breaks { body.len() / 2 } else { body.len() }];
    let chunks = sent.chunks(301).map(|chunk| Ok(Bytes::copy_from_slice(chunk)));
    let chunks: Vec<_> = chunks.chain(breaks.then(|| Err(io::Error::other("broken off")))).collect();
    let paced = futures_util::StreamExt::then(futures_util::stream::iter(chunks), async |chunk| {
        tokio::time::sleep(std::time::Duration::from_millis(if chunk.is_err() { 50 } else { 0 })).await;
        chunk
    });
    ([("content-type", kind)], Body::from_stream(paced)).into_response()
}

/// The message formats that the proxy speaks.
pub const PROTOCOLS: [MessageFormat; 3] =
    [MessageFormat::Chat, MessageFormat::Responses, MessageFormat::Anthropic];

/// The path and the body of a request in that protocol.
pub fn proxy_request(protocol: MessageFormat, messages: &[Value], stream: bool) -> (&'static str, Value) {
    let (path, mut body) = match protocol {
        MessageFormat::Responses => {
            ("/v1/responses", json!({"instructions": "Be careful.", "input": messages}))
        }
        MessageFormat::Anthropic => (
            "/v1/messages?beta=true",
            json!({"system": "Be careful.", "messages": messages, "max_tokens": 99}),
        ),
        _ => {
            ("/v1/chat/completions", json!({"messages": messages, "stream_options": {"include_usage": true}}))
        }
    };
    (body["model"], body["stream"]) = (json!("mock"), json!(stream));
    (path, body)
}
