//! The extractive engine, which needs no model.
//!
//! It quotes and never paraphrases, so identifiers stay exact, and equal input gives equal output.

mod activity;
mod analysis;
mod disfluency;
mod engine;
mod highlights;
mod keywords;
mod lexicon;
#[cfg(test)]
mod meeting_tests;
mod outline;
#[cfg(test)]
mod outline_tests;
mod overview;
mod page;
mod phrases;
mod segment;
mod speech;
mod start_costs;
mod statements;
mod titles;

use crate::events::cues;
pub(super) use engine::ExtractiveEngine;
use outline::outline;
use overview::session_overview;
use page::page;
pub(super) use titles::phrase as title_phrase;

/// The engine's version. Raise it when trees would come out otherwise, so that the old ones are redone.
pub const VERSION: &str = "4";
