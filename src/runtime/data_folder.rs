//! Who may do what in a data folder. Any number of processes share its database; one at a time serves
//! from it, and one at a time has its indexes open. The system frees the locks of one that dies.

use std::{
    fs::{File, TryLockError},
    io,
    net::SocketAddr,
    path::PathBuf,
    time::Duration,
};

use anyhow::{Context, Result};

/// Between two tries for a lock.
pub const PAUSE: Duration = Duration::from_millis(20);

pub struct DataFolder(pub PathBuf);

/// Held until it is dropped.
pub type Lock = File;

pub enum Service {
    Absent,
    /// A release that does not say where has no address.
    Running(Option<SocketAddr>),
}

impl DataFolder {
    /// For a service at `address`. It waits for a command that has the indexes open.
    pub async fn claim(&self, address: SocketAddr) -> Result<Vec<Lock>> {
        let serving = {
            let _alone = self.opening().await?;
            let serving = self.try_lock("serve.lock")?.with_context(|| {
                format!(
                    "another recap is serving from {}; give each its own RECAP_DATA_DIR",
                    self.0.display()
                )
            })?;
            std::fs::write(self.0.join("address"), address.to_string()).with_context(|| self.unusable())?;
            serving
        };
        Ok(vec![serving, self.lock("index.lock").await?])
    }

    pub async fn service(&self) -> Result<Service> {
        if !self.0.join("serve.lock").exists() {
            return Ok(Service::Absent);
        }
        // Or else this look could make a service fail to start, or see the address of the one before.
        let _alone = self.opening().await?;
        if self.try_lock("serve.lock")?.is_some() {
            return Ok(Service::Absent);
        }
        Ok(Service::Running(
            std::fs::read_to_string(self.0.join("address")).ok().and_then(|it| it.parse().ok()),
        ))
    }

    pub fn try_indexing(&self) -> Result<Option<Lock>> {
        self.try_lock("index.lock")
    }

    /// Two processes must not create or migrate a SQLite file at once.
    pub async fn opening(&self) -> Result<Lock> {
        self.lock("open.lock").await
    }

    async fn lock(&self, name: &str) -> Result<Lock> {
        loop {
            match self.try_lock(name)? {
                Some(lock) => return Ok(lock),
                None => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        let attempt = |file: File| match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(cause) => Err(io::Error::from(cause)),
        };
        File::create(self.0.join(name)).and_then(attempt).with_context(|| self.unusable())
    }

    fn unusable(&self) -> String {
        format!("cannot use the data folder {}", self.0.display())
    }
}
