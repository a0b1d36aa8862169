//! Building large tenants' indexes ahead of time, so that the first search of all their users need not wait.

use std::{collections::HashSet, sync::Arc, time::Duration};

use tokio::sync::broadcast::error::RecvError;

use super::Indexes;
use crate::{
    error::Result,
    model::{Owners, TenantId},
};

/// From this many turns on, a tenant is large. A smaller tenant's index is built in a moment, when it is
/// first needed.
const MIN_TURNS: usize = 20_000;
const PAUSE: Duration = Duration::from_secs(5);

impl Indexes {
    /// Keeps large tenants' indexes at most a few seconds behind this process's writes.
    pub async fn follow_tenants(self: Arc<Self>) {
        let mut writes = self.store.watch_writes();
        let mut large = HashSet::new();
        // `None` stands for every tenant.
        let mut changed = HashSet::from([None]);
        loop {
            let mut pause = std::pin::pin!(tokio::time::sleep(PAUSE));
            loop {
                tokio::select! {
                    () = &mut pause => break,
                    written = writes.recv() => match written {
                        Ok(written) => drop(changed.insert(Some(written.owner.tenant().clone()))),
                        Err(RecvError::Lagged(_)) => {}
                        Err(RecvError::Closed) => return,
                    },
                }
            }
            for tenant in changed.drain() {
                if let Err(error) = self.update_if_large(tenant, &mut large).await {
                    tracing::warn!(%error, "cannot update a tenant's search index");
                }
            }
        }
    }

    async fn update_if_large(
        self: &Arc<Self>,
        only: Option<TenantId>,
        known: &mut HashSet<TenantId>,
    ) -> Result<()> {
        let large = match only {
            Some(tenant) if known.contains(&tenant) => vec![tenant],
            _ => self.store.large_tenants(only.as_ref(), MIN_TURNS).await?,
        };
        for tenant in large {
            known.insert(tenant.clone());
            self.view(&Owners::AllOf(tenant)).await?;
        }
        Ok(())
    }
}
