//! CPU work, off the async threads.
//!
//! Queries and bulk work wait in separate bounded lanes, so a query never queues behind a
//! summary or an index build. Bulk threads also give way to the others on a busy core.

use std::{num::NonZero, sync::LazyLock};

use futures_util::future::OptionFuture;
use tokio::{
    runtime::{Handle, Runtime},
    sync::Semaphore,
};

use crate::error::{Error, Result};

/// Below this many bytes of text, changing threads costs more than the work.
const WORTH_A_THREAD: usize = 16 * 1024;

static QUERIES: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cores()));
static BULK: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(cores()));

/// Only its pool of blocking threads is used.
static YIELDING: LazyLock<Runtime> = LazyLock::new(|| {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.thread_name("bulk").on_thread_start(|| give_way(10)).build().expect("it needs no resource yet")
});

fn cores() -> usize {
    std::thread::available_parallelism().map_or(2, NonZero::get).max(2)
}

/// From now on this thread, and those that it starts, give way to others; 19 is the most.
/// Linux only: elsewhere the call would slow the whole process.
pub fn give_way(#[cfg_attr(not(target_os = "linux"), expect(unused_variables))] niceness: i32) {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::setpriority_process(None, niceness);
}

/// From now on this thread, when woken, lets the running one finish first. Linux only.
pub fn wake_gently() {
    #[cfg(target_os = "linux")]
    // SAFETY: the call only reads the parameter, which outlives it; all zeros is a valid one.
    unsafe {
        libc::sched_setscheduler(0, libc::SCHED_BATCH, &std::mem::zeroed());
    }
}

pub fn is_small(bytes: usize) -> bool {
    bytes < WORTH_A_THREAD
}

pub async fn query<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    run(&Handle::current(), Some(&QUERIES), work).await
}

pub async fn bulk<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    run(YIELDING.handle(), Some(&BULK), work).await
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
    run(YIELDING.handle(), None, work).await
}

async fn run<T: Send + 'static>(
    threads: &Handle,
    lane: Option<&'static Semaphore>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let place = OptionFuture::from(lane.map(Semaphore::acquire)).await;
    let done = threads.spawn_blocking(move || {
        let _held_even_if_the_caller_left = place;
        work()
    });
    // A panic's message may quote conversation text.
    done.await.map_err(|_| Error::internal("a computation stopped unexpectedly"))?
}
