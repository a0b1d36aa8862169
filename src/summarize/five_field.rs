//! The five-field strategy: a run's leading steps become goals, facts, pending work, the last
//! output and a note.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{
    Durable, Outcome, Strategy,
    memory::{Folded, save_fold, title_from},
};
use crate::{
    digest::Digest,
    engine::{Author, Grounding, Report, Run},
    error::{Error, Result},
    identity::ItemId,
    store::{Item, NewTurn},
    text::{Redactor, Tokens},
    transcript::{Fields, Message, Pairing, Trajectory},
    tree::NodeId,
};

/// The summary's room when the task and the protected tail leave none.
const ROOM_WHEN_OVER: Tokens = Tokens(200);

pub struct RunInput {
    pub item: ItemId,
    pub trajectory: Box<RawValue>,
    pub token_budget: Option<Tokens>,
    pub max_tokens: Tokens,
    pub pinned: Option<Vec<String>>,
    pub dry_run: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct RunSummary {
    pub compacted: bool,
    pub summary: Option<Fields>,
    /// How many leading steps the summary stands for.
    pub covered_steps: usize,
    pub tokens_before: Tokens,
    /// The task, the summary and the steps that it does not cover.
    pub tokens_after: Tokens,
    /// False if the task and the protected tail alone leave no room in `token_budget`.
    pub within_budget: bool,
    /// The root of the stored run; null if nothing was compacted.
    pub drill_node_id: Option<NodeId>,
    #[serde(flatten)]
    pub report: Report,
}

/// A trajectory, counted and redacted.
pub struct Steps {
    input: RunInput,
    query: String,
    goal: Option<String>,
    sent_summary: Option<Fields>,
    turns: Vec<NewTurn>,
    /// At `n`: a digest of the task and the first `n` steps.
    lineage: Vec<Digest>,
    /// At `n`: the cost of the task and the steps from `n` on.
    cost_from: Vec<Tokens>,
    tokens_before: Tokens,
    /// How many steps to cover; 0 for none.
    cover: usize,
}

impl Steps {
    pub(super) fn read(input: RunInput, redactor: &Redactor) -> Result<Self> {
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
        let cover = match input.token_budget {
            None => steps.len(),
            Some(budget) if tokens_before <= budget => 0,
            Some(budget) => protected_tail(&steps, |start| cost_from[start] - task <= budget / 4),
        };

        let (query, goal) = (redactor.masked(query), goal.map(|goal| redactor.masked(goal)));
        for entry in summary.iter_mut().flat_map(Fields::entries_mut) {
            redactor.mask(entry);
        }
        let turns: Vec<NewTurn> =
            steps.into_iter().map(|step| step.into_turn().redacted(redactor).into()).collect();
        let mut lineage = vec![Digest::default().json(&(&query, &goal, &summary))];
        for new in &turns {
            lineage.push(lineage[lineage.len() - 1].number(new.fingerprint));
        }
        Ok(Self {
            input,
            query,
            goal,
            sent_summary: summary,
            turns,
            lineage,
            cost_from,
            tokens_before,
            cover,
        })
    }

    fn answer(&self, summary: Option<(Fields, usize, NodeId)>, report: Report) -> Outcome<RunSummary> {
        let (summary, covered_steps, drill_node_id) = match summary {
            Some((fields, covered, root)) => (Some(fields), covered, Some(root)),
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

    fn summary_room(&self, pins: &[String]) -> Result<Tokens> {
        let (most, least) = (self.input.max_tokens, Author::least_for_fields(pins));
        if most < least {
            let detail = format!("five fields with these `pinned` need `max_tokens` of at least {least}");
            return Err(Error::cannot_fit(least.0, detail));
        }
        Ok(match self.input.token_budget.map(|budget| budget - self.cost_from[self.cover]) {
            Some(left) if left < least => most.min(least + ROOM_WHEN_OVER),
            left => most.min(left.unwrap_or(most)),
        })
    }
}

/// Where the tail starts: the last group of steps, and more groups while they `fit`.
fn protected_tail(steps: &[Message], fit: impl Fn(usize) -> bool) -> usize {
    let may_cut = Pairing::of(steps).may_cut;
    let mut starts = (0..steps.len()).rev().filter(|start| may_cut[*start]);
    let last_group = starts.next().unwrap_or(0);
    // Covering nothing would not help a run that is over its budget.
    starts.take_while(|start| *start > 0 && fit(*start)).last().unwrap_or(last_group)
}

/// The item's state: its newest summary, and the steps that it stands for.
#[derive(Serialize, Deserialize)]
struct Checkpoint {
    /// Where that request's first step is stored.
    base: usize,
    covered: usize,
    lineage: String,
    style: String,
    pinned: Vec<String>,
    #[serde(flatten)]
    folded: Folded<Fields>,
}

pub struct FiveField;

impl Strategy for FiveField {
    type Material = Steps;
    type Store = Durable;
    type Answer = Outcome<RunSummary>;

    async fn summarize(&self, runs: &Durable, author: &Author, mut steps: Steps) -> Result<Self::Answer> {
        if steps.cover == 0 && steps.input.token_budget.is_some() {
            return Ok(steps.answer(None, author.report(author.provenance(), Grounding::default())));
        }
        let (owner, id) = (author.owner(), steps.input.item.clone());
        let _alone = runs.alone(owner, &id, Digest::default()).await;
        let item = runs.item(owner, &id).await?;
        let stored: Option<Checkpoint> = item.as_ref().map(Item::state).transpose()?.flatten();
        let old_pins = stored.as_ref().map(|stored| stored.pinned.clone()).unwrap_or_default();
        let pinned = steps.input.pinned.take().unwrap_or_else(|| old_pins.clone());
        let room = steps.summary_room(&pinned)?;

        let continues = |stored: &Checkpoint| {
            steps.lineage.get(stored.covered).is_some_and(|d| d.hex() == stored.lineage)
        };
        let base = match &stored {
            Some(stored) if continues(stored) => stored.base,
            // The caller has dropped the covered steps, and sends their summary instead.
            Some(stored) if steps.sent_summary.is_some() => stored.base + stored.covered,
            _ => 0,
        };
        let style = author.style().hex();
        let usable = stored
            .filter(|stored| continues(stored) && stored.style == style && stored.covered <= steps.cover);
        let (from, mut previous) = match usable {
            Some(stored)
                if stored.covered == steps.cover
                    && stored.pinned == pinned
                    && stored.folded.summary.cost() <= room =>
            {
                let Folded { summary, provenance, grounding } = stored.folded;
                return Ok(steps.answer(
                    Some((summary, stored.covered, runs.root(&id))),
                    author.report(provenance, grounding),
                ));
            }
            Some(stored) => (stored.covered, Some(stored.folded.summary)),
            None => (0, steps.sent_summary.take()),
        };
        if let Some(previous) = &mut previous {
            previous.goals.retain(|goal| !old_pins.contains(goal) && !pinned.contains(goal));
        }

        let new_steps: Vec<_> = steps.turns[from..steps.cover].iter().map(|new| new.turn.clone()).collect();
        if steps.input.dry_run {
            let beside =
                steps.cost_from[steps.turns.len()] + previous.as_ref().map_or(Tokens::ZERO, Fields::cost);
            return Ok(Outcome::estimate(author.estimate_turns(Arc::new(new_steps), beside, room).await?));
        }
        let run = Run { query: steps.query.clone(), goal: steps.goal.clone(), previous, steps: new_steps };
        let (summary, grounding) = author.fields(run, &pinned, room).await?;
        let folded = Folded { summary, grounding, provenance: author.provenance() };

        let (covered, turns) = (steps.cover, std::mem::take(&mut steps.turns));
        let title = Some(title_from(&steps.query)).filter(|title| !title.is_empty());
        let checkpoint =
            Checkpoint { base, covered, lineage: steps.lineage[covered].hex(), style, pinned, folded };
        let seen_version = item.as_ref().map_or(0, |item| item.tree_version);
        let saved = runs.edit(owner, &id, item.as_ref(), move |edit| {
            Box::pin(async move {
                // If another replica saved meanwhile, its nodes may stand for other steps.
                let from = if edit.item.tree_version == seen_version { from } else { 0 };
                let base = base.min(edit.item.turn_count);
                edit.replace_from(base, &turns).await?;
                edit.remove_nodes_from(base + from).await?;
                if base + from == 0 {
                    edit.item.title = title;
                }
                let Folded { summary, provenance, .. } = &checkpoint.folded;
                save_fold(edit, (base + from, &turns[from..covered]), &summary.outline(), provenance).await?;
                let checkpoint = Checkpoint { base, ..checkpoint };
                edit.set_state(&checkpoint);
                Ok(checkpoint.folded)
            })
        });
        let Folded { summary, provenance, grounding } = saved.await?;
        Ok(steps.answer(Some((summary, covered, runs.root(&id))), author.report(provenance, grounding)))
    }
}
