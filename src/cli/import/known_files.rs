//! Known files: what the service remembers of an imported file, so that it can be skipped or resumed.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{
    http::api::archive::ImportedFiles,
    import::{
        Bookmark, Report,
        formats::{self, ReadOutcome},
    },
    model::Time,
    store::{FileState, KnownFile},
};

/// The content of [`KnownFile::bookmark`].
#[derive(Serialize, Deserialize)]
pub(super) struct SavedBookmark {
    pub bookmark: Bookmark,
    /// The file's size and time when the bookmark was made.
    pub state: FileState,
    /// Whether some lines before the bookmark are not stored.
    pub has_gaps: bool,
}

impl SavedBookmark {
    pub fn of(file: &KnownFile) -> Option<Self> {
        serde_json::from_str(file.bookmark.as_ref()?).ok()
    }
}

/// A file's key, the same from any folder.
pub fn key_of(path: &Path) -> String {
    formats::key_of(&formats::origin_of(path))
}

/// What to remember of a file that had `state` before it was read, if anything. Takes the report's bookmark.
pub(super) fn to_remember(
    state: FileState,
    report: &mut Report,
    outcome: &ReadOutcome,
    had_gaps: bool,
) -> Option<KnownFile> {
    let has_session = report.sessions > 0 || report.withheld;
    if !matches!(outcome, ReadOutcome::Read { .. }) || !has_session || report.is_export {
        return None;
    }
    let has_gaps = had_gaps || report.problem_count > 0 || report.withheld;
    let bookmark = (report.bookmark.take())
        .and_then(|bookmark| serde_json::to_string(&SavedBookmark { bookmark, state, has_gaps }).ok())
        .filter(|bookmark| bookmark.len() <= ImportedFiles::MAX_BOOKMARK_BYTES);
    if !has_gaps {
        return Some(KnownFile { state, bookmark });
    }
    // Without its time the file never counts as unchanged, so `recap import` reads it again.
    let state = FileState { modified: Time::from_millis(0), ..state };
    bookmark.is_some().then_some(KnownFile { state, bookmark })
}
