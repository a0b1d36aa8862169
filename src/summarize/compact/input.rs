//! The request for a compaction.

use serde_json::value::RawValue;

use super::{ProviderCount, TokenScale};
use crate::{
    model::{Owner, SessionId},
    store::DeleteGuard,
    text::Tokens,
};

pub struct CompactInput {
    pub owner: Owner,
    pub session: SessionId,
    pub messages: Vec<Box<RawValue>>,
    /// The messages before broken escapes were replaced, if any were.
    pub unrepaired: Option<Vec<Box<RawValue>>>,
    pub token_budget: Tokens,
    pub target_tokens: Option<Tokens>,
    pub system: Option<Box<RawValue>>,
    pub tools: Option<Box<RawValue>>,
    pub correction: Correction,
    pub pinned: Option<Vec<String>>,
    pub clear_results: bool,
    pub prepare: bool,
    pub fallback: bool,
    /// Set if the list is to be recorded. The guard was taken when the request began.
    pub record: Option<DeleteGuard>,
    /// Whether the list is from a request to a provider. Then `tools` is all the tools that the agent has, and a
    /// message that cannot be read counts as its JSON, and is left for the provider to judge.
    pub is_proxied: bool,
    pub dry_run: bool,
}

/// What is known of how the provider counts tokens.
#[derive(Clone, Copy)]
pub enum Correction {
    Measured(ProviderCount),
    Scaled(TokenScale),
}
