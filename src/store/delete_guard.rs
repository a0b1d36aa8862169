//! Delete guards, which let a delete win over work that is under way.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use super::{Store, pipeline::Statement};
use crate::{
    error::Result,
    model::{Owner, SessionId},
};

/// How many delete guards each session has in this process.
#[derive(Clone, Default)]
pub(super) struct GuardCounts(Arc<Mutex<HashMap<(Owner, SessionId), usize>>>);

impl GuardCounts {
    pub fn contains(&self, owner: &Owner, session: &SessionId) -> bool {
        self.0.lock().expect("no panic under this lock").contains_key(&(owner.clone(), session.clone()))
    }
}

/// A guard against undoing a delete. Slow work takes one before it begins, if it will store something in a
/// session, which need not exist yet. An edit under it fails if the session, its parent or its user has been
/// deleted since.
#[derive(Clone)]
pub struct DeleteGuard(Arc<GuardState>);

struct GuardState {
    /// The owner's count of deletes when the work began.
    deletions: i64,
    session: (Owner, SessionId),
    parent: Option<SessionId>,
    guard_counts: GuardCounts,
}

impl Drop for GuardState {
    fn drop(&mut self) {
        let mut guard_counts = self.guard_counts.0.lock().expect("no panic under this lock");
        match guard_counts.get_mut(&self.session) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(guard_counts.remove(&self.session)),
        }
    }
}

impl DeleteGuard {
    /// A query whose one row counts the deletes that have come since the guard was taken.
    pub(super) fn check(&self) -> Statement {
        let GuardState { deletions, session: (owner, session), parent, .. } = &*self.0;
        let query = Statement::new(
            "SELECT (SELECT COUNT(*) FROM deleted_sessions WHERE owner = $1 AND session_id IN ($2, $3) AND deletions > $4) \
             + (SELECT COUNT(*) FROM owners WHERE owner = $1 AND user_deletion > $4)",
        );
        query
            .bind(owner.key())
            .bind(session.as_str())
            .bind(parent.as_ref().unwrap_or(session).as_str())
            .bind(*deletions)
    }
}

impl Store {
    /// Takes a guard for `session`. `parent` is the session that this one is a subagent of.
    pub async fn delete_guard(
        &self,
        owner: &Owner,
        session: &SessionId,
        parent: Option<SessionId>,
    ) -> Result<DeleteGuard> {
        let query = sqlx::query_scalar("SELECT deletions FROM owners WHERE owner = $1").bind(owner.key());
        let deletions = query.fetch_optional(&self.pool).await?.unwrap_or(0);
        let session = (owner.clone(), session.clone());
        let guard_counts = self.guard_counts.clone();
        *guard_counts.0.lock().expect("no panic under this lock").entry(session.clone()).or_default() += 1;
        Ok(DeleteGuard(Arc::new(GuardState { deletions, session, parent, guard_counts })))
    }

    /// Whether a session of this id is stored, or once was.
    pub async fn knows_session(&self, owner: &Owner, session: &SessionId) -> Result<bool> {
        let query = sqlx::query(
            "SELECT 1 FROM summary_items WHERE owner = $1 AND item_id = $2 \
             UNION ALL SELECT 1 FROM deleted_sessions WHERE owner = $1 AND session_id = $2",
        );
        Ok(query.bind(owner.key()).bind(session.as_str()).fetch_optional(&self.pool).await?.is_some())
    }
}
