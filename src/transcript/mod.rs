//! Turns, and the shapes in which agents and providers write them.

mod block;
pub mod formats;
mod message;
mod pairing;
mod trajectory;
mod turn;

pub use block::Block;
pub use message::Message;
pub use pairing::Pairing;
pub use trajectory::{Fields, Trajectory};
pub use turn::{NumberedTurn, Role, Span, ToolCall, Turn};
