//! A chat model's provider: what is sent, and the checks on what comes back.

use std::sync::Mutex;

use anyhow::Context;
use serde_json::{Value, json};

use super::{
    Attempt, Failure, Reply, Usage, anthropic, dialect::Dialect, endpoint::Endpoint, failure::Complaint,
    openai,
};
use crate::{
    config::{LlmSettings, Protocol},
    error::UpstreamKind as Kind,
    text::Tokens,
};

/// A successful HTTP answer, in either protocol.
pub(super) struct Answer {
    pub text: String,
    pub ending: Ending,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
}

/// Why the model stopped, in the provider's words.
pub(super) enum Ending {
    Complete,
    CutOff(String),
    OutOfContext(String),
    Refused(String),
    Broken(String),
}

impl Answer {
    /// A string, or the `text` blocks of a list. Reasoning is never read.
    pub fn text_of(content: &Value) -> String {
        let blocks = content.as_array().into_iter().flatten().filter(|block| block["type"] == "text");
        content.as_str().into_iter().chain(blocks.filter_map(|block| block["text"].as_str())).collect()
    }
}

pub(super) struct Provider {
    endpoint: Endpoint,
    protocol: Protocol,
    model: String,
    temperature: Option<f64>,
    dialect: Mutex<Dialect>,
}

impl Provider {
    pub fn new(settings: &LlmSettings, model: &str) -> anyhow::Result<Self> {
        let protocol = settings.provider;
        let (own_url, path) = match protocol {
            Protocol::Openai => ("https://api.openai.com/v1", "chat/completions"),
            Protocol::Anthropic => ("https://api.anthropic.com/v1", "messages"),
        };
        let url = settings.url.clone().map_or_else(|| own_url.parse(), Ok)?;
        let dialect = Mutex::new(Dialect::new(url.host_str() == Some("api.openai.com"), settings.cap_field));
        let endpoint = Endpoint::new(url, path, (protocol, settings.api_key.as_ref()), settings.timeout)
            .context("check RECAP_LLM_URL and RECAP_LLM_API_KEY")?;
        Ok(Self { endpoint, protocol, model: model.to_owned(), temperature: settings.temperature, dialect })
    }

    pub async fn call(&self, attempt: &Attempt) -> Result<Reply, Failure> {
        let dialect = *self.dialect.lock().expect("no panic under this lock");
        let step_down = |complaint: &Complaint| self.step_down(dialect, attempt, complaint);
        let (status, json) =
            self.endpoint.post(&self.body(attempt, dialect), attempt.worst_case(), step_down).await?;
        let answer = match self.protocol {
            Protocol::Openai => openai::answer(&json),
            Protocol::Anthropic => anthropic::answer(&json),
        };
        let unreadable = || {
            self.endpoint.failure(Kind::Malformed, Some(status), "the body is not an answer in this protocol")
        };
        self.accept(attempt, status, answer.ok_or_else(|| unreadable().costing(attempt.worst_case()))?)
    }

    fn body(&self, attempt: &Attempt, dialect: Dialect) -> Value {
        let mut body = match self.protocol {
            Protocol::Openai => openai::body(attempt, dialect),
            Protocol::Anthropic => anthropic::body(attempt, dialect),
        };
        body["model"] = json!(self.model);
        if let Some(temperature) = self.temperature {
            body["temperature"] = json!(temperature);
        }
        if self.endpoint.url.host_str() == Some("openrouter.ai") {
            // Otherwise it drops the middle of a long prompt for small models.
            body["plugins"] = json!([{"id": "context-compression", "enabled": false}]);
        }
        body
    }

    fn step_down(&self, used: Dialect, attempt: &Attempt, complaint: &Complaint) -> bool {
        let lower = used.step_down(self.protocol, attempt.request.body.schema.is_some(), complaint);
        let Some(lower) = lower.filter(|_| complaint.kind() != Kind::ContextExceeded) else { return false };
        let mut current = self.dialect.lock().expect("no panic under this lock");
        if *current == used {
            tracing::info!(dialect = ?lower, "the model server refused a field; doing without it from now on");
            *current = lower;
        }
        true
    }

    fn accept(&self, attempt: &Attempt, status: u16, answer: Answer) -> Result<Reply, Failure> {
        let request = &attempt.request;
        let reported =
            |count: Option<u64>| count.filter(|count| *count > 0).map(|count| Tokens(count as usize));
        let usage = Usage {
            llm_calls: 1,
            input_tokens: reported(answer.input_tokens).unwrap_or(request.input_tokens),
            output_tokens: reported(answer.output_tokens).unwrap_or_else(|| Tokens::of(&answer.text)),
        };
        let fail = |kind, message: &str| self.endpoint.failure(kind, Some(status), message).costing(usage);
        if was_cut(attempt, usage.input_tokens) {
            let (read, sent) = (usage.input_tokens, request.input_tokens);
            return Err(fail(
                Kind::InputCut,
                &format!("the server read {read} prompt tokens of about {sent}"),
            ));
        }
        let text = without_reasoning(&answer.text);
        match &answer.ending {
            Ending::Complete => {}
            Ending::CutOff(reason) => {
                let is_starved = text.is_empty() || Tokens::of(text) * 2 + Tokens(100) < usage.output_tokens;
                let kind = if text.is_empty() { Kind::Empty } else { Kind::Truncated };
                return Err(Failure { is_starved, ..fail(kind, reason) });
            }
            Ending::OutOfContext(reason) => return Err(fail(Kind::ContextExceeded, reason)),
            Ending::Refused(reason) => return Err(fail(Kind::Refused, reason)),
            Ending::Broken(reason) => return Err(fail(Kind::Unavailable, reason)),
        }
        if text.is_empty() {
            return Err(fail(Kind::Empty, "the answer has no text, or only reasoning"));
        }
        if request.body.schema.is_none() && is_refusal(text) {
            return Err(fail(Kind::Refused, text));
        }
        match (request.body.check)(text) {
            Ok(()) => Ok(Reply { answer: text.to_owned(), usage }),
            Err(_) if is_refusal(text) => Err(fail(Kind::Refused, text)),
            Err(fault) => Err(Failure { advice: Some(fault.clone()), ..fail(Kind::Malformed, &fault) }),
        }
    }
}

/// Ollama keeps about half of its window and answers 200. No vocabulary is so much thriftier than
/// the lower of two estimates.
fn was_cut(attempt: &Attempt, read: Tokens) -> bool {
    let request = &attempt.request;
    let by_length = Tokens((request.body.system.chars().count() + request.body.user.chars().count()) / 4);
    let sent = request.input_tokens.min(by_length);
    read < sent * 7 / 10 && sent - read > Tokens(400)
}

/// Drops reasoning that a server left inline. Some chat templates open the tag in the prompt, so
/// that only its end is seen.
fn without_reasoning(text: &str) -> &str {
    const MARKS: [(&str, &str); 8] = [
        ("<think>", "</think>"),
        ("<thinking>", "</thinking>"),
        ("<reasoning>", "</reasoning>"),
        ("<thought>", "</thought>"),
        ("[THINK]", "[/THINK]"),
        ("<|channel>thought", "<channel|>"),
        ("<|channel|>analysis", "<|channel|>final<|message|>"),
        ("<|start|>assistant<|channel|>analysis", "<|channel|>final<|message|>"),
    ];
    let mut text = text.trim().trim_end_matches("<|return|>").trim_end_matches("<|end|>");
    for (open, close) in MARKS {
        while let Some((before, answer)) = text.split_once(close)
            && (before.starts_with(open) || !before.contains(open) && !before.starts_with('{'))
        {
            text = answer.trim_start();
        }
        if text.starts_with(open) {
            return "";
        }
    }
    text
}

/// Local models have no refusal field: they apologise in the answer.
fn is_refusal(text: &str) -> bool {
    const OPENINGS: &[&str] = &[
        "i'm sorry, but i",
        "i am sorry, but i",
        "i'm sorry, i can",
        "sorry, i can",
        "sorry, but i",
        "i apologize, but i",
        "i can't help",
        "i cannot help",
        "i can't assist",
        "i cannot assist",
        "i can't summar",
        "i cannot summar",
        "i can't comply",
        "i cannot comply",
        "i cannot fulfil",
        "i can't fulfil",
        "i'm unable to help",
        "i won't be able to",
    ];
    text.len() < 400 && {
        let text = text.to_lowercase().replace('’', "'");
        OPENINGS.iter().any(|opening| text.starts_with(opening))
    }
}
