//! The file locks of a data folder. Any number of processes share its database; one at a time serves from it,
//! and one at a time has its indexes open. The system frees the locks of one that dies.

use std::{
    fs::{File, TryLockError},
    io,
    net::SocketAddr,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// The pause between two tries for a lock.
pub const LOCK_RETRY_PAUSE: Duration = Duration::from_millis(20);

const SERVICE_FILE: &str = "service.json";

pub struct DataFolder(pub PathBuf);

/// A file lock, held until it is dropped.
pub type Lock = File;

/// What a service says of itself in its data folder.
#[derive(Serialize, Deserialize)]
pub struct Service {
    pub address: SocketAddr,
    /// A digest that stands for its database.
    pub database: String,
}

impl DataFolder {
    /// Takes the folder for a service. It waits for a command that has the indexes open.
    pub async fn claim(&self, service: &Service) -> Result<Vec<Lock>> {
        let serving = {
            let _open_lock = self.lock_open().await?;
            let serving = self.try_lock("serve.lock")?.with_context(|| {
                format!(
                    "another recap is serving from {}; give each its own RECAP_DATA_DIR",
                    self.0.display()
                )
            })?;
            std::fs::write(self.0.join(SERVICE_FILE), serde_json::to_vec(service)?)
                .with_context(|| self.unusable_message())?;
            serving
        };
        Ok(vec![serving, self.lock("index.lock").await?])
    }

    /// The service that holds the folder, if one does.
    pub async fn service(&self) -> Result<Option<Service>> {
        if !self.0.join("serve.lock").exists() {
            return Ok(None);
        }
        // Or else this look could make a service fail to start, or see the address of the one before.
        let _open_lock = self.lock_open().await?;
        if self.try_lock("serve.lock")?.is_some() {
            return Ok(None);
        }
        let read = || anyhow::Ok(serde_json::from_slice(&std::fs::read(self.0.join(SERVICE_FILE))?)?);
        read().map(Some).with_context(|| {
            format!("the service that holds {} has left no address; restart it", self.0.display())
        })
    }

    /// Takes the lock of the one process that has the indexes open, if it is free.
    pub fn try_lock_indexes(&self) -> Result<Option<Lock>> {
        self.try_lock("index.lock")
    }

    /// Takes the lock of the one process that waits for sessions to go quiet, if it is free.
    pub fn try_lock_summarizer(&self) -> Result<Option<Lock>> {
        self.try_lock("model.lock")
    }

    /// Waits for the lock on opening the database. Two processes must not create or migrate a SQLite file at
    /// once.
    pub async fn lock_open(&self) -> Result<Lock> {
        self.lock("open.lock").await
    }

    /// Waits for the lock that a hook holds while it stores a log, so that the next one finds its bookmark.
    /// Logs share sixteen locks.
    pub async fn lock_log(&self, log_key: &str) -> Result<Lock> {
        self.lock(&format!("hook-{log_key:.1}.lock")).await
    }

    async fn lock(&self, name: &str) -> Result<Lock> {
        loop {
            match self.try_lock(name)? {
                Some(lock) => return Ok(lock),
                None => tokio::time::sleep(LOCK_RETRY_PAUSE).await,
            }
        }
    }

    fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let attempt = |file: File| match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(cause) => Err(io::Error::from(cause)),
        };
        File::create(self.0.join(name)).and_then(attempt).with_context(|| self.unusable_message())
    }

    fn unusable_message(&self) -> String {
        format!("cannot use the data folder {}", self.0.display())
    }
}
