//! What the engines are given and what they hand back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    facts::Story,
    model::{Card, Label},
};

/// An engine says only where a topic starts. Spans are derived from that, so they always tile.
#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    /// An index into the turns that the engine was given.
    pub start: usize,
    pub label: Label,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    /// Title and TL;DR of all the turns, if the engine saw them at once.
    pub overview: Option<Overview>,
    /// In order, the first starting at 0.
    pub topics: Vec<Topic>,
}

/// A label for several topics.
#[derive(Clone, Debug, PartialEq)]
pub struct Overview {
    pub label: Label,
    /// A model's, for a whole session.
    pub card: Option<Card>,
}

impl From<Label> for Overview {
    fn from(label: Label) -> Self {
        Self { label, card: None }
    }
}

/// The session that some topics are of.
#[derive(Clone)]
pub struct Scope {
    pub story: Arc<Story>,
    /// The topics are all that it has.
    pub is_whole: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PageSummary {
    pub summary: String,
    pub entities: Vec<Entity>,
    pub key_claims: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Entity {
    pub name: String,
    /// Such as `person` or `organization`; `name` where the extractive engine cannot tell.
    #[serde(rename = "type")]
    pub kind: String,
}

impl PageSummary {
    pub(super) fn words(&self) -> String {
        let names = self.entities.iter().map(|entity| &entity.name);
        [&self.summary]
            .into_iter()
            .chain(&self.key_claims)
            .chain(names)
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join("\n")
    }
}
