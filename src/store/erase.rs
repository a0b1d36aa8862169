//! Deleting a session, and what it takes for its text to leave the disk.

use sqlx::{Row, any::AnyRow};

use super::{ItemKey, Store, changes, no_such_item, sql::Columns};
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
                let mut revision = changes::raise(connection, owner).await?;
                let delete =
                    "DELETE FROM summary_items WHERE owner = $1 AND session_id = $2 RETURNING item_key";
                let gone = sqlx::query(delete)
                    .bind(owner.key())
                    .bind(session.as_str())
                    .fetch_all(&mut *connection)
                    .await?;
                if gone.is_empty() {
                    return Err(no_such_item(&session.item()));
                }
                for (at, row) in gone.iter().enumerate() {
                    if at > 0 {
                        revision = changes::raise(connection, owner).await?;
                    }
                    changes::record(connection, owner, revision, ItemKey(row.try_get(0)?), None).await?;
                }
                let note = sqlx::query("UPDATE owners SET erased_at = $2 WHERE owner = $1");
                note.bind(owner.key()).bind(Time::now().millis()).execute(&mut *connection).await?;
                let remember = "INSERT INTO deleted_sessions VALUES ($1, $2) ON CONFLICT DO NOTHING";
                sqlx::query(remember).bind(owner.key()).bind(session.as_str()).execute(connection).await?;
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
