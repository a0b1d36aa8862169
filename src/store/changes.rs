//! Revisions and each owner's change log, from which indexes and caches catch up.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sqlx::Row;

use super::{
    ItemKey, Store,
    pipeline::{Pipeline, Statement},
    sql::{Columns, dynamic_query, int, owners_condition},
};
use crate::{
    error::Result,
    model::{Owner, Owners, TenantId, UserId},
};

/// How many changes the log keeps. An index that is further behind is rebuilt.
const KEPT_CHANGES: i64 = 200_000;
const PRUNE_EVERY: i64 = 10_000;

/// A position in an owner's change log. The nonce tells this history from that of a restored or replaced
/// database.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Revision {
    pub number: i64,
    pub nonce: i64,
}

/// The latest revision of each of some owners in one tenant.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Revisions(pub(super) BTreeMap<UserId, Revision>);

/// Sums over [`Revisions`]. They change when the revisions do, and are much cheaper to query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RevisionChecksum {
    numbers: i64,
    nonces: i64,
}

/// Keeps a sum of nonces from overflowing.
const MODULUS: i64 = 1_000_000_007;
/// SQL that joins each owner `o` with their newest change `c`.
pub(super) const NEWEST_CHANGES: &str =
    "owners o CROSS JOIN changes c WHERE c.owner = o.owner AND c.revision = o.revision";

impl Revisions {
    pub fn checksum(&self) -> RevisionChecksum {
        RevisionChecksum {
            numbers: self.0.values().map(|revision| revision.number).sum(),
            nonces: self.0.values().map(|revision| revision.nonce % MODULUS).sum(),
        }
    }

    /// The owner's revision; 0 for one who had not written.
    pub fn of(&self, owner: &Owner) -> i64 {
        self.0.get(owner.user()).map_or(0, |revision| revision.number)
    }
}

/// Increments the owner's revision, and returns it as its one row. It also locks the owner's row, so that
/// revisions commit in order.
pub(super) fn raise_revision(owner: &Owner) -> Statement {
    let upsert = Statement::new(
        "INSERT INTO owners (owner, tenant, user_id, revision) VALUES ($1, $2, $3, 1) \
         ON CONFLICT (owner) DO UPDATE SET revision = owners.revision + 1 RETURNING revision",
    );
    upsert.bind(owner.key()).bind(owner.tenant().as_str()).bind(owner.user().as_str())
}

/// Gives back a revision under which nothing that an index reads has changed.
pub(super) fn undo_revision(owner: &Owner) -> Statement {
    Statement::new("UPDATE owners SET revision = revision - 1 WHERE owner = $1").bind(owner.key())
}

/// Logs a change to `item` under `revision`, and prunes the log from time to time.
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
    /// The checksum of the owners' current revisions; `None` if none of them has ever written.
    pub async fn checksum(&self, owners: &Owners) -> Result<Option<RevisionChecksum>> {
        let (condition, owners_key) = owners_condition(owners);
        let query = dynamic_query(format!(
            "SELECT CAST(COALESCE(SUM(c.revision), 0) AS BIGINT), \
             CAST(COALESCE(SUM(c.nonce % {MODULUS}), 0) AS BIGINT) FROM {NEWEST_CHANGES} AND {condition}"
        ));
        let row = query.bind(owners_key).fetch_one(&self.pool).await?;
        let checksum = RevisionChecksum { numbers: row.try_get(0)?, nonces: row.try_get(1)? };
        Ok((checksum.numbers > 0).then_some(checksum))
    }

    /// The tenants that have several users and at least `min_turns` turns; of all tenants, or just the one.
    pub async fn large_tenants(&self, only: Option<&TenantId>, min_turns: usize) -> Result<Vec<TenantId>> {
        let query = dynamic_query(format!(
            "SELECT t.tenant FROM (SELECT tenant FROM owners WHERE tenant {} $1 GROUP BY tenant HAVING COUNT(*) > 1) t \
             WHERE $2 <= (SELECT SUM(i.turn_count) FROM owners o JOIN summary_items i ON i.owner = o.owner \
             WHERE o.tenant = t.tenant)",
            if only.is_some() { "=" } else { "<>" }
        ));
        let rows =
            query.bind(only.map_or("", TenantId::as_str)).bind(int(min_turns)).fetch_all(&self.pool).await?;
        rows.iter().map(|row| row.word("tenant")).collect()
    }
}
