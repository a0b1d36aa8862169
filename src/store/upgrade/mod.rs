//! Format upgrades: bringing what older releases stored up to date, beyond what the SQL migrations can do.
//!
//! Nothing outside this folder knows an old format. No step changes a turn's text or an item's age.
//! Each step can be run twice, and each item is upgraded in one transaction, so an upgrade that is
//! killed goes on at the next start. A restore runs the same steps on an export.

mod format_1;
mod format_2;
mod format_3;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Aliases, Edit, Item, Precondition, Store, pipeline::Statement, sql::int};
use crate::{
    error::{Code, Result},
    model::{ItemId, Owner, Turn},
    repository::Repository,
    text::Redactor,
};

/// The format that this release writes.
const FORMAT: u32 = 4;
/// `upgrades.next_item` once all are done.
const FINISHED: i64 = i64::MAX;
/// How many items are upgraded concurrently. On SQLite they share a transaction and its fsync.
const ITEMS_AT_ONCE: usize = 8;

impl Store {
    /// Upgrades every item, unless that has been done for this format and these masking rules.
    pub async fn upgrade(&self, redactor: &Redactor, locate: fn(&str) -> Repository) -> Result<()> {
        if let Err(error) = format_1::clean_file(self).await {
            tracing::warn!(%error, "cannot rewrite the database, so deleted text may stay in it until the next start");
        }
        let name = format!("format {FORMAT}, masking rules {}", redactor.rules_version());
        let query = sqlx::query_scalar("SELECT next_item FROM upgrades WHERE name = $1").bind(&name);
        let mut next = query.fetch_optional(&self.pool).await?.unwrap_or(0);
        while next != FINISHED {
            let items = self.items_from(None, next).await?;
            if next == 0 && !items.is_empty() {
                tracing::info!("upgrading the stored data; this reads every turn once");
            }
            next = items.last().map_or(FINISHED, |(_, last)| last.key.0 + 1);
            let upgrades = stream::iter(items)
                .map(|(owner, item)| self.upgrade_item(owner, item, redactor.clone(), locate));
            upgrades.buffer_unordered(ITEMS_AT_ONCE).try_collect::<()>().await?;
            let upsert = sqlx::query(
                "INSERT INTO upgrades (name, next_item) VALUES ($1, $2) \
                 ON CONFLICT (name) DO UPDATE SET next_item = excluded.next_item",
            );
            self.execute_write(upsert.bind(name.clone()).bind(next)).await?;
        }
        Ok(())
    }

    async fn upgrade_item(
        &self,
        owner: Owner,
        item: Item,
        redactor: Redactor,
        locate: fn(&str) -> Repository,
    ) -> Result<()> {
        let edit =
            self.edit(&owner, (&item.namespace, &item.id), Precondition::Item(item.key), move |edit| {
                Box::pin(async move {
                    edit.is_write = false;
                    refresh_fingerprints(edit, &redactor).await?;
                    upgrade_state(edit, locate).await?;
                    format_3::index_repository(edit);
                    Ok(())
                })
            });
        // Another process may have deleted it meanwhile.
        edit.await.or_else(|error| if error.code == Code::Conflict { Ok(()) } else { Err(error) })
    }
}

/// Upgrades all of an item but its turns. `locate` gives a folder's repository.
pub async fn upgrade_state(edit: &mut Edit<'_>, locate: fn(&str) -> Repository) -> Result<()> {
    format_1::upgrade_run(edit).await?;
    format_3::upgrade_metadata(edit, locate);
    Ok(())
}

/// Gives a turn what later formats store beside its text, and says whether it lacked any.
pub fn upgrade_parts(turn: &mut Turn) -> bool {
    format_1::mark_rollback(turn)
}

/// The fingerprint that a stored turn would get if its message were sent today; `None` if that is
/// the one it got.
pub fn new_fingerprint(stored: &Turn, redactor: &Redactor) -> Option<i64> {
    let today = format_2::reparse(stored).unwrap_or_else(|| stored.clone()).redacted(redactor);
    (today != *stored).then(|| today.fingerprint())
}

/// Whether the item's turns are stored under their own fingerprints. A memory and a run get [`Aliases`] instead.
pub fn has_plain_fingerprints(id: &ItemId) -> bool {
    id.session().item() == *id
}

/// Lets a history that is sent again match turns which were masked or read otherwise when they were stored.
pub(super) async fn refresh_fingerprints(edit: &mut Edit<'_>, redactor: &Redactor) -> Result<()> {
    let mut aliases = Aliases::default();
    for range in edit.turn_batches(0..edit.item.turn_count).await? {
        for (position, stored) in range.clone().zip(edit.turns(range).await?) {
            match new_fingerprint(&stored, redactor) {
                Some(today) if has_plain_fingerprints(&edit.item.id) => {
                    set_fingerprint(edit, position, today).await?
                }
                Some(today) => aliases.add(today, stored.fingerprint()),
                None => {}
            }
            let mut turn = stored.clone();
            if upgrade_parts(&mut turn) {
                edit.rewrite_turn(position, &stored, &turn).await?;
            }
        }
    }
    edit.add_aliases(aliases).await
}

async fn set_fingerprint(edit: &mut Edit<'_>, position: usize, fingerprint: i64) -> Result<()> {
    let update = Statement::new("UPDATE turns SET fingerprint = $3 WHERE item_key = $1 AND position = $2");
    edit.pipeline.add(update.bind(edit.item.key.0).bind(int(position)).bind(fingerprint));
    edit.pipeline.flush().await.map(drop)
}
