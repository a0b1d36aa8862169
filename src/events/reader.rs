//! The event reader, which goes turn by turn: pairing calls with results, and telling who speaks.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{
    Action, Call, Event, EventKind, Notice, Outcome, Status,
    command_result::CommandResult,
    harness::{self, Segment},
    pasted, paths, reply, tools,
};
use crate::{
    model::{PartKind, Role, ToolCall, Turn},
    text::head_and_tail,
    transcript::script_events,
};

/// How many calls may await a result. An older call will get no result any more.
const MAX_OPEN_CALLS: usize = 64;
const MAX_ROLLBACK: usize = 200;
const MAX_EARLY_RESULTS: usize = 8;
const MAX_EARLY_CHARS: usize = 4000;

/// A result that the log has before its call.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct EarlyResult {
    turn: usize,
    call_id: String,
    text: String,
    is_error: bool,
}

/// Reads turns into events, and keeps what later turns need of earlier ones. It is small, and can be stored.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Reader {
    /// Calls that await their result, oldest first.
    open: VecDeque<Call>,
    /// The file that an edit without a path applies to.
    open_file: Option<String>,
    /// A slash command and its turn. It is a request only if the agent takes it up.
    command: Option<(usize, String)>,
    user_turns: VecDeque<usize>,
    follows_result: bool,
    /// The early results since the agent's last turn.
    early_results: Vec<EarlyResult>,
    /// Where Claude Code's shell is, which keeps its folder from call to call.
    shell_folder: Option<String>,
    /// The agent has tools such as `Bash`, and so is one whose other tools begin with `mcp__` unless they are its own.
    has_builtin_tools: bool,
    has_request: bool,
}

impl Reader {
    /// The events of the next turn. `at` is the turn's index.
    pub fn read<'a>(&mut self, at: usize, turn: &'a Turn) -> Vec<Event<'a>> {
        let mut events = Vec::new();
        if let Some(start) = turn.takes_back().and_then(|turns| self.roll_back(turns)) {
            events.push(Event { turn: at, kind: EventKind::Notice(Notice::RolledBackTo(start)) });
        }
        let has_results = turn.results().next().is_some();
        let has_calls = turn.calls().next().is_some();
        let moves_on = !has_results && (self.follows_result || !turn.prose().trim().is_empty());
        if moves_on || has_results && has_calls {
            // These are paired by their order, so one that got no result must not wait on.
            let (abandoned, open) =
                self.open.drain(..).partition(|call| call.id.is_none() && call.process.is_none());
            self.open = open;
            events.extend(abandoned.into_iter().flat_map(unanswered));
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
            self.read_prose(at, turn, &mut events);
        }
        for (nth, call) in turn.calls().enumerate() {
            self.read_call(at, nth, call, &mut events);
        }
        if turn.role == Role::Assistant {
            self.early_results.clear();
        }
        let results = turn.parts.iter().filter_map(|part| match part.kind() {
            PartKind::Result(call_id, is_error) => Some((call_id.as_deref(), part.of(&turn.text), *is_error)),
            _ => None,
        });
        for (nth_result, (call_id, result, is_error)) in results.enumerate() {
            let tool = turn.name.as_deref().filter(|_| turn.role == Role::Tool);
            let call = self.take_call(call_id, tool, result).unwrap_or_else(|| {
                if let Some(id) =
                    call_id.filter(|id| id.len() < 200 && self.early_results.len() < MAX_EARLY_RESULTS)
                {
                    let text = head_and_tail(result, MAX_EARLY_CHARS).into_owned();
                    self.early_results.push(EarlyResult { turn: at, call_id: id.into(), text, is_error });
                }
                Call::unknown(at, tool)
            });
            for (call, outcome) in self.read_result(call, result, is_error) {
                let words = (outcome.status == Status::Refused)
                    .then(|| harness::reason_for_refusal(result))
                    .flatten();
                events.push(Event {
                    turn: at,
                    kind: EventKind::Tool(Box::new(call), outcome.with_result_index(nth_result)),
                });
                events.extend(pasted::user_event(words.as_slice()).map(|kind| Event { turn: at, kind }));
            }
        }
        if turn.role == Role::User {
            self.read_prose(at, turn, &mut events);
            self.user_turns.push_back(at);
            self.user_turns.drain(..self.user_turns.len().saturating_sub(MAX_ROLLBACK));
        }
        events.extend(self.open.drain(..self.open.len().saturating_sub(MAX_OPEN_CALLS)).flat_map(unanswered));
        events
    }

    /// The calls that have no result so far.
    pub fn unanswered<'a>(&self) -> impl Iterator<Item = Event<'a>> {
        self.open.iter().cloned().flat_map(unanswered)
    }

    /// The calls of the turn `at`, which has just given these `events`.
    pub fn calls_of<'r>(&'r self, at: usize, events: &'r [Event]) -> impl Iterator<Item = &'r Call> {
        let ended = events.iter().filter_map(|event| {
            if let EventKind::Tool(call, _) = &event.kind { Some(&**call) } else { None }
        });
        ended.chain(&self.open).filter(move |call| call.turn == at)
    }

    /// Rolls back the last `user_turns` user turns, and returns the index of the first.
    fn roll_back(&mut self, user_turns: usize) -> Option<usize> {
        let start = self.user_turns.drain(self.user_turns.len().saturating_sub(user_turns)..).next()?;
        self.open.retain(|call| call.turn < start);
        self.command = None;
        Some(start)
    }

    /// Adds the events for what was said in `turn`, as opposed to its calls and results.
    fn read_prose<'a>(&mut self, at: usize, turn: &'a Turn, events: &mut Vec<Event<'a>>) {
        let mut add = |kind| events.push(Event { turn: at, kind });
        let prose = turn.prose().trim();
        match turn.role {
            _ if prose.is_empty() => {}
            Role::Assistant => match reply::visible_text(prose) {
                words if words.is_empty() => {}
                words => add(EventKind::Said(Role::Assistant, words)),
            },
            Role::System => {
                // The harness has answered it.
                self.command = None;
                add(EventKind::Notice(harness::system_notice(prose)));
            }
            Role::User => {
                let mut words = Vec::new();
                let mut hangs_up = false;
                for segment in harness::segments_of(turn) {
                    match segment {
                        Segment::Notice(Notice::HungUp) => hangs_up = true,
                        Segment::FromTeammate(text) if !self.has_request => words.push(text),
                        Segment::FromTeammate(_) => add(EventKind::Notice(Notice::Other)),
                        Segment::Notice(notice) => add(EventKind::Notice(notice)),
                        Segment::Command(command) => self.command = Some((at, command)),
                        Segment::Typed(text) => words.push(text),
                    }
                }
                if let Some(typed) = pasted::user_event(&words) {
                    self.command = None;
                    self.has_request = true;
                    add(typed);
                }
                if hangs_up {
                    add(EventKind::Notice(Notice::HungUp));
                }
            }
            Role::Tool => {}
        }
    }

    fn read_call(&mut self, at: usize, nth: usize, tool_call: ToolCall<'_>, events: &mut Vec<Event<'_>>) {
        let folder = self.shell_folder.as_deref().filter(|_| tool_call.name == "Bash");
        let mut call = Call { nth: Some(nth), ..Call::read_in(folder, at, tool_call) };
        let is_builtin = tool_call.name.starts_with(char::is_uppercase)
            && tool_call.name.chars().all(char::is_alphanumeric);
        if is_builtin && tools::by_name(tool_call.name).is_some() {
            self.has_builtin_tools = true;
        } else if is_builtin && self.has_builtin_tools && *call.action() >= Action::Change {
            call.actions = vec![Action::Think];
        }
        let Some(early) = self.early_results.iter().position(|early| Some(&*early.call_id) == tool_call.id)
        else {
            return self.open.push_back(call);
        };
        let EarlyResult { turn, text, is_error, .. } = self.early_results.remove(early);
        for (call, outcome) in self.read_result(call, &text, is_error) {
            events.push(Event { turn, kind: EventKind::Tool(Box::new(call), outcome.into_owned()) });
        }
    }

    /// Reads a call's result into one outcome, or for a script one for each step.
    fn read_result<'a>(&mut self, call: Call, result: &'a str, is_error: bool) -> Vec<(Call, Outcome<'a>)> {
        let mut call = self.originating_call(call);
        let Some(mut script) = call.script.take() else {
            let is_command = call.line.is_some() || matches!(call.action(), Action::Poll(_));
            let command_result = CommandResult::read(result, is_command);
            return vec![self.finish_call(call, command_result, is_error)];
        };
        let (result, recorded) = script_events::split(result);
        let command_result = CommandResult::read(result, false);
        let printed = result.split_once("\nOutput:").map_or(result, |(_, printed)| printed).trim();
        let mut steps = script.take_recorded(call.turn, recorded, printed);
        for (step, _) in steps.iter_mut() {
            let started = self
                .open
                .iter()
                .position(|open| open.is_running() && open.script.is_none() && open.shown == step.shown);
            *step = started.and_then(|at| self.open.remove(at)).unwrap_or_else(|| step.clone());
        }
        let is_complete = result.starts_with("Script completed") && !is_error;
        if is_complete {
            steps.extend(script.finish(printed));
        }
        let finish_call = |(step, command_result): (Call, _)| {
            let step = self.originating_call(Call { nth: step.nth.or(call.nth), ..step });
            self.finish_call(step, command_result, false)
        };
        let mut outcomes: Vec<_> = steps.into_iter().map(finish_call).collect();
        if command_result.is_running {
            self.open.push_back(Call {
                process: command_result.process.clone(),
                script: Some(script),
                ..call.clone()
            });
        }
        // Which of the other steps have run is not known, so the script as a whole does nothing.
        if !is_complete || outcomes.is_empty() {
            let call = Call { actions: vec![Action::Lookup], ..call };
            let is_error = is_error || result.starts_with("Script failed");
            let outcome = Outcome::read(&call, CommandResult { is_bare: true, ..command_result }, is_error);
            outcomes.push((call, outcome));
        }
        outcomes
    }

    /// For a poll, the call that started the process, since the output belongs to that. Otherwise `call`
    /// itself.
    fn originating_call(&mut self, call: Call) -> Call {
        let (Some(Action::Poll(process)), None) = (call.actions.first(), &call.script) else { return call };
        let started = self.open.iter().position(|started| started.process.as_ref() == Some(process));
        started.and_then(|started| self.open.remove(started)).unwrap_or(call)
    }

    /// Reads the outcome, and notes what later calls depend on: the open file, the shell's folder, and a
    /// process that goes on.
    fn finish_call<'a>(
        &mut self,
        mut call: Call,
        command_result: CommandResult<'a>,
        is_error: bool,
    ) -> (Call, Outcome<'a>) {
        let process =
            command_result.process.clone().or(call.process.clone().filter(|_| command_result.may_be_running));
        let reset_folder = command_result.reset_folder.clone();
        let outcome = Outcome::read(&call, command_result, is_error);
        for action in &mut call.actions {
            match action {
                Action::Edit(files)
                    if files.is_empty() && call.line.is_none() && call.tool != "apply_patch" =>
                {
                    files.extend(self.open_file.clone());
                }
                Action::Edit(files) | Action::Read(files) if outcome.status == Status::Ok => {
                    self.open_file = files.first().cloned();
                }
                _ => {}
            }
        }
        let moved_to = call.line.as_ref().filter(|_| call.tool == "Bash" && outcome.status == Status::Ok);
        if let Some(folder) = reset_folder.or(moved_to.and_then(|line| line.last_folder.clone())) {
            // Claude Code does not let the shell stay outside the project.
            let is_outside =
                folder.starts_with("..") || folder.contains(['$', '~']) || paths::is_scratch(&folder);
            self.shell_folder = Some(folder).filter(|_| !is_outside);
        }
        if process.is_some() {
            self.open.push_back(Call { process, ..call.clone() });
        }
        (call, outcome)
    }

    /// Removes the open call that a result answers: the newest with its id, since agents reuse ids, or else the
    /// oldest that fits.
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

/// The events for a call without a result. A script that has not ended gives one for each step, since it has
/// reported none.
fn unanswered<'a>(mut call: Call) -> Vec<Event<'a>> {
    let nth = call.nth;
    let steps = call.script.take().map(|script| script.steps).filter(|steps| !steps.is_empty());
    let pending = |call: Call| {
        let outcome = Outcome::pending(&call);
        Event { turn: call.turn, kind: EventKind::Tool(Box::new(Call { nth, ..call }), outcome) }
    };
    steps.unwrap_or_else(|| vec![call]).into_iter().map(pending).collect()
}
