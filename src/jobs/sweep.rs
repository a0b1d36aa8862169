//! The sweep: taking deleted text out of the data folder's files, whichever process or replica deleted it.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    model::{Owner, Owners, Time},
    search::Indexes,
    store::Store,
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// How far back erasures are looked for again. Replicas' clocks differ, and a delete commits some time after it
/// has read the clock.
const CLOCK_MARGIN: Duration = Duration::from_secs(120);

/// Purges deleted text from the database's write-ahead log and from the search indexes.
#[derive(Clone)]
pub struct Sweeper {
    pub store: Store,
    pub indexes: Arc<Indexes>,
    /// Holds the [`SweepProgress`], for the next process. If it is lost, all is swept once more.
    pub progress_file: PathBuf,
}

/// Which erasures have been swept. Times are Unix milliseconds.
#[derive(Default, Serialize, Deserialize)]
struct SweepProgress {
    /// Every erasure before this time has been swept.
    before: i64,
    /// The later erasures that have been swept: each owner's key, with the time of their last.
    later: BTreeMap<String, i64>,
}

/// Erasures that are still to sweep.
pub struct SweepBacklog {
    owners: Vec<Owner>,
    progress_after: SweepProgress,
}

impl Sweeper {
    pub async fn run(self) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let swept = async {
                match self.backlog().await? {
                    Some(backlog) => self.sweep(backlog).await,
                    None => Ok(()),
                }
            };
            if let Err(error) = swept.await {
                tracing::warn!(%error, "deleted text is still on disk; trying again");
            }
        }
    }

    /// The erasures to sweep, or `None` if there are none. Asking costs one small file and one indexed query.
    pub async fn backlog(&self) -> Result<Option<SweepBacklog>> {
        let saved = tokio::fs::read(&self.progress_file).await.unwrap_or_default();
        let progress: SweepProgress = serde_json::from_slice(&saved).unwrap_or_default();
        let mut progress_after =
            SweepProgress { before: Time::now().before(CLOCK_MARGIN).millis(), later: BTreeMap::new() };
        let mut owners = Vec::new();
        for (owner, erased_at) in self.store.erasures_since(Time::from_millis(progress.before)).await? {
            progress_after.later.insert(owner.key().to_owned(), erased_at.millis());
            if progress.later.get(owner.key()) != Some(&erased_at.millis()) {
                owners.push(owner);
            }
        }
        Ok((!owners.is_empty()).then_some(SweepBacklog { owners, progress_after }))
    }

    /// Sweeps the backlog and saves the progress. The caller must hold the lock of the data folder's indexes.
    pub async fn sweep(&self, SweepBacklog { owners, progress_after }: SweepBacklog) -> Result<()> {
        let mut outcome = self.store.truncate_wal().await;
        let indexes: HashSet<_> =
            owners.iter().flat_map(|owner| [owner.into(), Owners::AllOf(owner.tenant().clone())]).collect();
        for owners in &indexes {
            // One owner's trouble must not keep the others' text on disk.
            outcome = outcome.and(self.indexes.purge(owners).await);
        }
        outcome?;
        let progress = serde_json::to_vec(&progress_after).map_err(Error::internal)?;
        tokio::fs::write(&self.progress_file, progress).await.map_err(Error::internal)
    }
}
