//! Events: what happened, read from the parts of turns. Events are derived, never stored.
//!
//! This is the only place that knows what a harness writes or what a tool does. It reads structure
//! first, and wording only where there is none. Turns may come in any windows, so a result may
//! lack its call, and a call its result.

mod action;
mod call;
mod command_result;
pub mod cues;
mod diff;
mod event;
mod gist;
mod harness;
pub mod injected;
pub mod mentions;
mod notice;
mod outcome;
pub mod passages;
mod pasted;
pub mod paths;
mod pattern;
mod reader;
mod reply;
mod script;
mod shell;
#[cfg(test)]
mod tests;
mod tools;
mod totals;

pub use action::{Action, Step, StepStatus};
pub use call::Call;
pub use diff::diff;
pub use event::{Event, EventKind};
pub use harness::{entered, entered_in, is_stop_notice, reason_for_refusal, shown_as_typed};
pub use notice::Notice;
pub use outcome::{Outcome, Status, Verdict};
pub use pattern::pattern;
pub use reader::Reader;
pub use reply::without_markers;
pub use shell::{CommandLine, CommitCommand};

use crate::model::Turn;

/// The events of `turns`, in order, without those that were rolled back.
pub fn read(turns: &[Turn]) -> Vec<Event<'_>> {
    let mut reader = Reader::default();
    let mut events = Vec::<Event>::new();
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
