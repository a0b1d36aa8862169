//! One line of a summary.

use rustc_hash::FxHashSet;

use crate::text::terms::{self, Kind};

pub const USER: &str = "User: ";
pub const ASKED: &str = "Earlier request: ";

/// What a note is to the agent that reads it, in the order of the layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Slot {
    Goal,
    Fact,
    /// The latest request, once it has had its reply.
    Answered,
    /// A request that has led to a change, and has had no reply yet.
    ActedOn,
    /// What the agent said it would do, and has not done.
    Next,
    /// A question to the user.
    Waiting,
    /// The latest call, if it failed.
    Failing,
    /// An item of the agent's own plan.
    Todo,
    Request,
    /// Work that somebody said is left.
    Open,
}

impl Slot {
    pub fn is_pending(self) -> bool {
        self >= Self::Next
    }

    pub fn is_request(self) -> bool {
        matches!(self, Self::Request | Self::ActedOn | Self::Answered)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub slot: Slot,
    pub text: String,
    /// Around 1 for what should stay, and under 0.3 for what only fills spare room.
    pub worth: f32,
    /// When it was said or done. What an earlier summary kept comes first.
    pub order: usize,
}

impl Note {
    pub fn new(slot: Slot, text: impl Into<String>, worth: f32) -> Self {
        Self { slot, text: text.into(), worth, order: 0 }
    }
}

/// The stems that say what a text is about.
pub fn subject(text: &str) -> FxHashSet<String> {
    let mut stems = FxHashSet::default();
    terms::analyse(text, |term| {
        if matches!(term.kind, Kind::Word | Kind::Pair) {
            stems.insert(term.text.to_owned());
        }
    });
    stems
}

/// The share of `part` that is in `whole`.
pub fn overlap(part: &FxHashSet<String>, whole: &FxHashSet<String>) -> f32 {
    part.iter().filter(|stem| whole.contains(*stem)).count() as f32 / part.len().max(1) as f32
}
