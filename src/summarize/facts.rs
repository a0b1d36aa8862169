//! Bringing an item's facts up to date. Whoever needs them first reads the turns that are new.

use super::DurableStore;
use crate::{
    error::Result,
    facts::FactsState,
    model::{Digest, Owner},
    runtime::cpu,
    store::Item,
};

impl DurableStore {
    /// Returns the item's facts, after reading any turns that the stored state lacks and saving it.
    pub(crate) async fn facts_state(&self, owner: &Owner, item: &Item) -> Result<FactsState> {
        let _lock = self.lock(owner, &item.id, Digest::default().text("facts")).await;
        let store = &self.store;
        let stored = store.facts_state(item).await?;
        let mut state = match stored {
            Some(state) if state.turns_read >= item.turn_count => return Ok(state),
            behind => behind.unwrap_or_default(),
        };
        while state.turns_read < item.turn_count || state.restart_if_rolled_back() {
            let turns = store.abridged_turns(item.key, state.turns_read..item.turn_count).await?;
            if turns.is_empty() {
                // They were deleted or replaced meanwhile.
                return Ok(state);
            }
            let bytes = turns.iter().map(|turn| turn.text.len()).sum();
            state = cpu::over(bytes, move || {
                state.read(&turns);
                Ok(state)
            })
            .await?;
        }
        // A read must work while writes fail.
        if let Err(error) = store.save_facts_state(item, &state).await {
            tracing::warn!(%error, "cannot save a session's facts");
        }
        Ok(state)
    }
}
