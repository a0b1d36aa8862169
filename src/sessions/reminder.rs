//! What an agent is told of its own session after its harness has compacted it.

use serde::{Deserialize, Serialize};

use super::Sessions;
use crate::{
    engine::Options,
    error::Result,
    facts::TakenBack,
    model::{Digest, EngineName, Identity, Owner, SessionId},
    store::{Item, Precondition},
    text::Tokens,
};

const CHECKPOINT: &str = "reminder";

/// The fold of a long session's first pages. With it a reminder costs only the last page.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Settled {
    summary: String,
    /// How many turns it stands for.
    turns: usize,
    /// Those of them that it leaves out.
    taken_back: TakenBack,
    /// A digest of all else that it depends on.
    terms: String,
}

impl Sessions {
    /// The session's requests, rules, actions and files, as a compaction keeps them. It calls no model.
    pub async fn reminder(&self, identity: Identity, session: &SessionId, budget: Tokens) -> Result<String> {
        let (owner, store) = (identity.owner.clone(), &self.items.store);
        let item = self.entry(&owner, session).await?.item;
        let options = Options { engine: Some(EngineName::Extractive), ..Options::default() };
        let summarizer = self.summarizing.engines.summarizer(identity, options)?;
        let taken_back = self.items.tally(&owner, &item).await?.taken_back();
        let terms = summarizer.style().json(&budget).hex();
        let stored: Option<Settled> = store.checkpoint(item.key, CHECKPOINT, Digest::default()).await?;
        let holds = |settled: &Settled| {
            settled.terms == terms && settled.taken_back == taken_back.before(settled.turns)
        };
        let mut settled = stored.filter(holds).unwrap_or(Settled { terms, ..Settled::default() });
        loop {
            let turns = store.abridged_turns(item.key, settled.turns..item.turn_count).await?;
            if turns.is_empty() {
                return Ok(settled.summary);
            }
            let end = settled.turns + turns.len();
            let turns = taken_back.remove_from(settled.turns, turns);
            if !turns.is_empty() {
                (settled.summary, _) = summarizer.fold(&settled.summary, turns.into(), &[], budget).await?;
            }
            (settled.turns, settled.taken_back) = (end, taken_back.before(end));
            if end < item.turn_count {
                self.save_settled(&owner, &item, settled.clone()).await;
            }
        }
    }

    /// A reminder must work while writes fail, so a failure is only logged.
    async fn save_settled(&self, owner: &Owner, item: &Item, settled: Settled) {
        let seen = item.turns_version;
        let save = self.items.edit(owner, &item.id, Precondition::Item(item.key), move |edit| {
            if edit.item.turns_version == seen {
                edit.save_checkpoint(CHECKPOINT, Digest::default(), &settled);
            }
            Box::pin(async { Ok(()) })
        });
        if let Err(error) = save.await {
            tracing::warn!(code = ?error.code, "cannot save the beginning of a reminder");
        }
    }
}
