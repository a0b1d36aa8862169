//! Write transactions. They run on tasks of their own, so a client that hangs up cannot cut
//! one short.

use futures_util::future::BoxFuture;
use sqlx::{AnyConnection, AnyPool, Connection, Executor};
use tokio::sync::{mpsc, oneshot};

use crate::error::{Code, Error, Result};

/// Small enough that the callers of one batch can prepare their next writes while another is written.
const LARGEST_BATCH: usize = 32;

/// Called with the commit's outcome, to answer the caller.
type Acknowledge = Box<dyn FnOnce(Result<()>) + Send>;
/// Gives `None` if it failed, has told its caller, and must be rolled back.
type Write = Box<dyn for<'c> FnOnce(&'c mut AnyConnection) -> BoxFuture<'c, Option<Acknowledge>> + Send>;

pub(super) enum Writer {
    /// SQLite has one writer, so waiting writes share a transaction and its fsync.
    Queued(mpsc::Sender<Write>, AnyPool),
    Concurrent(AnyPool),
}

impl Writer {
    /// The writer has a thread of its own: on the shared runtime, each of its statements would
    /// queue behind every request.
    pub fn queued(pool: AnyPool) -> std::io::Result<Self> {
        let (queue, mut waiting) = mpsc::channel(1024);
        let (for_thread, runtime) =
            (pool.clone(), tokio::runtime::Builder::new_current_thread().enable_time().build()?);
        let work = async move {
            let mut batch = Vec::new();
            while waiting.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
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
    pub async fn write<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'c> FnOnce(&'c mut AnyConnection) -> BoxFuture<'c, Result<T>> + Send + 'static,
    {
        let (answer, answered) = oneshot::channel();
        let write: Write = Box::new(move |connection| {
            Box::pin(async move {
                match work(connection).await {
                    Ok(value) => Some(Box::new(move |committed: Result<()>| {
                        let _ = answer.send(committed.map(|()| value));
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

async fn commit(pool: AnyPool, begin: &'static str, batch: Vec<Write>) {
    let mut done: Vec<Acknowledge> = Vec::new();
    let mut connection = match pool.acquire().await {
        Ok(connection) => connection,
        Err(error) => return tracing::error!(%error, "no connection for a write"),
    };
    let outcome: Result<()> = async {
        let mut transaction = connection.begin_with(begin).await?;
        let shared = batch.len() > 1;
        for (at, write) in batch.into_iter().enumerate() {
            if shared {
                transaction.execute(if at == 0 { "SAVEPOINT w" } else { "RELEASE w; SAVEPOINT w" }).await?;
            }
            match write(&mut transaction).await {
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
