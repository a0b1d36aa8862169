//! The retry policy for jobs: whether a failure ends the job, pauses its queue or costs an attempt, and the backoff.

use std::time::Duration;

use crate::error::{Code, Error};

const MAX_ATTEMPTS: usize = 3;
const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const MAX_PAUSE: Duration = Duration::from_secs(60);

/// Whose jobs a pause stops.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PauseScope {
    Everyone,
    Tenant,
}

/// What to do with a job that has failed.
pub(super) enum FailureVerdict {
    /// The item is gone, so the job is dropped.
    Obsolete,
    /// No job would fare better, so the queue pauses and none loses an attempt.
    Pause(PauseScope),
    /// The fault may lie with this item, so the job loses an attempt.
    CountAttempt,
}

impl FailureVerdict {
    pub fn for_error(error: &Error) -> Self {
        match error.code {
            Code::NotFound => Self::Obsolete,
            Code::BudgetExceeded | Code::RateLimited | Code::Overloaded => Self::Pause(PauseScope::Tenant),
            Code::StoreUnavailable => Self::Pause(PauseScope::Everyone),
            _ if error.is_outage() => Self::Pause(PauseScope::Everyone),
            _ => Self::CountAttempt,
        }
    }
}

/// The wait before a job's next attempt. `None` once the attempts are used up.
pub(super) fn back_off(attempts: usize) -> Option<Duration> {
    (attempts < MAX_ATTEMPTS).then(|| FIRST_BACK_OFF * 4_u32.pow(attempts as u32 - 1))
}

/// How long a queue pauses: twice as long each time, or as long as `cause` asks. Even a spent budget is tried
/// again within a minute, since an operator may have raised it.
pub(super) fn pause_time(earlier_pauses: u32, cause: &Error) -> Duration {
    let doubled = FIRST_PAUSE * 2_u32.pow(earlier_pauses.min(8));
    let asked = cause.retry_after.filter(|_| cause.code != Code::BudgetExceeded);
    doubled.min(MAX_PAUSE).max(asked.unwrap_or_default().min(Duration::from_secs(3600)))
}
