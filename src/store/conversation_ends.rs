//! How each conversation without an id ends, so that a request can find the one that it extends.

use sqlx::Row;

use super::{
    Edit, Store,
    pipeline::Statement,
    sql::{Columns, dynamic_query, placeholders},
};
use crate::{
    error::Result,
    model::{Digest, Owner, SessionId},
};

/// The most conversations that a lookup returns: enough to find one that no other request is extending.
const MAX_FOUND: usize = 256;

/// The digests by which a conversation without an id is found.
#[derive(Clone, Debug)]
pub struct ConversationEnd {
    /// A digest of each history that continues the conversation.
    pub histories: Vec<Digest>,
    /// A digest of the system prompt.
    pub system: Digest,
}

/// A stored conversation that ends with a history that was asked for.
pub struct StoredEnd {
    pub session: SessionId,
    pub history: Digest,
    pub has_same_system: bool,
}

impl Store {
    /// The conversations that end with any of `end`'s histories. Those with the same system prompt come
    /// first, and among them the newest.
    pub async fn conversations_ending(&self, owner: &Owner, end: &ConversationEnd) -> Result<Vec<StoredEnd>> {
        let query = dynamic_query(format!(
            "SELECT i.session_id, e.history, e.system FROM conversation_ends e CROSS JOIN summary_items i \
             WHERE i.item_key = e.item_key AND i.owner = $1 AND e.history IN {} \
             ORDER BY CASE WHEN e.system = $2 THEN 0 ELSE 1 END, e.item_key DESC LIMIT {MAX_FOUND}",
            placeholders(3, 1, end.histories.len())
        ));
        let query = query.bind(owner.key()).bind(end.system.hex());
        let query = end.histories.iter().fold(query, |query, history| query.bind(history.hex()));
        let mut found = Vec::new();
        for row in query.fetch_all(&self.pool).await? {
            found.push(StoredEnd {
                session: row.word("session_id")?,
                history: Digest::from_hex(row.try_get("history")?).unwrap_or_default(),
                has_same_system: row.try_get::<&str, _>("system")? == end.system.hex(),
            });
        }
        Ok(found)
    }
}

impl Edit<'_> {
    pub async fn conversation_ends_with(&mut self, history: Digest) -> Result<bool> {
        let query = sqlx::query("SELECT 1 FROM conversation_ends WHERE item_key = $1 AND history = $2");
        let query = query.bind(self.item.key.0).bind(history.hex());
        Ok(query.fetch_optional(self.pipeline.connection().await?).await?.is_some())
    }

    pub fn set_conversation_end(&mut self, end: &ConversationEnd) {
        self.pipeline
            .add(Statement::new("DELETE FROM conversation_ends WHERE item_key = $1").bind(self.item.key.0));
        for history in &end.histories {
            let insert = Statement::new(
                "INSERT INTO conversation_ends (item_key, history, system) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            );
            self.pipeline.add(insert.bind(self.item.key.0).bind(history.hex()).bind(end.system.hex()));
        }
    }
}
