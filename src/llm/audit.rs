//! A row for every attempt, and its cost onto the tenant's account.

use std::{sync::Arc, time::Instant};

use tower::ServiceExt;

use super::{Accounts, Attempt, Body, Failure, Next, Record, Reply, Stage};
use crate::{model::Time, runtime::metrics::METRICS};

pub(super) struct Audit {
    pub accounts: Arc<dyn Accounts>,
    pub model: String,
}

impl Stage for Audit {
    async fn call<B: Body>(&self, attempt: Attempt<B>, next: Next<B>) -> Result<Reply<B>, Failure> {
        let (request, reservation) = (attempt.request.clone(), attempt.reservation);
        let (at, started) = (Time::now(), Instant::now());
        let answer = next.oneshot(attempt).await;
        let latency = started.elapsed();
        let (usage, outcome) = match &answer {
            Ok(reply) => (reply.usage, "ok".to_owned()),
            Err(failure) => {
                // The provider's message may quote the prompt, so it stays out of the log.
                let outcome = failure.outcome();
                tracing::warn!(purpose = request.purpose, outcome, ?latency, "a model call failed");
                (failure.usage, outcome)
            }
        };
        request.meter.add(usage);
        METRICS.model_call(request.purpose, &outcome, latency, [usage.input_tokens.0, usage.output_tokens.0]);
        let (identity, purpose, model) = (request.identity.clone(), request.purpose, self.model.clone());
        self.accounts
            .settle(Record { identity, reservation, at, purpose, model, usage, latency, outcome })
            .await?;
        answer
    }
}
