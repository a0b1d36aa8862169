//! Messages and runs as agents and providers write them, and how each becomes a turn.

mod block;
mod editing;
mod formats;
pub mod json;
mod message;
mod pairing;
mod read;
mod render;
pub mod script_events;
mod slot;
#[cfg(test)]
mod tests;
mod trajectory;
mod unseen;
pub mod usage;
pub mod wrappers;

pub use block::Block;
pub use editing::{cache_mark, drop_thinking};
pub use formats::MessageFormat;
pub use message::Message;
pub use pairing::Pairing;
pub use slot::TextSlot;
pub use trajectory::{Fields, Trajectory};
pub use unseen::Unseen;
