//! The audit stage: it records every attempt, charges its cost to the tenant, and tracks provider outages.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Instant,
};

use serde::Serialize;
use tower::ServiceExt;
use utoipa::ToSchema;

use super::{Accounts, Attempt, Body, CallRecord, Failure, Next, Reply, Stage};
use crate::{
    error::Error,
    model::{Owner, Owners, Time},
    runtime::metrics::{CallTokens, METRICS},
};

/// A model whose provider has failed every call since some time.
#[derive(Clone, Serialize, ToSchema)]
pub struct Outage {
    pub model: String,
    pub since: Time,
    /// The latest.
    pub error: Error,
    #[serde(skip)]
    caller: Owner,
}

/// The present outages that this process has met, by model.
#[derive(Clone, Default)]
pub struct Outages(Arc<Mutex<BTreeMap<String, Outage>>>);

impl Outages {
    /// The outages as `owners` may see them: without a provider's message that may quote another's prompt.
    pub fn visible_to(&self, owners: &Owners) -> Vec<Outage> {
        let seen = |outage: Outage| match owners.include(&outage.caller) {
            true => outage,
            false => Outage { error: outage.error.for_other_owners(), ..outage },
        };
        self.0.lock().expect("no panic under this lock").values().cloned().map(seen).collect()
    }

    fn record(&self, model: &str, caller: &Owner, at: Time, failure: Option<&Error>) {
        let mut outages = self.0.lock().expect("no panic under this lock");
        match failure {
            None => drop(outages.remove(model)),
            Some(error) if error.is_outage() => {
                let since = outages.get(model).map_or(at, |outage| outage.since);
                let error = error.clone();
                let caller = caller.clone();
                outages.insert(model.into(), Outage { model: model.into(), since, error, caller });
            }
            Some(_) => {}
        }
    }
}

pub(super) struct Audit {
    pub outages: Outages,
    pub accounts: Arc<dyn Accounts>,
    pub model: String,
}

impl Stage for Audit {
    async fn call<B: Body>(&self, attempt: Attempt<B>, next: Next<B>) -> Result<Reply<B>, Failure> {
        let request = attempt.request.clone();
        let reservation = attempt.reservation;
        let at = Time::now();
        let started = Instant::now();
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
        self.outages.record(
            &self.model,
            &request.identity.owner,
            at,
            answer.as_ref().err().map(|failure| &*failure.error),
        );
        request.meter.add(usage);
        let tokens = CallTokens { input: usage.input_tokens.0, output: usage.output_tokens.0 };
        METRICS.model_call(request.purpose, &outcome, latency, tokens);
        let identity = request.identity.clone();
        let purpose = request.purpose;
        let model = self.model.clone();
        self.accounts
            .settle(CallRecord { identity, reservation, at, purpose, model, usage, latency, outcome })
            .await?;
        answer
    }
}
