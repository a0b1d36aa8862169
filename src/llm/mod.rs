//! The edge to the model provider.
//!
//! Every call passes one stack: identity, retry, limits, audit, provider. It is built once and
//! shared; all that belongs to one call travels in its [`Request`]. A reply that comes out is
//! whole, non-empty and accepted by the caller's own check.

mod accounts;
mod anthropic;
mod audit;
mod caller;
mod dialect;
mod failure;
mod limits;
mod openai;
mod provider;
mod request;
mod retry;

use std::sync::Arc;

pub use accounts::{Accounts, Meter, Record, Reservation, Usage};
use failure::Failure;
use request::{Attempt, Reply};
pub use request::{Request, Schema};
use tower::{ServiceBuilder, ServiceExt, layer::layer_fn, service_fn, util::BoxCloneSyncService};

use crate::{config::LlmSettings, error::Result, text::Tokens};

/// The stages below a stage.
type Next = BoxCloneSyncService<Attempt, Reply, Failure>;

trait Stage: Send + Sync + 'static {
    fn call(&self, attempt: Attempt, next: Next) -> impl Future<Output = Result<Reply, Failure>> + Send;
}

fn layer<S: Stage>(stage: S) -> impl tower::Layer<Next, Service = Next> {
    let stage = Arc::new(stage);
    layer_fn(move |next: Next| {
        let stage = stage.clone();
        Next::new(service_fn(move |attempt| {
            let (stage, next) = (stage.clone(), next.clone());
            async move { stage.call(attempt, next).await }
        }))
    })
}

#[derive(Clone)]
pub struct Llm {
    stack: BoxCloneSyncService<Request, Reply, Failure>,
    pub model: String,
    pub context: Tokens,
}

impl Llm {
    /// `None` if no model is configured.
    pub fn new(
        settings: &LlmSettings,
        accounts: Arc<dyn Accounts>,
        hash_key: &str,
    ) -> anyhow::Result<Option<Self>> {
        let Some(model) = settings.model.clone() else { return Ok(None) };
        anyhow::ensure!(!model.trim().is_empty(), "RECAP_LLM_MODEL is empty: name a model, or unset it");
        let context = Tokens(settings.context_tokens as usize);
        let provider = Arc::new(provider::Provider::new(settings, &model)?);
        let callers = caller::CallerHash::new(hash_key);
        let stack = ServiceBuilder::new()
            .map_request(move |request: Request| Attempt::first(callers.of(&request.identity.owner), request))
            .layer(layer(retry::Retry { context }))
            .layer(layer(limits::Limits::new(settings, accounts.clone())))
            .layer(layer(audit::Audit { accounts, model: model.clone() }))
            .service(Next::new(service_fn(move |attempt| {
                let provider = provider.clone();
                async move { provider.call(&attempt).await }
            })));
        Ok(Some(Self { stack: BoxCloneSyncService::new(stack), model, context }))
    }

    /// The text of the model's answer.
    pub async fn complete(&self, request: Request) -> Result<String> {
        Ok(self.stack.clone().oneshot(request).await?.text)
    }
}
