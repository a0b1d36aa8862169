//! Deleting the items that nobody has written to for too long.

use std::time::Duration;

use crate::{model::Time, store::Store};

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub async fn run(store: Store, retention: Option<Duration>) {
    let Some(retention) = retention else { return };
    loop {
        match store.delete_items_older_than(Time::now().before(retention)).await {
            Ok(0) => {}
            Ok(sessions) => {
                tracing::info!(sessions, "deleted what was past RECAP_RETENTION");
                continue;
            }
            Err(error) => tracing::warn!(%error, "cannot delete what is past RECAP_RETENTION; trying again"),
        }
        tokio::time::sleep((retention / 4).min(LONGEST_PAUSE)).await;
    }
}
