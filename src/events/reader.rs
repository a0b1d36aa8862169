//! Reading turn by turn: pairing calls with results, and telling who speaks.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{
    Action, Call, Event, EventKind, Notice, Outcome, Status,
    harness::{self, Piece},
    pasted, reply,
};
use crate::model::{PartKind, Role, Turn};

/// An older call will get no result any more.
const MOST_OPEN: usize = 64;
const FURTHEST_ROLLBACK: usize = 200;

/// All that later turns need of earlier ones. It is small, and can be stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reader {
    /// Calls that await their result, oldest first.
    open: VecDeque<Call>,
    /// The file that an edit without a path applies to.
    open_file: Option<String>,
    /// A slash command and its turn. It is a request only if the agent takes it up.
    command: Option<(usize, String)>,
    user_turns: VecDeque<usize>,
    follows_result: bool,
}

impl Reader {
    /// `at` is the turn's index.
    pub fn read<'a>(&mut self, at: usize, turn: &'a Turn) -> Vec<Event<'a>> {
        let mut events = Vec::new();
        if let Some(start) = turn.takes_back().and_then(|turns| self.roll_back(turns)) {
            events.push(Event { turn: at, kind: EventKind::Notice(Notice::RolledBackTo(start)) });
        }
        let (has_results, has_calls) = (turn.results().next().is_some(), turn.calls().next().is_some());
        let moves_on = !has_results && (self.follows_result || !turn.prose().trim().is_empty());
        if moves_on || has_results && has_calls {
            // These are paired by their order, so one that got no result must not wait on.
            let (given_up, open) =
                self.open.drain(..).partition(|call| call.id.is_none() && call.process.is_none());
            self.open = open;
            events.extend(given_up.into_iter().map(unanswered));
        }
        self.follows_result = has_results;
        if turn.role == Role::Assistant {
            let command = self.command.take();
            events.extend(
                command.map(|(turn, words)| Event { turn, kind: EventKind::Said(Role::User, words.into()) }),
            );
        }
        // An agent speaks before it calls, and a user types after the results that travel with them.
        if turn.role != Role::User {
            self.hear(at, turn, &mut events);
        }
        for (nth, call) in turn.calls().enumerate() {
            self.open.push_back(Call { nth: Some(nth), ..Call::read(at, call) });
        }
        for part in &turn.parts {
            if let PartKind::Result(call_id, is_error) = &part.0 {
                self.answer(at, turn, (call_id.as_deref(), part.of(&turn.text), *is_error), &mut events);
            }
        }
        if turn.role == Role::User {
            self.hear(at, turn, &mut events);
            self.user_turns.push_back(at);
            self.user_turns.drain(..self.user_turns.len().saturating_sub(FURTHEST_ROLLBACK));
        }
        events.extend(self.open.drain(..self.open.len().saturating_sub(MOST_OPEN)).map(unanswered));
        events
    }

    /// The calls that have no result so far.
    pub fn unanswered<'a>(&self) -> impl Iterator<Item = Event<'a>> {
        self.open.iter().cloned().map(unanswered)
    }

    /// The calls of the turn `at`, which has just given these `events`.
    pub fn calls_of<'r>(&'r self, at: usize, events: &'r [Event]) -> impl Iterator<Item = &'r Call> {
        let ended = events.iter().filter_map(|event| {
            if let EventKind::Tool(call, _) = &event.kind { Some(&**call) } else { None }
        });
        ended.chain(&self.open).filter(move |call| call.turn == at)
    }

    /// Says from which turn on.
    fn roll_back(&mut self, user_turns: usize) -> Option<usize> {
        let start = self.user_turns.drain(self.user_turns.len().saturating_sub(user_turns)..).next()?;
        self.open.retain(|call| call.turn < start);
        self.command = None;
        Some(start)
    }

    fn hear<'a>(&mut self, at: usize, turn: &'a Turn, events: &mut Vec<Event<'a>>) {
        let mut add = |kind| events.push(Event { turn: at, kind });
        let prose = turn.prose().trim();
        match turn.role {
            _ if prose.is_empty() => {}
            Role::Assistant => add(EventKind::Said(Role::Assistant, reply::words(prose))),
            Role::System => {
                // The harness has answered it.
                self.command = None;
                add(EventKind::Notice(harness::system_notice(prose)));
            }
            Role::User => {
                let mut words = Vec::new();
                for piece in harness::pieces(turn) {
                    match piece {
                        Piece::Notice(notice) => add(EventKind::Notice(notice)),
                        Piece::Command(command) => self.command = Some((at, command)),
                        Piece::Typed(text) => words.push(text),
                    }
                }
                if let Some(typed) = pasted::typed(&words) {
                    self.command = None;
                    add(typed);
                }
            }
            Role::Tool => {}
        }
    }

    fn answer<'a>(
        &mut self,
        at: usize,
        turn: &Turn,
        (call_id, result, is_error): (Option<&str>, &'a str, bool),
        events: &mut Vec<Event<'a>>,
    ) {
        let tool = turn.name.as_deref().filter(|_| turn.role == Role::Tool);
        let mut call = self.take_call(call_id, tool, result).unwrap_or_else(|| Call::unknown(at, tool));
        if let Some(Action::Poll(process)) = call.actions.first() {
            // What a process goes on to print belongs to the command that started it.
            let started = self.open.iter().position(|started| started.process == Some(*process));
            call = started.and_then(|started| self.open.remove(started)).unwrap_or(call);
        }
        let outcome = Outcome::read(&call, result, is_error);
        for action in &mut call.actions {
            match action {
                Action::Edit(files) if files.is_empty() => files.extend(self.open_file.clone()),
                Action::Edit(files) | Action::Read(files) if outcome.status == Status::Ok => {
                    self.open_file = files.first().cloned();
                }
                _ => {}
            }
        }
        if let Status::Running(Some(process)) = outcome.status {
            self.open.push_back(Call { process: Some(process), ..call.clone() });
        }
        let words =
            (outcome.status == Status::Refused).then(|| harness::reason_for_refusal(result)).flatten();
        events.push(Event { turn: at, kind: EventKind::Tool(Box::new(call), outcome) });
        events.extend(pasted::typed(words.as_slice()).map(|kind| Event { turn: at, kind }));
    }

    /// By its id, which agents reuse; else the oldest that the result may be of.
    fn take_call(&mut self, id: Option<&str>, tool: Option<&str>, result: &str) -> Option<Call> {
        let waiting = || self.open.iter().enumerate().filter(|(_, call)| call.process.is_none());
        let by_id = waiting().rfind(|(_, call)| id.is_some() && call.id.as_deref() == id);
        let candidates = || waiting().filter(|(_, call)| id.is_none() || call.id.is_none());
        let likely = || {
            candidates().find(|(_, call)| tool.is_none_or(|tool| tool == call.tool) && call.may_print(result))
        };
        let (at, _) = by_id.or_else(likely).or_else(|| candidates().next())?;
        self.open.remove(at)
    }
}

fn unanswered<'a>(call: Call) -> Event<'a> {
    Event { turn: call.turn, kind: EventKind::Tool(Box::new(call), Outcome::PENDING) }
}
