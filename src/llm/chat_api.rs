//! A chat model behind an HTTP API.

use std::sync::Mutex;

use anyhow::Context;
use serde_json::{Value, json};

use super::{
    Attempt, Failure, Reply, anthropic, dialect::Dialect, endpoint::Endpoint, failure::ProviderError, openai,
};
use crate::{
    config::{LlmSettings, Protocol},
    error::UpstreamKind as Kind,
};

/// A client of an OpenAI-compatible or Anthropic chat API.
pub(super) struct ChatApi {
    endpoint: Endpoint,
    protocol: Protocol,
    model: String,
    temperature: Option<f64>,
    dialect: Mutex<Dialect>,
}

impl ChatApi {
    pub fn new(settings: &LlmSettings, protocol: Protocol, model: &str) -> anyhow::Result<Self> {
        let (own_url, path) = match protocol {
            Protocol::Openai => ("https://api.openai.com/v1", "chat/completions"),
            Protocol::Anthropic => ("https://api.anthropic.com/v1", "messages"),
        };
        let url = settings.url.clone().map_or_else(|| own_url.parse(), Ok)?;
        let dialect = Mutex::new(Dialect::new(url.host_str() == Some("api.openai.com"), settings.cap_field));
        let endpoint = Endpoint::new(url, path, protocol, settings.api_key.as_ref(), settings.timeout)
            .context("check RECAP_LLM_URL and RECAP_LLM_API_KEY")?;
        Ok(Self { endpoint, protocol, model: model.to_owned(), temperature: settings.temperature, dialect })
    }

    pub async fn call(&self, attempt: &Attempt) -> Result<Reply, Failure> {
        let dialect = *self.dialect.lock().expect("no panic under this lock");
        let downgrade = |provider_error: &ProviderError| self.downgrade(dialect, attempt, provider_error);
        let (status, json) =
            self.endpoint.post(&self.body(attempt, dialect), attempt.worst_case(), downgrade).await?;
        let answer = match self.protocol {
            Protocol::Openai => openai::answer(&json),
            Protocol::Anthropic => anthropic::answer(&json),
        };
        let unreadable = || {
            self.endpoint.failure(Kind::Malformed, Some(status), "the body is not an answer in this protocol")
        };
        let answer = answer.ok_or_else(|| unreadable().with_usage(attempt.worst_case()))?;
        answer.accept(attempt, |kind, message| self.endpoint.failure(kind, Some(status), message))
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
            // Otherwise OpenRouter drops the middle of a long prompt for small models.
            body["plugins"] = json!([{"id": "context-compression", "enabled": false}]);
        }
        body
    }

    /// Stops sending the optional field that the server rejected. Returns whether the error was about one.
    fn downgrade(&self, used: Dialect, attempt: &Attempt, provider_error: &ProviderError) -> bool {
        let lower = used.downgrade(self.protocol, attempt.request.body.schema.is_some(), provider_error);
        let Some(lower) = lower.filter(|_| provider_error.kind() != Kind::ContextExceeded) else {
            return false;
        };
        let mut current = self.dialect.lock().expect("no panic under this lock");
        if *current == used {
            tracing::info!(dialect = ?lower, "the model server refused a field; doing without it from now on");
            *current = lower;
        }
        true
    }
}
