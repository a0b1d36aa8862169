//! Turns, and the shapes in which agents and providers write them.

pub mod formats;
mod message;
mod pairing;
mod part;
mod trajectory;
mod turn;

pub use message::Message;
pub use pairing::Pairing;
pub use part::Part;
pub use trajectory::{Fields, Trajectory};
pub use turn::{NumberedTurn, Role, Span, ToolCall, Turn};
