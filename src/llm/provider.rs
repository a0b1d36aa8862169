//! One HTTP exchange with the provider, and the checks on what comes back.

use std::{error::Error as _, sync::Mutex, time::Duration};

use anyhow::Context;
use reqwest::{
    Client, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use super::{
    Attempt, Failure, Reply, Usage, anthropic,
    dialect::Dialect,
    failure::{Complaint, retry_after},
    openai,
};
use crate::{
    config::{LlmSettings, Protocol},
    error::UpstreamKind as Kind,
    json::replace_broken_escapes,
    text::{Redactor, Tokens},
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
    client: Client,
    protocol: Protocol,
    endpoint: Url,
    model: String,
    temperature: Option<f64>,
    timeout: Duration,
    dialect: Mutex<Dialect>,
    api_key: Option<SecretString>,
    /// For error messages, whatever the setting for conversations is.
    redactor: Redactor,
}

impl Provider {
    pub fn new(settings: &LlmSettings, model: &str) -> anyhow::Result<Self> {
        let (own_url, path, key_header, scheme) = match settings.provider {
            Protocol::Openai => {
                ("https://api.openai.com/v1", "chat/completions", AUTHORIZATION.as_str(), "Bearer ")
            }
            Protocol::Anthropic => ("https://api.anthropic.com/v1", "messages", "x-api-key", ""),
        };
        let mut endpoint = settings.url.clone().map_or_else(|| own_url.parse(), Ok)?;
        anyhow::ensure!(
            matches!(endpoint.scheme(), "http" | "https"),
            "RECAP_LLM_URL must start with http:// or https://"
        );
        endpoint.set_path(&format!("{}/{path}", endpoint.path().trim_end_matches('/')));

        let api_key =
            settings.api_key.as_ref().map(|key| key.expose_secret().trim()).filter(|key| !key.is_empty());
        let mut headers = HeaderMap::new();
        if let Some(key) = api_key {
            let mut value = HeaderValue::try_from(format!("{scheme}{key}"))
                .context("RECAP_LLM_API_KEY is not one line")?;
            value.set_sensitive(true);
            headers.insert(key_header, value);
        }
        if settings.provider == Protocol::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static(anthropic::VERSION));
        }
        // A redirect would carry the conversation, and `x-api-key`, to another host.
        let client = Client::builder().default_headers(headers).redirect(reqwest::redirect::Policy::none());
        Ok(Self {
            client: client.timeout(settings.timeout).build()?,
            protocol: settings.provider,
            model: model.to_owned(),
            temperature: settings.temperature,
            timeout: settings.timeout,
            dialect: Mutex::new(Dialect::new(
                endpoint.host_str() == Some("api.openai.com"),
                settings.cap_field,
            )),
            endpoint,
            api_key: api_key.map(SecretString::from),
            redactor: Redactor::new(&[])?,
        })
    }

    pub async fn call(&self, attempt: &Attempt) -> Result<Reply, Failure> {
        let dialect = *self.dialect.lock().expect("no panic under this lock");
        let lost = |cause| self.lost(attempt, cause);
        let request = self.client.post(self.endpoint.clone()).json(&self.body(attempt, dialect));
        let response = request.send().await.map_err(lost)?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = response.text().await.map_err(lost)?;
        let json: Value = serde_json::from_str(&replace_broken_escapes(&body)).unwrap_or_default();

        if let Some(complaint) = Complaint::read(status, &body, &json) {
            let mut failure = self.failure(complaint.kind(), Some(status), &complaint.message);
            failure.error.retry_after = retry_after(&headers);
            failure.is_final = headers.get("x-should-retry").is_some_and(|value| value == "false");
            failure.stepped_down = self.step_down(dialect, attempt, &complaint);
            return Err(failure);
        }
        let answer = match self.protocol {
            Protocol::Openai => openai::answer(&json),
            Protocol::Anthropic => anthropic::answer(&json),
        };
        let unreadable =
            || self.failure(Kind::Malformed, Some(status), "the body is not an answer in this protocol");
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
        if self.endpoint.host_str() == Some("openrouter.ai") {
            // Otherwise it drops the middle of a long prompt for small models.
            body["transforms"] = json!([]);
        }
        body
    }

    fn step_down(&self, used: Dialect, attempt: &Attempt, complaint: &Complaint) -> bool {
        let lower = used.step_down(self.protocol, attempt.request.schema.is_some(), complaint);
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
        let fail = |kind, message: &str| self.failure(kind, Some(status), message).costing(usage);
        if was_cut(attempt, usage.input_tokens) {
            let (read, sent) = (usage.input_tokens, request.input_tokens);
            return Err(fail(
                Kind::InputCut,
                &format!("the server read {read} prompt tokens of about {sent}"),
            ));
        }
        match &answer.ending {
            Ending::Complete => {}
            Ending::CutOff(reason) => return Err(fail(Kind::Truncated, reason)),
            Ending::OutOfContext(reason) => return Err(fail(Kind::ContextExceeded, reason)),
            Ending::Refused(reason) => return Err(fail(Kind::Refused, reason)),
            Ending::Broken(reason) => return Err(fail(Kind::Unavailable, reason)),
        }
        let text = without_reasoning(&answer.text);
        if text.is_empty() {
            return Err(fail(Kind::Empty, "the answer has no text, or only reasoning"));
        }
        if request.schema.is_none() && is_refusal(text) {
            return Err(fail(Kind::Refused, text));
        }
        match (request.check)(text) {
            Ok(()) => Ok(Reply { text: text.to_owned(), usage }),
            Err(_) if is_refusal(text) => Err(fail(Kind::Refused, text)),
            Err(fault) => Err(Failure { advice: Some(fault.clone()), ..fail(Kind::Malformed, &fault) }),
        }
    }

    /// No answer came. Unless the request never left, the provider may have done the work.
    fn lost(&self, attempt: &Attempt, cause: reqwest::Error) -> Failure {
        let (never_left, timed_out) = (cause.is_connect(), cause.is_timeout());
        let cause = cause.without_url();
        let causes = std::iter::successors(cause.source(), |cause| (*cause).source());
        let message = causes.fold(cause.to_string(), |message, cause| format!("{message}: {cause}"));
        let failure = if timed_out {
            Failure::timeout(self.timeout)
        } else {
            self.failure(Kind::Unavailable, None, &message)
        };
        if never_left { failure } else { failure.costing(attempt.worst_case()) }
    }

    fn failure(&self, kind: Kind, status: Option<u16>, message: &str) -> Failure {
        // A key of a few letters is a local server's dummy, and would match ordinary words.
        let key = self.api_key.as_ref().map(ExposeSecret::expose_secret).filter(|key| key.len() >= 8);
        let message = key.map_or_else(|| message.to_owned(), |key| message.replace(key, "[REDACTED]"));
        Failure::new(kind, status, &self.redactor.masked(message))
    }
}

/// Ollama keeps about half of its window and answers 200. No vocabulary is so much thriftier than
/// the lower of two estimates.
fn was_cut(attempt: &Attempt, read: Tokens) -> bool {
    let request = &attempt.request;
    let by_length = Tokens((request.system.chars().count() + request.user.chars().count()) / 4);
    let sent = request.input_tokens.min(by_length);
    read < sent * 7 / 10 && sent - read > Tokens(400)
}

/// Drops reasoning that a server left inline. Some chat templates open the tag in the prompt, so
/// that only its end is seen.
fn without_reasoning(text: &str) -> &str {
    let mut text = text.trim();
    for (open, close) in
        [("<think>", "</think>"), ("<thinking>", "</thinking>"), ("<reasoning>", "</reasoning>")]
    {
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
