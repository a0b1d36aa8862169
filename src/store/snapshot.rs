//! Snapshots: the consistent view in which an index or a cache reads the database.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use futures_util::TryStreamExt;
use sqlx::{Any, Row, Transaction, any::AnyRow};

use super::{
    Heading, ItemKey, ListedItem, NodeVectors, Store, abridged,
    changes::{NEWEST_CHANGES, Revision, Revisions},
    items::SELECT_LISTED,
    nodes,
    sql::{Columns, dynamic_query, owners_condition, placeholders},
};
use crate::{
    error::Result,
    model::{Node, Owner, Owners, Turn, UserId},
};

const KEYS_PER_QUERY: usize = 500;
const HEADINGS: &str =
    "SELECT item_key, node, parent, level, span_start, span_end, title, summary FROM summary_nodes";

/// A read transaction: some owners' data as of one moment.
pub struct Snapshot {
    pub revisions: Revisions,
    pub owners: Owners,
    pub embedding_model: Option<Arc<str>>,
    pub(super) transaction: Transaction<'static, Any>,
}

/// An item that has changed since some revision.
#[derive(Debug)]
pub struct ChangedItem {
    pub key: ItemKey,
    /// The item's current state; `None` if it was deleted.
    pub now: Option<ListedItem>,
    /// The first turn that is new; 0 also voids those indexed before.
    pub turns_from: Option<usize>,
}

/// An item with all that a search keeps of it in memory.
pub struct SearchableItem {
    pub user: UserId,
    pub listed: ListedItem,
    pub headings: Vec<Heading>,
    pub vectors: Vec<NodeVectors>,
}

impl Store {
    /// Begins a snapshot; `None` if none of the owners has ever written.
    pub async fn snapshot(&self, owners: &Owners) -> Result<Option<Snapshot>> {
        let begin =
            if self.writer.is_sqlite() { "BEGIN" } else { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" };
        let mut transaction = self.pool.begin_with(begin).await?;
        let (condition, owners_key) = owners_condition(owners);
        let query = dynamic_query(format!(
            "SELECT o.user_id, c.revision, c.nonce FROM {NEWEST_CHANGES} AND {condition}"
        ));
        let read = |row: &AnyRow| {
            Ok((row.word("user_id")?, Revision { number: row.try_get(1)?, nonce: row.try_get(2)? }))
        };
        let rows = query.bind(owners_key).fetch_all(&mut *transaction).await?;
        let revisions = Revisions(rows.iter().map(read).collect::<Result<_>>()?);
        let owners = owners.clone();
        let embedding_model = self.embedding_model.clone();
        Ok((!rows.is_empty()).then_some(Snapshot { revisions, owners, embedding_model, transaction }))
    }
}

impl Snapshot {
    /// The items of those `keys` that still exist.
    pub async fn searchable_items(&mut self, keys: &[ItemKey]) -> Result<Vec<SearchableItem>> {
        let mut items = BTreeMap::new();
        for keys in keys.chunks(KEYS_PER_QUERY) {
            let mut rows = async |select: &str| {
                let query = dynamic_query(format!("{select} item_key IN {}", placeholders(1, 1, keys.len())));
                keys.iter()
                    .fold(query, |query, key| query.bind(key.0))
                    .fetch_all(&mut *self.transaction)
                    .await
            };
            let with_user = format!(
                "SELECT l.*, o.user_id FROM ({SELECT_LISTED}) l JOIN owners o ON o.owner = l.owner WHERE"
            );
            for row in rows(&with_user).await? {
                let user = row.word("user_id")?;
                let listed = ListedItem::from_row(&row)?;
                items.insert(
                    listed.item.key.0,
                    SearchableItem { user, listed, headings: Vec::new(), vectors: Vec::new() },
                );
            }
            for row in rows(&format!("{HEADINGS} WHERE")).await? {
                if let Some(item) = items.get_mut(&row.try_get("item_key")?) {
                    item.headings.push(Heading::from_row(&row)?);
                }
            }
            let Some(model) = &self.embedding_model else { continue };
            for row in rows("SELECT * FROM node_vectors WHERE").await? {
                if row.try_get::<String, _>("model")? == **model
                    && let Some(item) = items.get_mut(&row.try_get("item_key")?)
                {
                    item.vectors.push(NodeVectors::from_row(&row)?);
                }
            }
        }
        items.values_mut().for_each(|item| item.vectors.sort_unstable_by_key(|vectors| vectors.node));
        Ok(items.into_values().collect())
    }

    /// Whether `earlier` is part of this database's history.
    pub async fn descends_from(&mut self, earlier: &Revisions) -> Result<bool> {
        for (user, then) in earlier.0.iter().filter(|(user, then)| self.revisions.0.get(user) != Some(then)) {
            let owner = Owner::new(self.owners.tenant().clone(), user.clone());
            let query = sqlx::query_scalar("SELECT nonce FROM changes WHERE owner = $1 AND revision = $2");
            let query = query.bind(owner.key()).bind(then.number);
            if query.fetch_optional(&mut *self.transaction).await? != Some(then.nonce) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The owners whose revision is not the one in `earlier`.
    pub fn writers_since(&self, earlier: &Revisions) -> Vec<Owner> {
        let moved = self.revisions.0.iter().filter(|(user, now)| earlier.0.get(user) != Some(now));
        moved.map(|(user, _)| Owner::new(self.owners.tenant().clone(), user.clone())).collect()
    }

    /// The owner's items that changed after `revision`. With 0 it gives every item, since the log may have
    /// been pruned.
    pub async fn changed_since(&mut self, owner: &Owner, revision: i64) -> Result<Vec<ChangedItem>> {
        if revision == 0 {
            let query = dynamic_query(format!("{SELECT_LISTED} WHERE i.owner = $1 ORDER BY i.item_key"))
                .bind(owner.key());
            let whole =
                |now: ListedItem| ChangedItem { key: now.item.key, now: Some(now), turns_from: Some(0) };
            let rows = query.fetch_all(&mut *self.transaction).await?;
            return rows.iter().map(|row| ListedItem::from_row(row).map(whole)).collect();
        }
        let log = sqlx::query_as(
            "SELECT item_key, MIN(turns_from) FROM changes WHERE owner = $1 AND revision > $2 GROUP BY item_key",
        );
        let log: Vec<(i64, Option<i64>)> =
            log.bind(owner.key()).bind(revision).fetch_all(&mut *self.transaction).await?;
        let query = dynamic_query(format!(
            "{SELECT_LISTED} WHERE i.item_key IN (SELECT item_key FROM changes WHERE owner = $1 AND revision > $2)"
        ));
        let mut items = BTreeMap::new();
        for row in query.bind(owner.key()).bind(revision).fetch_all(&mut *self.transaction).await? {
            let listed = ListedItem::from_row(&row)?;
            items.insert(listed.item.key.0, listed);
        }
        let changed = |(key, from): (i64, Option<i64>)| ChangedItem {
            key: ItemKey(key),
            now: items.remove(&key),
            turns_from: from.map(|from| from as usize),
        };
        Ok(log.into_iter().map(changed).collect())
    }

    /// The item's nodes that were written after `revision`.
    pub async fn nodes_since(&mut self, item: ItemKey, revision: i64) -> Result<Vec<Node>> {
        let query = sqlx::query("SELECT * FROM summary_nodes WHERE item_key = $1 AND revision > $2");
        let rows = query.bind(item.0).bind(revision).fetch_all(&mut *self.transaction).await?;
        rows.iter().map(nodes::from_row).collect()
    }

    /// The headings of every tree that was saved after `revision`.
    pub async fn trees_since(
        &mut self,
        owner: &Owner,
        revision: i64,
    ) -> Result<BTreeMap<ItemKey, Vec<Heading>>> {
        let items = if revision == 0 {
            "SELECT item_key FROM summary_items WHERE owner = $1 AND tree_version > $2"
        } else {
            "SELECT i.item_key FROM changes c CROSS JOIN summary_items i \
             WHERE c.owner = $1 AND c.revision > $2 AND i.item_key = c.item_key AND i.tree_version = c.revision"
        };
        let query = dynamic_query(format!("{HEADINGS} WHERE item_key IN ({items})"));
        let mut trees: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut rows = query.bind(owner.key()).bind(revision).fetch(&mut *self.transaction);
        while let Some(row) = rows.try_next().await? {
            trees.entry(ItemKey(row.try_get("item_key")?)).or_default().push(Heading::from_row(&row)?);
        }
        Ok(trees)
    }

    /// Calls `take` with the vectors of every item that got some, or a new tree, after `revision`.
    pub async fn vectors_since(
        &mut self,
        owner: &Owner,
        revision: i64,
        mut take: impl FnMut(ItemKey, &[NodeVectors]) + Send,
    ) -> Result<()> {
        let Some(model) = self.embedding_model.clone() else { return Ok(()) };
        let items = if revision == 0 {
            "SELECT item_key FROM summary_items WHERE owner = $1 AND vectors_version > $2"
        } else {
            "SELECT i.item_key FROM changes c CROSS JOIN summary_items i WHERE c.owner = $1 AND c.revision > $2 \
             AND i.item_key = c.item_key AND c.revision IN (i.vectors_version, i.tree_version)"
        };
        let query = dynamic_query(format!(
            "SELECT * FROM node_vectors WHERE item_key IN ({items}) AND model = $3 ORDER BY item_key, node"
        ));
        let mut rows = query.bind(owner.key()).bind(revision).bind(&*model).fetch(&mut *self.transaction);
        let mut item = None;
        let mut vectors = Vec::new();
        while let Some(row) = rows.try_next().await? {
            let key = ItemKey(row.try_get("item_key")?);
            if let Some(finished) = item.replace(key).filter(|last| *last != key) {
                take(finished, &std::mem::take(&mut vectors));
            }
            vectors.push(NodeVectors::from_row(&row)?);
        }
        item.into_iter().for_each(|last| take(last, &vectors));
        Ok(())
    }

    /// As [`Store::abridged_turns`].
    pub async fn abridged_turns(&mut self, item: ItemKey, range: Range<usize>) -> Result<Vec<Turn>> {
        abridged::read_page(&mut self.transaction, item, range).await
    }
}
