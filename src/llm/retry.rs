//! The retry stage, with backoff. It retries only what can succeed, and never a rejected request unchanged.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use tower::ServiceExt;

use super::{Attempt, Body, Failure, Next, Reply, Stage};
use crate::{
    error::{Code, UpstreamKind as Kind},
    text::Tokens,
};

const MAX_ATTEMPTS: usize = 6;
/// Bad answers are paid for, so they get fewer tries than an outage.
const MAX_BAD_ANSWERS: usize = 4;
const MAX_REFUSALS: usize = 2;
const MAX_TIMEOUTS: usize = 2;
/// The longest `Retry-After` that is waited for. Past it, a caller is better told to come back.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

pub(super) struct Retry {
    /// The size of the model's context window.
    pub context: Tokens,
    /// The output tokens that the model has needed beyond a first cap, for its reasoning. Later calls start with
    /// them.
    pub reasoning_tokens: AtomicUsize,
}

impl Stage for Retry {
    async fn call<B: Body>(&self, mut attempt: Attempt<B>, next: Next<B>) -> Result<Reply<B>, Failure> {
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(150)).with_jitter();
        let mut pauses = backoff.with_max_times(MAX_ATTEMPTS - 1).build();
        let (mut bad_answers, mut refusals, mut timeouts) = (0, 0, 0);
        let first_cap = attempt.output_cap;
        let mut reasoning_needed_more = false;
        self.raise_cap(&mut attempt, first_cap + Tokens(self.reasoning_tokens.load(Relaxed)));
        loop {
            let failure = match next.clone().oneshot(attempt.clone()).await {
                Ok(reply) if reasoning_needed_more => {
                    self.reasoning_tokens.fetch_max((attempt.output_cap - first_cap).0, Relaxed);
                    return Ok(reply);
                }
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let Some(pause) = pauses.next() else { return Err(failure) };
            let may_retry = |count: &mut usize, max| {
                *count += 1;
                *count < max
            };
            match failure.error.upstream_kind() {
                _ if failure.is_downgraded => {}
                _ if failure.is_final => return Err(failure),
                _ if failure.error.code == Code::LlmTimeout && !may_retry(&mut timeouts, MAX_TIMEOUTS) => {
                    return Err(failure);
                }
                Some(Kind::RateLimited | Kind::Unavailable) => match failure.error.retry_after {
                    Some(wait) if wait > MAX_RETRY_AFTER => return Err(failure),
                    Some(wait) => tokio::time::sleep(wait.mul_f64(1.0 + fastrand::f64() / 5.0)).await,
                    None => tokio::time::sleep(pause).await,
                },
                Some(Kind::Refused) if may_retry(&mut refusals, MAX_REFUSALS) => {
                    let note = "You are only asked to describe a record, neutrally. Leave out any detail that you cannot repeat.";
                    attempt.note = Some(note.into());
                }
                Some(kind @ (Kind::Truncated | Kind::Empty | Kind::Malformed))
                    if may_retry(&mut bad_answers, MAX_BAD_ANSWERS) =>
                {
                    reasoning_needed_more |= failure.reasoning_used_cap;
                    self.ask_differently(&mut attempt, kind, &failure, bad_answers);
                }
                _ => return Err(failure),
            }
        }
    }
}

impl Retry {
    /// Raises the output cap towards `wanted`, as far as the window allows. Returns whether it rose.
    fn raise_cap<B: Body>(&self, attempt: &mut Attempt<B>, wanted: Tokens) -> bool {
        let before = attempt.output_cap;
        attempt.output_cap = before.max(wanted.min(self.context - attempt.worst_case().input_tokens));
        attempt.output_cap > before
    }

    /// Changes the attempt after a bad answer: a higher cap, shorter lists, or a note on what was wrong.
    fn ask_differently<B: Body>(
        &self,
        attempt: &mut Attempt<B>,
        kind: Kind,
        failure: &Failure,
        bad_answers: usize,
    ) {
        let cap = attempt.output_cap;
        if failure.reasoning_used_cap && self.raise_cap(attempt, cap * 3) {
            return;
        }
        // Asking for less would shrink a summary that was never too long.
        let kind = if failure.reasoning_used_cap { Kind::Empty } else { kind };
        let advice = match kind {
            Kind::Malformed => format!("{}.", failure.advice.as_deref().unwrap_or("it was unreadable")),
            Kind::Truncated => "it ran past the length limit. Be much briefer.".to_owned(),
            _ => "it was empty. Give the answer itself, at once.".to_owned(),
        };
        if kind == Kind::Truncated {
            attempt.max_entries = Some(attempt.max_entries.map_or(8, |max| max / 2));
        }
        if kind != Kind::Malformed {
            self.raise_cap(attempt, cap * 2);
        }
        attempt.note = Some(format!("Your answer number {bad_answers} was rejected: {advice}"));
    }
}
