//! Clearing this process's files of deleted sessions, whichever replica deleted them.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use crate::{
    error::{Error, Result},
    model::{Owner, Owners, Time},
    search::Indexes,
    store::Store,
};

const PAUSE: Duration = Duration::from_secs(5);
/// Replicas' clocks differ, and a delete commits some time after it has read the clock.
const MARGIN: Duration = Duration::from_secs(120);

/// `mark` is a file that says up to when all is swept, so that a restart misses nothing.
pub async fn run(store: Store, indexes: Arc<Indexes>, mark: PathBuf) {
    let swept = tokio::fs::read_to_string(&mark).await.ok().and_then(|time| time.parse().ok());
    let mut sweeper =
        Sweeper { store, indexes, since: swept.unwrap_or(Time::from_millis(0)), done: HashMap::new() };
    loop {
        tokio::time::sleep(PAUSE).await;
        if let Err(error) = sweeper.sweep(&mark).await {
            tracing::warn!(%error, "deleted text is still on disk; trying again");
        }
    }
}

struct Sweeper {
    store: Store,
    indexes: Arc<Indexes>,
    since: Time,
    /// The last erasure of each owner that has been dealt with.
    done: HashMap<Owner, Time>,
}

impl Sweeper {
    async fn sweep(&mut self, mark: &Path) -> Result<()> {
        let next = Time::now().before(MARGIN);
        let erasures = self.store.erasures_since(self.since).await?;
        let new: Vec<_> = erasures.iter().filter(|(owner, at)| self.done.get(owner) != Some(at)).collect();
        let mut outcome = if new.is_empty() { Ok(()) } else { self.store.empty_log().await };
        let indexes: HashSet<_> =
            new.iter().flat_map(|(owner, _)| [owner.into(), Owners::AllOf(owner.tenant().clone())]).collect();
        for owners in &indexes {
            // One owner's trouble must not keep the others' text on disk.
            outcome = outcome.and(self.indexes.purge(owners).await);
        }
        outcome?;
        if !erasures.is_empty() {
            tokio::fs::write(mark, next.to_string()).await.map_err(Error::internal)?;
        }
        (self.since, self.done) = (next, erasures.into_iter().collect());
        Ok(())
    }
}
