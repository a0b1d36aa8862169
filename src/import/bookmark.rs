//! Bookmarks, with which an import reads only what was appended to a log since the last one.
//!
//! A bookmark holds no conversation text and does not grow with the log.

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
    /// A bookmark for a log whose session was deleted or is excluded. While that is so, only the new lines
    /// are read and refused. Once the session is back, the bookmark does not fit it, and the log is read
    /// whole.
    pub(super) fn withheld(position: Position, session_id: SessionId) -> Self {
        Self { position, imported: Imported { session_id, progress: Progress::default() } }
    }
}
