//! `App`: starting the services from the settings, and shutting them down.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, ensure};
use futures_util::FutureExt;
use serde::Serialize;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use utoipa::ToSchema;

use crate::{
    auth::Keyring,
    config::Settings,
    engine::Engines,
    error::{Error, Result},
    import::watch::Watcher,
    jobs::{self, Worker, sweep::Sweeper},
    llm::{Llm, Outage, Outages, SharedCallState},
    model::{EngineName, Owner, Owners, UserId},
    runtime::{
        data_folder::{DataFolder, Lock, Service},
        private,
    },
    search::{
        Indexes, Loading, Search,
        embed::{Embedder, Readiness},
    },
    sessions::Sessions,
    store::{Lane, Redacted, Store},
    summarize::{Compositions, SummarizeContext},
    text::{Redactor, Tokens},
};

/// How long shutdown waits for work that no client is waiting for, such as a job whose model call hangs.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(8);
/// How much longer shutdown waits to learn whether there is deleted text on disk.
const MAX_SWEEP_CHECK: Duration = Duration::from_secs(1);
/// How long shutdown then waits for that text to be swept.
const MAX_LAST_SWEEP: Duration = Duration::from_secs(60);

/// All the services of one process, which the HTTP handlers and the commands share.
pub struct App {
    pub settings: Settings,
    pub store: Store,
    pub keyring: Keyring,
    pub summarizing: SummarizeContext,
    pub compositions: Compositions,
    pub sessions: Arc<Sessions>,
    pub search: Arc<Search>,
    pub worker: Arc<Worker>,
    pub outages: Outages,
    /// Cancelled when shutdown begins.
    pub stopping: CancellationToken,
    sweeper: Sweeper,
    /// The data folder's locks that this process holds. If there are any, that of the indexes is among them.
    locks: Mutex<Vec<Lock>>,
}

#[derive(Serialize, ToSchema)]
pub struct OwnerStatus {
    pub user_id: Option<UserId>,
    pub sessions: usize,
    pub turns: usize,
    /// Summaries and embeddings still to make, also those waiting for quiet, but not failed ones.
    pub pending_jobs: usize,
    pub failed_jobs: usize,
    /// The default engine.
    pub engine: EngineName,
    /// The name of the model behind `llm`.
    pub model: Option<String>,
    pub semantic: Readiness,
    /// Why background work with the model is waiting, if it is.
    pub paused: Option<Error>,
    /// Each stays until a call to its model succeeds.
    pub outages: Vec<Outage>,
}

impl App {
    /// Claims the data folder, opens the data, and starts the background work.
    pub async fn start(settings: Settings) -> anyhow::Result<Arc<Self>> {
        let data_dir = settings.store.data_dir()?;
        // Loading the vocabulary takes a moment that no request should wait for.
        let vocabulary = tokio::task::spawn_blocking(|| Tokens::of("recap"));
        let service = Service { address: settings.listen, database: settings.store.database_digest()? };
        let locks = DataFolder(data_dir).claim(&service).await?;
        let app = Self::open(settings, locks, Loading::AtOnce).await?;
        let Self { settings, store, keyring, summarizing, sessions, search, worker, stopping, .. } = &*app;
        // Read in any case, so that the proxy knows whether there are keys if the database goes away.
        let has_keys = keyring.has_keys().await?;
        ensure!(
            settings.listen.ip().is_loopback() || settings.trust_headers || has_keys,
            "{} is reachable from other machines, and anyone could claim any identity in the headers; make a key with \
             `recap key create`, listen on 127.0.0.1, or set RECAP_TRUST_HEADERS=true behind a gateway that sets them",
            settings.listen
        );
        store.queue_missing_embeddings().await?;
        vocabulary.await?;

        worker.start(&summarizing.tasks, stopping);
        let background = [
            search.indexes.clone().follow_writes().boxed(),
            app.sweeper.clone().run().boxed(),
            Watcher::new(&settings.watch, store.clone(), sessions.clone()).run().boxed(),
            jobs::retention::run(store.clone(), settings.retention).boxed(),
            update_old_sessions(sessions.clone()).boxed(),
            search.embedder.clone().keep_loading().boxed(),
        ];
        // Behind a gateway nobody may search a whole tenant.
        let tenants = (!settings.trust_headers).then(|| search.indexes.clone().follow_tenants().boxed());
        for work in background.into_iter().chain(tenants) {
            summarizing.tasks.spawn(stopping.clone().run_until_cancelled_owned(work));
        }
        Ok(app)
    }

    /// Opens the data and builds the services, with no background work. The app may search only if one of the
    /// `locks` is that of the indexes.
    pub(crate) async fn open(
        settings: Settings,
        locks: Vec<Lock>,
        loading: Loading,
    ) -> anyhow::Result<Arc<Self>> {
        let redactor =
            if settings.redact { Redactor::new(&settings.redact_patterns)? } else { Redactor::off() };
        let data_dir = settings.store.data_dir()?;
        let mut store = Store::open(&settings.store).await?;
        store
            .upgrade(&redactor, settings.repository_locator())
            .await
            .context("cannot upgrade the stored data")?;
        let accounts = Arc::new(store.clone());
        let hash_key = store.caller_hash_key().await?;
        let call_state =
            SharedCallState { settings: &settings.llm, accounts, hash_key, outages: Outages::default() };
        let llm = Llm::new(&call_state)?;
        let embedder = Arc::new(Embedder::new(&settings.embed, &call_state, &data_dir, redactor.clone())?);
        store.embedding_model = embedder.name.clone();
        let summarizing = SummarizeContext {
            engines: Engines::new(llm, redactor.clone()),
            redactor,
            tasks: TaskTracker::new(),
        };
        let sessions = Arc::new(Sessions::new(&summarizing, &store, &settings)?);
        let compositions = Compositions::new(&summarizing, &store, &settings)?;
        let index_dir = data_dir.join("index");
        private::restrict(&index_dir);
        let indexes = Indexes::new(store.clone(), index_dir, loading);
        let sweeper =
            Sweeper { store: store.clone(), indexes: indexes.clone(), progress_file: data_dir.join("swept") };
        let search = Arc::new(Search { store: store.clone(), indexes, embedder });
        Ok(Arc::new(Self {
            keyring: Keyring::new(store.clone()),
            worker: Worker::new(store.clone(), sessions.clone(), search.clone()),
            outages: call_state.outages,
            settings,
            store,
            summarizing,
            compositions,
            sessions,
            search,
            stopping: CancellationToken::new(),
            sweeper,
            locks: Mutex::new(locks),
        }))
    }

    pub async fn status(&self, owners: &Owners) -> Result<OwnerStatus> {
        let totals = self.sessions.totals(owners).await?;
        let embedder = &self.search.embedder;
        let jobs = self.store.job_counts(owners, embedder.will_embed()).await?;
        let paused =
            [Lane::Llm, Lane::Embedder].into_iter().find_map(|lane| self.worker.pause_cause(lane, owners));
        let engine = self.summarizing.engines.default_engine();
        let semantic = embedder.readiness();
        Ok(OwnerStatus {
            user_id: if let Owners::One(owner) = owners { Some(owner.user().clone()) } else { None },
            sessions: totals.items,
            turns: totals.turns,
            pending_jobs: jobs.pending,
            failed_jobs: jobs.failed,
            engine,
            model: self.settings.llm.model.clone(),
            semantic,
            paused,
            outages: self.outages.visible_to(owners),
        })
    }

    /// Masks what `owner`, or anyone, has stored.
    pub async fn redact(&self, owner: Option<&Owner>, dry_run: bool) -> Result<Redacted> {
        if !self.settings.redact {
            return Err(Error::invalid("RECAP_REDACT is false, so there are no rules to apply"));
        }
        self.store.redact(owner, &self.summarizing.redactor, dry_run).await
    }

    /// Takes deleted text off the disk now. If another process has the indexes open, that is left to it.
    pub(crate) async fn sweep(&self) -> anyhow::Result<()> {
        let Some(backlog) = self.sweeper.backlog().await? else { return Ok(()) };
        if !self.locks.lock().expect("no panic under this lock").is_empty() {
            return Ok(self.sweeper.sweep(backlog).await?);
        }
        let Some(lock) = DataFolder(self.settings.store.data_dir()?).try_lock_indexes()? else {
            return Ok(());
        };
        let swept = self.sweeper.sweep(backlog).await;
        self.search.indexes.close().await;
        lock.unlock()?;
        Ok(swept?)
    }

    /// Sweeps at shutdown. The check has a short timeout of its own: a database that does not answer must not hold
    /// up a stop for as long as a sweep may.
    async fn last_sweep(&self) -> anyhow::Result<()> {
        let backlog = timeout(MAX_SWEEP_CHECK, self.sweeper.backlog()).await;
        if backlog.context("the database does not answer")??.is_some() {
            timeout(MAX_LAST_SWEEP, self.sweep()).await.context("the sweep takes too long")??;
        }
        Ok(())
    }

    /// Gives work under way until `deadline` to finish, and then sweeps. What was acknowledged is on disk
    /// either way.
    pub async fn stop(&self, deadline: Instant) {
        self.stopping.cancel();
        self.summarizing.tasks.close();
        let has_finished = timeout_at(deadline, self.summarizing.tasks.wait()).await.is_ok();
        let sweep_started = Instant::now();
        if let Err(error) = self.last_sweep().await {
            tracing::warn!(%error, "deleted text may stay on disk until the next start or command");
        }
        let close = async {
            self.search.indexes.close().await;
            self.store.close().await;
        };
        if !has_finished || timeout_at(deadline + sweep_started.elapsed(), close).await.is_err() {
            tracing::warn!("stopping with work unfinished; it runs again after the next start or retry");
        }
        // A child process that is being started shares the locks, so closing alone might not free them.
        for lock in self.locks.lock().expect("no panic under this lock").drain(..) {
            let _ = lock.unlock();
        }
    }
}

async fn update_old_sessions(sessions: Arc<Sessions>) {
    if let Err(error) = sessions.backfill_facts().await {
        tracing::warn!(%error, "cannot read old sessions' facts; each gets them when it is next asked for");
    }
    if let Err(error) = sessions.queue_outdated_extractive().await {
        tracing::warn!(%error, "cannot queue old extractive summaries; `POST /resummarize` redoes them");
    }
}
