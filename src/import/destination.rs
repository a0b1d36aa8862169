//! Where an import sends what it reads, and what it reports of each file.

use serde_json::value::RawValue;

use super::{Bookmark, formats::Problem};
use crate::{
    error::Result,
    model::SessionId,
    repository::Exclusions,
    sessions::{Imported, LogPart},
};

/// The service, over HTTP or from within.
pub trait Destination {
    fn exclusions(&self) -> &Exclusions;

    /// `None` passes over the rest of the session.
    async fn store(&self, id: &SessionId, part: LogPart) -> Result<Option<Imported>>;

    /// Takes a record of recap's own export.
    async fn restore(&self, record: &RawValue) -> Result<()>;
}

#[derive(Default)]
pub struct Report {
    pub sessions: usize,
    pub turns: usize,
    pub is_export: bool,
    /// The destination passed over a session, which was deleted or is excluded.
    pub withheld: bool,
    /// How many sessions ran in an excluded folder.
    pub excluded: usize,
    /// The first few of `problem_count`.
    pub problems: Vec<Problem>,
    pub problem_count: usize,
    /// Ids that named another conversation already, each with the id used instead.
    pub renamed: Vec<(SessionId, SessionId)>,
    /// Where the file's sessions are stored.
    pub stored: Vec<SessionId>,
    /// For a log that can be read on from where this import ended.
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
