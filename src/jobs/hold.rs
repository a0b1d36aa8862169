//! Holding back an owner's CPU-heavy jobs for a limited time, so that their new turns are indexed for search first.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use crate::model::Owner;

/// The longest that a backlog is held. Writing that goes on for longer is a steady load, which summaries must
/// keep up with.
const MAX_HOLD: Duration = Duration::from_secs(30);

/// When each owner's backlog in one lane was first held back.
#[derive(Default)]
pub(super) struct BacklogHolds(HashMap<Owner, Instant>);

impl BacklogHolds {
    /// Forgets the owners without due jobs, so that their next backlog may be held again.
    pub fn keep_only(&mut self, with_due_jobs: &[Owner]) {
        self.0.retain(|owner, _| with_due_jobs.contains(owner));
    }

    /// Whether the jobs of an owner whose turns are being indexed should wait.
    pub fn should_wait(&mut self, owner: &Owner, now: Instant) -> bool {
        now < *self.0.entry(owner.clone()).or_insert(now) + MAX_HOLD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_is_held_for_a_while_and_the_next_one_anew() {
        let [busy, other] =
            ["busy", "other"].map(|user| Owner::new("local".parse().unwrap(), user.parse().unwrap()));
        let mut holds = BacklogHolds::default();
        let start = Instant::now();
        assert!(holds.should_wait(&busy, start) && holds.should_wait(&busy, start + MAX_HOLD / 2));

        let later = start + MAX_HOLD;
        holds.keep_only(&[busy.clone(), other.clone()]);
        assert_eq!([&busy, &other].map(|owner| holds.should_wait(owner, later)), [false, true]);

        holds.keep_only(&[other]);
        assert!(holds.should_wait(&busy, later));
    }
}
