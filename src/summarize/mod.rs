//! Summarizing: the compositions, each of which is a source, a strategy and a store.
//!
//! A summary is saved only after it is whole, in one transaction with the turns that it points
//! at. A failure leaves what was stored as it was.

mod compact;
mod composition;
mod context;
mod facts;
mod flat;
mod fold;
mod layered;
mod lineage;
mod memory;
mod pages;
mod rolling;
mod run;
mod sources;

pub use compact::{CompactInput, Compacted, Correction, ListSizes, ProviderCount, Recording, TokenScale};
pub use composition::{Composition, DurableStore, Outcome, Source, Strategy, SummarizeContext};
pub use context::{ContextInput, SessionContext, Windowed};
pub use flat::{PageResults, TtlStore};
pub(crate) use layered::State as TreeState;
pub use layered::{Layered, Rewrite, Transcript};
pub use rolling::{FoldInput, RollingSummary};
pub use run::{RunInput, RunSummary};
use sources::{FoldedTurns, MessageList, RunSteps};
pub(crate) use sources::{StoredSession, json_bytes, read_turns};

use crate::{config::Settings, error::Result, store::Store};

/// The namespaces of stored items.
pub const SESSIONS: &str = "conversation_session";
pub const MEMORIES: &str = "rolling_summary";
pub const RUNS: &str = "trajectory";

/// The compositions that summarize what a request sends. Those for stored sessions are in `sessions`.
pub struct Compositions {
    pub rolling: Composition<FoldedTurns, rolling::Rolling>,
    pub compact: Composition<MessageList, compact::Compacting>,
    pub trajectory: Composition<RunSteps, run::FiveField>,
    pub pages: Composition<pages::WebPages, flat::Flat>,
}

impl Compositions {
    pub fn new(summarizing: &SummarizeContext, store: &Store, settings: &Settings) -> Result<Self> {
        let memory = DurableStore::claim(store, MEMORIES)?;
        Ok(Self {
            pages: summarizing.compose(pages::WebPages, flat::Flat, TtlStore::new(settings.page_ttl)),
            rolling: summarizing.compose(FoldedTurns, rolling::Rolling, memory.clone()),
            compact: summarizing.compose(
                MessageList::default(),
                compact::Compacting { tasks: summarizing.tasks.clone() },
                memory,
            ),
            trajectory: summarizing.compose(RunSteps, run::FiveField, DurableStore::claim(store, RUNS)?),
        })
    }
}
