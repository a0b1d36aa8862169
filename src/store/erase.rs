//! Deleting a session, and what it takes for its text to leave the disk.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use sqlx::{Executor, Row, any::AnyRow};

use super::{
    Edit, ItemKey, Precondition, Store, Written, changes, no_such_item,
    pipeline::Statement,
    sql::{Columns, int},
    watched,
    writer::Writer,
};
use crate::{
    error::{Error, Result},
    model::{Owner, SessionId, Time},
};

const DELETIONS: &str =
    "SELECT COALESCE((SELECT deletions FROM deleted_sessions WHERE owner = $1 AND session_id = $2), 0)";

/// How many undertakings each session has in this process.
pub(super) type UnderWay = Arc<Mutex<HashMap<(Owner, SessionId), usize>>>;

/// Slow work that will store something in a session, which need not exist yet.
pub struct Undertaking {
    /// It holds until the session is deleted.
    pub precondition: Precondition,
    session: (Owner, SessionId),
    under_way: UnderWay,
}

impl Drop for Undertaking {
    fn drop(&mut self) {
        let mut under_way = self.under_way.lock().expect("no panic under this lock");
        match under_way.get_mut(&self.session) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(under_way.remove(&self.session)),
        }
    }
}

pub(super) fn deletions(owner: &Owner, session: &SessionId) -> Statement {
    Statement::new(DELETIONS).bind(owner.key()).bind(session.as_str())
}

impl Edit<'_> {
    /// Whether a session of this item's id has ever been deleted.
    pub async fn was_deleted_once(&mut self) -> Result<bool> {
        self.pipeline.flush().await?;
        self.pipeline.add(deletions(&self.owner, &self.item.id.session()));
        Ok(self.pipeline.flush().await?[0].try_get::<i64, _>(0)? > 0)
    }
}

impl Store {
    /// How often the session has been deleted.
    pub async fn deletions(&self, owner: &Owner, session: &SessionId) -> Result<i64> {
        Ok(sqlx::query_scalar(DELETIONS)
            .bind(owner.key())
            .bind(session.as_str())
            .fetch_one(&self.pool)
            .await?)
    }

    pub async fn undertake(&self, owner: &Owner, session: &SessionId) -> Result<Undertaking> {
        let precondition = Precondition::Deletions(self.deletions(owner, session).await?);
        let (session, under_way) = ((owner.clone(), session.clone()), self.under_way.clone());
        *under_way.lock().expect("no panic under this lock").entry(session.clone()).or_default() += 1;
        Ok(Undertaking { precondition, session, under_way })
    }

    /// Removes every item of the session, with their turns, trees, checkpoints and jobs.
    pub async fn delete_session(&self, owner: &Owner, session: &SessionId) -> Result<()> {
        let named = (owner.clone(), session.clone());
        let is_under_way = self.under_way.lock().expect("no panic under this lock").contains_key(&named);
        if !self.erase(named, None).await? && !is_under_way {
            return Err(no_such_item(&session.item()));
        }
        Ok(())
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
            self.erase((owner, row.word("session_id")?), Some(limit)).await?;
        }
        Ok(rows.len())
    }

    /// Says whether there was any item to remove.
    async fn erase(&self, named: (Owner, SessionId), written_before: Option<Time>) -> Result<bool> {
        let owner = named.0.clone();
        let write = self.writer.write(move |mut pipeline| {
            Box::pin(async move {
                let (owner, session) = &named;
                pipeline.add(changes::raise(owner));
                let delete = Statement::new(
                    "DELETE FROM summary_items WHERE owner = $1 AND session_id = $2 AND written_at < $3 \
                     RETURNING item_key, item_id",
                );
                let limit = written_before.map_or(i64::MAX, Time::millis);
                pipeline.add(delete.bind(owner.key()).bind(session.as_str()).bind(limit));
                let rows = pipeline.flush().await?;
                let (revision, gone): (i64, _) = (rows[0].try_get(0)?, &rows[1..]);
                // Even if nothing is stored yet: another replica or a watcher may be about to. But
                // an old run that expires must not fail the work under way in its session.
                let is_session = |row: &AnyRow| row.try_get(1).is_ok_and(|id: &str| id == session.as_str());
                if written_before.is_none() || gone.iter().any(is_session) {
                    let remember = Statement::new(
                        "INSERT INTO deleted_sessions (owner, session_id) VALUES ($1, $2) \
                         ON CONFLICT (owner, session_id) DO UPDATE SET deletions = deleted_sessions.deletions + 1",
                    );
                    pipeline.add(remember.bind(owner.key()).bind(session.as_str()));
                    pipeline.flush().await?;
                }
                if gone.is_empty() {
                    pipeline.add(changes::lower(owner));
                    return Ok(false);
                }
                for (revision, row) in (revision..).zip(gone) {
                    changes::record(&mut pipeline, owner, revision, ItemKey(row.try_get(0)?), None);
                    pipeline.flush().await?;
                }
                pipeline.add(watched::forget_imports(owner));
                pipeline.flush().await?;
                let note = Statement::new("UPDATE owners SET erased_at = $2, revision = $3 WHERE owner = $1");
                pipeline.add(
                    note.bind(owner.key()).bind(Time::now().millis()).bind(revision + int(gone.len()) - 1),
                );
                Ok(true)
            })
        });
        let was_there = write.await?;
        if was_there {
            let _ = self.written.send(Written { owner, added_bytes: 0 });
        }
        Ok(was_there)
    }

    /// The owners who have deleted a session since then, each with the last time.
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

    /// Deleted rows are zeroed in SQLite's file only once its log is moved there and emptied.
    pub async fn empty_log(&self) -> Result<()> {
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

    /// Writes a SQLite file anew if it is from before [`clean_pages`](super::clean_pages).
    pub async fn clean_old_file(&self) -> Result<()> {
        let Writer::Queued(_, for_writes) = &*self.writer else { return Ok(()) };
        let is_clean: i64 = sqlx::query_scalar("PRAGMA user_version").fetch_one(for_writes).await?;
        if is_clean == 0 {
            for_writes.execute("VACUUM; PRAGMA user_version = 1").await?;
            self.empty_log().await?;
        }
        Ok(())
    }
}
