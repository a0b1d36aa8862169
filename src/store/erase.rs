//! Deleting a session, and what it takes for its text to leave the disk.

use sqlx::{Row, any::AnyRow};

use super::{
    ItemKey, Store, changes, no_such_item,
    pipeline::{Pipeline, Statement},
    sql::{Columns, int},
};
use crate::{
    error::Result,
    identity::{Owner, SessionId},
    time::Time,
};

impl Store {
    /// Removes every item of the session, with their turns, trees, checkpoints and jobs.
    pub async fn delete_session(&self, owner: &Owner, session: &SessionId) -> Result<()> {
        let (for_write, session) = (owner.clone(), session.clone());
        let write = self.writer.write(move |connection| {
            Box::pin(async move {
                let owner = &for_write;
                let mut pipeline = Pipeline::new(connection);
                pipeline.add(changes::raise(owner));
                let delete = Statement::new(
                    "DELETE FROM summary_items WHERE owner = $1 AND session_id = $2 RETURNING item_key",
                );
                pipeline.add(delete.bind(owner.key()).bind(session.as_str()));
                let rows = pipeline.flush().await?;
                let (revision, gone): (i64, _) = (rows[0].try_get(0)?, &rows[1..]);
                if gone.is_empty() {
                    return Err(no_such_item(&session.item()));
                }
                for (revision, row) in (revision..).zip(gone) {
                    changes::record(&mut pipeline, owner, revision, ItemKey(row.try_get(0)?), None);
                    pipeline.flush().await?;
                }
                let note = Statement::new("UPDATE owners SET erased_at = $2, revision = $3 WHERE owner = $1");
                pipeline.add(
                    note.bind(owner.key()).bind(Time::now().millis()).bind(revision + int(gone.len()) - 1),
                );
                let remember =
                    Statement::new("INSERT INTO deleted_sessions VALUES ($1, $2) ON CONFLICT DO NOTHING");
                pipeline.add(remember.bind(owner.key()).bind(session.as_str()));
                pipeline.flush().await?;
                Ok(())
            })
        });
        write.await?;
        let _ = self.written.send(owner.clone());
        Ok(())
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

    /// SQLite zeroes deleted rows, but its log still has the pages as they were. Says whether
    /// the log is empty now; a long read can prevent that.
    pub async fn empty_log(&self) -> Result<bool> {
        if !self.writer.is_sqlite() {
            return Ok(true);
        }
        // Writes wait for as long as this waits for readers.
        let mut connection = self.pool.acquire().await?;
        connection.close_on_drop();
        sqlx::query("PRAGMA busy_timeout = 500").execute(&mut *connection).await?;
        let busy: i64 =
            sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(&mut *connection).await?;
        Ok(busy == 0)
    }
}
