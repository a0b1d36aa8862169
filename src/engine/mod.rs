//! How a summary is written.
//!
//! An engine writes topics and titles. A fold's summary is rendered from a [`FoldState`], to which a model only
//! adds its narrative. The [`Summarizer`] holds either to its budget and checks it against its source. A failed
//! model call never falls back to the extractive engine.

mod card;
mod extractive;
mod fit;
mod fold;
mod folding;
mod grounding;
mod llm;
mod output;
pub mod pinned;
mod plain;
mod summarizer;

use std::sync::Arc;

use async_trait::async_trait;
pub use card::summarize_story;
pub use extractive::VERSION as EXTRACTIVE_VERSION;
pub use fold::{FoldState, Summary};
pub use folding::{Fold, FoldRequest, Narrative};
pub use grounding::Grounding;
pub use output::{Entity, Outline, Overview, PageSummary, SessionScope, Topic};
pub use summarizer::{Engines, Options, Report, Summarizer};

pub use crate::model::Label;
use crate::{
    error::Result,
    llm::{Meter, Usage},
    model::{Identity, Turn},
    text::{Tokens, head},
};

/// A list of turns. It is shared, since CPU work moves to other threads.
pub type Turns = Arc<Vec<Turn>>;

/// The caller, options and usage meter of one request. The engines themselves are shared.
#[derive(Clone)]
struct RequestContext {
    identity: Identity,
    focus: Option<String>,
    language: Option<String>,
    prompts: &'static llm::Prompts,
    meter: Arc<Meter>,
}

/// A writer of topics, overviews and page summaries: the extractive engine, or a model.
#[async_trait]
trait Engine: Send + Sync {
    /// Divides `turns`, which is not empty, into labelled topics.
    async fn outline(&self, context: &RequestContext, turns: Turns) -> Result<Outline>;

    /// Labels a node whose children have the labels `parts`.
    async fn overview(
        &self,
        context: &RequestContext,
        parts: Vec<Label>,
        scope: SessionScope,
    ) -> Result<Overview>;

    async fn page(&self, context: &RequestContext, title: String, pieces: Turns) -> Result<PageSummary>;

    /// What summarizing `input` tokens into `budget` would spend.
    fn estimate(&self, context: &RequestContext, input: Tokens, budget: Tokens) -> Usage;
}

/// The turns' size in bytes, as a measure of memory and of work. An empty turn takes some too.
pub fn bytes_of(turns: &[Turn]) -> usize {
    turns.iter().map(|turn| size_of::<Turn>() + turn.text.len()).sum()
}

/// Splits a long text into pieces of at most `max_chars`, each ending at a line, a sentence or else a word.
fn split_text(mut text: &str, max_chars: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let window = head(text, max_chars);
        let end = |mark: &&str| Some(window.rfind(mark)? + mark.len()).filter(|end| *end > window.len() / 4);
        let end = ["\n", ". ", "。", " "].iter().find_map(end).filter(|_| window.len() < text.len());
        let (piece, rest) = text.split_at(end.unwrap_or(window.len()));
        text = rest;
        (!piece.is_empty()).then_some(piece)
    })
}
