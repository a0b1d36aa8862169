//! A page of turns as a person reads them: what was said, and each call with its results.

use std::ops::Range;

use super::markup::{Markup, Pen};
use crate::{
    events::{self, Action, Call, EventKind, Outcome, Reader, Status},
    model::{Role, Time, Turn},
    search::Highlighter,
    text::{ABRIDGED_END, clip, head, readable, single_line},
};

/// Characters of one text, in any turn but the one that was asked for.
const LONGEST_SHOWN: usize = 20_000;
/// Bytes of a harness's text.
const LONGEST_UNFOLDED: usize = 240;

pub(super) struct Shown {
    pub index: usize,
    pub role: Role,
    pub speaker: String,
    pub at: Option<Time>,
    pub said: Markup,
    /// A system prompt, or a user's turn with what a harness put in it.
    pub aside: Markup,
    /// What stands for that while it is folded.
    pub preview: Option<String>,
    pub steps: Vec<Step>,
    pub is_cut: bool,
}

impl Shown {
    /// As is a turn whose results all stand under their calls.
    pub fn is_empty(&self) -> bool {
        self.said.is_empty() && self.aside.is_empty() && self.steps.is_empty()
    }
}

pub(super) struct Step {
    pub tool: String,
    pub subject: String,
    pub verdict: &'static str,
    /// Its arguments, or their diff.
    pub input: Markup,
    pub outputs: Vec<Output>,
    pub is_open: bool,
}

pub(super) struct Output {
    pub turn: usize,
    /// Links to its turn lead here.
    pub is_anchor: bool,
    pub text: Markup,
    pub is_cut: bool,
}

pub(super) struct Transcript {
    pub turns: Vec<Shown>,
    /// See [`Pen::best_mark`].
    pub best_mark: Option<String>,
}

impl Step {
    fn new(call: &Call) -> Self {
        let subject = match call.shown.strip_prefix(&call.tool) {
            Some(values) => {
                values.strip_prefix('(').and_then(|values| values.strip_suffix(')')).unwrap_or(values)
            }
            None => call.shown.trim_matches('`'),
        };
        // What a poll reads stands under the command that started the process.
        let verdict = if matches!(call.action(), Action::Poll(_)) { "" } else { "no result" };
        let (tool, subject) = (call.tool.clone(), subject.to_owned());
        Self { tool, subject, verdict, input: Markup::default(), outputs: Vec::new(), is_open: false }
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

/// Writes the texts of one turn.
struct Scribe<'p> {
    pen: &'p mut Pen,
    is_target: bool,
    is_cut: bool,
}

impl Scribe<'_> {
    fn write(&mut self, text: &str, how: fn(&mut Pen, &str) -> Markup) -> Markup {
        let kept = if self.is_target { text } else { head(text, LONGEST_SHOWN) };
        self.is_cut |= kept.len() < text.len();
        how(self.pen, kept)
    }

    fn turn(&mut self, index: usize, turn: &Turn) -> Shown {
        let prose = turn.prose().trim();
        let (said, aside) = match turn.role {
            Role::Assistant => (readable(&events::without_markers(prose)).into_owned(), ""),
            Role::User => {
                let typed = events::entered(turn);
                let aside = if typed.trim() == prose { "" } else { prose };
                (typed, aside)
            }
            Role::System | Role::Tool => (String::new(), prose),
        };
        let preview = match said.is_empty() {
            _ if aside.is_empty() || self.is_target => None,
            false => Some("The whole turn, as it was sent".into()),
            true => (aside.len() > LONGEST_UNFOLDED)
                .then(|| clip(&single_line(head(aside, 300)), 90).into_owned()),
        };
        let (said, aside) = (
            self.write(&said, if turn.role == Role::User { Pen::typed } else { Pen::markdown }),
            self.write(aside, Pen::plain),
        );
        let step = |made| {
            let call = Call::read(index, made);
            let edits = call.actions.iter().any(|action| matches!(action, Action::Edit(_)));
            let input = match edits.then(|| events::diff(made.arguments)).flatten() {
                Some(diff) => self.write(&diff, Pen::diff),
                None => self.write(&readable(made.arguments), Pen::plain),
            };
            Step { input, is_open: self.is_target, ..Step::new(&call) }
        };
        let steps = turn.calls().map(step).collect();
        let speaker = turn.name.clone().unwrap_or_else(|| turn.role.as_str().into());
        Shown {
            index,
            role: turn.role,
            speaker,
            at: turn.timestamp,
            said,
            aside,
            preview,
            steps,
            is_cut: self.is_cut,
        }
    }
}

/// `turns` start at `first`, and reach beyond `page` so that calls and results at its edges find each other.
pub(super) fn read(
    (first, turns): (usize, &[Turn]),
    page: Range<usize>,
    target: Option<usize>,
    query: &str,
) -> Transcript {
    let (mut reader, mut shown, mut best_mark) = (Reader::default(), Vec::<Shown>::new(), None);
    for (index, turn) in (first..).zip(turns) {
        let (is_target, is_on_page) = (target == Some(index), page.contains(&index));
        let mut pen =
            if is_target { Pen::marking(Highlighter::new(query, &turn.text)) } else { Pen::default() };
        let mut scribe = Scribe { pen: &mut pen, is_target, is_cut: turn.text.len() > 2 * ABRIDGED_END };
        shown.extend(is_on_page.then(|| scribe.turn(index, turn)));
        let answered = reader.read(index, turn).into_iter().filter_map(|event| match event.kind {
            EventKind::Tool(call, outcome) if outcome.status != Status::Pending => {
                Some((event.turn, call, outcome))
            }
            _ => None,
        });
        let (mut anchor, results, mut last_shown) = (None, turn.results().collect::<Vec<_>>(), None);
        for (result_turn, call, outcome) in answered {
            let place = match call.nth.filter(|_| page.contains(&call.turn)) {
                Some(nth) => (call.turn - page.start, nth),
                None if !is_on_page => continue,
                None => {
                    let steps = &mut shown[index - page.start].steps;
                    steps.push(Step::new(&call));
                    (index - page.start, steps.len() - 1)
                }
            };
            let step = &mut shown[place.0].steps[place.1];
            // A script's steps share one result, and a result that came before its call is shown where it stands.
            let is_shown = last_shown.replace(outcome.nth_result) == Some(outcome.nth_result);
            if !is_shown || step.verdict != "failed" {
                (step.verdict, step.is_open) = (verdict(&outcome), step.is_open || is_target);
            }
            let Some(result) = results.get(outcome.nth_result).filter(|_| !is_shown && result_turn == index)
            else {
                continue;
            };
            let text = scribe.write(&readable(result), Pen::plain);
            anchor.get_or_insert((place, step.outputs.len()));
            step.outputs.push(Output { turn: index, is_anchor: false, text, is_cut: scribe.is_cut });
        }
        if is_on_page && shown[index - page.start].is_empty() {
            match anchor {
                Some(((turn, nth), output)) => shown[turn].steps[nth].outputs[output].is_anchor = true,
                None => shown[index - page.start].aside = pen.plain("(empty)"),
            }
        }
        best_mark = best_mark.or(pen.best_mark());
    }
    Transcript { turns: shown, best_mark }
}
