//! Plain text: tokens, search terms, identifiers, redaction. Nothing here knows about turns.

mod clip;
pub mod clusters;
mod escapes;
pub mod identifiers;
pub mod languages;
pub mod markdown;
mod readable;
mod redact;
pub mod terms;
mod tokens;
mod word_hashes;

pub use clip::{
    ABRIDGED_END, ABRIDGED_GAP, GAP, abridged, both_ends, clip, head, head_and_tail, middle, single_line,
};
pub use escapes::unescaped;
pub use readable::readable;
pub use redact::{MASK, Redactor, Secrets};
pub use tokens::Tokens;
pub use word_hashes::word_hashes;

/// `1 turn` or `2 turns`.
pub fn counted(count: usize, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}
