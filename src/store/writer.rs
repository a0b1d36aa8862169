//! Write transactions. They run on tasks of their own, so a client that hangs up cannot cut
//! one short.

use futures_util::future::BoxFuture;
use sqlx::{AnyConnection, AnyPool, Connection, Executor};
use tokio::sync::{mpsc, oneshot};

use super::pipeline::{Pipeline, Statement};
use crate::error::{Code, Error, Result};

/// The most writes that share a transaction: few enough that the callers of one batch can prepare their next
/// writes while another is written.
const MAX_BATCH_WRITES: usize = 32;

/// A caller's part of a transaction.
type Work = Box<dyn for<'c> FnOnce(Pipeline<'c>) -> BoxFuture<'c, Result<()>> + Send>;
/// Called with the commit's outcome, to answer the caller.
type Acknowledge = Box<dyn FnOnce(Result<()>) + Send>;
/// A queued write, which ends with the given statement. It gives `None` if it failed, has told its caller,
/// and must be rolled back.
type Write = Box<
    dyn for<'c> FnOnce(&'c mut AnyConnection, Option<Statement>) -> BoxFuture<'c, Option<Acknowledge>> + Send,
>;

/// What runs write transactions: a queue for SQLite, and the pool itself for PostgreSQL.
pub(super) enum Writer {
    /// SQLite has one writer, so waiting writes share a transaction and its fsync.
    Queued(mpsc::Sender<Write>, AnyPool),
    Concurrent(AnyPool),
}

impl Writer {
    /// Starts SQLite's writer on a thread of its own: on the shared runtime, each of its statements would
    /// queue behind every request.
    pub fn queued(pool: AnyPool) -> std::io::Result<Self> {
        let (queue, mut waiting) = mpsc::channel(1024);
        let for_thread = pool.clone();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let work = async move {
            let mut batch = Vec::new();
            while waiting.recv_many(&mut batch, MAX_BATCH_WRITES).await > 0 {
                // On a task of its own, so that a panic costs one batch and not the writer.
                let _ =
                    tokio::spawn(commit(for_thread.clone(), "BEGIN IMMEDIATE", std::mem::take(&mut batch)))
                        .await;
            }
        };
        std::thread::Builder::new().name("store-writer".into()).spawn(move || runtime.block_on(work))?;
        Ok(Self::Queued(queue, pool))
    }

    /// Runs `work` all or nothing, and returns once it is on disk.
    pub(super) async fn write<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(Pipeline<'c>) -> BoxFuture<'c, Result<T>> + Send + 'static,
    {
        let (sender, value) = oneshot::channel();
        let work: Work = Box::new(move |pipeline| {
            let work = work(pipeline);
            Box::pin(async move { work.await.map(|value| drop(sender.send(value))) })
        });
        self.write_boxed(work).await?;
        value.await.map_err(Error::internal)
    }

    /// [`Writer::write`] without its type parameters, so that it is compiled once.
    async fn write_boxed(&self, work: Work) -> Result<()> {
        let (answer, answered) = oneshot::channel();
        let write: Write = Box::new(move |connection, last| {
            Box::pin(async move {
                let whole = async {
                    let mut waiting = Vec::new();
                    work(Pipeline::new(connection, &mut waiting)).await?;
                    waiting.extend(last);
                    Pipeline::new(connection, &mut waiting).flush().await.map(drop)
                };
                match whole.await {
                    Ok(()) => Some(Box::new(move |committed: Result<()>| {
                        let _ = answer.send(committed);
                    }) as Acknowledge),
                    Err(error) => {
                        let _ = answer.send(Err(error));
                        None
                    }
                }
            })
        });
        match self {
            Self::Queued(queue, _) => drop(queue.send(write).await),
            Self::Concurrent(pool) => drop(tokio::spawn(commit(pool.clone(), "BEGIN", vec![write]))),
        }
        let not_run = || {
            Error::new(Code::StoreUnavailable, "the database took no write; nothing was stored, try again")
        };
        answered.await.map_err(|_| not_run())?
    }

    pub fn is_sqlite(&self) -> bool {
        matches!(self, Self::Queued(..))
    }

    pub async fn close(&self) {
        let (Self::Queued(_, pool) | Self::Concurrent(pool)) = self;
        pool.close().await;
    }
}

/// Runs `batch` in one transaction, with a savepoint for each of several writes, and acknowledges them after
/// the commit.
async fn commit(pool: AnyPool, begin: &'static str, batch: Vec<Write>) {
    let mut done: Vec<Acknowledge> = Vec::new();
    let mut connection = match pool.acquire().await {
        Ok(connection) => connection,
        Err(error) => return tracing::error!(%error, "no connection for a write"),
    };
    let outcome: Result<()> = async {
        let mut transaction = connection.begin_with(begin).await?;
        let shared = batch.len() > 1;
        if shared {
            transaction.execute("SAVEPOINT w").await?;
        }
        for write in batch {
            // It travels with the write's last statements, and runs only if they succeed.
            let keep = shared.then(|| Statement::new("RELEASE w; SAVEPOINT w"));
            match write(&mut transaction, keep).await {
                Some(acknowledge) => done.push(acknowledge),
                None if shared => transaction.execute("ROLLBACK TO w").await.map(|_| ())?,
                None => return Ok(transaction.rollback().await?),
            }
        }
        Ok(transaction.commit().await?)
    }
    .await;
    if let Err(error) = &outcome {
        tracing::error!(%error, "a transaction failed");
        // On a full disk SQLite ends the transaction by itself, and the driver never learns of it.
        connection.close_on_drop();
    }
    for acknowledge in done {
        acknowledge(outcome.clone());
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use sqlx::any::AnyPoolOptions;

    use super::*;

    #[tokio::test]
    async fn a_write_that_fails_in_its_last_statements_takes_only_itself_from_a_batch() {
        sqlx::any::install_default_drivers();
        let folder = tempfile::tempdir().unwrap();
        let url = format!("sqlite://{}?mode=rwc", folder.path().join("db").display());
        let pool = AnyPoolOptions::new().max_connections(1).connect(&url).await.unwrap();
        pool.execute("CREATE TABLE kept (n BIGINT PRIMARY KEY)").await.unwrap();
        let writer = Writer::queued(pool.clone()).unwrap();

        // While the one connection is taken, the writes queue up.
        let taken = pool.acquire().await.unwrap();
        let writes = join_all([[1_i64, 2], [3, 4], [5, 1], [6, 7], [8, 8]].map(|numbers| {
            writer.write(move |mut pipeline| {
                for number in numbers {
                    pipeline.add(Statement::new("INSERT INTO kept VALUES ($1)").bind(number));
                }
                Box::pin(async { Ok(()) })
            })
        }));
        let (outcomes, ()) = tokio::join!(biased; writes, async { drop(taken) });

        assert_eq!(outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, true, false, true, false]);
        let kept: Vec<i64> =
            sqlx::query_scalar("SELECT n FROM kept ORDER BY n").fetch_all(&pool).await.unwrap();
        assert_eq!(kept, [1, 2, 3, 4, 6, 7]);
    }
}
