//! Export and restore: an owner's data as JSON Lines, and back.
//!
//! Exports are kept, so later releases must read these records: add fields, and rename none. Each record fits
//! a request body, and storing it twice changes nothing.

mod export;
mod restore;

pub use export::export;
pub use restore::Restorer;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    error::Error,
    model::{Charge, ItemId, Node, NodeNumber, PackedTurn, Period},
    store::{Checkpoint, Metadata},
};

/// The version of the export format, which is numbered apart from the database's.
const FORMAT: u32 = 2;

/// One line of an export. An item's records come in this order.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    RecapExport {
        format: u32,
    },
    Turns {
        of: ItemRef,
        start: usize,
        turns: Vec<ExportedTurn>,
    },
    Nodes {
        of: ItemRef,
        start: usize,
        nodes: Vec<Node>,
    },
    Checkpoints {
        of: ItemRef,
        checkpoints: Vec<Checkpoint>,
    },
    Item(Box<ExportedItem>),
    /// The audit rows. An import leaves them out: another server has not made these calls.
    Calls(Value),
    /// The last record. An export without it was cut short.
    End {
        items: usize,
    },
}

/// The item that a record belongs to.
#[derive(Clone, Serialize, Deserialize)]
pub struct ItemRef {
    namespace: String,
    pub item_id: ItemId,
    pub turn_count: usize,
}

/// A stored turn with its fingerprint.
#[derive(Serialize, Deserialize)]
pub struct ExportedTurn {
    #[serde(flatten)]
    turn: PackedTurn,
    /// In hexadecimal, since many tools round large numbers.
    fingerprint: String,
}

/// An item without its turns and nodes. The fields are those of [`Item`](crate::store::Item).
#[derive(Serialize, Deserialize)]
pub struct ExportedItem {
    pub of: ItemRef,
    title: Option<String>,
    pub metadata: Metadata,
    period: Period,
    turns_version: u32,
    summarized_turns: usize,
    intact_turns: usize,
    next_node: NodeNumber,
    error: Option<Error>,
    state: Option<String>,
    /// Whether its context memory was written without the model, and waits for a recovery job.
    is_degraded: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    charges: Vec<Charge>,
}
