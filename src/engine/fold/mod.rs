//! The state of a compaction: what has happened in the turns that an agent no longer sees.
//!
//! A [`FoldState`] takes events and renders itself within a budget. It does not depend on any budget, nor on how
//! its turns were split into folds, and it is stored, so a summary's text is never read back. Only a summary that
//! the server does not know goes through [`parse`].

mod calls;
mod entry;
mod ledger;
mod lines;
mod parse;
mod render;
mod summary;
#[cfg(test)]
mod tests;
mod user;

use entry::{EntrySource, FoldEntry};
pub(super) use ledger::Ledger;
use serde::{Deserialize, Serialize};
pub use summary::Summary;

use crate::{
    events::{Event, EventKind, Notice},
    facts::FactsState,
    model::{Role, Turn},
    text::word_hashes,
};

/// Past this much text, old entries are shortened, and those of least worth go until half of it is left.
const MAX_BYTES: usize = 300_000;
/// How many of the newest entries, and of the first, are never shortened.
const RECENT_ENTRIES: usize = 40;
const OPENING_ENTRIES: usize = 4;
const SHORTENED_BYTES: usize = 600;

/// All that a summary is rendered from. It is stored as JSON, under these field names.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FoldState {
    /// The event reader, and the facts: files, checks, commits and ending.
    tally: FactsState,
    /// What was said and done, in order.
    entries: Vec<FoldEntry>,
    bytes: usize,
    plan: calls::TodoList,
    ledger: Ledger,
    /// A digest of the last tool result.
    last_output: String,
    /// Whether the user has stopped the agent since their last message.
    was_stopped: bool,
    /// Whether a call has failed since the agent's last message.
    has_failed: bool,
    /// Where the turns are stored. Each element begins a run of consecutive positions.
    places: Vec<TurnPosition>,
    /// The hashes of the words of the request's `focus`.
    focus: Vec<u32>,
    /// What a model wrote at the last fold, as JSON, without what code added.
    pub(super) narrative: Option<serde_json::Value>,
}

/// A turn's number among those that the state has read, and its position in the stored item.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct TurnPosition {
    turn: usize,
    position: usize,
}

impl FoldState {
    pub fn set_focus(&mut self, focus: Option<&str>) {
        self.focus =
            word_hashes(focus.unwrap_or_default(), |word| !crate::events::cues::is_filler_word(word));
    }

    /// Adds a task that is stated apart from the turns. A task that the state already has is ignored, so every
    /// fold may repeat it.
    pub fn set_task(&mut self, task: &str) {
        let entry = FoldEntry::new(None, EntrySource::Task, task.trim());
        if !entry.text.is_empty()
            && !self.entries.iter().any(|known| known.source == EntrySource::Task && known.text == entry.text)
        {
            self.ledger.read_text(task);
            self.push(entry);
        }
    }

    /// Adds `turns`, which follow those read so far.
    pub fn read(&mut self, turns: &[Turn]) {
        let mut facts = std::mem::take(&mut self.tally);
        let last_result = turns.iter().rposition(|turn| turn.results().next().is_some());
        for (nth, turn) in turns.iter().enumerate() {
            let at = facts.turns_read;
            facts.read_observing(turn, |events, reader| {
                if Some(nth) == last_result {
                    self.last_output = calls::last_output(events);
                }
                self.ledger.read_turn(turn, events, reader.calls_of(at, events));
                events.iter().for_each(|event| self.apply(event, turn));
            });
        }
        self.tally = facts;
    }

    fn apply(&mut self, Event { turn: at, kind }: &Event, turn: &Turn) {
        match kind {
            EventKind::Said(Role::Assistant, words) => {
                let mut entry = FoldEntry::new(Some(*at), EntrySource::Agent, words);
                entry.is_answer = turn.calls().next().is_none();
                entry.follows_trouble = std::mem::take(&mut self.has_failed);
                self.push(FoldEntry { name: turn.name.clone(), ..entry });
            }
            EventKind::Said(_, words) => self.note_user_message(*at, words, turn),
            EventKind::Pasted(text) => self.push(FoldEntry::new(Some(*at), EntrySource::Pasted, text)),
            EventKind::Tool(call, outcome) => self.note_call(*at, call, outcome),
            EventKind::Notice(Notice::Interrupted) => self.was_stopped = true,
            EventKind::Notice(Notice::Summary(text)) => self.read_earlier(text),
            EventKind::Notice(Notice::Instructions(text)) if turn.role == Role::System => {
                self.push(FoldEntry::new(Some(*at), EntrySource::System, text));
            }
            // What was done beyond the working folder stays done.
            EventKind::Notice(Notice::RolledBackTo(start)) => {
                self.retain(|entry| entry.turn < Some(*start) || entry.source == EntrySource::Action);
                self.plan.forget_from(*start);
            }
            EventKind::Notice(_) => {}
        }
    }

    fn push(&mut self, mut entry: FoldEntry) {
        entry.is_in_focus = !self.focus.is_empty()
            && word_hashes(&entry.text, |_| true).iter().any(|word| self.focus.contains(word));
        self.bytes += entry.bytes();
        self.entries.push(entry);
        if self.bytes > MAX_BYTES {
            self.prune();
        }
    }

    fn retain(&mut self, keeps: impl FnMut(&FoldEntry) -> bool) {
        self.entries.retain(keeps);
        self.bytes = self.entries.iter().map(FoldEntry::bytes).sum();
    }

    /// Shortens old entries, and drops those of least worth until half of [`MAX_BYTES`] is left.
    fn prune(&mut self) {
        let old = self.entries.len().saturating_sub(RECENT_ENTRIES);
        let may_shorten = |entry: &&mut FoldEntry| entry.source != EntrySource::Proposal;
        self.entries[..old]
            .iter_mut()
            .skip(OPENING_ENTRIES)
            .filter(may_shorten)
            .for_each(|entry| entry.shorten(SHORTENED_BYTES));
        let worths = entry::worths(&self.entries);
        let mut best_first: Vec<_> = (0..self.entries.len()).collect();
        best_first.sort_by(|a, b| worths[*b].total_cmp(&worths[*a]));
        let mut is_kept = vec![false; worths.len()];
        let mut bytes = 0;
        for at in best_first {
            bytes += self.entries[at].bytes();
            is_kept[at] = bytes <= MAX_BYTES / 2;
        }
        let mut is_kept = is_kept.into_iter();
        self.retain(|_| is_kept.next() == Some(true));
    }

    /// The approximate size of the entries.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Where the next turn is stored if it follows the last one.
    pub fn next_position(&self) -> usize {
        self.position_of(self.tally.turns_read)
    }

    /// Records where the last turns that were read are stored. Returns whether that changed any position.
    pub fn set_positions(&mut self, positions: &[usize]) -> bool {
        let first = self.tally.turns_read - positions.len();
        let before = self.places.clone();
        self.places.retain(|run| run.turn < first);
        for (turn, &position) in (first..).zip(positions) {
            if self.position_of(turn) != position {
                self.places.push(TurnPosition { turn, position });
            }
        }
        self.places != before
    }

    fn position_of(&self, turn: usize) -> usize {
        let run = self.places[..self.places.partition_point(|run| run.turn <= turn)].last();
        run.map_or(turn, |run| run.position + turn - run.turn)
    }
}
