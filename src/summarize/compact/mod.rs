//! The compacting strategy: a message list becomes one summary message and its newest messages.
//!
//! A stored summary is known by its lineage, a digest of every message that it stands for. A
//! client that sends its whole history and one that sends the compacted list arrive at the same
//! lineage, and so at the same summary.

mod conversation;
mod plan;
mod summary_message;

use std::{collections::HashSet, sync::Arc};

pub use conversation::Conversation;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{
    Durable, Outcome, Strategy,
    memory::{Folded, Pins, save_fold},
};
use crate::{
    cpu,
    digest::Digest,
    engine::{Author, Grounding, Report},
    error::Result,
    identity::SessionId,
    store::{Item, NewTurn},
    text::Tokens,
    transcript::Turn,
    tree::NodeId,
};

/// The summaries at a cut, keyed by its lineage.
const CUT: &str = "cut";
/// The lineage of a summary message, keyed by its text.
const MESSAGE: &str = "summary_message";
/// Agents with other budgets or another focus may cut at the same place.
const SUMMARIES_PER_CUT: usize = 8;

pub struct CompactInput {
    pub session: SessionId,
    pub messages: Vec<Box<RawValue>>,
    /// The messages before broken escapes were replaced, if any were.
    pub unrepaired: Option<Vec<Box<RawValue>>>,
    pub token_budget: Tokens,
    pub target_tokens: Option<Tokens>,
    pub system: Option<Box<RawValue>>,
    pub tools: Option<Box<RawValue>>,
    pub pinned: Option<Vec<String>>,
    pub dry_run: bool,
}

impl CompactInput {
    fn as_received(&self) -> &[Box<RawValue>] {
        self.unrepaired.as_deref().unwrap_or(&self.messages)
    }
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Compacted {
    pub compacted: bool,
    /// Ready to send to the provider.
    #[schema(value_type = Vec<Object>)]
    pub messages: Vec<Box<RawValue>>,
    /// The text of the summary message; null if nothing was compacted.
    pub summary: Option<String>,
    pub tokens_before: Tokens,
    pub tokens_after: Tokens,
    /// The root of the session's memory; null if nothing was compacted.
    pub drill_node_id: Option<NodeId>,
    /// Tool calls and results that came without their partner.
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub report: Report,
}

/// The quote is not stored: it is not redacted, and every request brings it along.
#[derive(Clone, Serialize, Deserialize)]
struct Stored {
    style: String,
    pinned: Vec<String>,
    quotes: bool,
    #[serde(flatten)]
    folded: Folded<String>,
}

pub struct Compacting;

impl Strategy for Compacting {
    type Material = Conversation;
    type Store = Durable;
    type Answer = Outcome<Compacted>;

    async fn summarize(
        &self,
        memory: &Durable,
        author: &Author,
        conversation: Conversation,
    ) -> Result<Self::Answer> {
        if conversation.tokens_before <= conversation.input.token_budget {
            return Ok(unchanged(author, conversation));
        }
        let (conversation, turns, fingerprints) =
            cpu::aside(super::sources::size_of(&conversation.input.messages), move || {
                let turns = conversation.turns();
                let fingerprints: Vec<_> = turns.iter().map(Turn::fingerprint).collect();
                Ok((conversation, turns, fingerprints))
            })
            .await?;
        let (owner, id) = (author.owner(), conversation.input.session.memory_item());
        let earlier = conversation.earlier.as_ref();
        let start = earlier.map_or(Digest::default(), |earlier| earlier.digest);
        let _alone = memory.alone(owner, &id, start.json(&fingerprints)).await;

        let item = memory.item(owner, &id).await?;
        let pins = Pins::in_force(
            conversation.input.pinned.clone(),
            item.as_ref(),
            earlier.map_or("", |e| &e.summary),
        )?;
        let mut work = Work { memory, author, conversation: &conversation, item, pins, lineage: vec![start] };
        work.trace(&fingerprints).await?;
        let stored = work.stored_summaries().await?;
        if let Some(answer) = stored.iter().find_map(|(cut, stored)| work.reuse(*cut, stored).transpose()) {
            return answer;
        }
        work.fold(stored, turns).await
    }
}

fn unchanged(author: &Author, conversation: Conversation) -> Outcome<Compacted> {
    if conversation.input.dry_run {
        return Outcome::estimate(author.usage());
    }
    Outcome::Done(Compacted {
        compacted: false,
        summary: None,
        tokens_before: conversation.tokens_before,
        tokens_after: conversation.tokens_before,
        drill_node_id: None,
        warnings: conversation.warnings(None),
        report: author.report(author.provenance(), Grounding::default()),
        messages: conversation.input.unrepaired.unwrap_or(conversation.input.messages),
    })
}

struct Work<'a> {
    memory: &'a Durable,
    author: &'a Author,
    conversation: &'a Conversation,
    item: Option<Item>,
    pins: Pins,
    /// At `n`: the lineage of a cut before the body's message `n`.
    lineage: Vec<Digest>,
}

impl Work<'_> {
    async fn trace(&mut self, fingerprints: &[i64]) -> Result<()> {
        if let (Some(item), Some(earlier)) = (&self.item, &self.conversation.earlier) {
            let known: Option<String> =
                self.memory.store.checkpoint(item.key, MESSAGE, earlier.digest).await?;
            self.lineage[0] = known.as_deref().and_then(Digest::from_hex).unwrap_or(earlier.digest);
        }
        for (at, fingerprint) in fingerprints.iter().enumerate() {
            self.lineage.push(self.lineage[at].number(*fingerprint));
        }
        Ok(())
    }

    /// Those in this author's style that stand for a beginning of the list, shortest first. Of
    /// those whose tail is over the budget, only the last is of any use.
    async fn stored_summaries(&self) -> Result<Vec<(usize, Stored)>> {
        let Some(item) = &self.item else { return Ok(Vec::new()) };
        let known: HashSet<_> =
            self.memory.store.checkpoint_digests(item.key, CUT).await?.into_iter().collect();
        let (style, mut found) = (self.author.style().hex(), Vec::new());
        let may_end =
            |cut: &usize| self.conversation.pairing.may_cut[*cut] && known.contains(&self.lineage[*cut]);
        for cut in (0..self.lineage.len()).rev().filter(may_end) {
            let at_cut: Option<Vec<Stored>> =
                self.memory.store.checkpoint(item.key, CUT, self.lineage[cut]).await?;
            found.extend(
                at_cut.into_iter().flatten().rev().filter(|s| s.style == style).map(|stored| (cut, stored)),
            );
            if !found.is_empty() && self.conversation.tail_cost(cut) > self.conversation.input.token_budget {
                break;
            }
        }
        found.reverse();
        Ok(found)
    }

    fn reuse(&self, cut: usize, stored: &Stored) -> Result<Option<Outcome<Compacted>>> {
        let conversation = self.conversation;
        let quote = conversation.request_before(cut);
        let loses_request = conversation.must_quote()(cut) && quote.is_some() && !stored.quotes;
        if stored.pinned != self.pins.pinned || loses_request || cut < conversation.first_valid_cut() {
            return Ok(None);
        }
        let text = summary_message::write(&stored.folded.summary, quote.as_deref().filter(|_| stored.quotes));
        if conversation.total(&text, cut) > conversation.input.token_budget {
            return Ok(None);
        }
        self.answer(text, cut, stored.folded.clone()).map(Some)
    }

    async fn fold(self, stored: Vec<(usize, Stored)>, turns: Vec<Turn>) -> Result<Outcome<Compacted>> {
        let conversation = self.conversation;
        let plan::Plan { cut, quote, room } = plan::plan(conversation, &self.pins.pinned)?;
        let (from, previous) = match stored.into_iter().rfind(|(at, _)| *at <= cut) {
            Some((at, stored)) => (at, stored.folded.summary),
            None => {
                (0, conversation.earlier.as_ref().map(|earlier| earlier.summary.clone()).unwrap_or_default())
            }
        };
        let evicted = Arc::new(turns[from..cut].to_vec());
        if conversation.input.dry_run {
            return Ok(Outcome::estimate(
                self.author.estimate_turns(evicted, Tokens::of(&previous), room).await?,
            ));
        }
        let (summary, grounding) = self.author.fold(&previous, evicted, &self.pins.pinned, room).await?;
        let mut summary = summary_message::defuse(summary);
        let over = |summary: &str| {
            conversation.total(&summary_message::write(summary, quote.as_deref()), cut)
                - conversation.input.token_budget
        };
        if over(&summary) > Tokens::ZERO {
            summary = crate::engine::pinned::block(&self.pins.pinned);
        }
        let stored = Stored {
            style: self.author.style().hex(),
            pinned: self.pins.pinned.clone(),
            quotes: quote.is_some(),
            folded: Folded { summary, grounding, provenance: self.author.provenance() },
        };
        let text = summary_message::write(&stored.folded.summary, quote.as_deref());
        self.save(cut, conversation::with_lineage(&turns, &self.lineage, from..cut), &text, stored.clone())
            .await?;
        self.answer(text, cut, stored.folded)
    }

    async fn save(&self, cut: usize, mut evicted: Vec<NewTurn>, text: &str, stored: Stored) -> Result<()> {
        let (lineage, message) = (self.lineage[cut], Digest::default().text(text));
        let id = self.conversation.input.session.memory_item();
        let edit = self.memory.edit(self.author.owner(), &id, self.item.as_ref(), move |edit| {
            Box::pin(async move {
                // Parallel agents share a beginning, and another style evicts the same messages.
                let start = edit.item.turn_count;
                let known: HashSet<_> = edit.fingerprints(0..start).await?.into_iter().collect();
                evicted.retain(|new| !known.contains(&new.fingerprint));
                edit.append(&evicted).await?;
                save_fold(edit, (start, &evicted), &stored.folded.summary, &stored.folded.provenance).await?;
                edit.set_state(&Pins { pinned: stored.pinned.clone() });

                let mut at_cut: Vec<Stored> = edit.checkpoint(CUT, lineage).await?.unwrap_or_default();
                at_cut.drain(..at_cut.len().saturating_sub(SUMMARIES_PER_CUT - 1));
                at_cut.push(stored);
                edit.save_checkpoint(CUT, lineage, &at_cut);
                edit.save_checkpoint(MESSAGE, message, &lineage.hex());
                Ok(())
            })
        });
        edit.await
    }

    fn answer(&self, text: String, cut: usize, folded: Folded<String>) -> Result<Outcome<Compacted>> {
        let conversation = self.conversation;
        if conversation.input.dry_run {
            return Ok(Outcome::estimate(self.author.usage()));
        }
        Ok(Outcome::Done(Compacted {
            compacted: true,
            messages: conversation.compacted(&text, cut)?,
            tokens_before: conversation.tokens_before,
            tokens_after: conversation.total(&text, cut),
            summary: Some(text),
            drill_node_id: Some(self.memory.root(&conversation.input.session.memory_item())),
            warnings: conversation.warnings(Some(cut)),
            report: self.author.report(folded.provenance, folded.grounding),
        }))
    }
}
