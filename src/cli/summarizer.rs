//! The process that has `claude` summarize sessions when no service runs. It waits until each has gone quiet, and
//! ends when none is left, when the model is paused, or when the settings change.

use std::{fs, path::PathBuf, process::Stdio, time::Duration};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{
    client::{Client, Connection},
    local::Local,
    settings_file,
};
use crate::{
    config::{CLAUDE_CODE, Provider, StoreSettings},
    error::Error,
    model::Time,
    runtime::data_folder::DataFolder,
    store::Lane,
};

const MIN_PAUSE: Duration = Duration::from_secs(600);
const SETTINGS_POLL: Duration = Duration::from_secs(1);

/// Why no summarizer starts for a while. It is a file in the data folder, since no process is there to remember it.
#[derive(Serialize, Deserialize)]
pub(super) struct Pause {
    pub until: Time,
    pub cause: Error,
}

impl Pause {
    fn path(store: &StoreSettings) -> Option<PathBuf> {
        Some(store.data_path().ok()?.join("model-paused.json"))
    }

    /// Reads the saved pause, even if it has run out: its cause stands until the next try.
    pub fn read(store: &StoreSettings) -> Option<Self> {
        serde_json::from_slice(&fs::read(Self::path(store)?).ok()?).ok()
    }

    pub fn clear(store: &StoreSettings) {
        Self::path(store).map(fs::remove_file);
    }

    fn is_active(store: &StoreSettings) -> bool {
        Self::read(store).is_some_and(|pause| pause.until > Time::now())
    }

    fn save(store: &StoreSettings, cause: Error) -> anyhow::Result<()> {
        let pause = Self { until: Time::now().after(cause.retry_after.unwrap_or(MIN_PAUSE)), cause };
        Ok(Self::path(store).map_or(Ok(()), |path| fs::write(path, serde_json::to_vec(&pause)?))?)
    }
}

/// Starts a summarizer process if there is work for it and none is running. This does not wait for it.
pub(super) async fn start(client: &Client) -> anyhow::Result<()> {
    let Some(Local { app, .. }) = &client.local else { return Ok(()) };
    let store = &app.settings.store;
    if app.settings.llm.provider != Provider::ClaudeCode
        || Pause::is_active(store)
        || !app.store.has_jobs(Lane::Llm).await?
        || DataFolder(store.data_path()?).try_lock_summarizer()?.is_none()
    {
        return Ok(());
    }
    let mut command = std::process::Command::new(std::env::current_exe()?);
    command
        .args(["hook", "--summarize"])
        .envs(client.connection.variables())
        .env("RECAP_LLM_PROVIDER", CLAUDE_CODE);
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    Ok(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)?)
}

pub(super) async fn run(connection: Connection) -> anyhow::Result<()> {
    let stop = CancellationToken::new();
    tokio::spawn(cancel_when_settings_change(stop.clone()));
    let local = Local::open(connection.settings()?, None).await?;
    let app = &local.app;
    let store = &connection.store;
    let work = async {
        // A hook that queues a job while the lock is held starts no other, so look again after letting go of it.
        while !stop.is_cancelled() && !Pause::is_active(store) && app.store.has_jobs(Lane::Llm).await? {
            let Some(_lock) = DataFolder(store.data_path()?).try_lock_summarizer()? else { break };
            Pause::clear(store);
            if let Some(cause) = app.worker.run_until_empty(Lane::Llm, &stop).await? {
                Pause::save(store, cause)?;
            }
        }
        // New summaries need new vectors.
        if !stop.is_cancelled() && app.search.embedder.load(false).await.is_ok() {
            app.worker.drain(Lane::Embedder).await?;
        }
        Ok(())
    };
    let outcome = work.await;
    local.close().await;
    outcome
}

/// Cancels `stop` when `settings.env` changes, since the user may have turned the model off.
async fn cancel_when_settings_change(stop: CancellationToken) {
    let settings = settings_file::read().ok();
    while settings_file::read().ok() == settings {
        tokio::time::sleep(SETTINGS_POLL).await;
    }
    stop.cancel();
}
