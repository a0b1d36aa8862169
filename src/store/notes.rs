//! An imported session's agent notes. They are a checkpoint, and so are exported and erased with it.

use super::{Edit, ItemKey, Snapshot, Store, checkpoints};
use crate::{
    error::Result,
    model::{AgentNote, Digest},
};

const NOTES: &str = "agent_notes";

impl Store {
    /// The item's notes, oldest first.
    pub async fn agent_notes(&self, item: ItemKey) -> Result<Vec<AgentNote>> {
        Ok(self.checkpoint(item, NOTES, Digest::default()).await?.unwrap_or_default())
    }
}

impl Snapshot {
    pub async fn agent_notes(&mut self, item: ItemKey) -> Result<Vec<AgentNote>> {
        Ok(checkpoints::read(&mut self.transaction, item, NOTES, Digest::default())
            .await?
            .unwrap_or_default())
    }
}

impl Edit<'_> {
    pub async fn add_agent_notes(&mut self, new: Vec<AgentNote>) -> Result<()> {
        if new.is_empty() {
            return Ok(());
        }
        let before: Vec<AgentNote> = self.checkpoint(NOTES, Digest::default()).await?.unwrap_or_default();
        let mut notes = before.clone();
        new.into_iter().for_each(|note| note.add_to(&mut notes));
        if notes != before {
            self.save_checkpoint(NOTES, Digest::default(), &notes);
            // The summary may borrow from them, and the index must read them.
            self.item.intact_turns = self.item.intact_turns.min(self.item.turn_count.saturating_sub(1));
            self.turns_from.get_or_insert(self.item.turn_count);
        }
        Ok(())
    }
}
