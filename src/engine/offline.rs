//! The extractive summarizer as an engine.

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    Brief, ConversationSummarizer, Engine, Label, Outline, PageSummarizer, PageSummary, Run,
    TrajectorySummarizer, Turns, bytes_of, extractive,
};
use crate::{error::Result, llm::Usage, runtime::cpu, text::Tokens, transcript::Fields};

pub(super) struct ExtractiveEngine;

#[async_trait]
impl ConversationSummarizer for ExtractiveEngine {
    async fn outline(&self, brief: &Brief, turns: Turns) -> Result<Outline> {
        let focus = brief.focus.clone();
        cpu::aside(bytes_of(&turns), move || Ok(extractive::outline(&turns, focus.as_deref()))).await
    }

    async fn overview(&self, brief: &Brief, parts: Vec<Label>) -> Result<Label> {
        let focus = brief.focus.clone();
        let bytes = parts.iter().map(|part| part.summary.len()).sum();
        cpu::aside(bytes, move || Ok(extractive::overview(&parts, focus.as_deref()))).await
    }

    async fn fold(&self, brief: &Brief, previous: String, turns: Turns, budget: Tokens) -> Result<String> {
        let focus = brief.focus.clone();
        let bytes = previous.len() + bytes_of(&turns);
        cpu::aside(bytes, move || Ok(extractive::fold(&previous, &turns, budget, focus.as_deref()))).await
    }
}

#[async_trait]
impl TrajectorySummarizer for ExtractiveEngine {
    async fn fields(&self, brief: &Brief, run: Arc<Run>, budget: Tokens) -> Result<Fields> {
        let focus = brief.focus.clone();
        cpu::aside(run.bytes(), move || Ok(extractive::fields(&run, budget, focus.as_deref()))).await
    }
}

#[async_trait]
impl PageSummarizer for ExtractiveEngine {
    async fn page(&self, brief: &Brief, title: String, pieces: Turns) -> Result<PageSummary> {
        let focus = brief.focus.clone();
        cpu::aside(bytes_of(&pieces), move || Ok(extractive::page(&title, &pieces, focus.as_deref()))).await
    }
}

impl Engine for ExtractiveEngine {
    fn estimate(&self, _: &Brief, _: Tokens, _: Tokens) -> Usage {
        Usage::default()
    }
}
