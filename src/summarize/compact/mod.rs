//! The compacting strategy: a message list becomes one summary message and its newest messages.
//!
//! What a client was given once, it is given again for as long as that fits, so that the provider's
//! prompt cache holds. Nothing leaves a list before it is stored.

mod carried;
mod clearing;
mod compactor;
mod conversation;
mod counted;
mod earlier;
mod history;
mod input;
mod plan;
mod pointer;
mod recording;
mod scale;
mod splice;
mod summary_message;
mod window;

use std::sync::Arc;

pub use conversation::Conversation;
pub use counted::CountCache;
pub use input::{CompactInput, Correction};
pub use recording::Recording;
pub use scale::{ProviderCount, TokenScale};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio_util::task::TaskTracker;
use tracing::Instrument;
use utoipa::ToSchema;

use self::{
    compactor::{Compactor, Fitted},
    window::CompactionWindow,
};
use super::{DurableStore, Outcome, Strategy};
use crate::{
    engine::{Grounding, Report, Summarizer},
    error::Result,
    model::{Digest, EngineName, NodeId},
    runtime::cpu,
    text::Tokens,
};

#[derive(Serialize, ToSchema)]
pub struct Compacted {
    pub compacted: bool,
    /// Ready to send to the provider.
    #[schema(value_type = Vec<Object>)]
    pub messages: Vec<Box<RawValue>>,
    /// The text of the summary message; null if nothing was summarized.
    pub summary: Option<String>,
    pub tokens_before: Tokens,
    pub tokens_after: Tokens,
    /// The root of the session's memory; null if nothing was compacted.
    pub drill_node_id: Option<NodeId>,
    /// Tool calls and results that came without their partner, and a summary by the fallback.
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub report: Report,
    #[serde(skip)]
    pub sizes: ListSizes,
    /// With `record`: for [`crate::sessions::Sessions::record`].
    #[serde(skip)]
    pub recording: Option<Recording>,
}

/// A list's token counts, which the proxy needs in order to interpret the provider's count of it.
#[derive(Clone, Copy, Default)]
pub struct ListSizes {
    /// `tokens_before` by recap's own count.
    pub before: Tokens,
    /// `tokens_after` by recap's own count.
    pub own: Tokens,
    /// `own` without all that recap may have counted too high.
    pub certain: Tokens,
    /// What no compaction can remove, by the provider's count.
    pub fixed: Tokens,
    /// A digest that changes whenever the list's beginning does; `None` if the list is as it came.
    pub splice: Option<Digest>,
}

/// The strategy behind `/compact` and the proxy.
pub struct Compacting {
    pub(super) tasks: TaskTracker,
}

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
        let conversation = Arc::new(conversation);
        let mut failure = None;
        let input = &conversation.input;
        let compacted = conversation.tokens_before > conversation.budget;
        let window = if compacted {
            let mut compactor = Compactor::begin(memory, summarizer, conversation.clone()).await?;
            let fitted = compactor.fit().await?;
            failure = compactor.failure;
            match fitted {
                Fitted::Window(window) => *window,
                Fitted::Estimate(usage) => return Ok(Outcome::estimate(usage)),
            }
        } else {
            CompactionWindow::whole(&conversation)
        };
        if input.dry_run {
            return Ok(Outcome::estimate(summarizer.usage()));
        }
        let uses_model = summarizer.provenance().engine == EngineName::Llm;
        if input.prepare && uses_model && window.total() > conversation.budget * 4 / 5 {
            self.prepare(memory.clone(), summarizer.with_own_meter(), conversation.clone(), window.cut);
        }

        let summary = window
            .summary
            .as_ref()
            .map(|(stored, _)| conversation.summary_text(stored, window.cut))
            .transpose()?;
        let messages = window.messages(&conversation, summary.as_deref())?;
        let tokens_after = window.total();
        let sizes = ListSizes {
            before: conversation.tokens_before - conversation.scale.unseen,
            own: tokens_after - conversation.scale.unseen,
            certain: conversation.certain_cost(tokens_after - conversation.scale.unseen, window.cut),
            fixed: conversation.scale.theirs(conversation.fixed + conversation.carried.cost(window.cut)),
            splice: compacted.then(|| Digest::default().json(&(&summary, window.cleared.covered))),
        };
        let mut warnings = conversation.warnings(window.summary.as_ref().map(|_| window.cut));
        let (_, folded) = window.summary.unzip();
        let (provenance, grounding) = folded.map_or_else(
            || (summarizer.provenance(), Grounding::default()),
            |folded| (folded.provenance, folded.grounding),
        );
        if uses_model && provenance.engine != EngineName::Llm {
            let cause = failure.unwrap_or("the model failed when it was written".into());
            warnings.push(format!("the summary is extractive: {cause}"));
        }
        Ok(Outcome::Done(Compacted {
            compacted,
            messages,
            summary,
            tokens_before: conversation.scale.theirs(conversation.tokens_before),
            tokens_after: conversation.scale.theirs(tokens_after),
            sizes,
            drill_node_id: compacted.then(|| memory.root(&input.session.memory_item())),
            warnings,
            report: summarizer.report(provenance, grounding),
            recording: input.record.clone().map(|guard| Recording {
                conversation: conversation.clone(),
                memory: memory.clone(),
                guard,
            }),
        }))
    }
}

impl Compacting {
    /// Writes the next summary in the background, so that the request that needs it does not wait for the model.
    fn prepare(
        &self,
        memory: DurableStore,
        summarizer: Summarizer,
        conversation: Arc<Conversation>,
        cut: usize,
    ) {
        let work = cpu::on_behalf_of(summarizer.owner().clone(), async move {
            let prepared =
                async { Compactor::begin(&memory, &summarizer, conversation).await?.prepare(cut).await };
            if let Err(error) = prepared.await {
                tracing::warn!(code = ?error.code, "a summary could not be prepared; the call that needs it tries again");
            }
        });
        self.tasks.spawn(work.in_current_span());
    }
}
