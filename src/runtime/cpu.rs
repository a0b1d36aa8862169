//! CPU work, off the async threads.
//!
//! Queries, light work and heavy work wait in separate bounded lanes, so none queues behind a
//! costlier kind, and the costlier kind's threads give way on a busy core. One owner takes at most
//! half of the light or the heavy lane, so another always finds a place.

use std::{
    collections::HashMap,
    num::NonZero,
    sync::{Arc, LazyLock, Mutex, Weak},
};

use tokio::{
    runtime::{Handle, Runtime},
    sync::{Semaphore, oneshot},
};

use crate::{
    error::{Error, Result},
    model::Owner,
};

/// Below this many bytes of text, changing threads costs more than the work.
const MIN_OFFLOAD_BYTES: usize = 16 * 1024;
/// From this many bytes of text on, work is heavy: it takes tenths of a second. A model's whole context has
/// fewer.
const HEAVY_BYTES: usize = 1 << 20;

static QUERIES: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cores()));
static LIGHT: LazyLock<Lane> = LazyLock::new(|| Lane::new("light", 3));
static HEAVY: LazyLock<Lane> = LazyLock::new(|| Lane::new("bulk", 10));

tokio::task_local! {
    static OWNER: Owner;
}

/// A pool of threads at one priority, with limits on how much work runs at once.
struct Lane {
    /// A runtime of which only the pool of blocking threads is used.
    threads: Runtime,
    permits: Semaphore,
    /// Each owner's share of the permits, while they have work here. Work on nobody's behalf has one share in
    /// all.
    shares: Mutex<HashMap<Option<Owner>, Weak<Semaphore>>>,
}

impl Lane {
    fn new(name: &str, niceness: i32) -> Self {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let threads = runtime.thread_name(name).on_thread_start(move || lower_priority(niceness)).build();
        Self {
            threads: threads.expect("it needs no resource yet"),
            permits: Semaphore::new(2 * cores()),
            shares: Mutex::default(),
        }
    }

    fn share(&self) -> Arc<Semaphore> {
        let owner = OWNER.try_with(Owner::clone).ok();
        let mut shares = self.shares.lock().expect("no panic under this lock");
        shares.get(&owner).and_then(Weak::upgrade).unwrap_or_else(|| {
            let share = Arc::new(Semaphore::new(cores()));
            shares.retain(|_, share| share.strong_count() > 0);
            shares.insert(owner, Arc::downgrade(&share));
            share
        })
    }
}

/// Where a piece of work waits for its turn.
#[derive(Clone, Copy)]
enum Queue {
    Queries,
    Lane(&'static Lane),
    /// The work does not wait, and runs on the heavy lane's threads.
    Unbounded,
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(2, NonZero::get).max(2)
}

/// Sets the niceness of this thread and of those that it starts; 19 is the most. Linux only: elsewhere the
/// call would slow the whole process.
pub fn lower_priority(#[cfg_attr(not(target_os = "linux"), expect(unused_variables))] niceness: i32) {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(None, niceness);
}

pub fn is_small(bytes: usize) -> bool {
    bytes < MIN_OFFLOAD_BYTES
}

pub fn is_heavy(bytes: usize) -> bool {
    bytes >= HEAVY_BYTES
}

/// Counts the CPU work of `task`, but not of the tasks that it spawns, against `owner`'s shares.
pub fn on_behalf_of<F: Future>(owner: Owner, task: F) -> impl Future<Output = F::Output> {
    OWNER.scope(owner, task)
}

/// Runs a search's work in the lane for queries.
pub async fn query<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    run(Queue::Queries, work).await
}

/// Runs work of unknown cost, which counts as heavy.
pub async fn bulk<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    run(Queue::Lane(&HEAVY), work).await
}

/// Runs work whose cost follows the `bytes` of text that it reads: inline if they are few, or else in the
/// light or the heavy lane.
pub async fn over<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if is_small(bytes) { work() } else { aside(bytes, work).await }
}

/// [`over`] for work that is worth a thread however little it reads.
pub async fn aside<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    run(Queue::Lane(if is_heavy(bytes) { &HEAVY } else { &LIGHT }), work).await
}

/// Runs work that mostly waits for other threads or the disk. The caller bounds how much runs at once.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    run(Queue::Unbounded, work).await
}

async fn run<T: Send + 'static>(
    queue: Queue,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, result) = oneshot::channel();
    spawn(queue, Box::new(move || drop(sender.send(work())))).await;
    // A panic's message may quote conversation text.
    result.await.map_err(|_| Error::internal("a computation stopped unexpectedly"))?
}

/// Waits for a place in `queue`, and starts `work`. It is boxed so that tokio's task code is compiled
/// once, and not for each caller.
async fn spawn(queue: Queue, work: Box<dyn FnOnce() + Send>) {
    let (threads, share, permit) = match queue {
        Queue::Queries => (Handle::current(), None, QUERIES.acquire().await.ok()),
        Queue::Lane(lane) => {
            let share = lane.share().acquire_owned().await.ok();
            (lane.threads.handle().clone(), share, lane.permits.acquire().await.ok())
        }
        Queue::Unbounded => (HEAVY.threads.handle().clone(), None, None),
    };
    threads.spawn_blocking(move || {
        let _held_even_if_the_caller_left = (share, permit);
        work();
    });
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::FutureExt;
    use tokio::{sync::RwLock, time::timeout};

    use super::*;

    fn owner(user: &str) -> Owner {
        Owner::new("acme".parse().unwrap(), user.parse().unwrap())
    }

    /// Queues more work than any lane has places. It ends when `brake` is free.
    fn flood(user: &str, bytes: usize, brake: &Arc<RwLock<()>>) {
        for brake in vec![brake.clone(); 4 * cores()] {
            let wait = move || {
                drop(brake.blocking_read());
                Ok(())
            };
            let mut work = Box::pin(on_behalf_of(owner(user), over(bytes, wait)));
            assert!(work.as_mut().now_or_never().is_none());
            tokio::spawn(work);
        }
    }

    /// The limit only turns a hang into a failure.
    async fn gets_past(bytes: usize) -> bool {
        timeout(Duration::from_secs(60), on_behalf_of(owner("ann"), over(bytes, || Ok(())))).await.is_ok()
    }

    #[tokio::test]
    async fn no_one_owner_fills_a_lane_and_light_work_passes_any_heavy_work() {
        let brake = Arc::new(RwLock::new(()));
        let _held_to_the_end = brake.write().await;
        flood("hog", MIN_OFFLOAD_BYTES, &brake);
        flood("hog", HEAVY_BYTES, &brake);
        assert!(gets_past(MIN_OFFLOAD_BYTES).await && gets_past(HEAVY_BYTES).await);
        flood("second hog", HEAVY_BYTES, &brake);
        assert!(gets_past(MIN_OFFLOAD_BYTES).await);
    }
}
