//! Tombstones: what stays of a deleted or expired session, so that nothing brings it back by itself.

use sqlx::{AnyConnection, Row};

use super::{
    Edit, Metadata, Store,
    pipeline::Statement,
    sql::{Columns, from_json},
};
use crate::{
    align::TurnKey,
    error::Result,
    model::{ORIGIN, Owner, SessionId},
};

async fn erased_turns(connection: &mut AnyConnection, owner: &Owner, session: &str) -> Result<Vec<TurnKey>> {
    let query = sqlx::query("SELECT turn_keys FROM deleted_sessions WHERE owner = $1 AND session_id = $2");
    let Some(row) = query.bind(owner.key()).bind(session).fetch_optional(connection).await? else {
        return Ok(Vec::new());
    };
    row.try_get::<Option<&str>, _>(0)?.map_or(Ok(Vec::new()), from_json)
}

impl Store {
    /// The keys that were kept of the session's deleted or expired turns.
    pub async fn erased_turns(&self, owner: &Owner, session: &SessionId) -> Result<Vec<TurnKey>> {
        erased_turns(&mut *self.pool.acquire().await?, owner, session.as_str()).await
    }
}

impl Edit<'_> {
    /// Whether `session` was deleted, and no import has brought its log back since.
    pub async fn is_log_blocked(&mut self, session: &SessionId) -> Result<bool> {
        let query = sqlx::query(
            "SELECT i.metadata FROM deleted_sessions d \
             LEFT JOIN summary_items i ON i.owner = d.owner AND i.item_id = d.session_id \
             WHERE d.owner = $1 AND d.session_id = $2 AND d.blocks_logs = 1",
        );
        let query = query.bind(self.owner.key()).bind(session.as_str());
        let Some(row) = query.fetch_optional(self.pipeline.connection().await?).await? else {
            return Ok(false);
        };
        Ok(!row.json::<Metadata>("metadata")?.is_some_and(|metadata| metadata.contains_key(ORIGIN)))
    }

    /// The keys that were kept of this session's deleted or expired turns.
    pub(super) async fn erased_turns(&mut self) -> Result<Vec<TurnKey>> {
        erased_turns(self.pipeline.connection().await?, &self.owner, self.item.id.as_str()).await
    }

    /// Drops the keys of the erased turns, for a writer that brings them back on purpose.
    pub fn forget_erased_turns(&mut self) {
        let update = Statement::new(
            "UPDATE deleted_sessions SET turn_keys = NULL WHERE owner = $1 AND session_id = $2",
        );
        self.pipeline.add(update.bind(self.owner.key()).bind(self.item.id.as_str()));
    }
}
