//! The state from which a session's facts are derived, updated turn by turn.

use std::{collections::BTreeSet, ops::Range};

use serde::{Deserialize, Serialize};

use super::{
    ChangedFile, Check, EndState, Ending, Facts, FailedCall, FilterableFacts, Link, RecordedAction, Request,
    Story, TakenBack, Workspace, causes::Causes, commits::Commits, push_capped, story::Quotes, wording,
};
use crate::{
    events::{Action, Call, Event, EventKind, Notice, Outcome, Reader, Status, Verdict, paths},
    model::{Role, Turn},
    text::{head, identifiers::clip},
};

const MAX_SHOWN_CHARS: usize = 120;
const FIRST_REQUESTS: usize = 6;
const FIRST_REQUEST_CHARS: usize = 200;
/// What Codex tells a subagent that begins with a copy of its parent's history.
const FORKED: &str = "You are the newly spawned agent";
const CHAIN_SEPARATOR: &str = " && ";

/// The facts of the turns read so far, with all that is needed to read on. It is stored with the session.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FactsState {
    pub turns_read: usize,
    /// The facts so far, without the commits.
    facts: Facts,
    commits: Commits,
    /// What the filters read. Unlike the lists in `facts`, these are never cut.
    error_count: usize,
    causes: Causes,
    first_requests: Vec<String>,
    changed_paths: BTreeSet<String>,
    action_tools: BTreeSet<String>,
    reader: Reader,
    /// The turns that were rolled back, in order.
    undone: Vec<Range<usize>>,
    /// Some rolled-back turns were counted before the rollback was read.
    counts_undone: bool,
    /// The turns before this one are a copy of a parent's history.
    pub first_own_turn: usize,
    has_agent: bool,
    quotes: Quotes,
    /// The turn of the user's last words, and the ending before them.
    last_said: Option<usize>,
    ending_before: Option<Ending>,
}

impl FactsState {
    pub fn of(turns: &[Turn]) -> Self {
        let mut state = Self::default();
        state.read(turns);
        if state.restart_if_rolled_back() {
            state.read(turns);
        }
        state
    }

    /// Reads the next `turns`.
    pub fn read(&mut self, turns: &[Turn]) {
        turns.iter().for_each(|turn| self.read_observing(turn, |_, _| {}));
    }

    /// Reads the next turn, and shows its events to `observe`, with the reader that has given them.
    pub fn read_observing(&mut self, turn: &Turn, observe: impl FnOnce(&[Event], &Reader)) {
        self.has_agent |= turn.role == Role::Assistant;
        let events = self.reader.read(self.turns_read, turn);
        observe(&events, &self.reader);
        events.into_iter().for_each(|event| self.record(event, turn.name.is_some()));
        if turn.calls().next().is_some() {
            self.quotes.record_call_start();
        }
        self.turns_read += 1;
    }

    /// The calls that have no result so far.
    pub fn unanswered(&self) -> impl Iterator<Item = Event<'_>> {
        self.reader.unanswered()
    }

    /// Resets the state after a rollback, and says whether the turns must be read anew. A rollback may uncover
    /// what later entries had replaced.
    pub fn restart_if_rolled_back(&mut self) -> bool {
        let restarts = self.counts_undone;
        if restarts {
            *self = Self { undone: std::mem::take(&mut self.undone), ..Self::default() };
        }
        restarts
    }

    /// The turns that the user has taken back.
    pub fn taken_back(&self) -> TakenBack {
        TakenBack(self.undone.clone())
    }

    /// A copy that also counts the calls that have no result yet.
    fn with_unanswered(&self) -> Self {
        let mut snapshot = self.clone();
        self.reader.unanswered().for_each(|event| snapshot.record(event, false));
        let wordless = |message_index| Ending { message_index, state: EndState::Open, text: String::new() };
        snapshot.facts.ending = snapshot.facts.ending.or(self.turns_read.checked_sub(1).map(wordless));
        snapshot
    }

    pub fn facts(&self, workspace: &Workspace) -> Facts {
        let Self { mut facts, commits, .. } = self.with_unanswered();
        facts.commits = commits.of(workspace);
        facts.files_changed.sort_by_key(|file| file.message_index);
        normalize_file_paths(&mut facts.files_changed, workspace);
        facts.checks.sort_by_key(|check| check.message_index);
        facts.actions.sort_by_key(|action| action.message_index);
        facts
    }

    pub fn story(self, workspace: &Workspace) -> Story {
        let facts = self.facts(workspace);
        self.quotes.into_story(facts, self.has_agent)
    }

    pub fn filterable(&self) -> FilterableFacts {
        let snapshot = self.with_unanswered();
        FilterableFacts {
            ending: snapshot.facts.ending.map(|ending| ending.state),
            error_count: snapshot.error_count,
            causes: snapshot.causes.list,
            requests: snapshot.first_requests,
            files: snapshot.changed_paths.into_iter().collect(),
            action_tools: snapshot.action_tools.into_iter().collect(),
        }
    }

    fn record(&mut self, Event { turn, kind }: Event, is_named: bool) {
        let later = self.undone.partition_point(|range| range.end <= turn);
        if self.undone.get(later).is_some_and(|range| range.start <= turn) {
            return;
        }
        match kind {
            EventKind::Said(Role::Assistant, words) => {
                self.quotes.record_reply(turn, &words);
                if let Some((_, plan)) = words.split_once("<proposed_plan>") {
                    self.record_plan_heading(plan);
                }
                match wording::closing_question(&words) {
                    // The agent only tells the user of the hand-over.
                    _ if self.end_state() == Some(EndState::HandedOver) => {}
                    Some(question) => self.set_ending(turn, EndState::Asked, question),
                    None => self.set_ending(turn, EndState::Answered, &words),
                }
            }
            EventKind::Said(_, words) => {
                self.record_user_message(turn, &words, is_named && !self.has_agent && turn > 0)
            }
            EventKind::Pasted(text) => {
                self.quotes.end_answer();
                self.set_ending(turn, EndState::Open, text);
            }
            EventKind::Notice(Notice::Interrupted) => {
                self.set_ending(turn, EndState::Interrupted, "The user stopped the agent.")
            }
            EventKind::Notice(Notice::HungUp) => self.end_on_hang_up(),
            EventKind::Notice(Notice::Failure(text)) => self.set_ending(turn, EndState::Failed, text),
            EventKind::Notice(Notice::RolledBackTo(start))
                if self.undone.last().is_none_or(|last| last.end < turn) =>
            {
                self.undone.retain(|range| range.start < start);
                self.undone.push(start..turn);
                self.counts_undone = true;
            }
            EventKind::Notice(_) => {}
            EventKind::Tool(call, outcome) => self.record_tool_call(turn, &call, &outcome),
        }
    }

    fn end_state(&self) -> Option<EndState> {
        self.facts.ending.as_ref().map(|ending| ending.state)
    }

    /// Sets the ending after the user has left. Whatever they said last, nobody waits for an answer.
    fn end_on_hang_up(&mut self) {
        let is_the_users = |ending: &Ending| self.last_said.is_some_and(|turn| turn == ending.message_index);
        if let Some(ending) = self
            .facts
            .ending
            .as_ref()
            .filter(|ending| ending.state == EndState::Asked || is_the_users(ending))
        {
            let before =
                self.ending_before.clone().filter(|_| is_the_users(ending)).unwrap_or_else(|| ending.clone());
            let is_over = matches!(before.state, EndState::Asked | EndState::Open);
            self.facts.ending =
                Some(Ending { state: if is_over { EndState::Answered } else { before.state }, ..before });
        }
    }

    fn set_ending(&mut self, message_index: usize, state: EndState, text: &str) {
        // Unanswered calls are emitted after later events.
        if self.facts.ending.as_ref().is_none_or(|ending| ending.message_index <= message_index) {
            self.facts.ending = Some(Ending { message_index, state, text: wording::excerpt(text) });
        }
    }

    /// Records a user's message. `is_among_people`: it is from a chat between people, where most messages are
    /// no request.
    fn record_user_message(&mut self, message_index: usize, words: &str, is_among_people: bool) {
        let state = self.end_state();
        self.last_said = Some(message_index);
        self.ending_before = self.facts.ending.clone();
        self.quotes.end_answer();
        let is_goodbye = wording::is_goodbye(words);
        let asks = match is_among_people {
            true => wording::asks_for_something(words),
            false => wording::is_substantive(words, state == Some(EndState::Asked)),
        };
        if asks && !(is_goodbye && self.has_agent) {
            push_capped(
                &mut self.facts.requests,
                Request { message_index, text: wording::request_excerpt(words) },
            );
            self.quotes.record_request(message_index, words);
            if self.first_requests.len() < FIRST_REQUESTS {
                self.first_requests.push(head(words, FIRST_REQUEST_CHARS).into());
            }
        }
        match &mut self.facts.ending {
            // The words came with a refusal.
            Some(ending)
                if ending.message_index == message_index && ending.state == EndState::Interrupted => {}
            Some(ending) if is_goodbye && matches!(ending.state, EndState::Answered | EndState::Asked) => {
                ending.state = EndState::Answered
            }
            Some(ending) if ending.state == EndState::HandedOver && (is_goodbye || !asks) => {}
            Some(ending) if is_goodbye && ending.state == EndState::Failed => {}
            Some(_) if is_goodbye && self.has_agent => {
                self.set_ending(message_index, EndState::Answered, words)
            }
            _ => self.set_ending(message_index, EndState::Open, words),
        }
    }

    fn record_tool_call(&mut self, turn: usize, call: &Call, outcome: &Outcome) {
        if call.tool == "spawn_agent" && outcome.output.starts_with(FORKED) {
            self.first_own_turn = turn + 1;
        }
        match (outcome.status, call.action()) {
            (Status::Refused, _) => {
                return self.set_ending(
                    turn,
                    EndState::Interrupted,
                    &format!("The user stopped {}.", call.shown),
                );
            }
            (Status::Failed, _) => {
                let text = Some(outcome.gist())
                    .filter(|gist| !gist.is_empty())
                    .unwrap_or_else(|| format!("{} failed", call.shown));
                self.set_ending(turn, EndState::Failed, &text);
                // A result that came before its call is emitted twice, first without the call.
                let is_its_own = |error: &mut FailedCall| error.message_index == turn && turn < call.turn;
                match self.facts.errors.pop_if(is_its_own) {
                    Some(_) => self.causes.remove_last(),
                    None => self.error_count += 1,
                }
                self.causes.add(turn, &call.tool, &text, &call.arguments);
                push_capped(
                    &mut self.facts.errors,
                    FailedCall { message_index: turn, tool: call.tool.clone(), text },
                );
            }
            (Status::Pending, Action::Ask) => self.set_ending(turn, EndState::Asked, &call.shown),
            (Status::Ok | Status::Pending, Action::HandOver) => {
                self.set_ending(turn, EndState::HandedOver, &call.shown)
            }
            (Status::Ok | Status::Pending, Action::Finish) => {
                self.set_ending(turn, EndState::Answered, &call.shown)
            }
            // A process that still runs was recorded at its last result.
            (Status::Pending, _) if call.is_running() => return,
            _ => self.set_ending(turn.max(call.turn), EndState::Open, &call.shown),
        }
        let changes =
            call.actions.iter().any(|action| matches!(action, Action::Edit(_)) || *action >= Action::Commit);
        self.quotes.count_call(changes && outcome.status != Status::Failed);
        call.title.iter().for_each(|title| self.quotes.record_heading(title));
        call.proposal.iter().for_each(|plan| self.record_plan_heading(plan));
        if let Some(line) = &call.line {
            self.commits.record(turn, line, outcome);
        }
        self.record_checks(turn, call, outcome);
        if outcome.status != Status::Failed {
            self.record_changed_files(call);
        }
        let may_link =
            call.actions.contains(&Action::Create) && outcome.status != Status::Failed && !outcome.is_shared;
        let links = if may_link { wording::links(&outcome.output) } else { Vec::new() };
        let ok = outcome.has_succeeded.or((!links.is_empty()).then_some(true));
        for url in links {
            self.facts.links.retain(|link| link.url != url);
            push_capped(&mut self.facts.links, Link { message_index: turn, url });
        }
        if *call.action() >= Action::Change {
            let change = call.line.as_ref().and_then(|line| line.change.as_ref());
            let recorded = RecordedAction {
                message_index: call.turn,
                tool: call.tool.clone(),
                arguments: call.arguments.clone(),
                shown: change.map_or_else(
                    || call.shown.trim_matches('`').into(),
                    |change| clip(change, MAX_SHOWN_CHARS),
                ),
                ok,
            };
            let is_its_start = |earlier: &RecordedAction| {
                (earlier.message_index, &earlier.arguments) == (call.turn, &call.arguments)
            };
            self.facts.actions.retain(|earlier| !(call.is_running() && is_its_start(earlier)));
            push_capped(&mut self.facts.actions, recorded);
            self.action_tools.insert(call.tool.clone());
        }
    }

    fn record_plan_heading(&mut self, plan: &str) {
        if let Some(heading) = plan.trim_start().strip_prefix("# ").and_then(|rest| rest.lines().next()) {
            self.quotes.record_heading(&wording::excerpt(heading));
        }
    }

    fn record_changed_files(&mut self, call: &Call) {
        let edits = call
            .actions
            .iter()
            .filter_map(|action| if let Action::Edit(paths) = action { Some(paths) } else { None });
        for path in edits.flatten().map(|path| paths::join(None, path)).filter(|path| !path.is_empty()) {
            self.changed_paths.insert(path.clone());
            self.facts.files_changed.retain(|file| file.path != path);
            push_capped(&mut self.facts.files_changed, ChangedFile { message_index: call.turn, path });
        }
    }

    fn record_checks(&mut self, message_index: usize, call: &Call, outcome: &Outcome) {
        for Verdict { command, passed } in &outcome.verdicts {
            let is_rerun = |check: &Check| {
                let is_part = |whole: &str, part: &str| whole.split(CHAIN_SEPARATOR).any(|own| own == part);
                check.command == *command
                    || is_part(&check.command, command)
                    || is_part(command, &check.command)
            };
            // A process may go on printing after its total.
            let is_still_valid = |check: &Check| {
                check.message_index > message_index
                    || call.is_running()
                        && passed.is_none()
                        && check.message_index > call.turn
                        && check.passed.is_some()
            };
            if !self.facts.checks.iter().any(|check| is_rerun(check) && is_still_valid(check)) {
                self.facts.checks.retain(|check| !is_rerun(check));
                push_capped(
                    &mut self.facts.checks,
                    Check { message_index, command: command.clone(), passed: *passed },
                );
            }
        }
    }
}

/// Normalizes each file's path, and keeps only its last change.
fn normalize_file_paths(files: &mut Vec<ChangedFile>, workspace: &Workspace) {
    let is_on_windows = workspace.is_on_windows() || files.iter().any(|file| paths::has_drive(&file.path));
    files.iter_mut().for_each(|file| file.path = workspace.display_path(&file.path, is_on_windows));
    // Where the session's folder is not known, a whole path stands for the relative one that it ends with.
    let relative: Vec<_> =
        files.iter().map(|file| file.path.clone()).filter(|path| !paths::is_absolute(path)).collect();
    for file in files.iter_mut().filter(|file| !workspace.has_folder() && paths::is_absolute(&file.path)) {
        let ends_so =
            |end: &&String| file.path.strip_suffix(*end).is_some_and(|folder| folder.ends_with('/'));
        file.path = relative.iter().filter(ends_so).max_by_key(|end| end.len()).unwrap_or(&file.path).clone();
    }
    let mut seen = BTreeSet::new();
    files.reverse();
    files
        .retain(|file| seen.insert(if is_on_windows { file.path.to_lowercase() } else { file.path.clone() }));
    files.reverse();
}
