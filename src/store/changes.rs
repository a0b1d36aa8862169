//! Each owner's log of changes, and the consistent view in which an index reads it.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use sqlx::{Any, Row, Transaction, any::AnyRow};

use super::{
    Heading, ItemKey, ListedItem, NodeVectors, Store,
    items::LISTED,
    nodes,
    pipeline::{Pipeline, Statement},
    sql::{Columns, among, composed, int, placeholders},
    turns,
};
use crate::{
    error::Result,
    model::{Node, Owner, Owners, TenantId, Turn, UserId},
};

/// An index further behind than this is rebuilt.
const KEPT_CHANGES: i64 = 200_000;
const PRUNE_EVERY: i64 = 10_000;
const KEYS_PER_QUERY: usize = 500;
const HEADINGS: &str =
    "SELECT item_key, node, parent, level, span_start, span_end, title, summary FROM summary_nodes";

/// The nonce tells this history from that of a restored or replaced database.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Revision {
    number: i64,
    nonce: i64,
}

/// Where each of some owners stands in their log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Revisions(BTreeMap<UserId, Revision>);

/// Sums that change with the standing, and are much cheaper to ask for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RevisionChecksum([i64; 2]);

/// Keeps a sum of nonces from overflowing.
const MODULUS: i64 = 1_000_000_007;
/// Each owner `o` with their newest change `c`.
const NEWEST: &str = "owners o CROSS JOIN changes c WHERE c.owner = o.owner AND c.revision = o.revision";

impl Revisions {
    pub fn checksum(&self) -> RevisionChecksum {
        let add = |[numbers, nonces]: [i64; 2], one: &Revision| {
            [numbers + one.number, nonces + one.nonce % MODULUS]
        };
        RevisionChecksum(self.0.values().fold([0, 0], add))
    }

    /// The owner's revision; 0 for one who had not written.
    pub fn of(&self, owner: &Owner) -> i64 {
        self.0.get(owner.user()).map_or(0, |revision| revision.number)
    }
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

impl Store {
    /// `None` if none of them has ever written.
    pub async fn checksum(&self, owners: &Owners) -> Result<Option<RevisionChecksum>> {
        let (among, whose) = among(owners);
        let query = composed(format!(
            "SELECT CAST(COALESCE(SUM(c.revision), 0) AS BIGINT), \
             CAST(COALESCE(SUM(c.nonce % {MODULUS}), 0) AS BIGINT) FROM {NEWEST} AND {among}"
        ));
        let row = query.bind(whose).fetch_one(&self.pool).await?;
        Ok(Some(RevisionChecksum([row.try_get(0)?, row.try_get(1)?])).filter(|checksum| checksum.0[0] > 0))
    }

    /// The tenants that have several users and at least `min_turns` turns; of all tenants, or just the one.
    pub async fn large_tenants(&self, only: Option<&TenantId>, min_turns: usize) -> Result<Vec<TenantId>> {
        let query = composed(format!(
            "SELECT t.tenant FROM (SELECT tenant FROM owners WHERE tenant {} $1 GROUP BY tenant HAVING COUNT(*) > 1) t \
             WHERE $2 <= (SELECT SUM(i.turn_count) FROM owners o JOIN summary_items i ON i.owner = o.owner \
             WHERE o.tenant = t.tenant)",
            if only.is_some() { "=" } else { "<>" }
        ));
        let rows =
            query.bind(only.map_or("", TenantId::as_str)).bind(int(min_turns)).fetch_all(&self.pool).await?;
        rows.iter().map(|row| row.word("tenant")).collect()
    }

    pub async fn snapshot(&self, owners: &Owners) -> Result<Option<Snapshot>> {
        let begin =
            if self.writer.is_sqlite() { "BEGIN" } else { "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" };
        let mut transaction = self.pool.begin_with(begin).await?;
        let (among, whose) = among(owners);
        let query = composed(format!("SELECT o.user_id, c.revision, c.nonce FROM {NEWEST} AND {among}"));
        let read = |row: &AnyRow| {
            Ok((row.word("user_id")?, Revision { number: row.try_get(1)?, nonce: row.try_get(2)? }))
        };
        let rows = query.bind(whose).fetch_all(&mut *transaction).await?;
        let revisions = Revisions(rows.iter().map(read).collect::<Result<_>>()?);
        let (owners, embedding_model) = (owners.clone(), self.embedding_model.clone());
        Ok((!rows.is_empty()).then_some(Snapshot { revisions, owners, embedding_model, transaction }))
    }
}

/// Some owners' data as of one moment.
pub struct Snapshot {
    pub revisions: Revisions,
    pub owners: Owners,
    pub embedding_model: Option<Arc<str>>,
    pub(super) transaction: Transaction<'static, Any>,
}

#[derive(Debug)]
pub struct ChangedItem {
    pub key: ItemKey,
    /// `None` if it was deleted.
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

impl Snapshot {
    /// Those of `keys` that still exist.
    pub async fn searchable_items(&mut self, keys: &[ItemKey]) -> Result<Vec<SearchableItem>> {
        let mut items = BTreeMap::new();
        for keys in keys.chunks(KEYS_PER_QUERY) {
            let mut rows = async |select: &str| {
                let query = composed(format!("{select} item_key IN {}", placeholders(1, 1, keys.len())));
                keys.iter()
                    .fold(query, |query, key| query.bind(key.0))
                    .fetch_all(&mut *self.transaction)
                    .await
            };
            let with_user =
                format!("SELECT l.*, o.user_id FROM ({LISTED}) l JOIN owners o ON o.owner = l.owner WHERE");
            for row in rows(&with_user).await? {
                let (user, listed) = (row.word("user_id")?, ListedItem::from_row(&row)?);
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

    pub fn writers_since(&self, earlier: &Revisions) -> Vec<Owner> {
        let moved = self.revisions.0.iter().filter(|(user, now)| earlier.0.get(user) != Some(now));
        moved.map(|(user, _)| Owner::new(self.owners.tenant().clone(), user.clone())).collect()
    }

    /// With `revision` 0: every item, since the log may have been pruned.
    pub async fn changed_since(&mut self, owner: &Owner, revision: i64) -> Result<Vec<ChangedItem>> {
        if revision == 0 {
            let query =
                composed(format!("{LISTED} WHERE i.owner = $1 ORDER BY i.item_key")).bind(owner.key());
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
        let query = composed(format!(
            "{LISTED} WHERE i.item_key IN (SELECT item_key FROM changes WHERE owner = $1 AND revision > $2)"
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
        let query = composed(format!("{HEADINGS} WHERE item_key IN ({items})"));
        let mut trees: BTreeMap<_, Vec<_>> = BTreeMap::new();
        let mut rows = query.bind(owner.key()).bind(revision).fetch(&mut *self.transaction);
        while let Some(row) = rows.try_next().await? {
            trees.entry(ItemKey(row.try_get("item_key")?)).or_default().push(Heading::from_row(&row)?);
        }
        Ok(trees)
    }
}
