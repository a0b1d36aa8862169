//! The rolling strategy: fold evicted turns into the summary that the caller sends.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{
    DurableStore, Outcome, Strategy,
    fold::Draft,
    memory::{Folded, MemoryState, save_fold},
};
use crate::{
    align::Policy,
    engine::{FoldRequest, Grounding, Report, Summarizer},
    error::{Error, Result},
    model::{Digest, NodeId, SessionId},
    store::{Edit, NewTurn, Precondition},
    text::Tokens,
};

/// The checkpoint of a fold, keyed by the previous summary and the turns.
const CHECKPOINT: &str = "fold";

/// A request to fold turns into a summary.
pub struct FoldInput {
    pub session: SessionId,
    pub previous_summary: Option<String>,
    pub turns: Vec<Box<RawValue>>,
    pub max_tokens: Tokens,
    pub pinned: Option<Vec<String>>,
    pub dry_run: bool,
}

/// A [`FoldInput`] with its turns parsed and redacted.
pub struct Evicted {
    pub(super) input: FoldInput,
    /// The previous summary, with its secrets masked.
    pub(super) previous: String,
    pub(super) turns: Vec<NewTurn>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RollingSummary {
    pub summary: String,
    /// The root of the session's memory; null while it has none.
    pub drill_node_id: Option<NodeId>,
    #[serde(flatten)]
    pub report: Report,
}

/// A stored fold, from which a retry is answered.
#[derive(Serialize, Deserialize)]
struct Checkpoint {
    /// A digest of all else that the summary depends on: the style, the budget and the pins.
    terms: String,
    /// Where its first turn is stored.
    start: Option<usize>,
    #[serde(flatten)]
    folded: Folded<String>,
}

/// The strategy that folds evicted turns into a session's memory.
pub struct Rolling;

impl Strategy for Rolling {
    type Material = Evicted;
    type Store = DurableStore;
    type Answer = Outcome<RollingSummary>;

    async fn summarize(
        &self,
        memory: &DurableStore,
        summarizer: &Summarizer,
        evicted: Evicted,
    ) -> Result<Self::Answer> {
        let Evicted { input, previous, turns } = evicted;
        let (owner, id) = (summarizer.owner(), input.session.memory_item());
        let guard = memory.store.delete_guard(owner, &input.session, None).await?;
        let fingerprints = || turns.iter().map(|new| new.fingerprint);
        let content = fingerprints().fold(Digest::default().text(&previous), Digest::number);
        let _lock = memory.lock(owner, &id, content).await;
        let (item, mut stored) = memory
            .store
            .item_and_checkpoint::<Checkpoint>(owner, (memory.namespace, &id), (CHECKPOINT, content))
            .await?;
        let mut key = content;
        if let Some(item) = item.as_ref().filter(|_| stored.is_none()) {
            // These turns may have been folded before the masking rules covered their secrets.
            let aliases = memory.store.aliases(Some(item)).await?;
            let sent = input.previous_summary.as_deref();
            let former = fingerprints().map(|fingerprint| aliases.resolve(fingerprint));
            let former = former.fold(Digest::default().text(sent.unwrap_or_default()), Digest::number);
            if former != content {
                stored = memory.store.checkpoint(item.key, CHECKPOINT, former).await?;
                key = if stored.is_some() { former } else { content };
            }
        }
        if turns.is_empty() {
            return unchanged_summary(summarizer, input, item.map(|_| memory.root(&id)));
        }

        let state = MemoryState::for_request(input.pinned, item.as_ref(), &previous)?;
        let terms = summarizer.style().json(&(input.max_tokens, &state.pinned)).hex();
        let is_new = stored.is_none();
        let start = stored.as_ref().and_then(|stored| stored.start);
        let folded = match stored.filter(|stored| stored.terms == terms) {
            Some(_) if input.dry_run => return Ok(Outcome::estimate(summarizer.usage())),
            Some(stored) => stored.folded,
            None => {
                let request = FoldRequest {
                    state: None,
                    previous: Some(previous).filter(|previous| !previous.trim().is_empty()),
                    tasks: Vec::new(),
                    turns: Arc::new(turns.iter().map(|new| new.turn.clone()).collect()),
                    first_position: Some(start.or(item.as_ref().map(|item| item.turn_count)).unwrap_or(0)),
                    pins: state.pinned.clone(),
                    budget: input.max_tokens,
                };
                let draft = match memory
                    .fold(summarizer, (item.as_ref(), Digest::default()), request, input.dry_run)
                    .await?
                {
                    Outcome::Done(draft) => draft,
                    Outcome::Estimate { usage, .. } => return Ok(Outcome::estimate(usage)),
                };
                let absent_at_version = is_new.then(|| item.as_ref().map_or(0, |item| item.tree_version));
                let save = memory.edit(owner, &id, Precondition::NotDeleted(guard), move |edit| {
                    Box::pin(save(edit, absent_at_version, (key, terms), draft, turns, state))
                });
                save.await?
            }
        };
        let report = summarizer.report(folded.provenance, folded.grounding);
        Ok(Outcome::Done(RollingSummary {
            summary: folded.summary,
            drill_node_id: Some(memory.root(&id)),
            report,
        }))
    }
}

/// The answer to a request without turns: its previous summary.
fn unchanged_summary(
    summarizer: &Summarizer,
    input: FoldInput,
    drill_node_id: Option<NodeId>,
) -> Result<Outcome<RollingSummary>> {
    let summary = input.previous_summary.filter(|summary| !summary.is_empty());
    let summary = summary.ok_or_else(|| {
        Error::invalid("send `turns`, `previous_summary` or both: there is nothing to fold")
    })?;
    if input.dry_run {
        return Ok(Outcome::estimate(summarizer.usage()));
    }
    let report = summarizer.report(summarizer.provenance(), Grounding::default());
    Ok(Outcome::Done(RollingSummary { summary, drill_node_id, report }))
}

/// Stores a fold and its turns. Folds of different turns commute, so each is appended to whatever is there by then.
/// `absent_at_version` is a version of the tree that did not have this fold.
async fn save(
    edit: &mut Edit<'_>,
    absent_at_version: Option<i64>,
    (content, terms): (Digest, String),
    mut draft: Draft<String>,
    turns: Vec<NewTurn>,
    state: MemoryState,
) -> Result<Folded<String>> {
    let earlier: Option<Checkpoint> = if absent_at_version == Some(edit.item.tree_version) {
        None
    } else {
        edit.checkpoint(CHECKPOINT, content).await?
    };
    let start = edit.item.turn_count;
    let first = earlier.as_ref().map_or(Some(start), |earlier| earlier.start);
    let new_turns = match earlier {
        // Another replica was first.
        Some(earlier) if earlier.terms == terms => return Ok(earlier.folded),
        Some(_) => &[][..],
        None => &turns[..],
    };
    edit.store_turns(new_turns, Policy::Append { start: None }).await?;
    if let Some(first) = first {
        draft.set_positions(&(first..first + turns.len()).collect::<Vec<_>>());
    }
    let checkpoint = Checkpoint { terms, start: first, folded: draft.folded() };
    draft.save(edit, Digest::default(), &checkpoint.folded.summary);
    let Folded { summary, provenance, .. } = &checkpoint.folded;
    let shown = MemoryState::shown_summary(&edit.item, summary)?;
    save_fold(edit, (start..start + new_turns.len(), new_turns), shown, provenance).await?;
    edit.save_checkpoint(CHECKPOINT, content, &checkpoint);
    edit.set_state(&state);
    Ok(checkpoint.folded)
}
