//! The reminder: what an agent is told of its own session after its harness has compacted it.

use serde::{Deserialize, Serialize};

use super::Sessions;
use crate::{
    engine::{FoldState, Summary, bytes_of},
    error::Result,
    facts::TakenBack,
    model::{Digest, Owner, SessionId},
    runtime::cpu,
    store::{Item, Precondition},
    text::Tokens,
};

const CHECKPOINT: &str = "reminder";

/// The fold state of a long session's first pages of turns. It is saved, so that a reminder reads only the last
/// page.
#[derive(Clone, Default, Serialize, Deserialize)]
struct EarlyPagesState {
    state: FoldState,
    /// How many turns it has read, and in which version.
    turns: usize,
    turns_version: i64,
    /// Those of the read turns that were rolled back, which the state leaves out.
    taken_back: TakenBack,
}

impl Sessions {
    /// Summarizes the session as a compaction would. It calls no model.
    pub async fn reminder(&self, owner: &Owner, session: &SessionId, budget: Tokens) -> Result<String> {
        let item = self.entry(owner, session).await?.item;
        let store = &self.items.store;
        let taken_back = self.items.facts_state(owner, &item).await?.taken_back();
        let stored: Option<EarlyPagesState> =
            store.checkpoint_if_readable(item.key, CHECKPOINT, Digest::default()).await?;
        let is_valid = |it: &EarlyPagesState| {
            it.turns_version == item.turns_version && it.taken_back == taken_back.before(it.turns)
        };
        let mut progress = stored
            .filter(is_valid)
            .unwrap_or(EarlyPagesState { turns_version: item.turns_version, ..EarlyPagesState::default() });
        loop {
            let turns = store.abridged_turns(item.key, progress.turns..item.turn_count).await?;
            if turns.is_empty() {
                return cpu::query(move || Ok(String::render(&progress.state, None, &[], budget))).await;
            }
            let turns = taken_back.blank_out(progress.turns, turns);
            progress.turns += turns.len();
            progress.taken_back = taken_back.before(progress.turns);
            progress = cpu::over(bytes_of(&turns), move || {
                progress.state.read(&turns);
                Ok(progress)
            })
            .await?;
            if progress.turns < item.turn_count {
                self.save_early_pages(owner, &item, progress.clone()).await;
            }
        }
    }

    /// Saves the checkpoint. A reminder must work while writes fail, so a failure is only logged.
    async fn save_early_pages(&self, owner: &Owner, item: &Item, progress: EarlyPagesState) {
        let seen = item.turns_version;
        let save = self.items.edit(owner, &item.id, Precondition::Item(item.key), move |edit| {
            if edit.item.turns_version == seen {
                edit.save_checkpoint(CHECKPOINT, Digest::default(), &progress);
            }
            Box::pin(async { Ok(()) })
        });
        if let Err(error) = save.await {
            tracing::warn!(code = ?error.code, "cannot save the beginning of a reminder");
        }
    }
}
