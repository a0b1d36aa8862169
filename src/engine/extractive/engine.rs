//! The extractive summarizer as an engine.

use async_trait::async_trait;

use crate::{
    engine::{Engine, Label, Outline, Overview, PageSummary, RequestContext, SessionScope, Turns, bytes_of},
    error::Result,
    llm::Usage,
    runtime::cpu,
    text::Tokens,
};

pub(in crate::engine) struct ExtractiveEngine;

#[async_trait]
impl Engine for ExtractiveEngine {
    async fn outline(&self, context: &RequestContext, turns: Turns) -> Result<Outline> {
        let focus = context.focus.clone();
        cpu::aside(bytes_of(&turns), move || Ok(super::outline(&turns, focus.as_deref()))).await
    }

    async fn overview(
        &self,
        context: &RequestContext,
        parts: Vec<Label>,
        scope: SessionScope,
    ) -> Result<Overview> {
        let focus = context.focus.clone();
        let bytes = parts.iter().map(|part| part.summary.len()).sum();
        cpu::aside(bytes, move || Ok(super::session_overview(&parts, &scope, focus.as_deref()).into())).await
    }

    async fn page(&self, context: &RequestContext, title: String, pieces: Turns) -> Result<PageSummary> {
        let focus = context.focus.clone();
        cpu::aside(bytes_of(&pieces), move || Ok(super::page(&title, &pieces, focus.as_deref()))).await
    }

    fn estimate(&self, _: &RequestContext, _: Tokens, _: Tokens) -> Usage {
        Usage::default()
    }
}
