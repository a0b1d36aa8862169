//! What the engines return (topics, outlines and page summaries), and the session that they are given as context.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    facts::Story,
    model::{Card, Label},
};

/// A topic's start and label. An engine gives no end: spans are derived from the starts, so they always tile.
#[derive(Clone, Debug, PartialEq)]
pub struct Topic {
    /// An index into the turns that the engine was given.
    pub start: usize,
    pub label: Label,
}

/// Some turns divided into topics.
#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    /// Title and TL;DR of all the turns, if the engine saw them at once.
    pub overview: Option<Overview>,
    /// The topics in order. The first starts at 0.
    pub topics: Vec<Topic>,
}

/// A label for several topics.
#[derive(Clone, Debug, PartialEq)]
pub struct Overview {
    pub label: Label,
    /// The card that a model wrote, if the overview is of a whole session.
    pub card: Option<Card>,
}

impl From<Label> for Overview {
    fn from(label: Label) -> Self {
        Self { label, card: None }
    }
}

/// The session that the topics of an overview belong to.
#[derive(Clone)]
pub struct SessionScope {
    pub story: Arc<Story>,
    /// Whether the topics cover the whole session.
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
