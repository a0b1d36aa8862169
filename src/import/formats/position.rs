//! Positions: where the reading of a log ended, and what it takes to resume there.
//!
//! A position is stored, so it holds no conversation text, and it does not grow with the log. A reader that
//! meets a line which needs more than the position has sets `Output::needs_whole_log`.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::model::Digest;

/// How much of each end of the part that was read goes into its checksum.
const SAMPLE_BYTES: u64 = 16 << 10;

/// An offset in a log, with a checksum of what lies before it and the reader's state.
#[derive(Serialize, Deserialize)]
pub struct Position {
    pub(super) next: LineStart,
    checksum: String,
    pub(super) session: SessionState,
    /// The state of the format's reader.
    pub(super) log: serde_json::Value,
}

impl Position {
    /// The position at `next` in `path`. `None` for what cannot be read again, such as a pipe.
    pub(super) fn new(
        path: &Path,
        next: LineStart,
        session: SessionState,
        log: impl Serialize,
    ) -> Option<Self> {
        let mut file = path.is_file().then(|| File::open(path))?.ok()?;
        Some(Self {
            checksum: checksum(&mut file, next.offset).ok()?,
            next,
            session,
            log: serde_json::to_value(log).ok()?,
        })
    }

    /// Opens the file at this position. Fails if the file was changed other than by appending.
    pub(super) fn open(&self, path: &Path) -> io::Result<File> {
        let mut file = File::open(path)?;
        if checksum(&mut file, self.next.offset)? != self.checksum {
            return Err(io::Error::other("the log was rewritten"));
        }
        file.seek(SeekFrom::Start(self.next.offset))?;
        Ok(file)
    }
}

/// A digest of both ends of the file's first `length` bytes. An edit between them moves the second
/// end, unless it keeps the length.
fn checksum(file: &mut File, length: u64) -> io::Result<String> {
    let mut sample = vec![0; length.min(SAMPLE_BYTES) as usize];
    let mut digest = Digest::default();
    for start in [0, length.saturating_sub(SAMPLE_BYTES)] {
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut sample)?;
        digest = digest.text(&String::from_utf8_lossy(&sample));
    }
    Ok(digest.hex())
}

/// The part of the open session that a [`Position`] saves. The title, the notes and the metadata's values are
/// stored already, and a batch that lacks them leaves them as they are.
#[derive(Serialize, Deserialize)]
pub(super) struct SessionState {
    pub(super) id: Option<String>,
    pub(super) turn_count: usize,
    pub(super) metadata_keys: Vec<String>,
    pub(super) open_calls: HashMap<String, String>,
    pub(super) has_lost_calls: bool,
}

/// A place in a file of JSON Lines, between two records.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct LineStart {
    pub offset: u64,
    pub line: usize,
}
