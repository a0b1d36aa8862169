//! Importing only what was appended to a log since its last import.

use serde::{Deserialize, Serialize};

use super::formats::Position;
use crate::{
    model::SessionId,
    sessions::{Imported, Progress},
};

/// How far a log is stored: where its reader stopped, and what the destination answered to its last part.
#[derive(Serialize, Deserialize)]
pub struct Bookmark {
    pub(super) position: Position,
    pub(super) imported: Imported,
}

impl Bookmark {
    /// For a log whose session was deleted. While it stays so, only the new lines are read and
    /// refused. Once it is back, the bookmark does not fit it.
    pub(super) fn withheld(position: Position, session_id: SessionId) -> Self {
        Self { position, imported: Imported { session_id, progress: Progress::default() } }
    }
}
