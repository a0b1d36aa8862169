//! Fold entries for tool calls: what they did, found or planned. Files, checks and commits are in the `FactsState`.

use serde::{Deserialize, Serialize};

use super::{EntrySource, FoldEntry, FoldState};
use crate::{
    engine::plain,
    events::{Action, Call, Event, EventKind, Outcome, Status, Step, StepStatus},
    text::{
        identifiers::{self, clip},
        single_line,
    },
};

const MAX_STEPS: usize = 40;
const MAX_LAST_CALLS: usize = 8;
/// How many entries back an earlier try of a call is looked for.
const MAX_LOOK_BACK: usize = 300;
const MAX_DETAIL_CHARS: usize = 80;
/// A longer result of a look-up is prose, such as a subagent's report.
const MIN_REPORT_BYTES: usize = 400;

/// The agent's to-do list as it last stood.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct TodoList {
    pub turn: usize,
    /// The steps, each after its id. The id is empty unless the agent changes steps one by one.
    pub steps: Vec<(String, Step)>,
}

impl TodoList {
    pub fn forget_from(&mut self, turn: usize) {
        if self.turn >= turn {
            self.steps.clear();
        }
    }

    /// Updates or adds one step. The `result` of a call that adds a step gives its id: `Task #3 created`.
    fn update_step(&mut self, id: Option<&String>, step: &Step, result: &str) {
        let id_in_result = || {
            let (_, after) = result.split_once('#')?;
            Some(after.split(|c: char| !c.is_ascii_digit()).next()?.to_owned())
        };
        match self.steps.iter_mut().find(|(step_id, _)| Some(step_id) == id) {
            Some((_, known)) => {
                known.status = step.status.or(known.status);
                known.text = if step.text.is_empty() { &known.text } else { &step.text }.clone();
            }
            None if step.text.is_empty() => {}
            None => {
                let id = id.cloned().or_else(id_in_result).unwrap_or_default();
                self.steps.retain(|(step_id, _)| *step_id != id || id.is_empty());
                self.steps.push((id, step.clone()));
            }
        }
        self.steps.retain(|(_, step)| step.status != Some(StepStatus::Dropped));
        self.steps.drain(..self.steps.len().saturating_sub(MAX_STEPS));
    }
}

impl FoldState {
    pub(super) fn note_call(&mut self, at: usize, call: &Call, outcome: &Outcome) {
        if let Some(request) =
            self.entries.iter_mut().rev().take(MAX_LOOK_BACK).find(|entry| entry.source == EntrySource::User)
        {
            request.is_answer = true;
        }
        self.was_stopped |= outcome.status == Status::Refused;
        self.has_failed |= outcome.status == Status::Failed && *call.action() >= Action::Run(None);
        if let Some(plan) = call.proposal.as_ref().filter(|_| outcome.status != Status::Failed) {
            self.retain(|entry| entry.source != EntrySource::Proposal);
            let name = (outcome.status == Status::Refused).then(|| "Plan that the user rejected".into());
            self.push(FoldEntry { name, ..FoldEntry::new(Some(call.turn), EntrySource::Proposal, plan) });
        }
        let is_accepted = matches!(outcome.status, Status::Ok | Status::Pending);
        let (source, text) = match call.action() {
            Action::Plan(steps) if is_accepted => {
                let steps = steps.iter().filter(|step| step.status != Some(StepStatus::Dropped));
                self.plan = TodoList {
                    turn: call.turn,
                    steps: steps.map(|step| (String::new(), step.clone())).collect(),
                };
                return;
            }
            Action::PlanStep(id, step) if is_accepted => {
                self.plan.turn = call.turn;
                return self.plan.update_step(id.as_ref(), step, &outcome.output);
            }
            Action::Ask if outcome.status == Status::Ok && call.proposal.is_none() => {
                return self.push(FoldEntry::new(Some(at), EntrySource::Choice, &outcome.output));
            }
            Action::Think | Action::Poll(_) | Action::Ask => return,
            action if *action >= Action::Change && outcome.status != Status::Failed => {
                (EntrySource::Action, action_text(call, outcome))
            }
            action
                if outcome.status == Status::Failed
                    && outcome.passed() != Some(false)
                    && (*action >= Action::Run(None) || *action == Action::Lookup && call.line.is_none()) =>
            {
                (EntrySource::Failure, call_text(call, outcome))
            }
            Action::Lookup if outcome.status == Status::Ok && call.line.is_none() => {
                let is_report =
                    outcome.output.len() > MIN_REPORT_BYTES && !outcome.output.starts_with(['{', '[']);
                (
                    EntrySource::Finding,
                    if is_report {
                        format!("{} gave:\n{}", call.shown, outcome.output)
                    } else {
                        call_text(call, outcome)
                    },
                )
            }
            _ => (EntrySource::Step, call_text(call, outcome)),
        };
        self.forget_earlier_tries(call, source);
        self.push(FoldEntry { name: Some(call.shown.clone()), ..FoldEntry::new(Some(at), source, &text) });
    }

    /// Removes the earlier tries of `call`, for which the newest stands, and all but the last few steps. An
    /// action that was done stays.
    fn forget_earlier_tries(&mut self, call: &Call, source: EntrySource) {
        let mut steps = usize::from(source == EntrySource::Step);
        for at in (self.entries.len().saturating_sub(MAX_LOOK_BACK)..self.entries.len()).rev() {
            let entry = &self.entries[at];
            steps += usize::from(entry.source == EntrySource::Step);
            let is_same_run = call.is_running() && entry.turn > Some(call.turn);
            let is_earlier_try = entry.name.as_ref() == Some(&call.shown)
                && (entry.source != EntrySource::Action || is_same_run);
            if is_earlier_try || entry.source == EntrySource::Step && steps > MAX_LAST_CALLS {
                self.bytes -= self.entries.remove(at).bytes();
            }
        }
    }
}

pub(super) fn last_output(events: &[Event]) -> String {
    let digest = events.iter().rev().find_map(|event| match &event.kind {
        EventKind::Tool(_, outcome) if outcome.status != Status::Pending => Some(outcome.digest()),
        _ => None,
    });
    plain::line(&digest.unwrap_or_default())
}

/// One line with the call and what came of it.
pub(super) fn call_text(call: &Call, outcome: &Outcome) -> String {
    let shown = plain::line(&call.shown);
    let gist = || plain::line(&outcome.gist());
    let has_data = *call.action() == Action::Lookup && call.line.is_none();
    match outcome.status {
        Status::Pending => format!("{shown}: no result yet"),
        Status::Running => format!("{shown}: still running"),
        Status::Refused => format!("{shown}: stopped by the user"),
        Status::Failed => format!("{shown} failed: {}", gist()).trim_end_matches([':', ' ']).into(),
        Status::Ok if has_data || matches!(call.action(), Action::Run(Some(_))) => {
            format!("{shown} → {}", gist()).trim_end_matches(['→', ' ']).into()
        }
        Status::Ok => shown,
    }
}

/// An action's text: the tool with what it acted on or made, whether it is done, and a detail.
fn action_text(call: &Call, outcome: &Outcome) -> String {
    let state = match (outcome.status, outcome.has_succeeded) {
        (Status::Ok, Some(true)) => "done",
        (Status::Ok, _) => "run, with no exit code shown",
        _ => return call_text(call, outcome),
    };
    let (subject, detail) = match call.line.as_ref().and_then(|line| line.change.as_ref()) {
        Some(command) => {
            let address = outcome
                .output
                .split_whitespace()
                .rfind(|word| word.starts_with("https://"))
                .filter(|_| call.actions.contains(&Action::Create));
            (
                format!("`{}`", clip(&command.replace('`', "'"), MAX_DETAIL_CHARS)),
                address.unwrap_or_default().into(),
            )
        }
        None => {
            let gist = outcome.gist();
            // A record opens with its key, which is new if the call made the record.
            let key = identifiers::find(&gist)
                .next()
                .map(|key| key.text)
                .filter(|_| outcome.output.starts_with('{'));
            let is_id = |value: &&String| identifiers::find(value).any(|id| id.text == *value);
            let named = call.values.iter().find(is_id).or(call.values.first()).map_or("", String::as_str);
            let others: Vec<_> =
                call.values.iter().map(String::as_str).filter(|value| *value != named).collect();
            let subject =
                format!("{} {named} {}", call.tool, key.filter(|key| *key != named).unwrap_or_default());
            (single_line(&subject), clip(&others.join(", "), MAX_DETAIL_CHARS))
        }
    };
    // The detail is a passage of its own, which a short summary leaves out.
    plain::line(&format!("{subject}: {state}\n{detail}")).trim_end().to_owned()
}
