//! Search: indexing, ranking, embeddings, walking down a summary tree and reading its turns. All of it knows
//! only trees and turns, never how they were made.

mod dates;
pub mod embed;
mod embedding;
mod excerpt;
mod funnel;
mod hits;
mod index;
mod korean;
mod method;
mod partial;
mod query;
mod rank;
mod readable;
mod scope;
mod service;
mod spelling;
mod walk;

pub use excerpt::{Highlighter, marked_pieces, narrow_excerpt};
pub use funnel::{ContextHits, Findings, Funnel, SessionHits};
pub use hits::Hit;
pub use index::{Indexes, Loading};
pub use method::SearchMetadata;
pub use scope::{Method, SearchScope};
pub use service::Search;
pub use walk::{Depth, Drilled, Excerpted, Expansion, drill, expand};
