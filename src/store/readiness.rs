//! The readiness probe: whether the database takes writes. Only a write can tell: a full or locked database
//! still reads.

use std::{
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};

use super::{Store, pipeline::Statement};
use crate::error::{Code, Error, Result};

/// How long a probe's result is reused, since anyone may ask for one.
const PROBE_TTL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// The size of a probe after a failure. A full disk may have room left for one page, and yet for no client's
/// write.
const LARGE_PROBE_BYTES: usize = 256 << 10;

/// How often work that waits for the database checks on it.
const WATCH_EVERY: Duration = Duration::from_millis(150);

/// One trial write.
#[derive(Clone)]
struct TrialWrite {
    started: Instant,
    /// The write's result, and when it ended.
    outcome: Shared<BoxFuture<'static, (Result<()>, Instant)>>,
}

/// The latest probe, and whether a request has failed since.
#[derive(Default)]
pub(super) struct Readiness {
    last: Mutex<Option<TrialWrite>>,
    is_invalidated: AtomicBool,
}

impl Store {
    /// Checks that the database takes writes. At most one probe is under way, however many ask and however
    /// long it hangs.
    pub async fn ping(&self) -> Result<()> {
        let late = || Error::new(Code::StoreUnavailable, "the database has taken no write for 5 seconds");
        let (outcome, _) =
            tokio::time::timeout(PING_TIMEOUT, self.probe(PROBE_TTL).outcome).await.map_err(|_| late())?;
        outcome
    }

    /// Returns once the database fails a write, or holds it up for `timeout`. It is for racing against
    /// work that may wait for the database.
    pub async fn until_stalled(&self, timeout: Duration) {
        loop {
            tokio::time::sleep(WATCH_EVERY).await;
            let TrialWrite { started, outcome } = self.probe(WATCH_EVERY);
            if !matches!(tokio::time::timeout_at((started + timeout).into(), outcome).await, Ok((Ok(()), _)))
            {
                return;
            }
        }
    }

    /// Whether the latest probe has just failed, or has hung for `timeout`. It starts no probe.
    pub fn is_stalled(&self, timeout: Duration) -> bool {
        let last = self.readiness.last.lock().expect("no panic under this lock");
        last.as_ref().is_some_and(|probe| match probe.outcome.peek() {
            Some((outcome, at)) => outcome.is_err() && at.elapsed() < PROBE_TTL,
            None => probe.started.elapsed() > timeout,
        })
    }

    /// Discards an earlier probe's success. Call it after the database has failed a request.
    pub fn invalidate_readiness(&self) {
        self.readiness.is_invalidated.store(true, Relaxed);
    }

    /// Starts a probe, or gives the last one if that is under way or has ended within `max_age`.
    fn probe(&self, max_age: Duration) -> TrialWrite {
        let Readiness { last, is_invalidated } = &*self.readiness;
        let mut last = last.lock().expect("no panic under this lock");
        let has_failed = match last.as_ref().map(|probe| (probe, probe.outcome.peek())) {
            Some((probe, None)) => return probe.clone(),
            Some((probe, Some((outcome, at))))
                if at.elapsed() < max_age && (outcome.is_err() || !is_invalidated.load(Relaxed)) =>
            {
                return probe.clone();
            }
            Some((_, Some((outcome, _)))) => outcome.is_err(),
            None => false,
        };
        let bytes = if is_invalidated.swap(false, Relaxed) || has_failed { LARGE_PROBE_BYTES } else { 1 };
        let store = self.clone();
        let outcome = async move { (store.write_and_remove(bytes).await, Instant::now()) }.boxed().shared();
        tokio::spawn(outcome.clone());
        last.insert(TrialWrite { started: Instant::now(), outcome }).clone()
    }

    /// Inserts a row of `bytes` and deletes it. No row stays, but its pages reach the disk.
    async fn write_and_remove(&self, bytes: usize) -> Result<()> {
        sqlx::query("SELECT 1 FROM owners LIMIT 1").fetch_optional(&self.pool).await?;
        let write = self.writer.write(move |mut pipeline| {
            let insert = Statement::new("INSERT INTO secrets (name, value) VALUES ('probe', $1)");
            pipeline.add(insert.bind("0".repeat(bytes)));
            pipeline.add(Statement::new("DELETE FROM secrets WHERE name = 'probe'"));
            Box::pin(async { Ok(()) })
        });
        write.await.map_err(|error| Error { code: Code::StoreUnavailable, ..error })
    }
}
