//! The request and the response of a run's summary.

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{
    engine::Report,
    model::{ItemId, NodeId},
    text::Tokens,
    transcript::Fields,
};

pub struct RunInput {
    pub item: ItemId,
    pub trajectory: Box<RawValue>,
    pub token_budget: Option<Tokens>,
    pub max_tokens: Tokens,
    pub pinned: Option<Vec<String>>,
    pub dry_run: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RunSummary {
    pub compacted: bool,
    pub summary: Option<Fields>,
    /// How many leading steps the summary stands for.
    pub covered_steps: usize,
    pub tokens_before: Tokens,
    /// The task, the summary and the steps that it does not cover.
    pub tokens_after: Tokens,
    /// False if the task and the protected tail alone leave no room in `token_budget`.
    pub within_budget: bool,
    /// The root of the stored run; null if nothing was compacted.
    pub drill_node_id: Option<NodeId>,
    #[serde(flatten)]
    pub report: Report,
}
