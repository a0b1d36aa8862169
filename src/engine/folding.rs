//! One fold: the state reads its turns, a model may write a narrative, and the summary is rendered.

use super::{
    FoldState, Grounding, RequestContext, Summarizer, Summary, Turns, bytes_of, fit,
    grounding::{self, sources},
    llm::ModelEngine,
    pinned,
};
use crate::{
    error::{Error, Result},
    runtime::cpu,
    text::Tokens,
    transcript::Fields,
};

/// With less room than this beside pinned text, no model is asked.
const MIN_NARRATIVE: Tokens = Tokens(8);
/// The least room that a model's narrative gets, if the budget has that much.
const USEFUL_NARRATIVE: Tokens = Tokens(50);

/// The input of one fold: the previous summary, and the turns to add to it.
pub struct FoldRequest<S> {
    /// The state that `previous` was rendered from, if the server has it.
    pub state: Option<FoldState>,
    pub previous: Option<S>,
    /// A run's query and goal.
    pub tasks: Vec<String>,
    pub turns: Turns,
    /// Where the first of `turns` will be stored, if not after the state's last.
    pub first_position: Option<usize>,
    pub pins: Vec<String>,
    pub budget: Tokens,
}

/// A summary, with what it was rendered from.
pub struct Fold<S> {
    pub summary: S,
    pub grounding: Grounding,
    pub state: FoldState,
    narrative: Option<S>,
    pins: Vec<String>,
    budget: Tokens,
}

impl<S: Summary> Fold<S> {
    /// Records where the fold's turns were stored. If that is not where they were expected, it renders the
    /// summary again with the right turn numbers, and returns true.
    pub fn set_positions(&mut self, positions: &[usize]) -> bool {
        let has_moved = self.state.set_positions(positions);
        if has_moved {
            self.summary = S::render(&self.state, self.narrative.as_ref(), &self.pins, self.budget);
        }
        has_moved
    }
}

/// A form of summary that a model can write.
pub trait Narrative: Summary {
    #[doc(hidden)]
    fn write(writer: NarrativeWriter<'_>, earlier: Option<Self>)
    -> impl Future<Output = Result<Self>> + Send;
}

/// A model, and what it is to read.
pub struct NarrativeWriter<'a> {
    model: &'a ModelEngine,
    context: &'a RequestContext,
    tasks: &'a [String],
    turns: Turns,
    budget: Tokens,
}

impl Narrative for String {
    async fn write(
        NarrativeWriter { model, context, turns, budget, .. }: NarrativeWriter<'_>,
        earlier: Option<Self>,
    ) -> Result<Self> {
        let (_, earlier) = pinned::split(earlier.as_deref().unwrap_or_default());
        Ok(fit::text(&model.fold(context, earlier, turns, budget).await?, budget))
    }
}

impl Narrative for Fields {
    async fn write(
        NarrativeWriter { model, context, tasks, turns, budget }: NarrativeWriter<'_>,
        earlier: Option<Self>,
    ) -> Result<Self> {
        let earlier = earlier.as_ref().map(Self::outline).unwrap_or_default();
        let mut fields = model.fields(context, &tasks.join("\n"), &earlier, turns, budget).await?;
        fit::fields(&mut fields, budget);
        Ok(fields)
    }
}

impl Summarizer {
    pub async fn fold<S: Narrative>(&self, request: FoldRequest<S>) -> Result<Fold<S>> {
        let FoldRequest { state, previous, tasks, turns, first_position, pins, budget } = request;
        let earlier_words =
            [previous.as_ref().map(S::words).unwrap_or_default(), tasks.join("\n")].join("\n");
        let bytes = bytes_of(&turns) + earlier_words.len() + pins.iter().map(String::len).sum::<usize>();
        // A stored state may be large however few the new turns are.
        let bytes = bytes + state.as_ref().map_or(0, FoldState::bytes);
        let focus = self.context.focus.clone();
        let has_model = self.model.is_some();
        let new_turns = turns.clone();
        let new_tasks = tasks.clone();
        let previous_summary = previous.clone();
        let (mut fold, frame) = cpu::over(bytes, move || {
            let frame = S::cost_of_frame(&pins);
            if frame > budget {
                let detail = format!("`pinned` alone takes {frame} tokens, more than the {budget} allowed; pin less or allow more");
                return Err(Error::cannot_fit(frame.0, detail));
            }
            let mut state = state.or_else(|| Some(previous_summary?.parse(&pins))).unwrap_or_default();
            let first = first_position.unwrap_or(state.next_position());
            state.set_focus(focus.as_deref());
            new_tasks.iter().for_each(|task| state.set_task(task));
            state.read(&new_turns);
            state.set_positions(&(first..first + new_turns.len()).collect::<Vec<_>>());
            // With a model, this renders only code's part, which leaves the model at least two fifths.
            let free = budget - frame;
            let code_budget = if has_model { frame + (free * 3 / 5).min(free - USEFUL_NARRATIVE) } else { budget };
            let summary = S::render(&state, has_model.then(S::default).as_ref(), &pins, code_budget);
            Ok((Fold { summary, grounding: Grounding::default(), state, narrative: None, pins, budget }, frame))
        })
        .await?;

        let earlier =
            fold.state.narrative.take().and_then(|json| serde_json::from_value(json).ok()).or(previous);
        if let Some(model) =
            self.model.as_deref().filter(|_| fold.pins.is_empty() || budget - frame >= MIN_NARRATIVE)
        {
            let room = (budget + S::default().cost() - fold.summary.cost() - Tokens(6))
                .max(MIN_NARRATIVE.min(budget));
            let writer = NarrativeWriter {
                model,
                context: &self.context,
                tasks: &tasks,
                turns: turns.clone(),
                budget: room,
            };
            fold.narrative = Some(S::write(writer, earlier).await?);
        }
        cpu::over(bytes, move || {
            if let Some(narrative) = &fold.narrative {
                fold.summary = S::render(&fold.state, Some(narrative), &fold.pins, budget);
                fold.grounding.unsupported =
                    grounding::unsupported(&narrative.words(), sources(&earlier_words, &turns));
                fold.state.narrative = serde_json::to_value(narrative).ok();
            }
            fold.grounding.dropped = fold.state.dropped_from(&fold.summary.words());
            Ok(fold)
        })
        .await
    }
}
