//! Limits on a tenant's model calls: the rate limit, concurrency and its queue, and the daily token budget.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use governor::{DefaultKeyedRateLimiter, Quota, clock::Clock};
use tokio::sync::Semaphore;
use tower::ServiceExt;

use super::{Accounts, Attempt, Body, Failure, Next, Reply, Reservation, Stage};
use crate::{
    config::LlmSettings,
    error::{Code, Error, Result},
    model::{TenantId, Time},
    text::Tokens,
};

/// The stage that enforces the limits.
pub(super) struct Limits {
    accounts: Arc<dyn Accounts>,
    daily_budget: Option<Tokens>,
    rate: Option<DefaultKeyedRateLimiter<TenantId>>,
    /// A permit for each call under way. All tenants share them, first come first served.
    permits: Semaphore,
    concurrency: usize,
    max_queued: usize,
    max_wait: Duration,
    lanes: Mutex<HashMap<TenantId, Weak<Semaphore>>>,
}

impl Limits {
    pub fn new(settings: &LlmSettings, accounts: Arc<dyn Accounts>) -> Self {
        let concurrency = settings.concurrency as usize;
        Self {
            accounts,
            daily_budget: settings.daily_token_budget.map(Tokens),
            rate: settings
                .calls_per_minute
                .map(|calls| DefaultKeyedRateLimiter::keyed(Quota::per_minute(calls))),
            permits: Semaphore::new(concurrency),
            concurrency,
            max_queued: settings.queue.map_or(16 * concurrency, |queue| queue as usize),
            max_wait: settings.timeout,
            lanes: Mutex::default(),
        }
    }

    fn check_rate(&self, tenant: &TenantId) -> Result<()> {
        let Some(rate) = &self.rate else { return Ok(()) };
        rate.check_key(tenant).map_err(|refusal| {
            Error::new(
                Code::RateLimited,
                "this tenant is over RECAP_LLM_CALLS_PER_MINUTE; wait for Retry-After",
            )
            .retry_after(refusal.wait_time_from(rate.clock().now()))
        })
    }

    /// Returns the tenant's own semaphore, or fails if its queue is full. A backlog waits in that lane, so
    /// another tenant's call is never behind all of it. Each call that is waiting or under way holds one
    /// reference to the lane.
    fn join_lane(&self, tenant: &TenantId) -> Result<Arc<Semaphore>> {
        let mut lanes = self.lanes.lock().expect("no panic under this lock");
        match lanes.get(tenant).and_then(Weak::upgrade) {
            Some(lane) if Arc::strong_count(&lane) > self.concurrency + self.max_queued => Err(overloaded()),
            Some(lane) => Ok(lane),
            None => {
                lanes.retain(|_, lane| lane.strong_count() > 0);
                let lane = Arc::new(Semaphore::new(self.concurrency));
                lanes.insert(tenant.clone(), Arc::downgrade(&lane));
                Ok(lane)
            }
        }
    }

    async fn reserve(&self, tenant: &TenantId, tokens: Tokens) -> Result<Reservation> {
        let now = Time::now();
        let Some(budget) = self.daily_budget else {
            return Ok(Reservation { day: now.date(), tokens: Tokens::ZERO });
        };
        let reservation = Reservation { day: now.date(), tokens };
        if self.accounts.reserve(tenant, reservation, budget).await? {
            return Ok(reservation);
        }
        let detail = format!(
            "this call could cost {tokens} tokens, more than is left of the tenant's daily budget of {budget}; \
             wait for the next UTC day, or ask for `engine` extractive"
        );
        Err(Error::new(Code::BudgetExceeded, detail).retry_after(now.next_midnight().since(now)))
    }
}

impl Stage for Limits {
    async fn call<B: Body>(&self, mut attempt: Attempt<B>, next: Next<B>) -> Result<Reply<B>, Failure> {
        let tenant = attempt.request.identity.owner.tenant().clone();
        let lane = self.join_lane(&tenant)?;
        self.check_rate(&tenant)?;
        let acquire = async { (lane.acquire().await, self.permits.acquire().await) };
        let _permits = tokio::time::timeout(self.max_wait, acquire).await.map_err(|_| overloaded())?;
        attempt.reservation = self.reserve(&tenant, attempt.worst_case().total()).await?;
        next.oneshot(attempt).await
    }
}

fn overloaded() -> Error {
    Error::new(Code::Overloaded, "too many model calls are waiting; try again shortly")
        .retry_after(Duration::from_secs(1))
}
