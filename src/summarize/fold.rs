//! Resuming, running and saving a fold, for every route. A route only plans its cut and shapes its answer.
//!
//! A summary's state is filed under a digest of the summary and of what it stands for, so a client needs to send
//! back only the text.

use serde::{Deserialize, Serialize};

use super::{DurableStore, Outcome, memory::Folded};
use crate::{
    engine::{Fold, FoldRequest, FoldState, Narrative, Summarizer},
    error::Result,
    model::{Digest, Provenance},
    store::{Edit, Item},
};

const STATE: &str = "fold_state";
/// A state is deleted once this many later ones descend from it. Its summary is then parsed, like an unknown one.
const MAX_GENERATIONS: usize = 4;

/// A fold's state, as its checkpoint holds it.
#[derive(Serialize, Deserialize)]
struct SavedState<T> {
    state: T,
    /// The keys of the states that it descends from, oldest first.
    ancestors: Vec<String>,
}

/// A fold's result that has yet to be saved.
pub(super) struct Draft<S> {
    fold: Fold<S>,
    provenance: Provenance,
    ancestors: Vec<String>,
}

fn state_key(lineage: Digest, summary: &impl Serialize) -> Digest {
    lineage.json(summary)
}

impl DurableStore {
    /// Folds the request's turns into its `previous` summary, which stands for `lineage` in `item`.
    pub(super) async fn fold<S: Narrative>(
        &self,
        summarizer: &Summarizer,
        (item, lineage): (Option<&Item>, Digest),
        mut request: FoldRequest<S>,
        dry_run: bool,
    ) -> Result<Outcome<Draft<S>>> {
        if dry_run {
            let other_text =
                request.tasks.concat() + &request.previous.as_ref().map(S::words).unwrap_or_default();
            return Ok(Outcome::estimate(
                summarizer.estimate_turns(request.turns, other_text, request.budget).await?,
            ));
        }
        let mut ancestors = Vec::new();
        if let Some((item, key)) =
            item.zip(request.previous.as_ref().map(|previous| state_key(lineage, previous)))
            && let Some(saved) =
                self.store.checkpoint_if_readable::<SavedState<FoldState>>(item.key, STATE, key).await?
        {
            (request.state, ancestors) = (Some(saved.state), [saved.ancestors, vec![key.hex()]].concat());
        }
        let fold = summarizer.fold(request).await?;
        Ok(Outcome::Done(Draft { fold, provenance: summarizer.provenance(), ancestors }))
    }
}

impl<S: Narrative> Draft<S> {
    pub fn folded(&self) -> Folded<S> {
        let Fold { summary, grounding, .. } = &self.fold;
        Folded { summary: summary.clone(), grounding: grounding.clone(), provenance: self.provenance.clone() }
    }

    /// See [`Fold::set_positions`].
    pub fn set_positions(&mut self, positions: &[usize]) -> bool {
        self.fold.set_positions(positions)
    }

    /// Saves the state under `lineage` and `summary`, for the fold that sends that summary back, and deletes its
    /// oldest ancestors.
    pub fn save(mut self, edit: &mut Edit<'_>, lineage: Digest, summary: &S) {
        let key = state_key(lineage, summary);
        let old: Vec<_> =
            self.ancestors.drain(..self.ancestors.len().saturating_sub(MAX_GENERATIONS - 1)).collect();
        for old in
            old.iter().filter(|old| !self.ancestors.contains(old)).filter_map(|old| Digest::from_hex(old))
        {
            edit.delete_checkpoint(STATE, old);
        }
        edit.save_checkpoint(STATE, key, &SavedState { state: &self.fold.state, ancestors: self.ancestors });
    }
}
