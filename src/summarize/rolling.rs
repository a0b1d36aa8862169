//! The rolling strategy: fold evicted turns into the summary that the caller sends.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{
    Durable, Outcome, Strategy,
    memory::{Folded, Pins, save_fold},
};
use crate::{
    digest::Digest,
    engine::{Author, Grounding, Report},
    error::{Error, Result},
    identity::{ItemId, SessionId},
    store::{Item, NewTurn},
    text::Tokens,
    tree::NodeId,
};

/// Keyed by the previous summary and the turns.
const CHECKPOINT: &str = "fold";

pub struct FoldInput {
    pub session: SessionId,
    pub previous_summary: Option<String>,
    pub turns: Vec<Box<RawValue>>,
    pub max_tokens: Tokens,
    pub pinned: Option<Vec<String>>,
    pub dry_run: bool,
}

pub struct Evicted {
    pub(super) input: FoldInput,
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

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    /// A digest of all else that the summary depends on.
    terms: String,
    #[serde(flatten)]
    folded: Folded<String>,
}

pub struct Rolling;

impl Strategy for Rolling {
    type Material = Evicted;
    type Store = Durable;
    type Answer = Outcome<RollingSummary>;

    async fn summarize(&self, memory: &Durable, author: &Author, evicted: Evicted) -> Result<Self::Answer> {
        let Evicted { input, previous, turns } = evicted;
        let (owner, id) = (author.owner(), input.session.memory_item());
        let content = turns
            .iter()
            .fold(Digest::default().text(&previous), |so_far, new| so_far.number(new.fingerprint));
        let _alone = memory.alone(owner, &id, content).await;
        let (item, stored) = memory
            .store
            .item_and_checkpoint::<Checkpoint>(owner, (memory.namespace, &id), (CHECKPOINT, content))
            .await?;
        if turns.is_empty() {
            return unchanged(author, input, item.map(|_| memory.root(&id)));
        }

        let pins = Pins::in_force(input.pinned, item.as_ref(), &previous)?;
        let terms = author.style().json(&(input.max_tokens, &pins.pinned)).hex();
        let is_new = stored.is_none();
        let plain = || Arc::new(turns.iter().map(|new| new.turn.clone()).collect());
        let folded = match stored.filter(|stored| stored.terms == terms) {
            Some(_) if input.dry_run => return Ok(Outcome::estimate(author.usage())),
            Some(stored) => stored.folded,
            None if input.dry_run => {
                let usage = author.estimate_turns(plain(), Tokens::of(&previous), input.max_tokens).await?;
                return Ok(Outcome::estimate(usage));
            }
            None => {
                let (summary, grounding) =
                    author.fold(&previous, plain(), &pins.pinned, input.max_tokens).await?;
                let folded = Folded { summary, grounding, provenance: author.provenance() };
                save(
                    memory,
                    author,
                    (&id, item.as_ref(), is_new),
                    (content, Checkpoint { terms, folded }),
                    turns,
                    pins,
                )
                .await?
            }
        };
        let report = author.report(folded.provenance, folded.grounding);
        Ok(Outcome::Done(RollingSummary {
            summary: folded.summary,
            drill_node_id: Some(memory.root(&id)),
            report,
        }))
    }
}

fn unchanged(
    author: &Author,
    input: FoldInput,
    drill_node_id: Option<NodeId>,
) -> Result<Outcome<RollingSummary>> {
    let summary = input.previous_summary.filter(|summary| !summary.is_empty());
    let summary = summary.ok_or_else(|| {
        Error::invalid("send `turns`, `previous_summary` or both: there is nothing to fold")
    })?;
    if input.dry_run {
        return Ok(Outcome::estimate(author.usage()));
    }
    let report = author.report(author.provenance(), Grounding::default());
    Ok(Outcome::Done(RollingSummary { summary, drill_node_id, report }))
}

/// Folds of different turns commute, so each is appended to whatever is there by now.
async fn save(
    memory: &Durable,
    author: &Author,
    (id, seen, was_new): (&ItemId, Option<&Item>, bool),
    (content, checkpoint): (Digest, Checkpoint),
    turns: Vec<NewTurn>,
    pins: Pins,
) -> Result<Folded<String>> {
    let seen_version = seen.map_or(0, |item| item.tree_version);
    let edit = memory.edit(author.owner(), id, seen, move |edit| {
        Box::pin(async move {
            let earlier: Option<Checkpoint> = match was_new && edit.item.tree_version == seen_version {
                true => None,
                false => edit.checkpoint(CHECKPOINT, content).await?,
            };
            let new_turns = match earlier {
                // Another replica was first.
                Some(earlier) if earlier.terms == checkpoint.terms => return Ok(earlier.folded),
                Some(_) => &[][..],
                None => &turns[..],
            };
            let start = edit.item.turn_count;
            edit.append(new_turns).await?;
            save_fold(edit, (start, new_turns), &checkpoint.folded.summary, &checkpoint.folded.provenance)
                .await?;
            edit.save_checkpoint(CHECKPOINT, content, &checkpoint);
            edit.set_state(&pins);
            Ok(checkpoint.folded)
        })
    });
    edit.await
}
