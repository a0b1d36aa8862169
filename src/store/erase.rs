//! Deleting a session, and what it takes for its text to leave the disk.

use sqlx::{Executor, Row, any::AnyRow};

use super::{
    ItemKey, Store, Written, changes, no_such_item,
    pipeline::Statement,
    sql::{Columns, int},
    writer::Writer,
};
use crate::{
    error::{Error, Result},
    identity::{Owner, SessionId},
    time::Time,
};

impl Store {
    /// Removes every item of the session, with their turns, trees, checkpoints and jobs.
    pub async fn delete_session(&self, owner: &Owner, session: &SessionId) -> Result<()> {
        let (for_write, session) = (owner.clone(), session.clone());
        let write = self.writer.write(move |mut pipeline| {
            Box::pin(async move {
                let owner = &for_write;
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
                Ok(())
            })
        });
        write.await?;
        let _ = self.written.send(Written { owner: owner.clone(), added_bytes: 0 });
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

    /// SQLite zeroes deleted rows, but not the copies that it left behind when it moved them between
    /// pages, nor its log. So the file is written anew, while writes wait.
    pub async fn rewrite_file(&self) -> Result<()> {
        let Writer::Queued(_, for_writes) = &*self.writer else { return Ok(()) };
        let mut connection = for_writes.acquire().await?;
        connection.close_on_drop();
        // Even if there is no room for that, the log can be emptied.
        let rewritten = connection.execute("VACUUM").await;
        connection.execute("PRAGMA busy_timeout = 1000").await?;
        let busy: i64 =
            sqlx::query_scalar("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(&mut *connection).await?;
        rewritten?;
        if busy == 0 { Ok(()) } else { Err(Error::internal("a long read holds the database's log")) }
    }
}
