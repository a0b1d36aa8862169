//! The card: a session in a few lines, each with the turn that it comes from.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What was asked, what came of it, and what is left. Each list is in the order of the session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Card {
    pub asked: Vec<CardLine>,
    pub outcome: Vec<CardLine>,
    pub open: Vec<CardLine>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CardLine {
    /// From the extractive engine, a passage of the turn, changed only in markup and white space. From a model,
    /// its own sentence.
    pub text: String,
    /// The turn that has it, or that the model cites. Null for an agent's own note.
    pub message_index: Option<usize>,
}

impl Card {
    pub fn is_empty(&self) -> bool {
        self.lines().next().is_none()
    }

    pub fn lines(&self) -> impl Iterator<Item = &CardLine> {
        self.asked.iter().chain(&self.outcome).chain(&self.open)
    }
}
