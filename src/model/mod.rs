//! The plain data types that every layer shares: identity, time, turns and trees. It does no I/O.

pub mod accounts;
mod card;
mod digest;
mod identity;
pub mod marks;
mod note;
mod part;
mod relative_time;
mod role;
mod spend;
mod time;
mod tree;
mod turn;

pub use card::{Card, CardLine};
pub use digest::Digest;
pub use identity::{Identity, ItemId, Owner, Owners, RunId, SessionId, TenantId, UserId};
pub use note::{AgentNote, NoteKind};
pub use part::{Part, PartKind, ShownPart};
pub use role::Role;
pub use spend::{Charge, NANOS_PER_USD, Saving, Spend, TokenCounts, dollars};
pub use time::{Period, Time, Until};
pub use tree::{Borrowed, EngineName, Label, Node, NodeId, NodeNumber, Provenance};
pub use turn::{NumberedTurn, PackedTurn, Span, ToolCall, Turn};

/// The metadata key of a session that another agent started. `parent_session_id` alone may also be a fork's.
pub const SUBAGENT: &str = "subagent";
/// The metadata key that names the session which this one is a subagent of, or continues.
pub const PARENT_SESSION: &str = "parent_session_id";
/// The metadata key that tells which file a session came from.
pub const ORIGIN: &str = "origin";
/// The metadata key of the path of the repository that a session ran in.
pub const REPOSITORY: &str = "repository";
