//! The background worker: claims due jobs, runs them, and decides what a failure means.
//!
//! A job runs at least once. It saves once, because a summary is saved only over the version of
//! the item that it was written from.

mod hold;
pub mod retention;
pub mod sweep;
mod verdict;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use hold::BacklogHolds;
use tokio::sync::Semaphore;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use verdict::{FailureVerdict, PauseScope};

use crate::{
    engine::Options,
    error::{Code, Error, Result},
    facts::Workspace,
    model::{EngineName, Identity, ItemId, Owner, Owners, TenantId},
    search::Search,
    sessions::Sessions,
    store::{Item, Job, JobEntry, JobKind, Lane, ListedItem, Store},
    summarize::{ContextInput, Rewrite},
};

/// The length of a job's lease. A dead process's job is free again after this long.
const LEASE: Duration = Duration::from_secs(30);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// How many jobs run at once.
fn concurrency(lane: Lane) -> usize {
    match lane {
        // These jobs mostly wait for the provider.
        Lane::Llm => 4,
        // Each keeps a core busy; or one embeds while the other reads and saves.
        Lane::Extractive | Lane::Embedder => 2,
    }
}

/// A time for which jobs wait, after a failure that any of them would meet.
struct Pause {
    until: Instant,
    /// How many pauses in a row came before this one.
    count: u32,
    cause: Error,
    /// The owner whose job failed. Others are not shown a message that may quote the prompt.
    caller: Owner,
}

/// Runs the queued jobs of every lane.
pub struct Worker {
    store: Store,
    sessions: Arc<Sessions>,
    search: Arc<Search>,
    /// The pauses by lane and tenant. One under `None` stops all of the lane's jobs.
    pauses: Mutex<HashMap<(Lane, Option<TenantId>), Pause>>,
}

impl Worker {
    pub fn new(store: Store, sessions: Arc<Sessions>, search: Arc<Search>) -> Arc<Self> {
        Arc::new(Self { store, sessions, search, pauses: Mutex::default() })
    }

    /// Spawns a task for each lane, which runs jobs until `stop`.
    pub fn start(self: &Arc<Self>, tasks: &TaskTracker, stop: &CancellationToken) {
        for lane in [Lane::Extractive, Lane::Llm, Lane::Embedder] {
            let worker = self.clone();
            let tracker = tasks.clone();
            let stop = stop.clone();
            tasks.spawn(stop.clone().run_until_cancelled_owned(async move {
                let permits = Arc::new(Semaphore::new(concurrency(lane)));
                let mut holds = BacklogHolds::default();
                loop {
                    match worker.start_due_jobs(lane, &permits, &mut holds, &tracker, &stop).await {
                        Ok(true) => continue,
                        Ok(false) => {}
                        Err(error) => tracing::warn!(%error, "cannot claim jobs"),
                    }
                    tokio::time::sleep(POLL_INTERVAL).await;
                }
            }));
        }
    }

    /// Runs the jobs that wait in `lane`, without their quiet time, and returns when none is left to start.
    pub async fn drain(self: &Arc<Self>, lane: Lane) -> Result<()> {
        self.store.make_jobs_due(lane).await?;
        let permits = Arc::new(Semaphore::new(concurrency(lane)));
        let tasks = TaskTracker::new();
        while self
            .start_due_jobs(lane, &permits, &mut BacklogHolds::default(), &tasks, &CancellationToken::new())
            .await?
        {}
        tasks.close();
        tasks.wait().await;
        Ok(())
    }

    /// Runs each job in `lane` when it is due, until none is left or `stop`. It also ends, with the cause, when
    /// the provider is down or the day's budget is spent.
    pub async fn run_until_empty(
        self: &Arc<Self>,
        lane: Lane,
        stop: &CancellationToken,
    ) -> Result<Option<Error>> {
        let permits = Arc::new(Semaphore::new(concurrency(lane)));
        let tasks = TaskTracker::new();
        let lasting_pause = || {
            let pauses = self.pauses.lock().expect("no panic under this lock");
            let mut causes = pauses
                .iter()
                .filter(|((paused_lane, _), _)| *paused_lane == lane)
                .map(|(_, pause)| &pause.cause);
            causes.find(|cause| cause.is_outage() || cause.code == Code::BudgetExceeded).cloned()
        };
        while !stop.is_cancelled() && lasting_pause().is_none() && self.store.has_jobs(lane).await? {
            if !self.start_due_jobs(lane, &permits, &mut BacklogHolds::default(), &tasks, stop).await? {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
        tasks.close();
        tasks.wait().await;
        Ok(lasting_pause())
    }

    /// Runs one item's job in `lane`, if it has one, and leaves the rest of the queue alone.
    pub async fn run_item(self: &Arc<Self>, owner: &Owner, item: &ItemId, lane: Lane) -> Result<()> {
        if let Some(job) = self.store.claim_item_job(owner, item, lane, LEASE).await? {
            self.clone().run_claimed(job, CancellationToken::new()).await;
        }
        Ok(())
    }

    /// Why these owners' jobs in `lane` are waiting, if they are.
    pub fn pause_cause(&self, lane: Lane, owners: &Owners) -> Option<Error> {
        let pauses = self.pauses.lock().expect("no panic under this lock");
        let scopes = [None, Some(owners.tenant().clone())];
        let mut pause = scopes.into_iter().filter_map(|scope| pauses.get(&(lane, scope)));
        let Pause { cause, caller, .. } = pause.find(|pause| pause.until > Instant::now())?;
        Some(if owners.include(caller) { cause.clone() } else { cause.clone().for_other_owners() })
    }

    /// Runs a failed or waiting job now.
    pub async fn retry(&self, owner: &Owner, id: i64) -> Result<JobEntry> {
        let job = self.store.retry_job(owner, id).await?;
        self.resume(None, owner.tenant());
        Ok(job)
    }

    /// Retries a session's summary now, whether a job or a request has failed at it.
    pub async fn retry_summary(&self, owner: &Owner, item: &Item) -> Result<()> {
        if !self.store.retry_summary(item.key).await? {
            self.sessions.queue_summary(owner, item).await?;
        }
        self.resume(None, owner.tenant());
        Ok(())
    }

    /// Runs all the jobs that have failed or wait, now.
    pub async fn retry_all(&self, owners: &Owners) -> Result<()> {
        self.store.retry_jobs(owners).await.map(|()| self.resume(None, owners.tenant()))
    }

    /// Ends the pauses that hold up the tenant's jobs: in the lane `only`, or in all.
    fn resume(&self, only: Option<Lane>, tenant: &TenantId) {
        self.pauses.lock().expect("no panic under this lock").retain(|(lane, scope), _| {
            only.is_some_and(|only| only != *lane) || scope.as_ref().is_some_and(|other| other != tenant)
        });
    }

    /// Starts one job for each owner in turn, so that one's backlog cannot starve another. Returns whether any
    /// started.
    async fn start_due_jobs(
        self: &Arc<Self>,
        lane: Lane,
        permits: &Arc<Semaphore>,
        holds: &mut BacklogHolds,
        tasks: &TaskTracker,
        stop: &CancellationToken,
    ) -> Result<bool> {
        if lane == Lane::Embedder && self.search.embedder.check().is_err() {
            return Ok(false);
        }
        let owners = self.store.owners_with_due_jobs(lane).await?;
        let mut started = false;
        holds.keep_only(&owners);
        for owner in owners {
            let permit = permits.clone().acquire_owned().await.map_err(Error::internal)?;
            let would_slow_indexing = lane != Lane::Llm && self.search.indexes.is_indexing(&owner);
            if would_slow_indexing && holds.should_wait(&owner, Instant::now()) {
                continue;
            }
            let paused = self.pause_cause(lane, &(&owner).into()).is_some();
            // A session's recovery probe keeps its own pace.
            let only = paused.then_some(JobKind::Recovery);
            if let Some(job) = self.store.claim_job(&owner, lane, only, LEASE).await? {
                let work = self.clone().run_claimed(job, stop.clone());
                tasks.spawn(async move {
                    work.await;
                    drop(permit);
                });
                started = true;
            }
        }
        Ok(started)
    }

    /// Runs a claimed job while renewing its lease, then finishes it or releases it to be tried again.
    async fn run_claimed(self: Arc<Self>, mut job: Job, stop: CancellationToken) {
        let outcome = tokio::select! {
            outcome = self.run(&job) => Some(outcome),
            () = self.keep_lease(&job) => return,
            () = stop.cancelled() => None,
        };
        let ended = match outcome {
            None => self.store.release_job(&job, None, Some(Duration::ZERO)).await,
            Some(Ok(())) => {
                if job.kind != JobKind::Recovery {
                    self.resume(Some(job.lane), job.owner.tenant());
                }
                self.store.finish_job(&job).await
            }
            Some(Err(error)) => {
                tracing::warn!(kind = ?job.kind, code = ?error.code, upstream = ?error.upstream_kind(), "a job failed");
                let wait = match FailureVerdict::for_error(&error) {
                    FailureVerdict::Obsolete => return drop(self.store.finish_job(&job).await),
                    FailureVerdict::Pause(scope) => Some(self.pause(&job, scope, &error)),
                    FailureVerdict::CountAttempt => {
                        job.attempts += 1;
                        verdict::back_off(job.attempts)
                    }
                };
                self.store.release_job(&job, Some(&error), wait).await
            }
        };
        if let Err(error) = ended {
            tracing::warn!(%error, "cannot record a job's end; it runs again when its lease is over");
        }
    }

    async fn run(&self, job: &Job) -> Result<()> {
        let identity = Identity::working_on(job.owner.clone(), &job.item);
        // A job that was queued for the default engine follows it if the model has since been removed.
        let engine = match job.lane {
            Lane::Extractive => Some(EngineName::Extractive),
            _ => (job.kind == JobKind::Resummarize).then_some(EngineName::Llm),
        };
        let options = Options { engine, ..Options::default() };
        let item = job.item.clone();
        let sessions = &self.sessions;
        match job.kind {
            JobKind::Summary => sessions.summarize(identity, options, item, Rewrite::Never).await.map(drop),
            JobKind::Resummarize => {
                sessions.summarize(identity, options, item, Rewrite::IfOtherStyle).await.map(drop)
            }
            JobKind::Embedding => self.search.embed_item(identity, &item, || self.key_passages(job)).await,
            JobKind::Recovery => sessions
                .context
                .run(identity, options, ContextInput { item, token_budget: None })
                .await
                .map(drop),
        }
    }

    /// The item's title and its story's key passages, to be embedded. Empty if the story has none.
    async fn key_passages(&self, job: &Job) -> Result<Vec<String>> {
        let ListedItem { item, title, .. } = self.store.existing_item(&job.owner, &job.item).await?;
        let story = self.sessions.facts_state(&job.owner, &item).await?.story(&Workspace::of(&item.metadata));
        let passages = story.key_passages();
        Ok(title
            .filter(|_| !passages.is_empty())
            .into_iter()
            .chain(passages.into_iter().map(String::from))
            .collect())
    }

    /// Keeps renewing the job's lease. Returns only when the job has gone, or another process has it.
    async fn keep_lease(&self, job: &Job) {
        loop {
            tokio::time::sleep(LEASE / 3).await;
            if self.store.renew_lease(job, LEASE).await == Ok(false) {
                return;
            }
        }
    }

    /// Pauses the job's lane for `scope`, and returns for how long.
    fn pause(&self, job: &Job, scope: PauseScope, cause: &Error) -> Duration {
        let key = (job.lane, (scope == PauseScope::Tenant).then(|| job.owner.tenant().clone()));
        let mut pauses = self.pauses.lock().expect("no panic under this lock");
        let now = Instant::now();
        // Jobs that were already running when the pause began do not lengthen it.
        let count = pauses.get(&key).map_or(0, |pause| pause.count + u32::from(pause.until <= now));
        let wait = verdict::pause_time(count, cause);
        pauses
            .insert(key, Pause { until: now + wait, count, cause: cause.clone(), caller: job.owner.clone() });
        wait
    }
}
