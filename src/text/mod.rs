//! Plain text: tokens, search terms, identifiers, redaction. Nothing here knows about turns.

mod clip;
pub mod identifiers;
mod redact;
pub mod terms;
mod tokens;

pub use clip::{clip, head, head_and_tail, single_line};
pub use redact::{Redactor, Secrets};
pub use tokens::Tokens;
