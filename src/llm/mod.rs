//! The client for LLM and embeddings providers.
//!
//! Every call passes one stack: identity, retry, limits, audit, provider. It is built once and
//! shared; all that belongs to one call travels in its [`Request`]. A reply that comes out is
//! whole, non-empty and accepted by the caller's own check.

mod answer;
mod anthropic;
mod audit;
mod caller;
mod chat_api;
pub mod claude_code;
mod dialect;
mod embeddings;
mod endpoint;
mod failure;
mod limits;
mod openai;
mod overflow;
mod request;
mod retry;
mod stage;

use std::sync::Arc;

pub use audit::{Outage, Outages};
pub use embeddings::EmbeddingsServer;
pub use endpoint::describe_transport_error;
use failure::Failure;
pub use failure::is_overflow;
use request::{Attempt, Body, Reply};
pub use request::{Prompt, Request, Schema};
use stage::{Next, Stage};
use tower::{ServiceBuilder, ServiceExt, layer::layer_fn, service_fn, util::BoxCloneSyncService};

use crate::{config::LlmSettings, error::Result, text::Tokens};

pub use crate::model::accounts::{Accounts, CallRecord, Meter, Reservation, Usage};

type Stack<B> = BoxCloneSyncService<Request<B>, Reply<B>, Failure>;

fn layer<S: Stage, B: Body>(stage: S) -> impl tower::Layer<Next<B>, Service = Next<B>> {
    let stage = Arc::new(stage);
    layer_fn(move |next: Next<B>| {
        let stage = stage.clone();
        Next::new(service_fn(move |attempt| {
            let stage = stage.clone();
            let next = next.clone();
            async move { stage.call(attempt, next).await }
        }))
    })
}

/// The settings, accounts and outages that the calls to all models share.
pub struct SharedCallState<'a> {
    pub settings: &'a LlmSettings,
    pub accounts: Arc<dyn Accounts>,
    /// Callers are hashed under this key.
    pub hash_key: String,
    pub outages: Outages,
}

impl SharedCallState<'_> {
    fn stack<B: Body>(&self, model: &str, limits: limits::Limits, provider: Next<B>) -> Stack<B> {
        let callers = caller::CallerHash::new(&self.hash_key);
        let stack = ServiceBuilder::new()
            .map_request(move |request: Request<B>| {
                Attempt::first(callers.of(&request.identity.owner), request)
            })
            .layer(layer(retry::Retry {
                context: Tokens(self.settings.context_tokens as usize),
                reasoning_tokens: 0.into(),
            }))
            .layer(layer(limits))
            .layer(layer(audit::Audit {
                outages: self.outages.clone(),
                accounts: self.accounts.clone(),
                model: model.to_owned(),
            }))
            .service(provider);
        BoxCloneSyncService::new(stack)
    }
}

/// The configured chat model, behind the stack.
#[derive(Clone)]
pub struct Llm {
    stack: Stack<Prompt>,
    pub model: String,
    /// The size of the model's context window.
    pub context: Tokens,
}

impl Llm {
    /// Builds the client. `None` if no model is configured.
    pub fn new(shared: &SharedCallState) -> anyhow::Result<Option<Self>> {
        let settings = shared.settings;
        let Some(model) = settings.model.clone() else { return Ok(None) };
        anyhow::ensure!(!model.trim().is_empty(), "RECAP_LLM_MODEL is empty: name a model, or unset it");
        let provider = match settings.provider.protocol() {
            Some(protocol) => {
                let api = Arc::new(chat_api::ChatApi::new(settings, protocol, &model)?);
                Next::new(service_fn(move |attempt| {
                    let api = api.clone();
                    async move { api.call(&attempt).await }
                }))
            }
            None => {
                anyhow::ensure!(
                    settings.url.is_none() && settings.api_key.is_none(),
                    "the provider claude-code uses `claude`'s own login: unset RECAP_LLM_URL and RECAP_LLM_API_KEY"
                );
                let claude = Arc::new(claude_code::ClaudeCode::new(&model, settings.timeout)?);
                Next::new(service_fn(move |attempt| {
                    let claude = claude.clone();
                    async move { claude.call(&attempt).await }
                }))
            }
        };
        let stack = shared.stack(&model, limits::Limits::new(settings, shared.accounts.clone()), provider);
        Ok(Some(Self { stack, model, context: Tokens(settings.context_tokens as usize) }))
    }

    /// The text of the model's answer.
    pub async fn complete(&self, request: Request) -> Result<String> {
        Ok(self.stack.clone().oneshot(request).await?.answer)
    }
}
