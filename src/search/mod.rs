//! Find, walk, read. All of it knows only trees and turns, never how they were made.

mod excerpt;
mod funnel;
mod hits;
mod index;
mod query;
mod rank;
mod walk;

pub use funnel::{ContextHits, Filters, Findings, Funnel, Method, Search, SessionHits};
pub use index::Indexes;
pub use walk::{Depth, Drilled, Excerpted, drill, expand};
