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
const FRESH: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(5);
/// A full disk may have room left for one page, and yet for no client's write.
const BYTES_IN_DOUBT: usize = 256 << 10;

/// Gives its outcome, and when it ended.
type Probe = Shared<BoxFuture<'static, (Result<()>, Instant)>>;

#[derive(Default)]
pub(super) struct Readiness {
    last: Mutex<Option<Probe>>,
    is_doubted: AtomicBool,
}

impl Store {
    /// At most one probe is under way, however many ask and however long it hangs.
    pub async fn ping(&self) -> Result<()> {
        let late = || Error::new(Code::StoreUnavailable, "the database has taken no write for 5 seconds");
        tokio::time::timeout(PATIENCE, self.probe()).await.map_err(|_| late())?.0
    }

    /// After the database has failed a request, an earlier probe's success no longer counts.
    pub fn doubt(&self) {
        self.readiness.is_doubted.store(true, Relaxed);
    }

    fn probe(&self) -> Probe {
        let Readiness { last, is_doubted } = &*self.readiness;
        let mut last = last.lock().expect("no panic under this lock");
        let has_failed = match last.as_ref().map(|probe| (probe, probe.peek())) {
            Some((probe, None)) => return probe.clone(),
            Some((probe, Some((outcome, at))))
                if at.elapsed() < FRESH && (outcome.is_err() || !is_doubted.load(Relaxed)) =>
            {
                return probe.clone();
            }
            Some((_, Some((outcome, _)))) => outcome.is_err(),
            None => false,
        };
        let bytes = if is_doubted.swap(false, Relaxed) || has_failed { BYTES_IN_DOUBT } else { 1 };
        let store = self.clone();
        let probe = async move { (store.write_and_remove(bytes).await, Instant::now()) }.boxed().shared();
        tokio::spawn(probe.clone());
        last.insert(probe).clone()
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
