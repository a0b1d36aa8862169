//! What is asked, found and open, brought up to date event by event.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    note::{ASKED, Note, Slot, USER, overlap, subject},
    request::Message,
    talk, work,
};
use crate::{
    events::{Event, EventKind, Notice},
    model::{Role, Turn},
    text::{head, identifiers::clip, single_line},
};

/// How many notes of one kind count as open at once. Older ones become facts.
const MOST_OPEN: usize = 32;
/// This much of an open item's subject in a report of finished work closes the item.
const SAME_WORK: f32 = 0.6;
const LONGEST_RESTATEMENT: usize = 90;
/// Says that the goal is dealt with, without repeating it.
const THE_GOAL: &str = "the goal above";
/// From this many bytes on, a message without content says more than yes or no.
const SHORT_REPLY: usize = 40;

#[derive(Default)]
pub struct Progress {
    pub(super) facts: Vec<Note>,
    /// Everything that a later turn may change.
    pub(super) live: Vec<Note>,
    /// Where in `facts` each call is told, so that a repeat replaces it.
    pub(super) told: FxHashMap<String, usize>,
    /// Whether the agent has changed anything since the user last spoke.
    pub(super) has_acted: bool,
    /// Whether the user has stopped the agent since then.
    pub(super) was_stopped: bool,
    clock: usize,
}

impl Progress {
    pub fn resume(notes: Vec<Note>) -> Self {
        let mut progress = Self::default();
        for note in notes {
            if let Some(call) = work::call_in(&note.text).filter(|_| note.slot == Slot::Fact) {
                progress.told.insert(call.to_owned(), progress.facts.len());
            }
            progress.add(note.slot, note.text, note.worth);
        }
        progress
    }

    /// A task that is stated apart from the steps. It may be stated again with every later part.
    pub fn set_task(&mut self, task: &str) {
        let goals = self.live.iter().filter(|note| note.slot == Slot::Goal);
        let known: FxHashSet<_> = goals.flat_map(|note| subject(&note.text)).collect();
        let mut message = Message::read(task);
        if message.gist.is_empty() {
            message.gist = clip(&single_line(task), 4 * LONGEST_RESTATEMENT);
        }
        if !self.has(Slot::Goal) && !message.gist.is_empty() {
            self.add(Slot::Request, clip(&message.gist, LONGEST_RESTATEMENT), 1.0);
        }
        if !message.gist.is_empty() && overlap(&subject(head(&message.gist, 60)), &known) < SAME_WORK {
            self.add(Slot::Goal, message.gist, 1.0);
        }
        talk::read_details(self, message.details);
    }

    /// `is_read` says for each turn whether its prose counts. Its calls always do.
    pub fn follow(&mut self, turns: &[Turn], events: &[Event], is_read: &[bool]) {
        let is_among_people = talk::is_among_people(turns);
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
                EventKind::Said(_, words) => self.hear_user(words),
                EventKind::Pasted(text) => talk::read_pasted(self, text),
                EventKind::Notice(notice) => self.was_stopped |= *notice == Notice::Interrupted,
            }
        }
    }

    fn hear_user(&mut self, words: &str) {
        let Message { gist, rules, asks, retracts, details } = Message::read(words);
        let is_parting = words.len() >= SHORT_REPLY || head(words, 5).eq_ignore_ascii_case("thank");
        if gist.is_empty() && rules.is_empty() && is_parting && !retracts {
            // It answers no question, so that stays open.
            return;
        }
        self.has_acted = false;
        let question = self.remove(Slot::Waiting);
        // Who stops the agent to ask for something else no longer waits for what it was doing.
        if std::mem::take(&mut self.was_stopped) && asks && !retracts {
            self.retire_if(|note| note.slot == Slot::Request);
        }
        if retracts {
            self.withdraw();
        }
        match question {
            _ if retracts && !asks => {}
            // The user lacks what was asked for, so the agent still waits for it.
            Some(question) if gist.is_empty() && words.contains("n't have") => self.live.push(question),
            Some(question) if gist.is_empty() && rules.is_empty() => {
                self.add(Slot::Fact, format!("{USER}\"{}\" to: {}", single_line(words), question.text), 0.9);
            }
            _ if gist.is_empty() => {}
            Some(_) if !asks && self.has(Slot::Request) => self.add(Slot::Fact, format!("{USER}{gist}"), 1.1),
            _ => self.ask(gist, asks),
        }
        talk::read_details(self, details);
    }

    /// A request becomes the goal once the one before is dealt with, unless it is too short to stand alone.
    fn ask(&mut self, request: String, asks: bool) {
        let is_free = !self.has(Slot::Request);
        let is_task = is_free && subject(&request).len() >= if asks { 3 } else { 12 };
        self.retire_if(|note| matches!(note.slot, Slot::Answered | Slot::ActedOn));
        self.retire_if(|note| note.slot == Slot::Next || note.slot == Slot::Todo && is_free && asks);
        if is_task || !self.has(Slot::Goal) {
            self.retire_if(|note| note.slot == Slot::Goal);
            self.add(Slot::Goal, &request, 1.0);
            self.add(Slot::Request, clip(&request, LONGEST_RESTATEMENT), 1.0);
        } else {
            self.add(Slot::Request, request, 1.0);
        }
    }

    /// Forgets the latest request, so that no summary can keep the order and lose its retraction.
    fn withdraw(&mut self) {
        let latest = self.live.iter().rposition(|note| note.slot.is_request());
        let is_goal = latest.map(|at| self.live.remove(at)).is_none_or(|latest| self.restates_goal(&latest));
        self.live.retain(|note| note.slot != Slot::Next && !(is_goal && note.slot == Slot::Goal));
    }

    pub fn into_notes(mut self) -> Vec<Note> {
        for mut note in self.live.clone() {
            if matches!(note.slot, Slot::Answered | Slot::ActedOn) && self.restates_goal(&note) {
                note.text = THE_GOAL.to_owned();
            }
            self.facts.push(note);
        }
        self.facts.retain(|note| !note.text.is_empty());
        self.facts.sort_by_key(|note| (note.slot, note.order));
        self.facts
    }

    pub(super) fn add(&mut self, slot: Slot, text: impl Into<String>, worth: f32) {
        self.clock += 1;
        let note = Note { slot, text: text.into(), worth, order: self.clock };
        if slot == Slot::Fact {
            return self.facts.push(note);
        }
        self.live.retain(|known| known.slot != slot || known.text != note.text);
        self.live.push(note);
        let mut alike = self.live.iter().filter(|note| note.slot == slot).map(|note| note.order);
        if let Some(oldest) = alike.next().filter(|_| alike.count() >= MOST_OPEN) {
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
    fn retire_if(&mut self, is_over: impl Fn(&Note) -> bool) {
        for note in self.live.extract_if(.., |note| is_over(note)).collect::<Vec<_>>() {
            let (text, worth) = match note.slot {
                // "Let me run the tests" says nothing that the call does not.
                Slot::Next => continue,
                slot if slot.is_request() && self.restates_goal(&note) => continue,
                slot if slot.is_request() => (format!("{USER}{}", note.text), 1.1),
                Slot::Goal => (format!("{ASKED}{}", note.text), 1.1),
                Slot::Todo => (format!("Planned earlier: {}", note.text), 0.4),
                _ => (note.text, 0.2),
            };
            self.facts.push(Note { slot: Slot::Fact, text, worth, order: note.order });
        }
    }

    /// The agent has replied, which ends whatever it was in the middle of. If it `asks` back after
    /// acting on one request, the others stay open.
    pub(super) fn answer(&mut self, asks: bool) {
        let spares = asks && self.has(Slot::ActedOn);
        let ends = |note: &Note| note.slot == Slot::ActedOn || note.slot == Slot::Request && !spares;
        if let Some(latest) = self.live.iter().rposition(ends) {
            self.live[latest].slot = Slot::Answered;
        }
        self.retire_if(ends);
        self.live.retain(|note| !matches!(note.slot, Slot::Next | Slot::Failing | Slot::Waiting));
    }

    /// Closes the open items that `report` says are done.
    pub(super) fn complete(&mut self, report: &str) {
        let is_item = |note: &Note| matches!(note.slot, Slot::Open | Slot::Todo);
        if self.live.iter().any(is_item) {
            let done = subject(&format!("{report} still needs yet remains"));
            self.live.retain(|note| !is_item(note) || overlap(&subject(&note.text), &done) < SAME_WORK);
        }
    }

    fn restates_goal(&self, request: &Note) -> bool {
        let words = request.text.trim_end_matches('…');
        words == THE_GOAL
            || self.live.iter().filter(|note| note.slot == Slot::Goal).any(|goal| {
                goal.text.contains(words)
                    || goal.text.strip_suffix('…').is_some_and(|cut| words.starts_with(cut))
            })
    }
}
