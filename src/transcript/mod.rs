//! Turns, and the shapes in which agents and providers write them.

mod message;
mod part;
mod trajectory;
mod turn;

pub use message::Message;
pub use part::Part;
pub use trajectory::{Fields, Trajectory};
pub use turn::{Role, Span, ToolCall, Turn};
