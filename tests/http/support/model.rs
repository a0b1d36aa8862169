//! A model provider on loopback, in either protocol.

use std::sync::{Arc, Mutex};

use recap::text::Tokens;
use serde_json::{Value, json};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::method};

use super::{TestApp, text};

pub const API_KEY: &str = "test-key-0123456789";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    OpenAi,
    Anthropic,
}

/// One call as the provider saw it.
#[derive(Clone, Debug)]
pub struct Prompt {
    pub protocol: Protocol,
    /// The call's number, from 0 since the last [`Model::respond_with`].
    pub ordinal: usize,
    pub system: String,
    pub user: String,
    pub body: Value,
    pub key: String,
}

impl Prompt {
    pub fn caller(&self) -> &str {
        text(if self.protocol == Protocol::OpenAi {
            &self.body["user"]
        } else {
            &self.body["metadata"]["user_id"]
        })
    }

    pub fn tokens(&self) -> usize {
        (Tokens::of(&self.system) + Tokens::of(&self.user)).0
    }

    pub fn turn_numbers(&self) -> Vec<usize> {
        self.user.lines().filter_map(|line| line.strip_prefix('[')?.split_once(']')?.0.parse().ok()).collect()
    }

    /// A correct answer of the kind that the prompt asks for.
    pub fn good_text(&self) -> String {
        let asks_for = |field: &str| self.system.contains(&format!("- \"{field}\""));
        let topic = |start: &usize| json!({"start_turn": start, "title": "Model topic", "summary": "Model words.", "keywords": ["model"]});
        if asks_for("topics") {
            let topics: Vec<_> = self.turn_numbers().iter().step_by(20).map(topic).collect();
            json!({"title": "Model title", "tldr": "Model overview.", "topics": topics}).to_string()
        } else if asks_for("tldr") {
            json!({"title": "Model title", "tldr": "Model overview.", "keywords": []}).to_string()
        } else if asks_for("key_claims") {
            json!({"summary": "Model page.", "entities": [{"name": "Ferry", "type": "other"}], "key_claims": ["A claim."]}).to_string()
        } else if asks_for("goals") {
            json!({"goals": ["Model goal"], "facts": ["Model fact"], "pending": [], "last_output_digest": "", "note": ""}).to_string()
        } else {
            "Model summary.".to_owned()
        }
    }

    /// The body of a finished answer.
    pub fn answer(&self, text: &str) -> Value {
        let (input, output) = (self.tokens(), Tokens::of(text));
        match self.protocol {
            Protocol::OpenAi => json!({
                "choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": input, "completion_tokens": output},
            }),
            Protocol::Anthropic => json!({
                "content": [{"type": "thinking", "thinking": "Private musings."}, {"type": "text", "text": text}],
                "stop_reason": "end_turn",
                "usage": {"input_tokens": input, "output_tokens": output},
            }),
        }
    }

    pub fn say(&self, text: &str) -> ResponseTemplate {
        ResponseTemplate::new(200).set_body_json(self.answer(text))
    }

    pub fn succeed(&self) -> ResponseTemplate {
        self.say(&self.good_text())
    }
}

struct Script {
    behaviour: Box<dyn Fn(&Prompt) -> ResponseTemplate + Send>,
    seen: Vec<Prompt>,
}

/// A mock of the model that writes summaries.
pub struct Model {
    server: MockServer,
    protocol: Protocol,
    script: Arc<Mutex<Script>>,
}

impl Model {
    pub async fn start(protocol: Protocol) -> Self {
        let server = MockServer::builder().disable_request_recording().start().await;
        let script = Arc::new(Mutex::new(Script { behaviour: Box::new(Prompt::succeed), seen: Vec::new() }));
        let shared = script.clone();
        let respond = move |request: &Request| {
            let body: Value = request.body_json().unwrap();
            let messages = &body["messages"];
            let (path, key, system, user) = match protocol {
                Protocol::OpenAi => (
                    "/v1/chat/completions",
                    "authorization",
                    &messages[0]["content"],
                    &messages[1]["content"],
                ),
                Protocol::Anthropic => {
                    ("/v1/messages", "x-api-key", &body["system"], &messages[0]["content"])
                }
            };
            assert_eq!(request.url.path(), path);
            let (system, user) = (text(system).to_owned(), text(user).to_owned());
            let key = request.headers[key].to_str().unwrap().to_owned();
            let mut script = shared.lock().unwrap();
            let prompt = Prompt { protocol, ordinal: script.seen.len(), system, user, body, key };
            script.seen.push(prompt.clone());
            (script.behaviour)(&prompt)
        };
        Mock::given(method("POST")).respond_with(respond).mount(&server).await;
        Self { server, protocol, script }
    }

    /// An OpenAI-compatible provider, and a service that uses it.
    pub async fn with_app(flags: &[&str]) -> (Self, TestApp) {
        let model = Self::start(Protocol::OpenAi).await;
        let app = model.app(flags).await;
        (model, app)
    }

    pub async fn app(&self, flags: &[&str]) -> TestApp {
        TestApp::with(&[&self.flags(), flags].concat()).await
    }

    pub fn flags(&self) -> Vec<&'static str> {
        let provider = if self.protocol == Protocol::OpenAi { "openai" } else { "anthropic" };
        let url = format!("{}/v1", self.server.uri()).leak();
        vec!["--llm-model", "mock", "--llm-provider", provider, "--llm-url", url, "--llm-api-key", API_KEY]
    }

    /// Sets how calls are answered, and forgets the calls so far.
    pub fn respond_with(&self, behaviour: impl Fn(&Prompt) -> ResponseTemplate + Send + 'static) {
        *self.script.lock().unwrap() = Script { behaviour: Box::new(behaviour), seen: Vec::new() };
    }

    /// Answers every call with an error that may be retried at once.
    pub fn fail(&self, status: u16, body: Value) {
        self.respond_with(move |_| {
            ResponseTemplate::new(status).set_body_json(&body).insert_header("retry-after-ms", "1")
        });
    }

    pub fn requests(&self) -> Vec<Prompt> {
        self.script.lock().unwrap().seen.clone()
    }
}

/// An answer that fits the schemas of topics and of an overview.
pub fn structured_summary() -> Value {
    let topic = json!({"start_turn": 0, "title": "Model topic", "summary": "Model words.", "keywords": []});
    let card =
        json!({"asked": [{"text": "The ferry was to run on time.", "turn": 0}], "outcome": [], "open": []});
    json!({"title": "Model title", "tldr": "Model overview.", "keywords": [], "topics": [topic], "card": card})
}
