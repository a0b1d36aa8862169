//! Keeping an item's facts up to date. Whoever needs them first reads the turns that are new.

use super::DurableStore;
use crate::{
    error::Result,
    facts::FactsState,
    model::{Digest, Owner},
    runtime::cpu,
    store::Item,
};

impl DurableStore {
    pub(crate) async fn tally(&self, owner: &Owner, item: &Item) -> Result<FactsState> {
        let _lock = self.lock(owner, &item.id, Digest::default().text("facts")).await;
        let store = &self.store;
        let stored = store.tally(item).await?;
        let mut tally = match stored {
            Some(tally) if tally.turns_read >= item.turn_count => return Ok(tally),
            behind => behind.unwrap_or_default(),
        };
        while tally.turns_read < item.turn_count || tally.restart_if_rolled_back() {
            let turns = store.abridged_turns(item.key, tally.turns_read..item.turn_count).await?;
            if turns.is_empty() {
                // They were deleted or replaced meanwhile.
                return Ok(tally);
            }
            let bytes = turns.iter().map(|turn| turn.text.len()).sum();
            tally = cpu::over(bytes, move || {
                tally.read(&turns);
                Ok(tally)
            })
            .await?;
        }
        // A read must work while writes fail.
        if let Err(error) = store.save_tally(item, &tally).await {
            tracing::warn!(%error, "cannot save a session's facts");
        }
        Ok(tally)
    }
}
