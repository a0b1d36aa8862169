//! Each owner's log of changes, and the consistent view in which an index reads it.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use sqlx::{Any, AnyConnection, Row, Transaction};

use super::{
    Heading, ItemKey, Listed, Store,
    items::LISTED,
    nodes,
    pipeline::{Pipeline, Statement},
    sql::{composed, int},
    turns,
};
use crate::{
    error::Result,
    model::{Node, Owner, Turn},
};

/// An index further behind than this is rebuilt.
const KEPT_CHANGES: i64 = 200_000;
const PRUNE_EVERY: i64 = 10_000;

/// The nonce tells this history from that of a restored or replaced database.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    #[serde(rename = "revision")]
    pub number: i64,
    pub nonce: i64,
}

/// Its one row is the new revision. It also locks the owner's row, so that revisions commit in order.
pub(super) fn raise(owner: &Owner) -> Statement {
    let upsert = Statement::new(
        "INSERT INTO owners (owner, tenant, user_id, revision) VALUES ($1, $2, $3, 1) \
         ON CONFLICT (owner) DO UPDATE SET revision = owners.revision + 1 RETURNING revision",
    );
    upsert.bind(owner.key()).bind(owner.tenant().as_str()).bind(owner.user().as_str())
}

/// Gives back a revision under which nothing that an index reads has changed.
pub(super) fn lower(owner: &Owner) -> Statement {
    Statement::new("UPDATE owners SET revision = revision - 1 WHERE owner = $1").bind(owner.key())
}

pub(super) fn record(
    pipeline: &mut Pipeline,
    owner: &Owner,
    revision: i64,
    item: ItemKey,
    turns_from: Option<usize>,
) {
    let insert = Statement::new(
        "INSERT INTO changes (owner, revision, nonce, item_key, turns_from) VALUES ($1, $2, $3, $4, $5)",
    );
    pipeline.add(
        insert
            .bind(owner.key())
            .bind(revision)
            .bind(fastrand::i64(..))
            .bind(item.0)
            .bind(turns_from.map(int)),
    );
    if revision % PRUNE_EVERY == 0 {
        let prune = Statement::new("DELETE FROM changes WHERE owner = $1 AND revision <= $2");
        pipeline.add(prune.bind(owner.key()).bind(revision - KEPT_CHANGES));
    }
}

async fn newest(connection: &mut AnyConnection, owner: &Owner) -> Result<Option<Revision>> {
    let query =
        sqlx::query_as("SELECT revision, nonce FROM changes WHERE owner = $1 ORDER BY revision DESC LIMIT 1");
    let row = query.bind(owner.key()).fetch_optional(connection).await?;
    Ok(row.map(|(number, nonce)| Revision { number, nonce }))
}

impl Store {
    /// `None` for an owner who has never written.
    pub async fn revision(&self, owner: &Owner) -> Result<Option<Revision>> {
        newest(&mut *self.pool.acquire().await?, owner).await
    }

    pub async fn snapshot(&self, owner: &Owner) -> Result<Option<Snapshot>> {
        let begin =
            if self.writer.is_sqlite() { "BEGIN" } else { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" };
        let mut transaction = self.pool.begin_with(begin).await?;
        let revision = newest(&mut transaction, owner).await?;
        let (owner, embedding_model) = (owner.clone(), self.embedding_model.clone());
        Ok(revision.map(|revision| Snapshot { revision, owner, embedding_model, transaction }))
    }
}

/// One owner's data as of one revision.
pub struct Snapshot {
    pub revision: Revision,
    pub(super) owner: Owner,
    pub(super) embedding_model: Option<Arc<str>>,
    pub(super) transaction: Transaction<'static, Any>,
}

#[derive(Debug)]
pub struct ChangedItem {
    pub key: ItemKey,
    /// `None` if it was deleted.
    pub now: Option<Listed>,
    /// The first turn that is new; 0 also voids those indexed before.
    pub turns_from: Option<usize>,
}

impl Snapshot {
    /// Whether `revision` is part of this database's history.
    pub async fn descends_from(&mut self, revision: Revision) -> Result<bool> {
        let query = sqlx::query_scalar("SELECT nonce FROM changes WHERE owner = $1 AND revision = $2");
        let query = query.bind(self.owner.key()).bind(revision.number);
        Ok(query.fetch_optional(&mut *self.transaction).await? == Some(revision.nonce))
    }

    pub async fn all_items(&mut self) -> Result<Vec<Listed>> {
        let query =
            composed(format!("{LISTED} WHERE i.owner = $1 ORDER BY i.item_key")).bind(self.owner.key());
        query.fetch_all(&mut *self.transaction).await?.iter().map(Listed::from_row).collect()
    }

    pub async fn changed_since(&mut self, revision: Revision) -> Result<Vec<ChangedItem>> {
        let log = sqlx::query_as(
            "SELECT item_key, MIN(turns_from) FROM changes WHERE owner = $1 AND revision > $2 GROUP BY item_key",
        );
        let log: Vec<(i64, Option<i64>)> =
            log.bind(self.owner.key()).bind(revision.number).fetch_all(&mut *self.transaction).await?;
        let query = composed(format!(
            "{LISTED} WHERE i.item_key IN (SELECT item_key FROM changes WHERE owner = $1 AND revision > $2)"
        ));
        let mut items = BTreeMap::new();
        for row in
            query.bind(self.owner.key()).bind(revision.number).fetch_all(&mut *self.transaction).await?
        {
            let listed = Listed::from_row(&row)?;
            items.insert(listed.item.key.0, listed);
        }
        let changed = |(key, from): (i64, Option<i64>)| ChangedItem {
            key: ItemKey(key),
            now: items.remove(&key),
            turns_from: from.map(|from| from as usize),
        };
        Ok(log.into_iter().map(changed).collect())
    }

    pub async fn turns(&mut self, item: ItemKey, range: Range<usize>) -> Result<Vec<Turn>> {
        turns::read(&mut self.transaction, item, range).await
    }

    /// The item's nodes that were written after `revision`.
    pub async fn nodes_since(&mut self, item: ItemKey, revision: i64) -> Result<Vec<Node>> {
        let query = sqlx::query("SELECT * FROM summary_nodes WHERE item_key = $1 AND revision > $2");
        let rows = query.bind(item.0).bind(revision).fetch_all(&mut *self.transaction).await?;
        rows.iter().map(nodes::from_row).collect()
    }

    /// The headings of every tree that was saved after `revision`.
    pub async fn trees_since(&mut self, revision: i64) -> Result<BTreeMap<ItemKey, Vec<Heading>>> {
        let items = if revision == 0 {
            "SELECT item_key FROM summary_items WHERE owner = $1 AND tree_version > $2"
        } else {
            "SELECT i.item_key FROM changes c CROSS JOIN summary_items i \
             WHERE c.owner = $1 AND c.revision > $2 AND i.item_key = c.item_key AND i.tree_version = c.revision"
        };
        let query = composed(format!(
            "SELECT item_key, node, parent, level, span_start, span_end, title, summary \
             FROM summary_nodes WHERE item_key IN ({items})"
        ));
        let mut trees: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut rows = query.bind(self.owner.key()).bind(revision).fetch(&mut *self.transaction);
        while let Some(row) = rows.try_next().await? {
            trees.entry(ItemKey(row.try_get("item_key")?)).or_default().push(Heading::from_row(&row)?);
        }
        Ok(trees)
    }
}
