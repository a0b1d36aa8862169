//! What is asked, done and open, brought up to date turn by turn.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    note::{Note, Slot, overlap, subject},
    request, talk, work,
};
use crate::{
    events::{Event, EventKind, Notice},
    model::{Role, Turn},
};

/// How many requests, and how many other loose ends, count as open at once. Older ones become facts.
const MOST_OPEN: usize = 12;
const LONGEST_PLAN: usize = 32;
/// This much of an open item's subject in a report of finished work closes the item.
const SAME_WORK: f32 = 0.6;

/// Goals come early, so a long history is not searched for them.
const GOALS_WITHIN: usize = 64;

#[derive(Default)]
pub struct Progress {
    /// Goals, rules and facts.
    pub(super) settled: Vec<Note>,
    /// Everything that a later turn may change.
    pub(super) live: Vec<Note>,
    pub(super) has_goal: bool,
    /// Where in `settled` each call is told, so that a repeat replaces it.
    pub(super) told: FxHashMap<String, usize>,
    clock: usize,
}

impl Progress {
    pub fn resume(notes: Vec<Note>) -> Self {
        let mut progress = Self::default();
        for note in notes {
            if let Some(call) = work::call_in(&note.text).filter(|_| note.slot == Slot::Fact) {
                progress.told.insert(call.to_owned(), progress.settled.len());
            }
            progress.add(note);
        }
        progress
    }

    /// A task that is stated apart from the steps. It may be stated again with every later part.
    pub fn set_task(&mut self, query: &str, goal: Option<&str>) {
        let goals = self.settled.iter().filter(|note| note.slot == Slot::Goal);
        let known: FxHashSet<_> = goals.flat_map(|note| subject(&note.text)).collect();
        let is_first = !self.has_goal;
        for task in [query, goal.unwrap_or_default()] {
            let gist = request::read_task(self, task);
            if !gist.is_empty() && overlap(&subject(crate::text::head(&gist, 60)), &known) < SAME_WORK {
                self.add(Note::new(Slot::Goal, gist, 1.0));
            }
        }
        if is_first && let Some(goal) = self.settled.iter().find(|note| note.slot == Slot::Goal) {
            self.add(Note::new(Slot::Request, request::restated(&goal.text), 1.0));
        }
    }

    /// `is_read` says for each turn whether its prose counts. Its calls always do.
    pub fn follow(&mut self, turns: &[Turn], events: &[Event], is_read: &[bool]) {
        let speakers: FxHashSet<_> = turns.iter().filter_map(|turn| turn.name.as_deref()).collect();
        let is_among_people = speakers.len() > 1 && turns.iter().all(|turn| turn.role != Role::Assistant);
        for Event { turn: at, kind } in events {
            let turn = &turns[*at];
            match kind {
                EventKind::Tool(call, outcome) => work::read(self, call, outcome),
                _ if !is_read[*at] && turn.role != Role::Tool => {}
                EventKind::Said(Role::Assistant, words) => {
                    let goes_on = turns.get(at + 1).is_some_and(|next| next.role == Role::Assistant);
                    talk::read_assistant(self, words, !goes_on && turn.calls().next().is_none());
                }
                EventKind::Said(_, words) if is_among_people => {
                    talk::read_person(self, turn.name.as_deref(), words)
                }
                EventKind::Said(_, words) => request::read_user(self, words),
                EventKind::Pasted(text) => request::read_pasted(self, text),
                EventKind::Notice(Notice::Instructions(text)) if turn.role == Role::System => {
                    talk::read_system(self, text)
                }
                EventKind::Notice(Notice::Instructions(text)) => request::read_instructions(self, text),
                EventKind::Notice(_) => {}
            }
        }
    }

    /// Goals first.
    pub fn into_notes(mut self) -> Vec<Note> {
        self.live.retain(|note| note.slot != Slot::Answered || !restates_goal(&self.settled, note));
        self.settled.append(&mut self.live);
        self.settled.retain(|note| !note.text.is_empty());
        self.settled.sort_by_key(|note| note.slot);
        self.settled
    }

    pub(super) fn add(&mut self, mut note: Note) {
        self.clock += 1;
        note.order = self.clock;
        self.has_goal |= note.slot == Slot::Goal;
        if note.slot <= Slot::Fact {
            return self.settled.push(note);
        }
        let slot = note.slot;
        self.live.retain(|known| known.slot != slot || known.text != note.text);
        self.live.push(note);
        let most = if slot == Slot::Todo { LONGEST_PLAN } else { MOST_OPEN };
        let mut alike = self.live.iter().filter(|note| note.slot == slot).map(|note| note.order);
        if let Some(oldest) = alike.next().filter(|_| alike.count() >= most) {
            self.retire_if(|note| note.order == oldest);
        }
    }

    pub(super) fn has(&self, slot: Slot) -> bool {
        self.live.iter().any(|note| note.slot == slot)
    }

    pub(super) fn remove(&mut self, slot: Slot) -> Option<Note> {
        self.live.extract_if(.., |note| note.slot == slot).last()
    }

    /// Turns live notes into history.
    pub(super) fn retire_if(&mut self, is_over: impl Fn(&Note) -> bool) {
        let mut over: Vec<_> = self.live.extract_if(.., |note| is_over(note)).collect();
        // "Let me run the tests" says nothing that the call does not.
        over.retain(|note| note.slot != Slot::Next && !restates_goal(&self.settled, note));
        self.settled.extend(over.into_iter().map(|note| {
            let (text, worth) = match note.slot {
                Slot::Request | Slot::Answered => talk::past_request(&note.text),
                Slot::Todo => (format!("Planned earlier: {}", note.text), 0.4),
                _ => (note.text, 0.2),
            };
            Note { slot: Slot::Fact, text, worth, order: note.order }
        }));
    }

    /// The agent has replied, which ends every request and whatever it was in the middle of.
    pub(super) fn answer(&mut self) {
        if let Some(latest) = self.live.iter().rposition(|note| note.slot == Slot::Request) {
            self.live[latest].slot = Slot::Answered;
        }
        self.retire_if(|note| note.slot == Slot::Request);
        self.live.retain(|note| !matches!(note.slot, Slot::Next | Slot::Failing | Slot::Waiting));
    }

    /// Closes the open items that `report` says are done.
    pub(super) fn complete(&mut self, report: &str) {
        let is_item = |note: &Note| matches!(note.slot, Slot::Open | Slot::Todo);
        if self.live.iter().any(is_item) {
            let done = subject(report);
            self.live.retain(|note| !is_item(note) || overlap(&talk::work_in(&note.text), &done) < SAME_WORK);
        }
    }
}

fn restates_goal(settled: &[Note], request: &Note) -> bool {
    let mut goals = settled.iter().take(GOALS_WITHIN).filter(|note| note.slot == Slot::Goal);
    let words = request.text.trim_end_matches('…');
    goals.any(|goal| {
        goal.text.contains(words) || goal.text.strip_suffix('…').is_some_and(|cut| words.starts_with(cut))
    })
}
