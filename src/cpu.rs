//! CPU work, off the async threads.
//!
//! Queries and bulk work wait in separate bounded lanes, so a query never queues behind a
//! summary or an index build.

use std::{num::NonZero, sync::LazyLock};

use tokio::sync::Semaphore;

use crate::error::{Error, Result};

/// Below this many bytes of text, changing threads costs more than the work.
const WORTH_A_THREAD: usize = 16 * 1024;

static QUERIES: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cores()));
static BULK: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cores()));

fn cores() -> usize {
    std::thread::available_parallelism().map_or(2, NonZero::get).max(2)
}

pub fn is_small(bytes: usize) -> bool {
    bytes < WORTH_A_THREAD
}

pub async fn query<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    run(&QUERIES, work).await
}

pub async fn bulk<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    run(&BULK, work).await
}

/// Bulk work whose cost follows the `bytes` of text that it reads.
pub async fn over<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if is_small(bytes) { work() } else { bulk(work).await }
}

/// Work that mostly waits for other threads or the disk. The caller bounds how much runs at once.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    // A panic's message may quote conversation text.
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|_| Error::internal("a computation stopped unexpectedly"))?
}

async fn run<T: Send + 'static>(
    lane: &'static Semaphore,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let place = lane.acquire().await.map_err(Error::internal)?;
    let done = blocking(move || {
        let _held_even_if_the_caller_left = place;
        work()
    });
    done.await
}
