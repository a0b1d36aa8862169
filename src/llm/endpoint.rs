//! One HTTP exchange with a model server.

use std::time::Duration;

use anyhow::Context;
use reqwest::{
    Client, Url,
    header::{AUTHORIZATION, HeaderMap, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::{
    Failure, Usage, anthropic,
    failure::{ProviderError, retry_after},
};
use crate::{
    config::Protocol, error::UpstreamKind as Kind, text::Redactor, transcript::json::replace_broken_escapes,
};

/// A model server's URL, with an HTTP client that sends its API key.
pub(super) struct Endpoint {
    client: Client,
    pub url: Url,
    timeout: Duration,
    api_key: Option<SecretString>,
    /// Masks secrets in error messages, whatever the setting for conversations is.
    redactor: Redactor,
}

impl Endpoint {
    pub fn new(
        mut url: Url,
        path: &str,
        protocol: Protocol,
        api_key: Option<&SecretString>,
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        anyhow::ensure!(
            matches!(url.scheme(), "http" | "https"),
            "the URL must start with http:// or https://"
        );
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        let mut headers = HeaderMap::new();
        let (key_header, scheme) = match protocol {
            Protocol::Openai => (AUTHORIZATION.as_str(), "Bearer "),
            Protocol::Anthropic => {
                headers.insert("anthropic-version", HeaderValue::from_static(anthropic::VERSION));
                ("x-api-key", "")
            }
        };
        let api_key = api_key.map(|key| key.expose_secret().trim()).filter(|key| !key.is_empty());
        if let Some(key) = api_key {
            let mut value =
                HeaderValue::try_from(format!("{scheme}{key}")).context("the key is not one line")?;
            value.set_sensitive(true);
            headers.insert(key_header, value);
        }
        // A redirect would carry the conversation, and `x-api-key`, to another host.
        let client = Client::builder().default_headers(headers).redirect(reqwest::redirect::Policy::none());
        let api_key = api_key.map(SecretString::from);
        let redactor = Redactor::new(&[])?;
        Ok(Self { client: client.timeout(timeout).build()?, url, timeout, api_key, redactor })
    }

    /// Posts `body`, and returns the status and body of a successful answer. `downgrade` is given any provider
    /// error, and says whether the next attempt will differ.
    pub async fn post(
        &self,
        body: &Value,
        worst_case: Usage,
        downgrade: impl FnOnce(&ProviderError) -> bool,
    ) -> Result<(u16, Value), Failure> {
        let transport_failure = |cause| self.transport_failure(worst_case, cause);
        let response =
            self.client.post(self.url.clone()).json(body).send().await.map_err(transport_failure)?;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let body = response.text().await.map_err(transport_failure)?;
        let json: Value = serde_json::from_str(&replace_broken_escapes(&body)).unwrap_or_default();
        let Some(provider_error) = ProviderError::read(status, &body, &json) else {
            return Ok((status, json));
        };
        let mut failure = self.failure(provider_error.kind(), Some(status), &provider_error.message);
        failure.error.retry_after = retry_after(&headers);
        failure.is_final = headers.get("x-should-retry").is_some_and(|value| value == "false");
        failure.reasoning_used_cap = provider_error.hit_output_cap();
        failure.is_downgraded = downgrade(&provider_error);
        Err(if failure.reasoning_used_cap { failure.with_usage(worst_case) } else { failure })
    }

    /// The failure for a request that got no answer. Unless it never left, it costs the `worst_case`, since the
    /// provider may have done the work.
    fn transport_failure(&self, worst_case: Usage, cause: reqwest::Error) -> Failure {
        let never_left = cause.is_connect();
        let timed_out = cause.is_timeout();
        let failure = if timed_out {
            Failure::timeout(self.timeout)
        } else {
            self.failure(Kind::Unavailable, None, &describe_transport_error(cause))
        };
        if never_left { failure } else { failure.with_usage(worst_case) }
    }

    /// A failure whose message has the API key and other secrets masked.
    pub fn failure(&self, kind: Kind, status: Option<u16>, message: &str) -> Failure {
        // A key of a few letters is a local server's dummy, and would match ordinary words.
        let key = self.api_key.as_ref().map(ExposeSecret::expose_secret).filter(|key| key.len() >= 8);
        let message = key.map_or_else(|| message.to_owned(), |key| message.replace(key, "[REDACTED]"));
        Failure::new(kind, status, &self.redactor.masked(message))
    }
}

/// Describes a transport error with its causes, but not the URL, which may hold a password.
pub fn describe_transport_error(error: reqwest::Error) -> String {
    format!("{:#}", anyhow::Error::new(error.without_url()))
}
