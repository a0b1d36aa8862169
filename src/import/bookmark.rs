//! Importing only what was appended to a log since its last import.

use std::{fs::File, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    Destination, Report,
    formats::{self, Ending, Position},
};
use crate::{
    error::Result,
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

/// Imports the file from its bookmark on; or from its start, if the bookmark does not fit the file,
/// its new lines or the session.
pub async fn resume(
    path: &Path,
    bookmark: Option<Bookmark>,
    destination: &impl Destination,
) -> Result<(Report, Ending)> {
    if let Some(Bookmark { position, imported }) = bookmark {
        let reading = formats::read_from(path.to_owned(), position);
        let (report, ending) = super::send(path, reading, Some(imported), destination).await?;
        if matches!(ending, Ending::Read { .. }) {
            return Ok((report, ending));
        }
    }
    super::file(path, formats::read(path.to_owned(), |path| File::open(path)), destination).await
}
