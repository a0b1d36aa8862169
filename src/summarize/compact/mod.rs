//! The compacting strategy: a message list becomes one summary message and its newest messages.

mod conversation;
mod plan;
mod summary_message;

use std::sync::Arc;

pub use conversation::Conversation;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{
    DurableStore, Outcome, Source, Strategy,
    lineage::{self, Sent, Trail},
    memory::{Folded, Pins, save_fold},
    sources::MessageList,
};
use crate::{
    engine::{Grounding, Report, Summarizer},
    error::Result,
    model::{Digest, NodeId, SessionId},
    runtime::cpu,
    store::{NewTurn, Precondition},
    text::Tokens,
};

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

impl Stored {
    fn at(&self, conversation: &Conversation, cut: usize) -> SummaryMessage {
        let quote = conversation.request_before(cut).filter(|_| self.quotes);
        let text = summary_message::write(&self.folded.summary, quote.as_deref());
        SummaryMessage { total: conversation.total(&text, cut), text, cut, folded: self.folded.clone() }
    }

    fn reuse(&self, conversation: &Conversation, cut: usize, pinned: &[String]) -> Option<SummaryMessage> {
        let loses_request =
            conversation.must_quote()(cut) && !self.quotes && conversation.request_before(cut).is_some();
        let is_valid = self.pinned == pinned && !loses_request && cut >= conversation.first_valid_cut();
        is_valid
            .then(|| self.at(conversation, cut))
            .filter(|message| message.total <= conversation.input.token_budget)
    }
}

struct SummaryMessage {
    text: String,
    cut: usize,
    /// Of the list with this message in it.
    total: Tokens,
    folded: Folded<String>,
}

pub struct Compacting;

impl Strategy for Compacting {
    type Material = Conversation;
    type Store = DurableStore;
    type Answer = Outcome<Compacted>;

    async fn summarize(
        &self,
        memory: &DurableStore,
        summarizer: &Summarizer,
        conversation: Conversation,
    ) -> Result<Self::Answer> {
        if conversation.tokens_before <= conversation.input.token_budget {
            return Ok(unchanged(summarizer, conversation));
        }
        let (owner, session) = (summarizer.owner(), &conversation.input.session);
        let (id, undertaking) = (session.memory_item(), memory.store.undertake(owner, session).await?);
        let conversation = Arc::new(conversation);
        let turns = on_a_thread(&conversation, |conversation| Ok(conversation.turns())).await?;
        let earlier = conversation.earlier.as_ref();
        let sent = earlier.map(|earlier| Sent { digest: earlier.digest, before: 0 });
        let _lock = memory.lock(owner, &id, lineage::digest_of(sent, &turns)).await;

        let item = memory.item(owner, &id).await?;
        let pinned = conversation.input.pinned.clone();
        let Pins { pinned } = Pins::in_force(pinned, item.as_ref(), earlier.map_or("", |e| &e.summary))?;
        let trail = Trail::follow(&memory.store, item.as_ref(), sent, &turns).await?;
        let work = Work { memory, summarizer, conversation, seen: undertaking.precondition, pinned, trail };
        let (stored, pinned) = (work.stored_summaries().await?, work.pinned.clone());
        let (reusable, stored) = on_a_thread(&work.conversation, move |conversation| {
            Ok((stored.iter().find_map(|(cut, stored)| stored.reuse(conversation, *cut, &pinned)), stored))
        })
        .await?;
        match reusable {
            Some(result) => work.answer(result),
            None => work.fold(stored, turns).await,
        }
    }
}

/// The quote and the pins, whose tokens are counted, may each be as long as a request.
async fn on_a_thread<T: Send + 'static>(
    conversation: &Arc<Conversation>,
    work: impl FnOnce(&Conversation) -> Result<T> + Send + 'static,
) -> Result<T> {
    let conversation = conversation.clone();
    cpu::over(MessageList::size(&conversation.input), move || work(&conversation)).await
}

fn unchanged(summarizer: &Summarizer, conversation: Conversation) -> Outcome<Compacted> {
    if conversation.input.dry_run {
        return Outcome::estimate(summarizer.usage());
    }
    Outcome::Done(Compacted {
        compacted: false,
        summary: None,
        tokens_before: conversation.tokens_before,
        tokens_after: conversation.tokens_before,
        drill_node_id: None,
        warnings: conversation.warnings(None),
        report: summarizer.report(summarizer.provenance(), Grounding::default()),
        messages: conversation.input.unrepaired.unwrap_or(conversation.input.messages),
    })
}

struct Work<'a> {
    memory: &'a DurableStore,
    summarizer: &'a Summarizer,
    conversation: Arc<Conversation>,
    seen: Precondition,
    pinned: Vec<String>,
    trail: Trail,
}

impl Work<'_> {
    /// Those in this summarizer's style that stand for a beginning of the list, shortest first. Of
    /// those whose tail is over the budget, only the last is of any use.
    async fn stored_summaries(&self) -> Result<Vec<(usize, Stored)>> {
        let (conversation, mut found) = (&self.conversation, Vec::new());
        for cut in (0..=conversation.len()).rev().filter(|cut| conversation.pairing.may_cut[*cut]) {
            let at_cut: Vec<Stored> = self.trail.summaries_at(&self.memory.store, cut).await?;
            found.extend(
                at_cut
                    .into_iter()
                    .filter(|stored| self.summarizer.accepts(&stored.style))
                    .map(|stored| (cut, stored)),
            );
            if !found.is_empty() && conversation.tail_cost(cut) > conversation.input.token_budget {
                break;
            }
        }
        found.reverse();
        Ok(found)
    }

    async fn fold(self, stored: Vec<(usize, Stored)>, turns: Vec<NewTurn>) -> Result<Outcome<Compacted>> {
        let (conversation, pinned) = (&self.conversation, self.pinned.clone());
        let plan::Plan { cut, quotes, room } =
            on_a_thread(conversation, move |conversation| plan::plan(conversation, &pinned)).await?;
        let (from, previous) = match stored.into_iter().rfind(|(at, _)| *at <= cut) {
            Some((at, stored)) => (at, stored.folded.summary),
            None => {
                (0, conversation.earlier.as_ref().map(|earlier| earlier.summary.clone()).unwrap_or_default())
            }
        };
        let evicted = Arc::new(turns[from..cut].iter().map(|new| new.turn.clone()).collect());
        if conversation.input.dry_run {
            return Ok(Outcome::estimate(self.summarizer.estimate_turns(evicted, previous, room).await?));
        }
        let (summary, grounding) = self.summarizer.fold(&previous, evicted, &self.pinned, room).await?;
        let folded = Folded {
            summary: summary_message::defuse(summary),
            grounding,
            provenance: self.summarizer.provenance(),
        };
        let mut stored =
            Stored { style: self.summarizer.style().hex(), pinned: self.pinned.clone(), quotes, folded };
        let (message, stored) = on_a_thread(conversation, move |conversation| {
            let mut message = stored.at(conversation, cut);
            if message.total > conversation.input.token_budget {
                stored.folded.summary = crate::engine::pinned::block(&stored.pinned);
                message = stored.at(conversation, cut);
            }
            Ok((message, stored))
        })
        .await?;
        self.save(self.trail.to_store(&turns, from..cut), &message, stored).await?;
        self.answer(message)
    }

    async fn save(&self, evicted: Vec<NewTurn>, message: &SummaryMessage, stored: Stored) -> Result<()> {
        let (cut, text) = (self.trail.cut(message.cut), Digest::default().text(&message.text));
        let id = self.conversation.input.session.memory_item();
        let edit = self.memory.edit(self.summarizer.owner(), &id, self.seen, move |edit| {
            Box::pin(async move {
                // Parallel agents share a beginning, and another style evicts the same messages.
                let start = edit.item.turn_count;
                let known = edit.fingerprints(0..start).await?;
                let places = lineage::store_once(edit, known, &evicted).await?;
                let new = &evicted[places.iter().take_while(|place| **place < start).count()..];
                let Folded { summary, provenance, .. } = &stored.folded;
                save_fold(edit, (start..edit.item.turn_count, new), summary, provenance).await?;
                edit.set_state(&Pins { pinned: stored.pinned.clone() });
                cut.save(edit, text, stored).await
            })
        });
        edit.await
    }

    fn answer(
        &self,
        SummaryMessage { text, cut, total, folded }: SummaryMessage,
    ) -> Result<Outcome<Compacted>> {
        let conversation = &self.conversation;
        if conversation.input.dry_run {
            return Ok(Outcome::estimate(self.summarizer.usage()));
        }
        Ok(Outcome::Done(Compacted {
            compacted: true,
            messages: conversation.compacted(&text, cut)?,
            tokens_before: conversation.tokens_before,
            tokens_after: total,
            summary: Some(text),
            drill_node_id: Some(self.memory.root(&conversation.input.session.memory_item())),
            warnings: conversation.warnings(Some(cut)),
            report: self.summarizer.report(folded.provenance, folded.grounding),
        }))
    }
}
