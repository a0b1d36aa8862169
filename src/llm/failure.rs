//! Classifying a provider's errors into the kinds that callers see.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::{Usage, overflow::says_too_long};
use crate::{
    error::{Code, Error, Upstream, UpstreamKind as Kind},
    model::Time,
    text::clip,
};

/// The most that is kept of a provider's message. Error pages of proxies can be long.
const MAX_MESSAGE_CHARS: usize = 4000;

/// A failed attempt: the error, with what the retry and audit stages need to know of it.
#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub error: Box<Error>,
    /// What the attempt cost all the same.
    pub usage: Usage,
    /// Whether the server refused a field, which the next attempt will do without.
    pub is_downgraded: bool,
    /// Whether it must not be retried, as when the server said so.
    pub is_final: bool,
    /// Whether reasoning spent the output cap, so that the answer itself was not too long.
    pub reasoning_used_cap: bool,
    /// What to tell the model about its malformed answer.
    pub advice: Option<String>,
}

impl Failure {
    pub fn new(kind: Kind, status: Option<u16>, message: &str) -> Self {
        let advice = match kind {
            Kind::Auth => "rejected the key; check RECAP_LLM_API_KEY",
            Kind::Quota => "reports that the account's quota or credit is spent",
            Kind::RateLimited => "is limiting the rate; try again later",
            Kind::Unavailable => "is unavailable; try again later, or check RECAP_LLM_URL",
            Kind::BadRequest => "rejected the request; check RECAP_LLM_MODEL and RECAP_LLM_URL",
            Kind::ContextExceeded => "found even a small prompt too long; check RECAP_LLM_CONTEXT_TOKENS",
            Kind::InputCut => {
                "cut the prompt short; set RECAP_LLM_CONTEXT_TOKENS to the server's real window"
            }
            Kind::Refused => "refused to summarize this text",
            Kind::Truncated => "kept cutting its answer off at the output cap",
            Kind::Empty => {
                "kept answering with no text; a reasoning model may need a larger RECAP_LLM_CONTEXT_TOKENS"
            }
            Kind::Malformed => "kept answering in the wrong form",
        };
        let upstream = Upstream { kind, status, message: clip(message, MAX_MESSAGE_CHARS).into_owned() };
        let error = Error::new(Code::LlmFailed, format!("the model provider {advice}"));
        let usage = Usage { llm_calls: 1, ..Usage::default() };
        Self { usage, ..Error { upstream: Some(Box::new(upstream)), ..error }.into() }
    }

    pub fn timeout(limit: Duration) -> Self {
        let mut failure = Self::new(Kind::Unavailable, None, "no answer in time");
        failure.error.code = Code::LlmTimeout;
        failure.error.detail =
            format!("the model did not answer within {limit:?}; try again, or raise RECAP_LLM_TIMEOUT");
        failure
    }

    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// The failure's name in the audit row.
    pub fn outcome(&self) -> String {
        match self.error.code {
            Code::LlmTimeout => "timeout".into(),
            _ => serde_json::json!(self.error.upstream_kind()).as_str().unwrap_or("error").into(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            error: Box::new(error),
            usage: Usage::default(),
            is_downgraded: false,
            is_final: false,
            reasoning_used_cap: false,
            advice: None,
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        *failure.error
    }
}

/// An error as a provider states it.
pub(super) struct ProviderError {
    pub message: String,
    /// The HTTP status, or the one inside the body where a gateway has already sent 200.
    pub status: u16,
    /// Message, type, code and parameter in lower case: providers disagree on which says what.
    searchable_text: String,
}

impl ProviderError {
    /// Parses the error in a response. `None` for a successful answer.
    pub fn read(status: u16, body: &str, json: &Value) -> Option<Self> {
        let error = [&json["error"], &json["choices"][0]["error"]].into_iter().find(|error| !error.is_null());
        let succeeded = (200..300).contains(&status);
        if succeeded && error.is_none() {
            return None;
        }
        let error = error.unwrap_or(json);
        let message = error["message"].as_str().or(error.as_str()).unwrap_or(body).to_owned();
        let inner_status = error["code"].as_u64().and_then(|code| u16::try_from(code).ok());
        let labels = [
            &error["type"],
            &error["code"],
            &error["param"],
            &error["details"]["error_code"],
            &error["metadata"]["raw"],
        ];
        let searchable_text = labels
            .iter()
            .filter_map(|label| label.as_str())
            .fold(message.clone(), |all, label| all + " " + label);
        let status = if succeeded { inner_status.unwrap_or(502) } else { status };
        Some(Self { message, status, searchable_text: searchable_text.to_lowercase() })
    }

    pub fn mentions(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.searchable_text.contains(phrase))
    }

    /// Whether the output cap was reached, which OpenAI and Azure may report as an error.
    pub fn hit_output_cap(&self) -> bool {
        self.mentions(&["model output limit was reached"])
    }

    pub fn refuses_a_field(&self) -> bool {
        const UNKNOWN: &[&str] = &[
            "unsupported",
            "not supported",
            "unknown",
            "unrecognized",
            "unexpected",
            "not permitted",
            "extra_forbidden",
        ];
        matches!(self.status, 400 | 404 | 422 | 501) && self.mentions(UNKNOWN)
    }

    pub fn kind(&self) -> Kind {
        const SPENT: &[&str] = &[
            "insufficient_quota",
            "credit_balance",
            "credit balance",
            "spend_limit",
            "spend limit",
            "usage_limit",
            "usage limit",
            "billing_error",
        ];
        const FILTERED: &[&str] = &["moderation", "flagged", "guardrail", "content_filter", "content_policy"];
        match self.status {
            401 => Kind::Auth,
            402 => Kind::Quota,
            _ if self.mentions(SPENT) => Kind::Quota,
            // One request is over the tokens allowed in a minute, which no wait cures.
            429 if self.mentions(&["request too large"]) => Kind::ContextExceeded,
            429 => Kind::RateLimited,
            400 if self.hit_output_cap() => Kind::Empty,
            413 => Kind::ContextExceeded,
            _ if says_too_long(&self.searchable_text) => Kind::ContextExceeded,
            400 | 403 if self.mentions(FILTERED) => Kind::Refused,
            403 => Kind::Auth,
            408 | 409 | 500.. => Kind::Unavailable,
            _ => Kind::BadRequest,
        }
    }
}

/// Whether a provider's error says that the prompt is too long.
pub fn is_overflow(status: u16, error: &[u8]) -> bool {
    let json = serde_json::from_slice(error).unwrap_or_default();
    ProviderError::read(status, &String::from_utf8_lossy(error), &json)
        .is_some_and(|provider_error| provider_error.kind() == Kind::ContextExceeded)
}

/// The wait that a response asks for: `retry-after-ms`, or `retry-after` as seconds or a date.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let number =
        |name, unit: f64| Duration::try_from_secs_f64(header(name)?.trim().parse::<f64>().ok()? * unit).ok();
    let date = || {
        let at = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header("retry-after")?).ok()?;
        Some(Time::from_millis(at.as_millisecond()).since(Time::now()))
    };
    number("retry-after-ms", 0.001).or_else(|| number("retry-after", 1.0)).or_else(date)
}
