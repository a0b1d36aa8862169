//! The result of aligning: a decision for each incoming turn, or a conflict.

use crate::error::{Code, Error};

/// What becomes of one incoming turn.
#[derive(Clone, Debug, PartialEq)]
pub enum TurnDecision {
    /// The item has it at this position. If it is spread over several turns, this is the last.
    Stored(usize),
    New,
    /// Only the parts with these indices are new.
    NewParts(Vec<usize>),
    /// A harness's own text, within a stretch that is stored without it.
    Skipped,
    /// The turn was deleted or has expired.
    Erased,
}

impl TurnDecision {
    /// The decisions for `count` turns, of which the first `same` are stored from `start` on.
    pub(super) fn in_place(start: usize, same: usize, count: usize) -> Vec<Self> {
        (0..count).map(|at| if at < same { Self::Stored(start + at) } else { Self::New }).collect()
    }

    pub fn position(&self) -> Option<usize> {
        if let Self::Stored(position) = self { Some(*position) } else { None }
    }

    pub fn is_new(&self) -> bool {
        matches!(self, Self::New | Self::NewParts(_))
    }
}

/// The stored turns that a resent history no longer has.
#[derive(Clone, Debug, PartialEq)]
pub struct TakeBack {
    /// How many of the last user turns the first new turn takes back, with all that followed them.
    pub user_turns: usize,
    /// The positions of turns that took back what this history has again. They no longer do.
    pub cancelled: Vec<usize>,
}

/// The change to one item.
#[derive(Clone, Debug, PartialEq)]
pub struct AppendPlan {
    /// How many stored turns stay. The new ones follow them, in order.
    pub keep: usize,
    /// The last stored turn was read while it was being written. It goes, and a new turn is the whole of it.
    pub completes_last: bool,
    /// The indices of the incoming turns that are stored, but have grown. Each is written over its stored one.
    pub completed: Vec<usize>,
    /// A decision for each incoming turn.
    pub decisions: Vec<TurnDecision>,
    pub take_back: Option<TakeBack>,
    /// Some turns matched those that another source has stored, such as a log's that the proxy has recorded.
    pub meets_other_source: bool,
    /// Earlier turns of this session were deleted or have expired.
    pub has_erased_turns: bool,
    /// Where a log's next turn is looked for; `None` for after all that is stored then.
    pub resume_at: Option<usize>,
}

impl AppendPlan {
    pub(super) fn new(keep: usize, decisions: Vec<TurnDecision>) -> Self {
        Self {
            keep,
            completes_last: false,
            completed: Vec::new(),
            decisions,
            take_back: None,
            meets_other_source: false,
            has_erased_turns: false,
            resume_at: None,
        }
    }

    /// Prepends the decisions for `count` erased turns.
    pub(super) fn after_erased(mut self, count: usize) -> Self {
        self.decisions.splice(..0, vec![TurnDecision::Erased; count]);
        self.completed.iter_mut().for_each(|at| *at += count);
        self
    }

    /// Makes the positions absolute, in a plan that counts them from `first`.
    pub(super) fn shifted(mut self, first: usize) -> Self {
        let stored = self.decisions.iter_mut().filter_map(|decision| match decision {
            TurnDecision::Stored(position) => Some(position),
            _ => None,
        });
        let cancelled = self.take_back.iter_mut().flat_map(|take_back| &mut take_back.cancelled);
        for position in stored.chain(cancelled).chain(&mut self.resume_at).chain([&mut self.keep]) {
            *position += first;
        }
        self
    }

    /// Whether the turns add nothing, or only go on from the last stored one.
    pub fn is_continuation(&self) -> bool {
        let Some(first_new) = self.decisions.iter().position(TurnDecision::is_new) else { return true };
        let (known, new) = self.decisions.split_at(first_new);
        let follows_last =
            known.last().and_then(TurnDecision::position).is_some_and(|last| last + 1 == self.keep);
        (follows_last || self.completes_last) && new.iter().all(TurnDecision::is_new)
    }
}

/// Why turns cannot go where their writer says.
#[derive(Debug, PartialEq)]
pub enum Conflict {
    Gap { start: usize, turn_count: usize },
    Differs { position: usize },
}

impl From<Conflict> for Error {
    fn from(conflict: Conflict) -> Self {
        let detail = match conflict {
            Conflict::Gap { start, turn_count } => format!(
                "`start_index` {start} leaves a gap: the session has {turn_count} turns, so send them from {turn_count} on"
            ),
            Conflict::Differs { position } => {
                format!("`start_index`: turn {position} is stored with other content; PUT replaces a session")
            }
        };
        Self::new(Code::Conflict, detail)
    }
}
