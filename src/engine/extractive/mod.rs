//! The engine that needs no model.
//!
//! It quotes and never paraphrases, so identifiers stay exact, and equal input gives equal output.

mod activity;
mod compaction;
mod disfluency;
mod engine;
mod highlights;
mod keywords;
mod lexicon;
mod markup;
#[cfg(test)]
mod meeting_tests;
mod outline;
#[cfg(test)]
mod outline_tests;
mod overview;
mod page;
mod phrases;
mod reading;
mod segment;
mod shifts;
mod speech;
mod statements;
mod telling;
mod titles;

use crate::events::cues;
pub(super) use compaction::{Message, is_among_people, is_firm};
use compaction::{fields, fold};
pub(super) use engine::ExtractiveEngine;
use outline::outline;
use overview::overview_within;
use page::page;

/// Raise it when trees would come out otherwise, so that `/resummarize` finds the old ones.
pub(super) const VERSION: &str = "3";
