//! A page of turns as a person reads them: what was said, and each call with its results.

use std::ops::Range;

use super::{
    markup::{Highlighting, Markup},
    subagents::Subagent,
};
use crate::{
    events::{self, Action, Call, EventKind, Outcome, Reader, Status, StepStatus},
    model::{Role, Time, Turn},
    search::Highlighter,
    text::{ABRIDGED_END, clip, head, markdown, readable, single_line},
};

/// How many characters of one text are shown, in any turn but the one that was asked for.
const MAX_SHOWN_CHARS: usize = 20_000;
/// The longest text of a harness that is shown unfolded.
const MAX_UNFOLDED_BYTES: usize = 240;

/// A turn as the page shows it.
pub(super) struct TurnView {
    pub index: usize,
    pub role: Role,
    pub speaker: String,
    pub at: Option<Time>,
    pub said: Markup,
    /// A system prompt, or a user's turn with what a harness put in it.
    pub aside: Markup,
    /// The line that stands for `aside` while it is folded.
    pub preview: Option<String>,
    pub steps: Vec<CallView>,
    pub is_cut: bool,
    pub is_taken_back: bool,
}

impl TurnView {
    /// Whether there is nothing to show, as in a turn whose results all stand under their calls.
    pub fn is_empty(&self) -> bool {
        self.said.is_empty() && self.aside.is_empty() && self.steps.is_empty()
    }
}

/// A tool call as the page shows it, with its results.
#[derive(Default)]
pub(super) struct CallView {
    pub tool: String,
    pub subject: String,
    pub verdict: &'static str,
    /// Its arguments, or their diff.
    pub input: Markup,
    /// The plan that it puts to the user, or its to-do list. It stands in the place of `input`.
    pub plan: Markup,
    pub outputs: Vec<ResultView>,
    /// What the user said on refusing it.
    pub refusal: Markup,
    /// The subagent that it started, as an index into the page's subagents.
    pub subagent: Option<usize>,
    pub is_open: bool,
}

/// A tool's result as the page shows it.
pub(super) struct ResultView {
    pub turn: usize,
    /// Whether links to its turn lead here.
    pub is_anchor: bool,
    pub text: Markup,
    pub is_cut: bool,
}

/// Where a result is on the page: the indexes of its turn, of its call in that turn, and of itself in that call.
struct ResultPosition {
    turn: usize,
    call: usize,
    result: usize,
}

pub(super) struct Transcript {
    pub turns: Vec<TurnView>,
    /// See [`Highlighting::best_mark`].
    pub best_mark: Option<String>,
}

impl CallView {
    fn new(call: &Call) -> Self {
        let subject = match call.shown.strip_prefix(&call.tool) {
            Some(values) => {
                values.strip_prefix('(').and_then(|values| values.strip_suffix(')')).unwrap_or(values)
            }
            None => call.shown.trim_matches('`'),
        };
        // What a poll reads stands under the command that started the process.
        let verdict = if matches!(call.action(), Action::Poll(_)) { "" } else { "no result" };
        let tool = call.tool.clone();
        let subject = subject.to_owned();
        Self { tool, subject, verdict, ..Self::default() }
    }
}

fn verdict(outcome: &Outcome) -> &'static str {
    match outcome.status {
        Status::Ok if outcome.passed() == Some(true) => "passed",
        Status::Ok => "done",
        Status::Failed => "failed",
        Status::Refused => "stopped",
        Status::Running | Status::Pending => "running",
    }
}

/// A call's plan or to-do list, as Markdown.
fn plan_of(call: &Call) -> Option<String> {
    let Action::Plan(steps) = call.action() else { return call.proposal.clone() };
    let line = |step: &events::Step| {
        let mark = match step.status {
            Some(StepStatus::Done) => "☑",
            Some(StepStatus::InProgress) => "▶",
            Some(StepStatus::Dropped) => "☒",
            _ => "☐",
        };
        format!("{mark} {}\n", markdown::inline(&step.text))
    };
    call.proposal.clone().or(Some(steps.iter().map(line).collect()))
}

/// Writes the texts of one turn.
struct TurnWriter<'p> {
    highlighting: &'p mut Highlighting,
    subagents: &'p [Subagent],
    is_target: bool,
    is_cut: bool,
}

impl TurnWriter<'_> {
    fn write(&mut self, text: &str, how: fn(&mut Highlighting, &str) -> Markup) -> Markup {
        let kept = if self.is_target { text } else { head(text, MAX_SHOWN_CHARS) };
        self.is_cut |= kept.len() < text.len();
        how(self.highlighting, kept)
    }

    fn turn(&mut self, index: usize, turn: &Turn) -> TurnView {
        let prose = turn.prose().trim();
        let (said, aside) = match turn.role {
            Role::Assistant => {
                let said = events::without_markers(prose)
                    .replace("<proposed_plan>", "")
                    .replace("</proposed_plan>", "");
                (readable(&said).into_owned(), "")
            }
            Role::User => {
                let typed = events::shown_as_typed(turn);
                let aside = if typed.trim() == prose { "" } else { prose };
                (typed, aside)
            }
            Role::System | Role::Tool => (String::new(), prose),
        };
        let preview = match said.is_empty() {
            _ if aside.is_empty() || self.is_target => None,
            false => Some("The whole turn, as it was sent".into()),
            true => (aside.len() > MAX_UNFOLDED_BYTES)
                .then(|| clip(&single_line(head(aside, 300)), 90).into_owned()),
        };
        let said = self
            .write(&said, if turn.role == Role::User { Highlighting::typed } else { Highlighting::markdown });
        let aside = self.write(aside, Highlighting::plain);
        let step = |made| {
            let call = Call::read(index, made);
            let edits = call.actions.iter().any(|action| matches!(action, Action::Edit(_)));
            let input = match edits.then(|| events::diff(made.arguments)).flatten() {
                Some(diff) => self.write(&diff, Highlighting::diff),
                None => self.write(&readable(made.arguments), Highlighting::plain),
            };
            let plan =
                plan_of(&call).map(|plan| self.write(&plan, Highlighting::markdown)).unwrap_or_default();
            let subagent = self.subagents.iter().position(|subagent| subagent.is_tasked_in(made.arguments));
            CallView {
                input,
                plan,
                subagent,
                is_open: self.is_target || call.proposal.is_some(),
                ..CallView::new(&call)
            }
        };
        let steps = turn.calls().map(step).collect();
        let speaker = turn.name.clone().unwrap_or_else(|| turn.role.as_str().into());
        TurnView {
            index,
            role: turn.role,
            speaker,
            at: turn.timestamp,
            said,
            aside,
            preview,
            steps,
            is_cut: self.is_cut,
            is_taken_back: false,
        }
    }
}

/// Builds a page's transcript. `turns` start at `first`, and reach beyond `page` so that calls and results at
/// its edges find each other.
pub(super) fn read(
    first: usize,
    turns: &[Turn],
    page: Range<usize>,
    target: Option<usize>,
    query: &str,
    subagents: &[Subagent],
) -> Transcript {
    let mut reader = Reader::default();
    let mut shown = Vec::<TurnView>::new();
    let mut best_mark = None;
    for (index, turn) in (first..).zip(turns) {
        let is_target = target == Some(index);
        let is_on_page = page.contains(&index);
        let mut highlighting = if is_target {
            Highlighting::marking(Highlighter::new(query, &turn.text))
        } else {
            Highlighting::default()
        };
        let mut writer = TurnWriter {
            highlighting: &mut highlighting,
            subagents,
            is_target,
            is_cut: turn.text.len() > 2 * ABRIDGED_END,
        };
        shown.extend(is_on_page.then(|| writer.turn(index, turn)));
        let answered = reader.read(index, turn).into_iter().filter_map(|event| match event.kind {
            EventKind::Tool(call, outcome) if outcome.status != Status::Pending => {
                Some((event.turn, call, outcome))
            }
            _ => None,
        });
        let mut anchor = None;
        let results = turn.results().collect::<Vec<_>>();
        let mut last_shown = None;
        for (result_turn, call, outcome) in answered {
            let (nth_turn, nth_call) = match call.nth.filter(|_| page.contains(&call.turn)) {
                Some(nth) => (call.turn - page.start, nth),
                None if !is_on_page => continue,
                None => {
                    let steps = &mut shown[index - page.start].steps;
                    steps.push(CallView::new(&call));
                    (index - page.start, steps.len() - 1)
                }
            };
            let step = &mut shown[nth_turn].steps[nth_call];
            // A script's steps share one result, and a result that came before its call is shown where it stands.
            let is_shown = last_shown.replace(outcome.nth_result) == Some(outcome.nth_result);
            if !is_shown || step.verdict != "failed" {
                (step.verdict, step.is_open) = (verdict(&outcome), step.is_open || is_target);
            }
            let Some(result) = results.get(outcome.nth_result).filter(|_| !is_shown && result_turn == index)
            else {
                continue;
            };
            let text = writer.write(&readable(result), Highlighting::plain);
            if let Some(words) =
                events::reason_for_refusal(result).filter(|_| outcome.status == Status::Refused)
            {
                step.refusal = writer.write(words, Highlighting::typed);
            }
            // Subagents may share a task, but not an id. A look-up that merely lists them starts none.
            let mut named = (0..subagents.len()).filter(|at| subagents[*at].is_named_in(result));
            if let (Some(only), None) = (named.next(), named.next()) {
                step.subagent = Some(only);
            }
            anchor.get_or_insert(ResultPosition {
                turn: nth_turn,
                call: nth_call,
                result: step.outputs.len(),
            });
            step.outputs.push(ResultView { turn: index, is_anchor: false, text, is_cut: writer.is_cut });
        }
        if is_on_page && shown[index - page.start].is_empty() {
            match anchor {
                Some(ResultPosition { turn, call, result }) => {
                    shown[turn].steps[call].outputs[result].is_anchor = true
                }
                None => shown[index - page.start].aside = highlighting.plain("(empty)"),
            }
        }
        best_mark = best_mark.or(highlighting.best_mark());
    }
    Transcript { turns: shown, best_mark }
}
