//! The search indexes: one per owner, so that scores leak nothing between owners, and one for each
//! tenant that is large, or has been searched as a whole.
//!
//! The database is the truth and an index is a cache. Only a bounded number are open, and fewer
//! have a writer, since each writer takes threads and memory.

mod catalog;
mod catch_up;
mod folder;
mod schema;
mod segment;
mod stats;
mod tenants;
mod view;
mod voices;

use std::{
    collections::{HashMap, HashSet, VecDeque},
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

pub(super) use catalog::{CatalogEntry, Slot};
pub use catch_up::Loading;
use catch_up::{OpenIndex, catch_up, with_folder};
use folder::IndexFolder;
pub(super) use schema::LAYOUT;
pub(super) use segment::{DocumentInfo, DocumentRun, SegmentMap, Speaker, terms_with_prefix};
pub(super) use stats::ItemStats;
use tokio::sync::{Semaphore, broadcast::error::RecvError};
pub(super) use view::{Totals, View};
pub(super) use voices::Voice;

use crate::{
    error::{Code, Error, Result},
    model::{Owner, Owners},
    store::{Store, Written},
};

const MAX_OPEN_INDEXES: usize = 128;
const MAX_CONCURRENT_CATCH_UPS: usize = 4;
const MAX_IDLE_WRITERS: usize = 4;
const MAX_PURGE_ATTEMPTS: usize = 3;
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// Beside this much new text a commit costs little, so waiting for more would save nothing.
const COMMIT_AFTER_BYTES: usize = 4 << 20;

/// How an index is brought up to date.
#[derive(Clone, Copy, PartialEq)]
enum Update {
    CatchUp,
    Reopen,
    Rebuild,
}

/// The index of one owner, or of one whole tenant.
#[derive(Default)]
struct OwnerIndex {
    /// The index, if it is open. The lock is held for the whole of a catch-up, so that waiters share its
    /// commit.
    open: tokio::sync::Mutex<Option<OpenIndex>>,
    /// The newest view, which can be read during a catch-up.
    latest: Mutex<Option<Arc<View>>>,
}

/// All search indexes of this process.
pub struct Indexes {
    store: Store,
    root: PathBuf,
    loading: Loading,
    /// Each index, with when it was last asked for.
    by_owners: Mutex<HashMap<Owners, (Arc<OwnerIndex>, Instant)>>,
    /// The indexes that keep a writer open, least recently updated first.
    idle_writers: Mutex<VecDeque<Arc<OwnerIndex>>>,
    catching_up: Arc<Semaphore>,
    behind_since: Mutex<Option<Instant>>,
    indexing_owner: Mutex<Option<Owner>>,
}

impl Indexes {
    pub fn new(store: Store, root: PathBuf, loading: Loading) -> Arc<Self> {
        let catching_up = Arc::new(Semaphore::new(MAX_CONCURRENT_CATCH_UPS));
        Arc::new(Self {
            store,
            root,
            loading,
            by_owners: Mutex::default(),
            idle_writers: Mutex::default(),
            catching_up,
            behind_since: Mutex::default(),
            indexing_owner: Mutex::default(),
        })
    }

    /// A view with every write that was acknowledged before this call; `None` if there never was one.
    pub(super) async fn view(self: &Arc<Self>, owners: &Owners) -> Result<Option<Arc<View>>> {
        let arrived = Instant::now();
        let Some(checksum) = self.store.checksum(owners).await? else { return Ok(None) };
        let latest = self.index_of(owners).latest.lock().expect("no panic under this lock").clone();
        match latest.filter(|view| view.checksum == checksum) {
            Some(view) => Ok(Some(view)),
            None => self.update(owners, arrived, Update::CatchUp).await,
        }
    }

    /// Builds the owner's index anew, and says how many turns and nodes it has.
    pub async fn rebuild(self: &Arc<Self>, owners: &Owners) -> Result<u64> {
        Ok(self
            .update(owners, Instant::now(), Update::Rebuild)
            .await?
            .map_or(0, |view| view.searcher.num_docs() - view.totals.items as u64))
    }

    /// Takes the words of deleted documents out of the owner's files. Searches go on meanwhile.
    pub async fn purge(self: &Arc<Self>, owners: &Owners) -> Result<()> {
        let path = self.root.join(owners.key());
        if !path.exists() {
            return Ok(());
        }
        let index = self.index_of(owners);
        let with_open = async |work: fn(&mut IndexFolder) -> Result<_>| match index.open.lock().await.as_ref()
        {
            Some(open) => with_folder(&open.folder, work).await,
            None => Ok(None),
        };
        if self.update(owners, Instant::now(), Update::CatchUp).await?.is_none() {
            // The database has nothing of these owners.
            return tokio::fs::remove_dir_all(path).await.map_err(Error::internal);
        }
        // A merge fails if one that tantivy started takes any of its segments first.
        for attempt in 1..=MAX_PURGE_ATTEMPTS {
            let merged = async {
                if let Some(merge) = with_open(IndexFolder::start_purge).await? {
                    merge.await?;
                }
                Ok::<_, Error>(())
            };
            let merged = merged.await;
            with_open(|folder| folder.finish_purge().map(|()| None)).await?;
            if merged.is_ok() || attempt == MAX_PURGE_ATTEMPTS {
                merged?;
                break;
            }
        }
        // A new view lets go of the old files.
        self.update(owners, Instant::now(), Update::CatchUp).await.map(drop)
    }

    /// Checks the files of an index that has failed a search, and builds it anew if need be.
    pub(super) async fn reopen(self: &Arc<Self>, owners: &Owners) -> Result<()> {
        self.update(owners, Instant::now(), Update::Reopen).await.map(drop)
    }

    /// How long the oldest write of this process has waited to be indexed in the background.
    pub fn lag(&self) -> Duration {
        self.behind_since
            .lock()
            .expect("no panic under this lock")
            .map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Whether the owner's latest writes are being indexed in the background at this moment.
    pub fn is_indexing(&self, owner: &Owner) -> bool {
        self.indexing_owner.lock().expect("no panic under this lock").as_ref() == Some(owner)
    }

    /// Indexes what this process writes, so that a search seldom has to wait for it.
    pub async fn follow_writes(self: Arc<Self>) {
        let mut writes = self.store.watch_writes();
        let mut changed = HashSet::new();
        let mut last_round = Duration::ZERO;
        loop {
            // Under heavy writing, fewer and larger commits leave more of the CPU to requests.
            let pause = tokio::time::sleep((last_round * 8).clamp(MIN_PAUSE, MAX_PAUSE));
            tokio::pin!(pause);
            let mut waiting_bytes = 0;
            while waiting_bytes < COMMIT_AFTER_BYTES || !writes.is_empty() {
                tokio::select! {
                    () = &mut pause => break,
                    written = writes.recv() => match written {
                        Ok(Written { owner, added_bytes }) => {
                            self.behind_since.lock().expect("no panic under this lock").get_or_insert_with(Instant::now);
                            changed.insert(owner);
                            waiting_bytes += added_bytes;
                        }
                        // Their next search catches those owners up.
                        Err(RecvError::Lagged(_)) => {}
                        Err(RecvError::Closed) => return,
                    },
                }
            }
            let started = Instant::now();
            for owner in changed.drain() {
                *self.indexing_owner.lock().expect("no panic under this lock") = Some(owner.clone());
                if let Err(error) = self.view(&Owners::One(owner)).await {
                    tracing::warn!(%error, "cannot update a search index");
                }
            }
            *self.indexing_owner.lock().expect("no panic under this lock") = None;
            last_round = started.elapsed();
            *self.behind_since.lock().expect("no panic under this lock") =
                (!writes.is_empty()).then_some(started);
        }
    }

    /// Waits for the catch-ups under way, and ends every writer.
    pub async fn close(&self) {
        let by_owners = std::mem::take(&mut *self.by_owners.lock().expect("no panic under this lock"));
        for (index, _) in by_owners.into_values() {
            if let Some(open) = index.open.lock().await.take() {
                let _ = with_folder(&open.folder, IndexFolder::close_writer).await;
            }
        }
    }

    /// The owners' index. Beyond [`MAX_OPEN_INDEXES`], it evicts the least recently used.
    fn index_of(&self, owners: &Owners) -> Arc<OwnerIndex> {
        let mut by_owners = self.by_owners.lock().expect("no panic under this lock");
        let (index, used) =
            by_owners.entry(owners.clone()).or_insert_with(|| (Arc::default(), Instant::now()));
        *used = Instant::now();
        let index = index.clone();
        while by_owners.len() > MAX_OPEN_INDEXES {
            // One that is in use, or has a writer, must stay the only one for its folder.
            let unused = by_owners.iter().filter(|(_, (index, _))| Arc::strong_count(index) == 1);
            let Some(oldest) = unused.min_by_key(|(_, (_, used))| *used).map(|(owners, _)| owners.clone())
            else {
                break;
            };
            by_owners.remove(&oldest);
        }
        index
    }

    /// Brings the index up to date. It runs on a task of its own, so that a client that hangs up leaves no
    /// half-fed writer.
    async fn update(
        self: &Arc<Self>,
        owners: &Owners,
        arrived: Instant,
        how: Update,
    ) -> Result<Option<Arc<View>>> {
        let indexes = self.clone();
        let index = self.index_of(owners);
        let owners = owners.clone();
        let task = tokio::spawn(async move {
            let mut open = index.open.lock().await;
            let rebuild = how == Update::Rebuild;
            if let Some(open) =
                open.as_ref().filter(|open| how == Update::CatchUp && open.view.snapshot_at > arrived)
            {
                return Ok(Some(open.view.clone()));
            }
            let permit = indexes.catching_up.clone().acquire_owned().await.map_err(Error::internal)?;
            if let Some(suspect) = open.take_if(|_| how == Update::Reopen) {
                let _ = with_folder(&suspect.folder, IndexFolder::close_writer).await;
            }
            *open = match indexes.advance(&owners, open.take(), rebuild).await {
                Err(error) if error.code == Code::Internal => {
                    // Opening checks the files, and builds them anew only if they are at fault.
                    tracing::warn!(%error, "opening a search index again");
                    let again = indexes.advance(&owners, None, rebuild).await;
                    again.map_err(|error| Error::new(Code::StoreUnavailable, error.detail))?
                }
                advanced => advanced?,
            };
            let view = open.as_ref().map(|open| open.view.clone());
            index.latest.lock().expect("no panic under this lock").clone_from(&view);
            drop(open);
            if let Some(surplus) = indexes.note_idle_writer(index) {
                tokio::spawn(async move {
                    // If it is busy again, it will be noted again.
                    if let Ok(open) = surplus.open.try_lock()
                        && let Some(open) = open.as_ref()
                    {
                        let _ = with_folder(&open.folder, IndexFolder::close_writer).await;
                    }
                    drop(permit);
                });
            }
            Ok(view)
        });
        task.await.map_err(|_| Error::internal("indexing stopped unexpectedly"))?
    }

    async fn advance(
        &self,
        owners: &Owners,
        open: Option<OpenIndex>,
        rebuild: bool,
    ) -> Result<Option<OpenIndex>> {
        let snapshot_at = Instant::now();
        let Some(mut snapshot) = self.store.snapshot(owners).await? else { return Ok(None) };
        catch_up(&self.root.join(owners.key()), open, rebuild, self.loading, &mut snapshot, snapshot_at)
            .await
            .map(Some)
    }

    /// Notes that `index` has an idle writer. Gives the index whose writer should now be closed, if there are
    /// too many.
    fn note_idle_writer(&self, index: Arc<OwnerIndex>) -> Option<Arc<OwnerIndex>> {
        let mut idle = self.idle_writers.lock().expect("no panic under this lock");
        idle.retain(|other| !Arc::ptr_eq(other, &index));
        idle.push_back(index);
        (idle.len() > MAX_IDLE_WRITERS).then(|| idle.pop_front())?
    }
}
