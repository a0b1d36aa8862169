//! Find, walk, read. All of it knows only trees and turns, never how they were made.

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
mod spelling;
mod walk;

pub use excerpt::{Highlighter, marked_pieces, narrowed};
pub use funnel::{ContextHits, Findings, Funnel, Search, SessionHits};
pub use hits::Hit;
pub use index::{Indexes, Loading};
pub use method::{Filters, Method, SearchMetadata};
pub use walk::{Depth, Drilled, Excerpted, drill, expand};
