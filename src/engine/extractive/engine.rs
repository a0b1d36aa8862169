//! The extractive summarizer as an engine.

use std::sync::Arc;

use async_trait::async_trait;

use crate::engine::{
    ConversationSummarizer, Engine, Label, Outline, PageSummarizer, PageSummary, RequestContext, Run, Scope,
    TrajectorySummarizer, Turns, bytes_of,
};
use crate::{error::Result, llm::Usage, runtime::cpu, text::Tokens, transcript::Fields};

pub(in crate::engine) struct ExtractiveEngine;

#[async_trait]
impl ConversationSummarizer for ExtractiveEngine {
    async fn outline(&self, context: &RequestContext, turns: Turns) -> Result<Outline> {
        let focus = context.focus.clone();
        cpu::aside(bytes_of(&turns), move || Ok(super::outline(&turns, focus.as_deref()))).await
    }

    async fn overview(&self, context: &RequestContext, parts: Vec<Label>, scope: Scope) -> Result<Label> {
        let focus = context.focus.clone();
        let bytes = parts.iter().map(|part| part.summary.len()).sum();
        cpu::aside(bytes, move || Ok(super::overview_within(&parts, &scope, focus.as_deref()))).await
    }

    async fn fold(
        &self,
        context: &RequestContext,
        previous: String,
        turns: Turns,
        budget: Tokens,
    ) -> Result<String> {
        let focus = context.focus.clone();
        let bytes = previous.len() + bytes_of(&turns);
        cpu::aside(bytes, move || Ok(super::fold(&previous, &turns, budget, focus.as_deref()))).await
    }
}

#[async_trait]
impl TrajectorySummarizer for ExtractiveEngine {
    async fn fields(&self, context: &RequestContext, run: Arc<Run>, budget: Tokens) -> Result<Fields> {
        let focus = context.focus.clone();
        cpu::aside(run.bytes(), move || Ok(super::fields(&run, budget, focus.as_deref()))).await
    }
}

#[async_trait]
impl PageSummarizer for ExtractiveEngine {
    async fn page(&self, context: &RequestContext, title: String, pieces: Turns) -> Result<PageSummary> {
        let focus = context.focus.clone();
        cpu::aside(bytes_of(&pieces), move || Ok(super::page(&title, &pieces, focus.as_deref()))).await
    }
}

impl Engine for ExtractiveEngine {
    fn estimate(&self, _: &RequestContext, _: Tokens, _: Tokens) -> Usage {
        Usage::default()
    }
}
