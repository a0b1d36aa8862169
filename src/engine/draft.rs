//! What the engines are given and what they hand back.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    facts::Story,
    model::{Label, Turn},
    transcript::Fields,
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
    pub overview: Option<Label>,
    /// In order, the first starting at 0.
    pub topics: Vec<Topic>,
}

/// The session that some topics are of.
#[derive(Clone)]
pub struct Scope {
    pub story: Arc<Story>,
    /// The topics are all that it has.
    pub is_whole: bool,
}

/// The steps of a run that no summary covers yet.
#[derive(Clone, Debug)]
pub struct Run {
    /// Empty where the task is a `user` turn among the steps, or is already in `previous`.
    pub query: String,
    pub goal: Option<String>,
    pub previous: Option<Fields>,
    pub steps: Vec<Turn>,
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

impl Run {
    /// About how much text it has.
    pub(super) fn bytes(&self) -> usize {
        let stated = self.previous.iter().flat_map(Fields::entries).chain([&self.query]).chain(&self.goal);
        stated.map(String::len).sum::<usize>() + super::bytes_of(&self.steps)
    }
}
