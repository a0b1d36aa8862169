//! Reading an item whole for an export, and the writes that only an import needs.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use sqlx::{Row, any::AnyRow};

use super::{
    Edit, Item, ItemKey, JobKind, Snapshot, Store,
    sql::{Columns, int},
    turns,
};
use crate::{
    error::Result,
    model::{Owner, PackedTurn},
};

/// A row of the `checkpoints` table, with its payload unparsed.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    pub kind: String,
    pub digest: String,
    pub payload: String,
}

impl Store {
    /// The keys of the owner's items, oldest first.
    pub async fn item_keys(&self, owner: &Owner) -> Result<Vec<ItemKey>> {
        let query =
            sqlx::query_scalar("SELECT item_key FROM summary_items WHERE owner = $1 ORDER BY item_key");
        Ok(query.bind(owner.key()).fetch_all(&self.pool).await?.into_iter().map(ItemKey).collect())
    }
}

impl Snapshot {
    pub async fn item(&mut self, key: ItemKey) -> Result<Option<Item>> {
        let query = sqlx::query("SELECT * FROM summary_items WHERE item_key = $1");
        query
            .bind(key.0)
            .fetch_optional(&mut *self.transaction)
            .await?
            .as_ref()
            .map(Item::from_row)
            .transpose()
    }

    /// As many of the turns in `range` as fit `bytes`, and at least one, each with its fingerprint.
    pub async fn stored_turns(
        &mut self,
        item: ItemKey,
        range: Range<usize>,
        bytes: usize,
    ) -> Result<Vec<(PackedTurn, i64)>> {
        let query = sqlx::query(
            "SELECT t.* FROM turns t JOIN (SELECT position, SUM(octet_length(text)) OVER (ORDER BY position) AS so_far \
             FROM turns WHERE item_key = $1 AND position >= $2 AND position < $3) s ON s.position = t.position \
             WHERE t.item_key = $1 AND (s.so_far <= $4 OR s.position = $2) ORDER BY t.position",
        );
        let query = query.bind(item.0).bind(int(range.start)).bind(int(range.end)).bind(int(bytes));
        let read = |row: &AnyRow| Ok((turns::from_row(row)?, row.try_get("fingerprint")?));
        query.fetch_all(&mut *self.transaction).await?.iter().map(read).collect()
    }

    /// The item's checkpoints, except fold states and reminders: those may hold a secret without the context
    /// by which masking would recognize it.
    pub async fn checkpoints(&mut self, item: ItemKey) -> Result<Vec<Checkpoint>> {
        let query = sqlx::query_as(
            "SELECT kind, digest, payload FROM checkpoints WHERE item_key = $1 AND kind NOT IN ('fold_state', 'reminder') ORDER BY kind, digest",
        );
        let rows = query.bind(item.0).fetch_all(&mut *self.transaction).await?;
        Ok(rows.into_iter().map(|(kind, digest, payload)| Checkpoint { kind, digest, payload }).collect())
    }

    pub async fn job_kinds(&mut self, item: ItemKey) -> Result<Vec<JobKind>> {
        let query = sqlx::query("SELECT kind FROM jobs WHERE item_key = $1");
        query
            .bind(item.0)
            .fetch_all(&mut *self.transaction)
            .await?
            .iter()
            .map(|row| row.word("kind"))
            .collect()
    }
}

impl Edit<'_> {
    pub async fn remove_tree(&mut self) -> Result<()> {
        let delete = sqlx::query("DELETE FROM summary_nodes WHERE item_key = $1");
        delete.bind(self.item.key.0).execute(self.pipeline.connection().await?).await?;
        Ok(())
    }
}
