//! An OpenAI-compatible embeddings server, behind the same stack as a chat model.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use anyhow::Context;
use serde::Deserialize;
use serde_json::json;
use tower::{ServiceExt, service_fn};

use super::{
    Attempt, Body, Failure, Next, Reply, Request, SharedCallState, Stack, Usage, endpoint::Endpoint,
    failure::ProviderError, limits::Limits,
};
use crate::{
    config::{EmbedSettings, LlmSettings, Protocol},
    error::{Error, Result, UpstreamKind},
    model::Identity,
    text::Tokens,
};

/// The batch size that is tried first: what Hugging Face's server takes by default. Others take as few as ten.
const FIRST_BATCH: usize = 32;

/// The body of an embeddings request.
struct Texts(Vec<String>);

impl Body for Texts {
    type Answer = Vec<Vec<f32>>;

    fn framing(&self) -> Tokens {
        Tokens(2 * self.0.len())
    }
}

/// A client of an embeddings server, which learns the batch size that the server takes.
#[derive(Clone)]
pub struct EmbeddingsServer {
    stack: Stack<Texts>,
    /// The most texts that the server is known to take at once.
    batch: Arc<AtomicUsize>,
}

/// The last stage of the stack, which makes the HTTP call.
struct Provider {
    endpoint: Endpoint,
    model: String,
    /// Whether the server has refused an optional field.
    is_strict: AtomicBool,
}

impl EmbeddingsServer {
    /// Builds the client. `None` if no URL is configured.
    pub fn new(shared: &SharedCallState, settings: &EmbedSettings) -> anyhow::Result<Option<Self>> {
        let Some(url) = settings.url.clone() else { return Ok(None) };
        let api_key = settings.api_key.as_ref();
        let endpoint = Endpoint::new(url, "embeddings", Protocol::Openai, api_key, shared.settings.timeout)
            .context("check RECAP_EMBED_URL and RECAP_EMBED_API_KEY")?;
        let server = Arc::new(Provider { endpoint, model: settings.model.clone(), is_strict: false.into() });
        let provider = Next::new(service_fn(move |attempt| {
            let server = server.clone();
            async move { server.call(&attempt).await }
        }));
        // Searches must not use up the calls that summaries are allowed.
        let limits = Limits::new(
            &LlmSettings { calls_per_minute: None, ..shared.settings.clone() },
            shared.accounts.clone(),
        );
        Ok(Some(Self {
            stack: shared.stack(&settings.model, limits, provider),
            batch: Arc::new(FIRST_BATCH.into()),
        }))
    }

    /// A vector for each text, all of one length.
    pub async fn embed(
        &self,
        identity: Identity,
        purpose: &'static str,
        texts: Vec<String>,
    ) -> Result<Vec<Vec<f32>>> {
        let mut vectors = Vec::new();
        let mut batch = self.batch.load(Relaxed);
        let mut is_halved = false;
        while vectors.len() < texts.len() {
            let next = &texts[vectors.len()..texts.len().min(vectors.len() + batch)];
            match self.embed_at_once(identity.clone(), purpose, next.to_vec()).await {
                // Servers agree on no status or wording for too many texts.
                Err(error)
                    if next.len() > 1
                        && matches!(
                            error.upstream_kind(),
                            Some(UpstreamKind::ContextExceeded | UpstreamKind::BadRequest)
                        ) =>
                {
                    (batch, is_halved) = (next.len() / 2, true);
                }
                embedded => vectors.extend(embedded?),
            }
        }
        if is_halved {
            self.batch.fetch_min(batch, Relaxed);
        }
        Ok(vectors)
    }

    async fn embed_at_once(
        &self,
        identity: Identity,
        purpose: &'static str,
        texts: Vec<String>,
    ) -> Result<Vec<Vec<f32>>> {
        let input_tokens = texts.iter().map(|text| Tokens::of(text)).sum();
        let body = Texts(texts);
        let meter = Arc::default();
        let request = Request { identity, purpose, body, input_tokens, output_cap: Tokens::ZERO, meter };
        let reply = self.stack.clone().oneshot(request).await.map_err(|failure| {
            let mut error = Error::from(failure.clone());
            if error.upstream.is_some() {
                let outcome = failure.outcome();
                error.detail =
                    format!("the embeddings server failed ({outcome}); check the RECAP_EMBED_ settings");
            }
            error
        });
        Ok(reply?.answer)
    }
}

#[derive(Deserialize)]
struct Embedding {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Provider {
    async fn call(&self, attempt: &Attempt<Texts>) -> Result<Reply<Texts>, Failure> {
        let endpoint = &self.endpoint;
        let texts = &attempt.request.body.0;
        let is_strict = self.is_strict.load(Relaxed);
        let mut body = json!({"model": self.model, "input": texts});
        if !is_strict {
            (body["encoding_format"], body["user"]) = (json!("float"), json!(attempt.end_user));
        }
        let downgrade = |provider_error: &ProviderError| {
            let refuses = !is_strict
                && provider_error.refuses_a_field()
                && provider_error.mentions(&["user", "encoding_format"]);
            self.is_strict.fetch_or(refuses, Relaxed);
            refuses
        };
        let (status, mut answer) = endpoint.post(&body, attempt.worst_case(), downgrade).await?;
        let reported = answer["usage"]["prompt_tokens"].as_u64().map(|count| Tokens(count as usize));
        let input_tokens = reported.unwrap_or(attempt.request.input_tokens);
        let usage = Usage { llm_calls: 1, input_tokens, output_tokens: Tokens::ZERO };
        let data = answer.get_mut("data").map(serde_json::Value::take).unwrap_or_default();
        let mut data: Vec<Embedding> = serde_json::from_value(data).unwrap_or_default();
        data.sort_by_key(|entry| entry.index);
        let is_alike = |entry: &Embedding| {
            !entry.embedding.is_empty() && entry.embedding.len() == data[0].embedding.len()
        };
        if data.len() != texts.len() || !data.iter().all(is_alike) {
            let failure = endpoint.failure(
                UpstreamKind::Malformed,
                Some(status),
                "the body is not one vector for each text",
            );
            return Err(Failure { is_final: true, ..failure.with_usage(usage) });
        }
        Ok(Reply { answer: data.into_iter().map(|entry| entry.embedding).collect(), usage })
    }
}
