//! The engine that needs no model.

mod compaction;
mod cues;
mod markup;
mod speech;
mod statements;

pub use compaction::{fields, fold};
