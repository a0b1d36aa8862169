//! Where an import sends what it reads, and what it reports of each file.

use serde_json::value::RawValue;

use super::{Bookmark, formats::Problem};
use crate::{
    error::Result,
    model::SessionId,
    repository::Exclusions,
    sessions::{Imported, LogPart},
};

/// Where an import stores sessions: the service, over HTTP or in this process.
pub trait Destination {
    fn exclusions(&self) -> &Exclusions;

    /// Stores one batch of a session. `None` means that the rest of the session is to be skipped.
    async fn store(&self, id: &SessionId, part: LogPart) -> Result<Option<Imported>>;

    /// Stores a record of recap's own export.
    async fn restore(&self, record: &RawValue) -> Result<()>;
}

/// What the import of one file did.
#[derive(Default)]
pub struct Report {
    pub sessions: usize,
    pub turns: usize,
    pub is_export: bool,
    /// Whether a session was skipped because it was deleted or is excluded.
    pub withheld: bool,
    /// How many sessions ran in an excluded folder.
    pub excluded: usize,
    /// The first few problems; `problem_count` counts all.
    pub problems: Vec<Problem>,
    pub problem_count: usize,
    /// Ids that named another conversation already, each with the id used instead.
    pub renamed: Vec<(SessionId, SessionId)>,
    /// The ids under which the file's sessions are stored.
    pub stored: Vec<SessionId>,
    /// Where the next import can resume, if the log's format allows that.
    pub bookmark: Option<Bookmark>,
}

impl Report {
    pub(super) fn add_problem(&mut self, problem: Problem) {
        self.problem_count += 1;
        if self.problems.len() < MAX_LISTED_PROBLEMS {
            self.problems.push(problem);
        }
    }
}

pub(super) const MAX_LISTED_PROBLEMS: usize = 20;
