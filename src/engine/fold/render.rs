//! Rendering a fold's state: the lines of its summary, and the order in which they get room.
//!
//! Each line quotes one turn or states one fact, under the turn's number and the name of its source. Room goes to
//! the task and the latest request, the actions done, the user's other messages, the agent's last words and its
//! plan, and then to identifiers and all else by its worth.

use super::{
    EntrySource, FoldEntry, FoldState, calls, entry,
    lines::{Body, Field, Line, Picker, Section},
};
use crate::{
    events::{
        Action, EventKind, StepStatus,
        cues::{self, Kind},
        passages::{Passage, passages},
    },
    facts::{EndState, Facts, Workspace},
    model::Role,
    text::{Tokens, single_line},
};

pub(super) const EARLIER: &str = "From an earlier summary:";
pub(super) const EXCERPTS: &str = "Excerpts, by turn:";
pub(super) const NARRATIVE: &str = "A model's summary:";
/// The prefix of an earlier summary's line in five fields, which have no headings.
pub(super) const EARLIER_LEAD: &str = "Earlier summary: ";
pub(super) const OPEN_THEN: &str = "Open then: ";
pub(super) const TASK: &str = "Task: ";
pub(super) const FILES: &str = "Files edited: ";
pub(super) const STATUS_LEAD: &str = "As of #";

const SHORT: Tokens = Tokens(40);
/// The lengths at which a line is offered, each with the share of its worth that it has there.
const LENGTHS: [(Tokens, f32); 5] =
    [(SHORT, 1.0), (Tokens(100), 0.5), (Tokens(220), 0.3), (Tokens(500), 0.18), (Tokens(1500), 0.1)];
/// Below this a line is a repeat or a courtesy, and is left out even where there is room.
const MIN_WORTH: f32 = 0.05;
/// Below this a user's message repeats others, and waits its turn with the rest.
const MIN_MESSAGE_WORTH: f32 = 1.5;

/// A line at one of the [`LENGTHS`], with what it is worth at that length.
struct Offer {
    line: usize,
    length: Tokens,
    worth: f32,
}

impl FoldState {
    /// The best identifiers that `summary` lacks.
    pub fn dropped_from(&self, summary: &str) -> Vec<String> {
        self.ledger.missing_from(summary)
    }

    /// The sentences in which the agent's last words announce work.
    pub(super) fn next_steps(&self) -> Option<String> {
        let last = self
            .entries
            .iter()
            .rfind(|entry| matches!(entry.source, EntrySource::Agent | EntrySource::User))?;
        let announces =
            |it: &Passage| !it.is_lead_in() && cues::classify(&it.text, Role::Assistant) == Kind::Open;
        let steps: Vec<_> = passages(&last.text).into_iter().filter(announces).map(|it| it.text).collect();
        (last.source == EntrySource::Agent && !steps.is_empty())
            .then(|| self.numbered_lead(last.turn, "Agent: ") + &steps.join(" "))
    }

    /// The first entry's bare text, for a budget that has no room for a label.
    pub(super) fn first_entry_text(&self) -> String {
        self.entries.first().map(|entry| single_line(&entry.text)).unwrap_or_default()
    }

    /// Builds every candidate line, and shares `room` among them in order of priority.
    pub(super) fn pick(&self, room: Tokens, has_narrative: bool, cost: fn(&str) -> Tokens) -> Picker {
        let entries = &self.entries;
        let mut lines: Vec<_> = entries
            .iter()
            .zip(entry::worths(entries))
            .map(|(entry, worth)| self.line(entry, worth))
            .collect();
        let facts = self.tally.facts(&Workspace::default());
        let fact_lines = self.fact_lines(&facts);
        // A check's or a commit's own line says more than its call.
        for (line, _) in lines.iter_mut().zip(entries).filter(|(_, entry)| entry.source == EntrySource::Step)
        {
            line.worth *= f32::from(fact_lines.iter().all(|fact| fact.turn != line.turn));
        }
        lines.extend(fact_lines);
        let closing = self.closing_lines(&facts).map(|line| {
            lines.push(line?);
            Some(lines.len() - 1)
        });
        let [plan, files, status_line] = closing;
        let is_left_to_model = |at: usize| {
            has_narrative
                && entries.get(at).is_some_and(|it| {
                    !matches!(
                        it.source,
                        EntrySource::Task
                            | EntrySource::User
                            | EntrySource::Choice
                            | EntrySource::Action
                            | EntrySource::EarlierRecord
                    )
                })
        };
        let mut best_first: Vec<_> = (0..lines.len()).rev().filter(|at| !is_left_to_model(*at)).collect();
        best_first.sort_by(|a, b| lines[*b].worth.total_cmp(&lines[*a].worth));
        let best_of = |sources: &'static [EntrySource]| {
            best_first
                .iter()
                .copied()
                .filter(move |at| entries.get(*at).is_some_and(|it| sources.contains(&it.source)))
        };
        let last = |source| {
            entries.iter().rposition(|entry| entry.source == source).filter(|at| !is_left_to_model(*at))
        };
        let share = |percent: usize| room * percent / 100;

        let mut picker = Picker::new(lines, room, cost);
        let tasks: Vec<_> =
            best_of(&[EntrySource::Task]).take(2).chain(entry::opening_requests(entries)).collect();
        for at in tasks.into_iter().take(2).chain(last(EntrySource::User)) {
            picker.require(at, share(6).max(SHORT).min(share(45).max(Tokens(16))));
        }
        picker.take_all(
            best_of(&[EntrySource::Action]).map(|at| (at, Tokens(1))),
            share(25).max(SHORT * 3).min(share(45)),
        );
        let is_priority = |at: &usize| {
            entries[*at].binds
                || entries[*at].is_in_focus
                || entries[*at].source == EntrySource::EarlierRecord
        };
        picker.take_all(
            best_of(&[EntrySource::User, EntrySource::EarlierRecord])
                .filter(is_priority)
                .map(|at| (at, SHORT)),
            share(20).max(SHORT),
        );

        let for_identifiers = self.ledger.room_needed(
            &picker.shown(|_| true).join("\n"),
            (Tokens(160) + share(19)).max(share(44).min(Tokens(440))).min(picker.left * 4 / 5),
        );
        picker.left = picker.left - for_identifiers;
        picker.take_all(status_line.map(|at| (at, SHORT)), picker.left / 3);
        picker.take_all(last(EntrySource::Agent).map(|at| (at, share(8).max(SHORT))), picker.left / 2);
        let messages: Vec<_> = best_of(&[EntrySource::User, EntrySource::Choice])
            .filter(|at| picker.lines[*at].worth >= MIN_MESSAGE_WORTH)
            .collect();
        picker.take_all(messages.into_iter().map(|at| (at, SHORT)), picker.left / 2);
        picker.take_all(plan.map(|at| (at, share(14))), picker.left / 2);
        picker.take_all(files.map(|at| (at, share(10))), picker.left / 3);
        let offers = best_first.iter().flat_map(|at| {
            LENGTHS.map(|(length, part)| Offer { line: *at, length, worth: picker.lines[*at].worth * part })
        });
        let mut offers: Vec<_> = offers.filter(|offer| offer.worth >= MIN_WORTH).collect();
        offers.sort_by(|a, b| b.worth.total_cmp(&a.worth));
        picker.take_all(offers.into_iter().map(|offer| (offer.line, offer.length)), picker.left);
        picker
    }

    fn numbered_lead(&self, turn: Option<usize>, label: &str) -> String {
        turn.map_or_else(|| label.to_owned(), |turn| format!("#{} {label}", self.position_of(turn)))
    }

    fn line(&self, entry: &FoldEntry, worth: f32) -> Line {
        let name = |default: &str| {
            format!(
                "{}: ",
                entry.name.as_deref().map_or(default.into(), |name| single_line(crate::text::head(name, 40)))
            )
        };
        let named =
            |role: &str| if entry.name.is_some() { format!("{role} {}", name(role)) } else { name(role) };
        let (label, field) = match entry.source {
            EntrySource::Task => (TASK.into(), Field::Goals),
            EntrySource::User => (named("User"), Field::Goals),
            EntrySource::Choice => ("User, through a tool: ".into(), Field::Goals),
            EntrySource::Pasted => ("Pasted: ".into(), Field::Facts),
            EntrySource::Agent => (named("Agent"), Field::Facts),
            EntrySource::Proposal => (name("Agent's plan"), Field::Facts),
            EntrySource::System => ("System: ".into(), Field::Facts),
            EntrySource::Action => ("Action: ".into(), Field::Facts),
            EntrySource::Failure | EntrySource::Finding | EntrySource::Step => {
                ("Call: ".into(), Field::Facts)
            }
            EntrySource::Earlier => (String::new(), Field::Facts),
            EntrySource::EarlierRecord => {
                (String::new(), if entry.text.starts_with("Action") { Field::Facts } else { Field::Goals })
            }
            EntrySource::EarlierOpen => (OPEN_THEN.into(), Field::Pending),
        };
        let is_generated = matches!(
            entry.source,
            EntrySource::Action | EntrySource::Failure | EntrySource::Step | EntrySource::EarlierRecord
        ) || entry.source == EntrySource::Finding && !entry.text.contains('\n');
        let revision = |turn| {
            self.entries
                .iter()
                .rposition(|later| later.turn == Some(turn) && later.source == EntrySource::User)
        };
        Line {
            section: if entry.turn.is_none() && entry.source != EntrySource::Task {
                Section::Earlier
            } else {
                Section::Timeline
            },
            field,
            turn: entry.turn,
            lead: self.numbered_lead(entry.turn, &label),
            body: if is_generated {
                Body::Parts(entry.text.lines().map(single_line).collect())
            } else {
                Body::Message(entry.text.clone())
            },
            worth,
            needs: entry.revisited_at.and_then(revision),
            shown: None,
        }
    }

    fn fact_line(&self, turn: usize, label: &str, text: String, worth: f32) -> Line {
        let section = Section::Timeline;
        let field = Field::Facts;
        let turn = Some(turn);
        let body = Body::Parts(vec![text]);
        Line {
            section,
            field,
            turn,
            lead: self.numbered_lead(turn, label),
            body,
            worth,
            needs: None,
            shown: None,
        }
    }

    /// The lines for commits, each check's last run, and the calls that have no result yet.
    fn fact_lines(&self, facts: &Facts) -> Vec<Line> {
        let mut lines = Vec::new();
        let taken_back = self.tally.taken_back();
        for (age, commit) in facts.commits.iter().rev().enumerate() {
            let text = format!("{} {}", commit.sha, commit.subject).trim_start().to_owned();
            lines.push(self.fact_line(
                commit.message_index,
                "Commit: ",
                text,
                1.2 + 6.0 / (2.0 + age as f32),
            ));
        }
        let unanswered: Vec<_> = self.tally.unanswered().collect();
        for (age, check) in facts.checks.iter().rev().enumerate() {
            let error = facts.errors.iter().rfind(|error| error.message_index == check.message_index);
            let (verdict, worth) = match (check.passed, error) {
                (Some(true), _) => ("passed".into(), 2.0),
                (Some(false), Some(error)) => (format!("failed: {}", error.text), 3.5),
                (Some(false), None) => ("failed".into(), 3.5),
                (None, _) if unanswered.iter().any(|call| call.turn == check.message_index) => continue,
                // The last one must be seen beside an earlier one that passed.
                (None, _) => ("ran, with no verdict shown".into(), if age == 0 { 2.5 } else { 0.6 }),
            };
            let text = format!("`{}` {verdict}", check.command);
            let line = self.fact_line(check.message_index, "Check: ", text, worth / (1.0 + age as f32 / 2.0));
            lines.push(Line {
                field: if check.passed == Some(false) && age == 0 { Field::Pending } else { Field::Facts },
                ..line
            });
        }
        for event in unanswered {
            if let EventKind::Tool(call, outcome) = &event.kind
                && !call.is_running()
                && *call.action() >= Action::Run(None)
            {
                let worth = if *call.action() >= Action::Commit { 4.0 } else { 1.0 };
                lines.push(self.fact_line(event.turn, "Call: ", calls::call_text(call, outcome), worth));
            }
        }
        lines.retain(|line| line.turn.is_none_or(|turn| !taken_back.contains(turn)));
        lines
    }

    /// The lines for the plan, the changed files, and where the work stands.
    fn closing_lines(&self, facts: &Facts) -> [Option<Line>; 3] {
        let line = |field, lead: String, body, worth| Line {
            section: Section::Closing,
            field,
            turn: None,
            lead,
            body,
            worth,
            needs: None,
            shown: None,
        };
        // What is left comes first, so that a short summary has it.
        let steps = [
            (Some(StepStatus::InProgress), "in progress"),
            (Some(StepStatus::Pending), "to do"),
            (None, "to do"),
            (Some(StepStatus::Done), "done"),
        ];
        let steps = steps.iter().flat_map(|(status, word)| {
            self.plan
                .steps
                .iter()
                .filter(move |(_, step)| step.status == *status)
                .map(move |(_, step)| format!("[{word}] {}", step.text))
        });
        let plan = (!self.plan.steps.is_empty()).then(|| {
            let lead = format!("The agent's to-do list at #{}: ", self.position_of(self.plan.turn));
            line(Field::Pending, lead, Body::List(steps.collect()), 4.0)
        });
        let taken_back = self.tally.taken_back();
        let files = facts.files_changed.iter().rev().filter(|file| !taken_back.contains(file.message_index));
        let files: Vec<_> = files.map(|file| file.path.clone()).collect();
        let files = (!files.is_empty()).then(|| line(Field::Facts, FILES.into(), Body::List(files), 1.5));
        let status_line = self.status_text(facts).map(|words| {
            let lead = format!("{STATUS_LEAD}{}, ", self.position_of(self.tally.turns_read - 1));
            line(Field::Pending, lead, Body::Parts(vec![words]), 3.0)
        });
        [plan, files, status_line]
    }

    fn status_text(&self, facts: &Facts) -> Option<String> {
        let ending = facts.ending.as_ref().filter(|_| {
            self.entries.iter().any(|entry| entry.turn.is_some() && entry.source != EntrySource::User)
        })?;
        let request =
            self.entries.iter().rfind(|entry| entry.source == EntrySource::User).and_then(|entry| entry.turn);
        let on_request = request.map_or("the task".into(), |turn| format!("#{}", self.position_of(turn)));
        Some(match ending.state {
            EndState::Answered => return None,
            EndState::Asked => {
                format!("the agent waits for a reply to #{}.", self.position_of(ending.message_index))
            }
            EndState::Interrupted => "the user has stopped the agent.".into(),
            EndState::HandedOver => "the conversation is handed over to a person.".into(),
            EndState::Open | EndState::Failed if request == Some(ending.message_index) => {
                "the user's message has no answer yet.".into()
            }
            EndState::Open | EndState::Failed => format!("the agent is at work on {on_request}."),
        })
    }
}
