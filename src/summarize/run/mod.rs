//! The five-field strategy: a run's leading steps become goals, facts, pending work, the last
//! output and a note. It resumes by [`lineage`].

mod input;
mod steps;

use std::sync::Arc;

pub use input::{RunInput, RunSummary};
use serde::{Deserialize, Serialize};
use steps::SavedSummary;
pub use steps::Steps;

use super::{
    DurableStore, Outcome, Strategy,
    fold::Draft,
    lineage::{self, Cut, TurnAlignment},
    memory::{Folded, save_fold, title_from},
};
use crate::{
    engine::{FoldRequest, Grounding, Summarizer},
    error::Result,
    model::{Digest, Label, Node, NodeNumber, Provenance},
    store::{Edit, Item, NewTurn, Precondition, Store},
    transcript::Fields,
};

/// The checkpoint that says that the tree has a node for a task, keyed by the task's text.
const TASK: &str = "task";

/// A run's summary, as it is stored at a cut.
#[derive(Clone, Serialize, Deserialize)]
struct RunCheckpoint {
    style: String,
    pinned: Vec<String>,
    /// A digest of the task that it was written for, if that is known.
    task: Option<String>,
    #[serde(flatten)]
    folded: Folded<Fields>,
}

/// What a run keeps between calls.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    pinned: Vec<String>,
    /// The steps before this position are under a fold's node, or were given up.
    folded_to: usize,
}

/// The strategy that summarizes a run's steps as [`Fields`].
pub struct FiveField;

impl Strategy for FiveField {
    type Material = Steps;
    type Store = DurableStore;
    type Answer = Outcome<RunSummary>;

    async fn summarize(
        &self,
        runs: &DurableStore,
        summarizer: &Summarizer,
        mut steps: Steps,
    ) -> Result<Self::Answer> {
        if steps.steps_to_cover == 0 && steps.input.token_budget.is_some() {
            return Ok(steps.answer(None, summarizer.report(summarizer.provenance(), Grounding::default())));
        }
        let (owner, id) = (summarizer.owner(), steps.input.item.clone());
        let guard = runs.store.delete_guard(owner, &id.session(), None).await?;
        let _lock = runs.lock(owner, &id, Digest::default()).await;
        let item = runs.item(owner, &id).await?;
        let old_pins =
            item.as_ref().map(Item::state::<State>).transpose()?.flatten().unwrap_or_default().pinned;
        let pinned = steps.input.pinned.take().unwrap_or_else(|| old_pins.clone());
        let room = steps.summary_room(&pinned)?;

        let aliases = runs.store.aliases(item.as_ref()).await?;
        let fingerprints = steps.turns.iter().map(|new| aliases.resolve(new.fingerprint)).collect();
        let alignment = TurnAlignment::load(&runs.store, item.as_ref(), steps.sent, fingerprints).await?;
        let task = steps.task();
        let style = summarizer.style().hex();
        let task_digest = Digest::default().text(&task).hex();
        let (from, stored) =
            furthest_summaries(&alignment, &runs.store, steps.steps_to_cover, summarizer).await?;
        let reusable = stored.iter().find(|stored| {
            from == steps.steps_to_cover
                && stored.pinned == pinned
                && stored.task.as_ref().is_none_or(|task| *task == task_digest)
                && stored.folded.summary.cost() <= room
        });
        let mut draft = None;
        let summary = match reusable {
            Some(_) if steps.input.dry_run => return Ok(Outcome::estimate(summarizer.usage())),
            Some(stored) => stored.clone(),
            None => {
                let (previous, previous_pins) = match stored.first().cloned() {
                    Some(stored) => (Some(stored.folded.summary), stored.pinned),
                    None => (steps.earlier_summary.take(), old_pins),
                };
                let previous = previous.map(|previous| without_pins(previous, &previous_pins));
                let request = FoldRequest {
                    state: None,
                    previous,
                    tasks: [steps.query.clone()].into_iter().chain(steps.goal.clone()).collect(),
                    turns: Arc::new(
                        steps.turns[from..steps.steps_to_cover].iter().map(|new| new.turn.clone()).collect(),
                    ),
                    first_position: None,
                    pins: pinned.clone(),
                    budget: room,
                };
                let folded = match runs
                    .fold(
                        summarizer,
                        (item.as_ref(), alignment.lineage_at(from)),
                        request,
                        steps.input.dry_run,
                    )
                    .await?
                {
                    Outcome::Done(done) => draft.insert(done).folded(),
                    Outcome::Estimate { usage, .. } => return Ok(Outcome::estimate(usage)),
                };
                RunCheckpoint { style, pinned, task: Some(task_digest), folded }
            }
        };

        let update = RunUpdate {
            steps: alignment.turns_to_store(0, steps.turns.iter().cloned()),
            covered: from..steps.steps_to_cover,
            cut: reusable.is_none().then(|| alignment.cut(steps.steps_to_cover)),
            draft: draft.map(|draft| (draft, alignment.lineage_at(steps.steps_to_cover))),
            title: title_from(&steps.query),
            task,
            summary,
        };
        let Folded { summary: fields, provenance, grounding } = runs
            .edit(owner, &id, Precondition::NotDeleted(guard), move |edit| Box::pin(update.save(edit)))
            .await?;
        let saved = SavedSummary { fields, covered_steps: steps.steps_to_cover, root: runs.root(&id) };
        Ok(steps.answer(Some(saved), summarizer.report(provenance, grounding)))
    }
}

/// Removes the pins from a summary's goals. A summary is identified by the rest, since the pins may change.
fn without_pins(mut summary: Fields, pins: &[String]) -> Fields {
    summary.goals.retain(|goal| !pins.contains(goal));
    summary
}

/// Finds the last cut, up to `steps_to_cover`, with summaries that `summarizer` accepts. Returns the cut and those
/// summaries, newest first.
async fn furthest_summaries(
    alignment: &TurnAlignment,
    store: &Store,
    steps_to_cover: usize,
    summarizer: &Summarizer,
) -> Result<(usize, Vec<RunCheckpoint>)> {
    for cut in (0..=steps_to_cover).rev() {
        let mut found: Vec<RunCheckpoint> = alignment.summaries_at(store, cut).await?;
        found.retain(|stored| summarizer.accepts(&stored.style));
        if !found.is_empty() {
            return Ok((cut, found));
        }
    }
    Ok((0, Vec::new()))
}

/// What one request adds to its run.
struct RunUpdate {
    steps: Vec<NewTurn>,
    /// The steps that the summary is the first to stand for.
    covered: std::ops::Range<usize>,
    /// Where to save the summary; `None` if it is stored already.
    cut: Option<Cut>,
    /// A new summary, and the lineage that it stands for.
    draft: Option<(Draft<Fields>, Digest)>,
    summary: RunCheckpoint,
    title: String,
    task: String,
}

impl RunUpdate {
    async fn save(mut self, edit: &mut Edit<'_>) -> Result<Folded<Fields>> {
        let mut state: State = edit.item.state()?.unwrap_or_default();
        let count = edit.item.turn_count;
        let positions = lineage::store_once(edit, &self.steps).await?;
        if let Some((mut draft, lineage)) = self.draft {
            draft.set_positions(&positions[self.covered.clone()]);
            self.summary.folded = draft.folded();
            draft.save(
                edit,
                lineage,
                &without_pins(self.summary.folded.summary.clone(), &self.summary.pinned),
            );
        }
        if edit.item.title.is_none() && !self.title.is_empty() {
            edit.item.title = Some(self.title);
        }
        let Folded { summary, provenance, .. } = &self.summary.folded;
        let end = positions[..self.covered.end].iter().max().map_or(0, |last| last + 1);
        // A late retry must not put an older summary at the root.
        if edit.item.turn_count > count || self.cut.is_some() && end >= state.folded_to {
            let first = self.covered.clone().find(|at| positions[*at] >= state.folded_to);
            let fold =
                first.map_or((0..0, &[][..]), |at| (positions[at]..end, &self.steps[at..self.covered.end]));
            save_fold(edit, fold, &summary.outline(), provenance).await?;
            state.folded_to = state.folded_to.max(end);
        }
        save_task(edit, self.task, provenance).await?;
        if let Some(cut) = self.cut {
            state.pinned.clone_from(&self.summary.pinned);
            cut.save(edit, steps::summary_digest(summary), self.summary.clone()).await?;
        }
        edit.set_state(&state);
        Ok(self.summary.folded)
    }
}

/// Adds a node for a task that the title does not hold whole. The run's turns are only its steps.
async fn save_task(edit: &mut Edit<'_>, task: String, provenance: &Provenance) -> Result<()> {
    let digest = Digest::default().text(&task);
    if task.is_empty()
        || edit.item.title.as_ref() == Some(&task)
        || edit.checkpoint(TASK, digest).await? == Some(true)
    {
        return Ok(());
    }
    edit.save_checkpoint(TASK, digest, &true);
    let node = Node {
        number: edit.item.next_node.take(),
        parent: Some(NodeNumber::ROOT),
        level: 1,
        label: Label { title: format!("Task: {}", title_from(&task)), summary: task, keywords: Vec::new() },
        span: None,
        period: None,
        provenance: provenance.clone(),
    };
    edit.save_nodes(&[node], edit.item.turn_count).await
}
