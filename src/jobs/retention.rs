//! Retention: deleting the expired items, which nobody has written to for too long.

use std::time::Duration;

use crate::{error::Result, model::Time, store::Store};

const MAX_INTERVAL: Duration = Duration::from_secs(60);

pub async fn run(store: Store, retention: Option<Duration>) {
    let Some(retention) = retention else { return };
    loop {
        if let Err(error) = delete_expired(&store, retention).await {
            tracing::warn!(%error, "cannot delete what is past RECAP_RETENTION; trying again");
        }
        tokio::time::sleep((retention / 4).min(MAX_INTERVAL)).await;
    }
}

pub async fn delete_expired(store: &Store, retention: Duration) -> Result<()> {
    let cutoff = Time::now().before(retention);
    loop {
        match store.delete_items_older_than(cutoff).await? {
            0 => return Ok(()),
            sessions => tracing::info!(sessions, "deleted what was past RECAP_RETENTION"),
        }
    }
}
