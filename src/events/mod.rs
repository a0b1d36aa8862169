//! What happened, read from the parts of turns. Events are derived, never stored.
//!
//! This is the only place that knows what a harness writes or what a tool does. It reads structure
//! first, and wording only where there is none. Turns may come in any windows, so a result may
//! lack its call, and a call its result.

mod call;
pub mod cues;
mod diff;
mod gist;
mod harness;
pub mod mentions;
mod outcome;
pub mod passages;
mod pasted;
pub mod paths;
mod reader;
mod reply;
mod report;
mod script;
mod shell;
pub mod standing;
#[cfg(test)]
mod tests;
mod tools;
mod totals;

use std::borrow::Cow;

pub use call::{Action, Call, Step, StepStatus};
pub use diff::diff;
pub use harness::{entered, entered_in, is_stop_notice, reason_for_refusal, shown_as_typed};
pub use outcome::{Outcome, Status, Verdict};
pub use reader::Reader;
pub use reply::without_markers;
pub use shell::{CommandLine, CommitCommand};

use crate::model::{Role, Turn};

#[derive(Debug)]
pub struct Event<'a> {
    /// The turn that shows it. For a tool that is its result's, if it has one.
    pub turn: usize,
    pub kind: EventKind<'a>,
}

#[derive(Debug)]
pub enum EventKind<'a> {
    /// The speaker's own words. A user's are without what they quoted or pasted.
    Said(Role, Cow<'a, str>),
    /// A user's message that has no words of their own.
    Pasted(&'a str),
    Notice(Notice<'a>),
    Tool(Box<Call>, Outcome<'a>),
}

/// What a harness reports, often in the user's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notice<'a> {
    /// A system prompt, or a project's standing instructions.
    Instructions(&'a str),
    /// What stands for earlier turns, as a harness or recap has written it.
    Summary(&'a str),
    Interrupted,
    /// A simulated user has ended the conversation.
    HungUp,
    /// The model could not be called.
    Failure(&'a str),
    /// The turns from this one on did not happen.
    RolledBackTo(usize),
    Other,
}

/// The events of `turns`, in order, without those that were rolled back.
pub fn read(turns: &[Turn]) -> Vec<Event<'_>> {
    let (mut reader, mut events) = (Reader::default(), Vec::<Event>::new());
    let mut first_of_turn = Vec::with_capacity(turns.len());
    for (at, turn) in turns.iter().enumerate() {
        first_of_turn.push(events.len());
        for event in reader.read(at, turn) {
            if let EventKind::Notice(Notice::RolledBackTo(start)) = event.kind {
                let later = events.split_off(first_of_turn[start]);
                events.extend(later.into_iter().filter(|event| event.turn < start));
                first_of_turn[start..].fill(events.len());
            } else {
                events.push(event);
            }
        }
    }
    events.extend(reader.unanswered());
    events
}

pub fn pattern(source: &str) -> regex::Regex {
    // Unicode word boundaries would put every text with an accent on the slow engine.
    regex::Regex::new(&source.replace(r"\b", r"(?-u:\b)")).expect("the pattern is valid")
}
