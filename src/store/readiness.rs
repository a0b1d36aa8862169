//! Whether the database takes writes. Only a write can tell: a full or locked database still reads.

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

/// Anyone may ask, so an answer is given again for this long.
const PROBE_TTL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// A full disk may have room left for one page, and yet for no client's write.
const LARGE_PROBE_BYTES: usize = 256 << 10;

/// How often work that waits for the database checks on it.
const WATCH_EVERY: Duration = Duration::from_millis(150);

/// One trial write.
#[derive(Clone)]
struct TrialWrite {
    started: Instant,
    /// With when it ended.
    outcome: Shared<BoxFuture<'static, (Result<()>, Instant)>>,
}

#[derive(Default)]
pub(super) struct Readiness {
    last: Mutex<Option<TrialWrite>>,
    is_invalidated: AtomicBool,
}

impl Store {
    /// At most one probe is under way, however many ask and however long it hangs.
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

    /// Whether that is known already.
    pub fn is_stalled(&self, timeout: Duration) -> bool {
        let last = self.readiness.last.lock().expect("no panic under this lock");
        last.as_ref().is_some_and(|probe| match probe.outcome.peek() {
            Some((outcome, at)) => outcome.is_err() && at.elapsed() < PROBE_TTL,
            None => probe.started.elapsed() > timeout,
        })
    }

    /// After the database has failed a request, an earlier probe's success no longer counts.
    pub fn invalidate(&self) {
        self.readiness.is_invalidated.store(true, Relaxed);
    }

    /// A new one, unless the last is under way or has ended within `max_age`.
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

    /// It leaves no row, but its pages reach the disk.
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
