//! Deleting sessions, users and replaced turns, and what it takes for their text to leave the disk.

use std::collections::HashSet;

use sqlx::{Executor, Row, any::AnyRow};

use super::{
    Edit, Item, ItemKey, Store, Written, changes, items, no_such_item,
    pipeline::{Pipeline, Statement},
    sql::{Columns, int, to_json},
    watched,
    writer::Writer,
};
use crate::{
    align::TurnKey,
    error::{Error, Result},
    model::{ORIGIN, Owner, SessionId, Time},
};

/// A history that is sent again is known by this many of the deleted session's last turns.
const REMEMBERED_TURNS: usize = 8;

/// What to erase.
enum Target {
    /// A session with its subagents.
    Session(SessionId),
    /// Those items of the session that were last written before then.
    Expired(SessionId, Time),
    User,
}

/// One owner's removals in one transaction, which holds the owner's lock.
struct Erasure<'c> {
    pipeline: Pipeline<'c>,
    owner: Owner,
    removed: Vec<ItemKey>,
}

impl Erasure<'_> {
    /// Counts one more delete, so that the guards taken before it fail.
    async fn count_delete(&mut self) -> Result<i64> {
        let update = sqlx::query_scalar(
            "UPDATE owners SET deletions = deletions + 1 WHERE owner = $1 RETURNING deletions",
        );
        Ok(update.bind(self.owner.key()).fetch_one(self.pipeline.connection().await?).await?)
    }

    async fn delete_session(&mut self, session: SessionId) -> Result<()> {
        let deletion = self.count_delete().await?;
        let mut waiting = vec![session.clone()];
        let mut seen = HashSet::from([session]);
        while let Some(session) = waiting.pop() {
            // Even if nothing is stored yet: another replica or a watcher may be about to.
            let keys = self.keys_to_remember(&session, false).await?;
            self.leave_tombstone(&session, Some(deletion), keys);
            self.remove_items(&session, i64::MAX).await?;
            let query = sqlx::query(
                "SELECT session_id FROM summary_items WHERE owner = $1 AND parent_session_id = $2",
            );
            let query = query.bind(self.owner.key()).bind(session.as_str());
            for row in query.fetch_all(self.pipeline.connection().await?).await? {
                let subagent: SessionId = row.word("session_id")?;
                waiting.extend(seen.insert(subagent.clone()).then_some(subagent));
            }
        }
        Ok(())
    }

    /// Removes the session's items that were last written before `limit`, for retention.
    async fn expire(&mut self, session: SessionId, limit: Time) -> Result<()> {
        let query =
            sqlx::query("SELECT 1 FROM summary_items WHERE owner = $1 AND item_id = $2 AND written_at < $3");
        let query = query.bind(self.owner.key()).bind(session.as_str()).bind(limit.millis());
        if query.fetch_optional(self.pipeline.connection().await?).await?.is_some() {
            let keys = self.keys_to_remember(&session, true).await?;
            self.leave_tombstone(&session, None, keys);
            // A log that an import has brought back after a delete may go on too.
            let unblock = Statement::new(
                "UPDATE deleted_sessions SET blocks_logs = 0 WHERE owner = $1 AND session_id = $2 AND EXISTS \
                 (SELECT 1 FROM summary_items WHERE owner = $1 AND item_id = $2 AND metadata LIKE '%\"origin\":%')",
            );
            self.pipeline.add(unblock.bind(self.owner.key()).bind(session.as_str()));
        }
        self.remove_items(&session, limit.millis()).await
    }

    async fn delete_user(&mut self) -> Result<()> {
        self.count_delete().await?;
        for sql in [
            "UPDATE owners SET user_deletion = deletions WHERE owner = $1",
            "INSERT INTO deleted_sessions (owner, session_id) \
             SELECT DISTINCT owner, session_id FROM summary_items WHERE owner = $1 ON CONFLICT DO NOTHING",
            "UPDATE deleted_sessions SET deletions = 0, blocks_logs = 1, turn_keys = NULL WHERE owner = $1",
            "DELETE FROM llm_calls WHERE owner = $1",
        ] {
            self.pipeline.add(Statement::new(sql).bind(self.owner.key()));
        }
        self.remove(
            Statement::new("DELETE FROM summary_items WHERE owner = $1 RETURNING item_key")
                .bind(self.owner.key()),
        )
        .await
    }

    async fn remove_items(&mut self, session: &SessionId, written_before: i64) -> Result<()> {
        let delete = Statement::new(
            "DELETE FROM summary_items WHERE owner = $1 AND session_id = $2 AND written_at < $3 RETURNING item_key",
        );
        self.remove(delete.bind(self.owner.key()).bind(session.as_str()).bind(written_before)).await
    }

    async fn remove(&mut self, delete: Statement) -> Result<()> {
        self.pipeline.add(delete);
        for row in self.pipeline.flush().await? {
            self.removed.push(ItemKey(row.try_get(0)?));
        }
        Ok(())
    }

    /// The turn keys for the session's tombstone; `None` if the session has no item. A log whose session
    /// `has_expired` may go on, and is then read from its start, so all its turns must be known again.
    /// Otherwise the last few will do.
    async fn keys_to_remember(
        &mut self,
        session: &SessionId,
        has_expired: bool,
    ) -> Result<Option<Vec<TurnKey>>> {
        let query = sqlx::query(items::SELECT_BY_ID).bind(self.owner.key()).bind(session.as_str());
        let Some(row) = query.fetch_optional(self.pipeline.connection().await?).await? else {
            return Ok(None);
        };
        let mut edit = Edit::new(Item::from_row(&row)?, self.pipeline.reborrow(), self.owner.clone(), 0);
        let count = edit.item.turn_count;
        let has_log = edit.item.metadata.contains_key(ORIGIN);
        let last = count.saturating_sub(REMEMBERED_TURNS);
        let mut recent = edit.turn_keys(last..count).await?;
        edit.read_contents(last, &mut recent, |_| true).await?;
        let mut keys = edit.erased_turns().await?;
        if !has_expired {
            keys.extend(recent);
            let last = keys.drain(keys.len().saturating_sub(REMEMBERED_TURNS)..);
            return Ok(Some(last.map(TurnKey::without_user_text).collect()));
        } else if has_log {
            let mut older = edit.turn_keys(0..last).await?;
            // The proxy's turns have other fingerprints than the log's.
            edit.read_contents(0, &mut older, |key| key.time.is_none()).await?;
            return Ok(Some([keys, older, recent].concat()));
        }
        keys.extend(recent.into_iter().map(TurnKey::without_user_text));
        Ok(Some(keys))
    }

    /// Records that the session is gone. `deletion` is the owner's count of deletes; `None` for a session
    /// that has expired.
    fn leave_tombstone(&mut self, session: &SessionId, deletion: Option<i64>, keys: Option<Vec<TurnKey>>) {
        let upsert = Statement::new(
            "INSERT INTO deleted_sessions (owner, session_id, deletions, blocks_logs, turn_keys) \
             VALUES ($1, $2, $3, $4, $5) ON CONFLICT (owner, session_id) DO UPDATE SET \
             deletions = CASE WHEN excluded.blocks_logs = 1 THEN excluded.deletions ELSE deleted_sessions.deletions END, \
             blocks_logs = CASE WHEN excluded.blocks_logs = 1 THEN 1 ELSE deleted_sessions.blocks_logs END, \
             turn_keys = COALESCE(excluded.turn_keys, deleted_sessions.turn_keys)",
        );
        let upsert = upsert.bind(self.owner.key()).bind(session.as_str()).bind(deletion.unwrap_or(0));
        self.pipeline.add(upsert.bind(i64::from(deletion.is_some())).bind(keys.as_ref().map(to_json)));
    }

    /// Logs the removals for the indexes, from `revision` on, and says whether any item has gone.
    async fn finish(mut self, revision: i64) -> Result<bool> {
        let owner = &self.owner;
        let pipeline = &mut self.pipeline;
        if self.removed.is_empty() {
            pipeline.add(changes::undo_revision(owner));
            return Ok(false);
        }
        for (revision, item) in (revision..).zip(&self.removed) {
            changes::record(pipeline, owner, revision, *item, None);
            pipeline.flush().await?;
        }
        let last = revision + int(self.removed.len()) - 1;
        pipeline.add(
            Statement::new("UPDATE owners SET revision = $2 WHERE owner = $1").bind(owner.key()).bind(last),
        );
        pipeline.add(watched::forget_imports(owner));
        pipeline.add(note_erasure(owner));
        Ok(true)
    }
}

/// Has every replica clear its files of the owner's removed text.
fn note_erasure(owner: &Owner) -> Statement {
    Statement::new("UPDATE owners SET erased_at = $2 WHERE owner = $1")
        .bind(owner.key())
        .bind(Time::now().millis())
}

impl Edit<'_> {
    /// Notes that this edit removes text, so that the sweep takes it off the disk as after a delete.
    pub fn note_erasure(&mut self) {
        self.pipeline.add(note_erasure(&self.owner));
    }

    /// Removes all that may repeat the words of the turns from `position` on, which have gone.
    /// The tree keeps its shape, so that its earlier topics need not be written again.
    pub(super) async fn erase_derived_from(&mut self, position: usize) -> Result<()> {
        let item = self.item.key.0;
        let blank = Statement::new(
            "UPDATE summary_nodes SET title = '', summary = '', keywords = '[]', revision = $3 \
             WHERE item_key = $1 AND (node = 0 OR span_end >= $2)",
        );
        self.pipeline.add(blank.bind(item).bind(int(position)).bind(self.revision));
        for sql in [
            "DELETE FROM node_vectors WHERE item_key = $1 \
             AND node IN (SELECT node FROM summary_nodes WHERE item_key = $1 AND summary = '')",
            "DELETE FROM facts WHERE item_key = $1",
            "DELETE FROM checkpoints WHERE item_key = $1",
            "DELETE FROM conversation_ends WHERE item_key = $1",
        ] {
            self.pipeline.add(Statement::new(sql).bind(item));
        }
        if self.item.has_tree() {
            self.item.tree_version = self.revision;
        }
        self.item.state = None;
        if self.item.metadata.contains_key(ORIGIN) {
            self.forget_imports();
        }
        self.note_erasure();
        self.make_memory_searchable().await
    }

    /// Lets searches find all turns of the session's memory, since the session no longer has them all.
    async fn make_memory_searchable(&mut self) -> Result<()> {
        let id = self.item.id.session().memory_item();
        let query = sqlx::query(items::SELECT_BY_ID).bind(self.owner.key()).bind(id.as_str());
        let memory = query.fetch_optional(self.pipeline.connection().await?).await?;
        let memory = memory.as_ref().map(Item::from_row).transpose()?;
        let Some(memory) = memory.filter(|memory| memory.repeats_from().is_some()) else { return Ok(()) };
        let mut state: serde_json::Map<_, _> = memory.state()?.unwrap_or_default();
        state.remove("repeats_from");
        let update = Statement::new("UPDATE summary_items SET state = $2 WHERE item_key = $1");
        self.pipeline.add(update.bind(memory.key.0).bind(to_json(&state)));
        self.pipeline.add(changes::raise_revision(&self.owner));
        changes::record(&mut self.pipeline, &self.owner, self.revision + 1, memory.key, None);
        self.pipeline.flush().await.map(drop)
    }
}

impl Store {
    /// Removes every item of the session and of its subagents, with their turns, trees, checkpoints and jobs.
    pub async fn delete_session(&self, owner: &Owner, session: &SessionId) -> Result<()> {
        let is_guarded = self.guard_counts.contains(owner, session);
        if !self.erase(owner, Target::Session(session.clone())).await? && !is_guarded {
            return Err(no_such_item(&session.item()));
        }
        Ok(())
    }

    /// Removes all the owner's items and audit rows. The ids of their sessions stay, so that no hook brings one back.
    pub async fn delete_user(&self, owner: &Owner) -> Result<()> {
        self.erase(owner, Target::User).await.map(drop)
    }

    /// Removes some of the items that were last written before `limit`, and says of how many sessions.
    pub async fn delete_items_older_than(&self, limit: Time) -> Result<usize> {
        let query = sqlx::query(
            "SELECT DISTINCT o.tenant, o.user_id, i.session_id FROM summary_items i \
             JOIN owners o ON o.owner = i.owner WHERE i.written_at < $1 LIMIT 1000",
        );
        let rows = query.bind(limit.millis()).fetch_all(&self.pool).await?;
        for row in &rows {
            let owner = Owner::new(row.word("tenant")?, row.word("user_id")?);
            self.erase(&owner, Target::Expired(row.word("session_id")?, limit)).await?;
        }
        Ok(rows.len())
    }

    /// Erases `target` in one transaction, and says whether there was any item to remove.
    async fn erase(&self, owner: &Owner, target: Target) -> Result<bool> {
        let for_write = owner.clone();
        let write = self.writer.write(move |mut pipeline| {
            Box::pin(async move {
                pipeline.add(changes::raise_revision(&for_write));
                let revision = pipeline.flush().await?[0].try_get(0)?;
                let mut erasure = Erasure { pipeline, owner: for_write, removed: Vec::new() };
                match target {
                    Target::Session(session) => erasure.delete_session(session).await?,
                    Target::Expired(session, limit) => erasure.expire(session, limit).await?,
                    Target::User => erasure.delete_user().await?,
                }
                erasure.finish(revision).await
            })
        });
        let was_there = write.await?;
        if was_there {
            let _ = self.written.send(Written { owner: owner.clone(), added_bytes: 0 });
        }
        Ok(was_there)
    }

    /// The owners who have removed text since then, each with the last time.
    pub async fn erasures_since(&self, since: Time) -> Result<Vec<(Owner, Time)>> {
        let query = sqlx::query("SELECT tenant, user_id, erased_at FROM owners WHERE erased_at >= $1");
        let read = |row: &AnyRow| {
            Ok((
                Owner::new(row.word("tenant")?, row.word("user_id")?),
                Time::from_millis(row.try_get("erased_at")?),
            ))
        };
        query.bind(since.millis()).fetch_all(&self.pool).await?.iter().map(read).collect()
    }

    /// Checkpoints and truncates SQLite's write-ahead log (WAL). Deleted rows are zeroed in the database file
    /// only then.
    pub async fn truncate_wal(&self) -> Result<()> {
        let Writer::Queued(_, for_writes) = &*self.writer else { return Ok(()) };
        let mut connection = for_writes.acquire().await?;
        // Its cache has pages as they were before they were cleaned, and would log them again.
        connection.close_on_drop();
        // Writes wait meanwhile.
        connection.execute("PRAGMA busy_timeout = 200").await?;
        let busy: i64 =
            sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(&mut *connection).await?;
        if busy == 0 { Ok(()) } else { Err(Error::internal("a long read holds the database's log")) }
    }
}
