//! Reading a run's steps: counting their tokens, and choosing how many of them a summary covers.

use super::{RunInput, RunSummary};
use crate::{
    engine::{Report, Summarizer},
    error::{Error, Result},
    model::{Digest, NodeId},
    store::NewTurn,
    summarize::{Outcome, lineage::SentSummary},
    text::{Redactor, Tokens},
    transcript::{Block, Fields, Message, Pairing, Trajectory},
};

/// The summary's room when the task and the protected tail leave none.
const ROOM_WHEN_OVER: Tokens = Tokens(200);
/// A summary among the messages stands first, or after a system prompt and the task.
const OPENING_MESSAGES: usize = 4;

/// A trajectory, counted and redacted.
pub struct Steps {
    pub(super) input: RunInput,
    pub(super) query: String,
    pub(super) goal: Option<String>,
    /// The trajectory's `summary`.
    pub(super) earlier_summary: Option<Fields>,
    pub(super) sent: Option<SentSummary>,
    pub(super) turns: Vec<NewTurn>,
    /// How many leading steps the summary is to cover; 0 for none.
    pub(super) steps_to_cover: usize,
    /// At `n`: the cost of the task and the steps from `n` on.
    cost_from: Vec<Tokens>,
    tokens_before: Tokens,
}

/// A run's summary as it was saved, with the root of the stored run.
pub(super) struct SavedSummary {
    pub fields: Fields,
    pub covered_steps: usize,
    pub root: NodeId,
}

impl Steps {
    pub(in crate::summarize) fn read(input: RunInput, redactor: &Redactor) -> Result<Self> {
        let Trajectory { query, goal, mut summary, steps } =
            Trajectory::read(&input.trajectory, "trajectory")?;
        if steps.is_empty() && input.token_budget.is_none() && query.trim().is_empty() && summary.is_none() {
            return Err(Error::invalid(
                "`trajectory` has no query and no steps: there is nothing to summarize",
            ));
        }
        let task = Tokens::of(&query) + Tokens::of(goal.as_deref().unwrap_or_default());
        let mut cost_from = vec![task; steps.len() + 1];
        for (at, step) in steps.iter().enumerate().rev() {
            cost_from[at] = cost_from[at + 1] + step.cost();
        }
        let tokens_before = cost_from[0] + summary.as_ref().map_or(Tokens::ZERO, Fields::cost);
        let steps_to_cover = match input.token_budget {
            None => steps.len(),
            Some(budget) if tokens_before <= budget => 0,
            Some(budget) => protected_tail_start(&steps, |start| cost_from[start] - task <= budget / 4),
        };

        let digest = summary.as_ref().map(summary_digest);
        let query = redactor.masked(query);
        let goal = goal.map(|goal| redactor.masked(goal));
        for entry in summary.iter_mut().flat_map(Fields::entries_mut) {
            redactor.mask(entry);
        }
        let masked_digest = summary.as_ref().map(summary_digest).filter(|masked| Some(*masked) != digest);
        let sent = digest
            .map(|digest| SentSummary { digest, masked_digest, next_turn: 0 })
            .or_else(|| find_sent_summary(&steps));
        let turns = steps.into_iter().map(|step| NewTurn::redacted(step.into_turn(), redactor)).collect();
        Ok(Self {
            input,
            query,
            goal,
            earlier_summary: summary,
            sent,
            turns,
            steps_to_cover,
            cost_from,
            tokens_before,
        })
    }

    /// The query and the goal.
    pub(super) fn task(&self) -> String {
        format!("{}\n{}", self.query, self.goal.as_deref().unwrap_or_default()).trim().to_owned()
    }

    pub(super) fn answer(&self, summary: Option<SavedSummary>, report: Report) -> Outcome<RunSummary> {
        let (summary, covered_steps, drill_node_id) = match summary {
            Some(SavedSummary { fields, covered_steps, root }) => (Some(fields), covered_steps, Some(root)),
            None => (None, 0, None),
        };
        let tokens_before = self.tokens_before;
        let tokens_after =
            summary.as_ref().map_or(tokens_before, |fields| fields.cost() + self.cost_from[covered_steps]);
        let within_budget = self.input.token_budget.is_none_or(|budget| tokens_after <= budget);
        let compacted = summary.is_some();
        let answer = RunSummary {
            compacted,
            summary,
            covered_steps,
            tokens_before,
            tokens_after,
            within_budget,
            drill_node_id,
            report,
        };
        if self.input.dry_run { Outcome::estimate(answer.report.usage) } else { Outcome::Done(answer) }
    }

    /// The most tokens that the summary may take.
    pub(super) fn summary_room(&self, pins: &[String]) -> Result<Tokens> {
        let most = self.input.max_tokens;
        let least = Summarizer::min_fields_budget(pins);
        if most < least {
            let detail = format!("five fields with these `pinned` need `max_tokens` of at least {least}");
            return Err(Error::cannot_fit(least.0, detail));
        }
        Ok(match self.input.token_budget.map(|budget| budget - self.cost_from[self.steps_to_cover]) {
            Some(left) if left < least => most.min(least + ROOM_WHEN_OVER),
            left => most.min(left.unwrap_or(most)),
        })
    }
}

/// The first step that is not summarized. The tail has the last group of steps, and more groups while they `fit`.
fn protected_tail_start(steps: &[Message], fit: impl Fn(usize) -> bool) -> usize {
    let may_cut = Pairing::of(steps).may_cut;
    let mut starts = (0..steps.len()).rev().filter(|start| may_cut[*start]);
    let last_group = starts.next().unwrap_or(0);
    // Covering nothing would not help a run that is over its budget.
    starts.take_while(|start| *start > 0 && fit(*start)).last().unwrap_or(last_group)
}

/// The summary that a caller has put in place of the messages that it covers.
fn find_sent_summary(steps: &[Message]) -> Option<SentSummary> {
    let summary_in = |step: &Message| {
        let [Block::Text(text)] = &step.blocks[..] else { return None };
        serde_json::from_str::<Fields>(text.get(text.find('{')?..=text.rfind('}')?)?).ok()
    };
    let mut opening = (1..).zip(steps.iter().take(OPENING_MESSAGES));
    opening.find_map(|(next_turn, step)| {
        Some(SentSummary { digest: summary_digest(&summary_in(step)?), masked_digest: None, next_turn })
    })
}

/// The digest that identifies a summary when it is sent back.
pub(super) fn summary_digest(summary: &Fields) -> Digest {
    Digest::default().json(summary)
}
