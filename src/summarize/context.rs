//! The windowed strategy: a stored session as a rolling summary plus its newest turns.
//!
//! Its state is a cursor over the stored turns, so an outage delays folding and skips nothing.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{DurableStore, Outcome, Strategy, fold::Draft, memory::Folded};
use crate::{
    engine::{FoldRequest, Grounding, Report, Summarizer},
    error::{Error, Result},
    facts::TakenBack,
    model::{Digest, ItemId, NumberedTurn, Role, Turn},
    runtime::cpu,
    store::{Item, JobKind, JobOrder, Precondition, no_such_item},
    text::Tokens,
    transcript::Message,
};

const CHECKPOINT: &str = "context";
const FAILURES_TO_DEGRADE: usize = 3;
const PROBE_INTERVAL: Duration = Duration::from_secs(10);
/// Turns are read from the end in batches of this many, until the window is full.
const READ_BATCH: usize = 128;
/// The most turns that a probe folds. It only needs to show that the model answers.
const PROBE_TURNS: usize = 20;

/// A request for a stored session's context.
pub struct ContextInput {
    pub item: ItemId,
    /// `None` for the background probe, which uses the budget of the last request.
    pub token_budget: Option<Tokens>,
}

/// `retry` after a failed fold; `degraded` after three in a row, when requests stop calling the
/// model; `recovering` once a background probe has succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    #[default]
    Healthy,
    Retry,
    Degraded,
    Recovering,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct SessionContext {
    /// Of the older turns; empty while all turns fit.
    pub summary: String,
    pub recent_turns: Vec<NumberedTurn>,
    /// Turns that neither part covers, because a fold has failed.
    pub omitted_turns: usize,
    pub tokens: Tokens,
    pub health: Health,
    pub error: Option<Error>,
    #[serde(flatten)]
    pub report: Report,
}

/// The session's checkpoint: its rolling summary, and the health of folding.
#[derive(Clone, Default, Serialize, Deserialize)]
struct State {
    folded: Option<Folded<String>>,
    /// How many turns the summary stands for.
    cursor: usize,
    turns_version: i64,
    /// Those of the summarized turns that were rolled back, which the summary leaves out.
    #[serde(default)]
    taken_back: TakenBack,
    budget: Tokens,
    health: Health,
    failures: usize,
    error: Option<Error>,
    /// Raised by every save.
    version: u64,
}

impl State {
    /// A digest of which turns the summary stands for.
    fn lineage(&self) -> Digest {
        Digest::default().json(&(self.turns_version, self.cursor, &self.taken_back))
    }

    fn summary(&self) -> &str {
        self.folded.as_ref().map_or("", |folded| &folded.summary)
    }
}

/// The newest turns after the cursor, as many as `budget` could hold.
struct RecentTurns {
    start: usize,
    turns: Vec<Turn>,
    /// The tokens of each turn. One that was taken back is not shown, and costs nothing.
    costs: Vec<Tokens>,
    taken_back: TakenBack,
}

impl RecentTurns {
    async fn read(
        sessions: &DurableStore,
        item: &Item,
        cursor: usize,
        budget: Tokens,
        taken_back: TakenBack,
    ) -> Result<Self> {
        let mut recent = Self { start: item.turn_count, turns: Vec::new(), costs: Vec::new(), taken_back };
        while recent.start > cursor && recent.cost_from(recent.start) <= budget {
            let unread = recent.start.saturating_sub(READ_BATCH).max(cursor)..recent.start;
            let batch = sessions.store.turn_batches(item, unread.clone()).await?.pop();
            let from = batch.unwrap_or(unread).start;
            let turns = sessions.store.turns(item.key, from..recent.start).await?;
            let (turns, costs) = cpu::query(move || {
                let cost =
                    |turn: &Turn| if budget.holds(&turn.text) { Tokens::of(&turn.text) } else { budget };
                let costs: Vec<_> = turns.iter().map(|turn| cost(turn) + Message::FRAMING).collect();
                Ok((turns, costs))
            })
            .await?;
            recent.turns.splice(..0, turns);
            let cost = |(at, cost)| if recent.taken_back.contains(at) { Tokens::ZERO } else { cost };
            recent.costs.splice(..0, (from..).zip(costs).map(cost));
            recent.start = from;
        }
        Ok(recent)
    }

    fn cost_from(&self, start: usize) -> Tokens {
        self.costs.iter().skip(start - self.start).copied().sum()
    }

    /// The earliest turn from which the rest fits `room`. A result does not start a window
    /// without its call, unless the window starts at `cursor` anyway.
    fn first_within(&self, room: Tokens, cursor: usize) -> usize {
        let mut used = Tokens::ZERO;
        let fitting = self.costs.iter().rev().take_while(|cost| {
            used += **cost;
            used <= room
        });
        let first = self.costs.len() - fitting.count();
        if self.start + first <= cursor {
            return cursor;
        }
        self.start + first + self.turns[first..].iter().take_while(|turn| turn.role == Role::Tool).count()
    }
}

/// The strategy behind `/context`.
pub struct Windowed;

impl Strategy for Windowed {
    type Material = ContextInput;
    type Store = DurableStore;
    type Answer = SessionContext;

    async fn summarize(
        &self,
        sessions: &DurableStore,
        summarizer: &Summarizer,
        input: ContextInput,
    ) -> Result<SessionContext> {
        let (owner, id) = (summarizer.owner(), &input.item);
        let is_probe = input.token_budget.is_none();
        // A probe that hangs must not hold up requests, which do not fold while it is needed.
        let _lock = sessions.lock(owner, id, Digest::default().json(&(CHECKPOINT, is_probe))).await;
        let item = sessions.item(owner, id).await?.ok_or_else(|| no_such_item(id))?;
        let mut state: State =
            sessions.store.checkpoint(item.key, CHECKPOINT, Digest::default()).await?.unwrap_or_default();
        let taken_back = sessions.facts_state(owner, &item).await?.taken_back();
        if state.turns_version != item.turns_version || state.taken_back != taken_back.before(state.cursor) {
            (state.folded, state.cursor, state.turns_version) = (None, 0, item.turns_version);
        }
        let budget = input.token_budget.unwrap_or(state.budget);
        let recent = RecentTurns::read(sessions, &item, state.cursor, budget, taken_back).await?;

        let turns_budget = budget - summary_budget(budget);
        let all_fits = recent.start == state.cursor
            && Tokens::of(state.summary()) + recent.cost_from(recent.start) <= budget;
        let is_degraded = state.health == Health::Degraded;
        let was_recovering = state.health == Health::Recovering;
        if is_probe == is_degraded && (!all_fits || is_probe) {
            // Folding a little more than must go spares the next few requests a model call.
            let with_slack = recent.first_within(turns_budget * 3 / 4, state.cursor);
            let newest =
                recent.first_within(turns_budget, state.cursor).max(item.turn_count.saturating_sub(1));
            let end = with_slack.min(newest).max(state.cursor);
            let end = if is_probe { end.min(state.cursor + PROBE_TURNS) } else { end };
            let batches = sessions.store.turn_batches(&item, state.cursor..end).await?;
            let mut ends: Vec<_> = batches.into_iter().map(|batch| batch.end).collect();
            // With no turn to add, the summary is still written anew for this budget.
            ends.resize(ends.len().max(1), end);
            state.budget = budget;
            for end in ends {
                let draft = state.fold_to(end, sessions, summarizer, &item, &recent.taken_back).await?;
                state.save(sessions, summarizer, &item, draft).await?;
                if state.error.is_some() {
                    break;
                }
            }
        } else if all_fits && matches!(state.health, Health::Retry | Health::Recovering) && !is_probe {
            (state.health, state.failures, state.error) = (Health::Healthy, 0, None);
            state.save(sessions, summarizer, &item, None).await?;
        }
        // The request that catches up says so; the next one is healthy.
        if was_recovering && state.health == Health::Healthy {
            state.health = Health::Recovering;
        }
        Ok(build_context(summarizer, state, recent, budget))
    }
}

/// The summary's share of a request's budget.
fn summary_budget(budget: Tokens) -> Tokens {
    budget / 3
}

impl State {
    /// Folds the turns from the cursor to `end` into the summary. Gives no draft if the fold fails, and keeps the error.
    async fn fold_to(
        &mut self,
        end: usize,
        sessions: &DurableStore,
        summarizer: &Summarizer,
        item: &Item,
        taken_back: &TakenBack,
    ) -> Result<Option<Draft<String>>> {
        let turns = sessions.store.turns(item.key, self.cursor..end).await?;
        let request = FoldRequest {
            state: None,
            previous: self.folded.as_ref().map(|folded| folded.summary.clone()),
            tasks: Vec::new(),
            turns: Arc::new(taken_back.blank_out(self.cursor, turns)),
            first_position: Some(self.cursor),
            pins: Vec::new(),
            budget: summary_budget(self.budget),
        };
        let outcome = sessions.fold(summarizer, (Some(item), self.lineage()), request, false).await;
        let draft = outcome.map(Outcome::done).transpose();
        if let Some(draft) = &draft {
            self.record_fold(draft.as_ref().map(|draft| (draft.folded(), end)).map_err(Clone::clone));
        }
        self.taken_back = taken_back.before(self.cursor);
        Ok(draft.and_then(Result::ok))
    }

    /// Updates the health, and on success takes the new summary and cursor.
    fn record_fold(&mut self, outcome: Result<(Folded<String>, usize)>) {
        match outcome {
            Ok((folded, cursor)) => {
                self.health =
                    if self.health == Health::Degraded { Health::Recovering } else { Health::Healthy };
                (self.folded, self.cursor, self.failures, self.error) = (Some(folded), cursor, 0, None);
            }
            Err(error) => {
                self.failures += 1;
                self.health =
                    if self.failures >= FAILURES_TO_DEGRADE { Health::Degraded } else { Health::Retry };
                self.error = Some(error);
            }
        }
    }

    /// Saves the state, and queues a probe if it is degraded. If another replica has saved meanwhile, its state
    /// stays: both stand for the same turns.
    async fn save(
        &mut self,
        sessions: &DurableStore,
        summarizer: &Summarizer,
        item: &Item,
        draft: Option<Draft<String>>,
    ) -> Result<()> {
        let read_version = self.version;
        self.version += 1;
        let state = self.clone();
        let probe = JobOrder {
            kind: JobKind::Recovery,
            engine: summarizer.provenance().engine,
            quiet: PROBE_INTERVAL,
        };
        let edit = sessions.edit(summarizer.owner(), &item.id, Precondition::Item(item.key), move |edit| {
            Box::pin(async move {
                let stored: State = edit.checkpoint(CHECKPOINT, Digest::default()).await?.unwrap_or_default();
                if stored.version != read_version {
                    return Ok(());
                }
                if let Some(draft) = draft {
                    draft.save(edit, state.lineage(), &state.summary().to_owned());
                }
                if state.health == Health::Degraded {
                    edit.queue_job(probe);
                }
                edit.save_checkpoint(CHECKPOINT, Digest::default(), &state);
                Ok(())
            })
        });
        edit.await
    }
}

fn build_context(
    summarizer: &Summarizer,
    state: State,
    recent: RecentTurns,
    budget: Tokens,
) -> SessionContext {
    // Only a summary written for a larger budget, and not refolded since, needs cutting.
    let summary = budget.clip(state.summary()).into_owned();
    let summary_tokens = Tokens::of(&summary);
    let first = recent.first_within(budget - summary_tokens, state.cursor).max(recent.start);
    let tokens = summary_tokens + recent.cost_from(first);
    let report = match state.folded {
        Some(folded) => summarizer.report(folded.provenance, folded.grounding),
        None => summarizer.report(summarizer.provenance(), Grounding::default()),
    };
    let mut recent_turns = NumberedTurn::from(first, recent.turns.into_iter().skip(first - recent.start));
    recent_turns.retain(|turn| !recent.taken_back.contains(turn.message_index));
    SessionContext {
        summary,
        omitted_turns: first - state.cursor,
        recent_turns,
        tokens,
        health: state.health,
        error: state.error,
        report,
    }
}
