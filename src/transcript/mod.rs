//! Turns, and the shapes in which agents and providers write them.

mod block;
pub mod formats;
mod marks;
mod message;
mod pairing;
mod part;
mod trajectory;
mod turn;

pub use block::Block;
pub use message::Message;
pub use pairing::Pairing;
pub use part::{Part, PartKind, ShownPart};
pub use trajectory::{Fields, Trajectory};
pub use turn::{NumberedTurn, PackedTurn, Role, Span, ToolCall, Turn};
