//! Bringing a list within its budget: by what is stored, by clearing results, or by a new summary.

use std::{ops::Range, sync::Arc};

use futures_util::future::BoxFuture;
use tokio::sync::OnceCell;

use super::{
    Conversation,
    clearing::max_saving,
    history::{History, on_cpu_lane},
    plan::{CutPlan, Planner},
    recording::count_erased_messages,
    summary_message,
    window::{CLEARED, CompactionWindow, StoredCompaction, StoredCompactions},
};
use crate::{
    engine::{FoldRequest, Summarizer},
    error::{Code, Result},
    llm::Usage,
    model::{Digest, ItemId, Role, Turn},
    store::{DeleteGuard, Edit, NewTurn, Precondition},
    summarize::{
        DurableStore, Outcome,
        fold::Draft,
        lineage,
        memory::{Folded, MemoryState, save_fold},
    },
};

/// What the memory stores in place of a turn that was deleted.
const ERASED_TURN: &str = "[This turn was deleted.]";

/// A window within the budget, or for a dry run what making it would cost.
pub(super) enum Fitted {
    Window(Box<CompactionWindow>),
    Estimate(Usage),
}

/// The compaction of one list, with what its memory has stored for it.
pub(super) struct Compactor<'a> {
    memory: &'a DurableStore,
    summarizer: &'a Summarizer,
    /// The extractive summarizer that stands in if the model fails.
    fallback: Option<Summarizer>,
    guard: DeleteGuard,
    history: Arc<History>,
    pinned: Vec<String>,
    compactions: StoredCompactions,
    erased_messages: OnceCell<usize>,
    /// The model's error, if the fallback was needed in this request.
    pub failure: Option<String>,
}

impl<'a> Compactor<'a> {
    pub async fn begin(
        memory: &'a DurableStore,
        summarizer: &'a Summarizer,
        conversation: Arc<Conversation>,
    ) -> Result<Self> {
        let input = &conversation.input;
        let guard = match &input.record {
            Some(guard) => guard.clone(),
            None => memory.store.delete_guard(&input.owner, &input.session, None).await?,
        };
        let history = History::read(memory, conversation.clone()).await?;
        let earlier = conversation.earlier.as_ref().map_or("", |earlier| &earlier.summary);
        let pinned = MemoryState::for_request(input.pinned.clone(), history.memory.as_ref(), earlier)?.pinned;
        let fallback = summarizer.without_model().filter(|_| input.fallback);
        let accepts = |style: &str| [summarizer].into_iter().chain(&fallback).any(|own| own.accepts(style));
        let compactions = StoredCompactions::find(&memory.store, &history, &pinned, accepts).await?;
        let erased_messages = OnceCell::new();
        Ok(Self {
            memory,
            summarizer,
            fallback,
            guard,
            history,
            pinned,
            compactions,
            erased_messages,
            failure: None,
        })
    }

    fn conversation(&self) -> &Arc<Conversation> {
        &self.history.conversation
    }

    fn id(&self) -> ItemId {
        self.conversation().input.session.memory_item()
    }

    /// How many of the first messages were deleted with their session. Counting may read the whole list.
    async fn erased_messages(&self) -> Result<usize> {
        let count = || count_erased_messages(&self.memory.store, &self.history);
        self.erased_messages.get_or_try_init(count).await.copied()
    }

    /// Edits the memory, unless its session has been deleted since the request began.
    async fn edit_memory<T, F>(&self, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'e> FnOnce(&'e mut Edit<'_>) -> BoxFuture<'e, Result<T>> + Send + 'static,
    {
        let precondition = Precondition::NotDeleted(self.guard.clone());
        self.memory.edit(self.summarizer.owner(), &self.id(), precondition, work).await
    }

    fn stored_window(&self) -> Option<Fitted> {
        Some(Fitted::Window(Box::new(self.compactions.first_within(self.conversation().budget)?.clone())))
    }

    /// Reloads what is stored, which whoever held the lock may have added to.
    async fn refresh(&mut self) -> Result<()> {
        let now = self.memory.item(self.summarizer.owner(), &self.id()).await?;
        if now != self.history.memory {
            let fresh = Self::begin(self.memory, self.summarizer, self.conversation().clone()).await?;
            (self.history, self.pinned, self.compactions) = (fresh.history, fresh.pinned, fresh.compactions);
        }
        Ok(())
    }

    /// Finds a window within the budget: a stored one, or else by clearing results, or else by a new summary.
    pub async fn fit(&mut self) -> Result<Fitted> {
        if let Some(stored) = self.stored_window() {
            return Ok(stored);
        }
        // A retry waits for the first try, and any later call for a summary that is being prepared.
        let lock_key =
            if self.conversation().input.prepare { self.history.opening } else { self.history.request };
        let _lock = self.memory.lock(self.summarizer.owner(), &self.id(), lock_key).await;
        self.refresh().await?;
        match self.stored_window() {
            Some(stored) => Ok(stored),
            None => match self.clear().await? {
                Some(cleared) => Ok(cleared),
                None => self.fold(self.plan().await?).await,
            },
        }
    }

    /// Writes the summary that follows the window at `cut`, unless there is one or clearing will do.
    pub async fn prepare(mut self, cut: usize) -> Result<()> {
        let Some(_lock) = self.memory.try_lock(self.summarizer.owner(), &self.id(), self.history.opening)
        else {
            return Ok(());
        };
        self.refresh().await?;
        let conversation = self.conversation().clone();
        let pinned = self.pinned.clone();
        let windows = &self.compactions.windows;
        let is_prepared =
            windows.iter().any(|window| window.cut > cut && window.total() <= conversation.budget);
        let will_clear = match windows
            .iter()
            .find(|window| window.cut == cut)
            .filter(|_| conversation.input.clear_results)
        {
            Some(window) => {
                let least = window.total() - max_saving(&conversation, cut..conversation.len());
                least
                    <= on_cpu_lane(&conversation, move |conversation| {
                        Ok(Planner::new(conversation, &pinned).target)
                    })
                    .await?
                        * 4
                        / 5
            }
            None => false,
        };
        if is_prepared || will_clear && self.erased_messages().await? <= cut {
            return Ok(());
        }
        // The call that needs the summary gives the model another chance.
        self.fallback = None;
        match self.plan().await? {
            plan if plan.cut > cut && plan.cut < conversation.len() => self.fold(plan).await.map(drop),
            _ => Ok(()),
        }
    }

    async fn plan(&self) -> Result<CutPlan> {
        let pinned = self.pinned.clone();
        on_cpu_lane(self.conversation(), move |conversation| Planner::new(conversation, &pinned).plan()).await
    }

    /// Clears old tool results and stores them. Returns `None` unless that reaches the target.
    async fn clear(&self) -> Result<Option<Fitted>> {
        let conversation = self.conversation();
        let Some(mut window) =
            self.compactions.windows.last().cloned().filter(|_| conversation.input.clear_results)
        else {
            return Ok(None);
        };
        let cleared = window.cleared.clone();
        let cut = window.cut;
        let total = window.total();
        let pinned = self.pinned.clone();
        let draft = on_cpu_lane(conversation, move |conversation| {
            Ok(cleared.draft(conversation, cut, total - Planner::new(conversation, &pinned).target))
        });
        let Some(draft) = draft.await? else { return Ok(None) };
        if conversation.input.dry_run {
            return Ok(Some(Fitted::Estimate(self.summarizer.usage())));
        }
        let key = window.clearing_key(&self.history, draft.range.end);
        let evicted = self.evicted_turns(draft.range.clone()).await?;
        // A cleared result points to its stored turn, which an erased one will not have.
        if evicted.erased > 0 {
            return Ok(None);
        }
        let edit = self.edit_memory(move |edit| {
            Box::pin(async move {
                let positions = evicted.store(edit).await?;
                let cleared = draft.finish(&edit.item.id, &positions);
                edit.save_checkpoint(CLEARED, key, &cleared);
                Ok(cleared)
            })
        });
        window.cleared = edit.await?;
        Ok(Some(Fitted::Window(Box::new(window))))
    }

    /// Summarizes the turns before the plan's cut, going on from the last stored summary, and saves the result.
    async fn fold(&mut self, plan: CutPlan) -> Result<Fitted> {
        let conversation = self.conversation().clone();
        let cut = plan.cut;
        let (from, previous) = match self.compactions.summaries.iter().rfind(|(at, _)| *at <= cut) {
            Some((at, stored)) => (*at, stored.folded.summary.clone()),
            None => {
                (0, conversation.earlier.as_ref().map(|earlier| earlier.summary.clone()).unwrap_or_default())
            }
        };
        let evicted = self.evicted_turns(from..cut).await?;
        let turns: Arc<Vec<_>> = Arc::new(evicted.turns.iter().map(|new| new.turn.clone()).collect());
        let resumes = (self.history.memory.as_ref(), self.history.alignment.lineage_at(from));
        let request = || FoldRequest {
            state: None,
            previous: Some(previous.clone()).filter(|previous| !previous.is_empty()),
            tasks: Vec::new(),
            turns: turns.clone(),
            first_position: None,
            pins: self.pinned.clone(),
            budget: plan.room,
        };
        let mut writer = self.summarizer;
        let outcome = match (
            self.memory.fold(writer, resumes, request(), conversation.input.dry_run).await,
            &self.fallback,
        ) {
            (Err(error), Some(fallback)) if error.code != Code::CannotFit => {
                (writer, self.failure) = (fallback, Some(error.detail));
                self.memory.fold(writer, resumes, request(), false).await?
            }
            (outcome, _) => outcome?,
        };
        let draft = match outcome {
            Outcome::Done(draft) => draft,
            Outcome::Estimate { usage, .. } => return Ok(Fitted::Estimate(usage)),
        };
        let stored = StoredCompaction {
            style: writer.style().hex(),
            pinned: self.pinned.clone(),
            quotes: plan.quotes,
            quotes_answered: plan.quotes_answered,
            whereabouts: None,
            folded: draft.folded(),
        };
        let (text, folded) = self.save(stored, draft, plan, from, evicted).await?;
        let window = move |conversation: &Conversation| {
            Ok(CompactionWindow::summarized(conversation, cut, text, folded))
        };
        Ok(Fitted::Window(Box::new(on_cpu_lane(&conversation, window).await?)))
    }

    /// Stores the summary with the turns that it adds, which start at `from`. Returns its message's text and the
    /// summary as saved.
    async fn save(
        &self,
        mut stored: StoredCompaction,
        mut draft: Draft<String>,
        plan: CutPlan,
        from: usize,
        mut evicted: EvictedTurns,
    ) -> Result<(String, Folded<String>)> {
        for new in &mut evicted.turns[..evicted.erased] {
            new.turn = Turn::new(Role::System, ERASED_TURN);
        }
        let furthest = plan.longest_whereabouts.clone();
        let (exchange, mut stored) = on_cpu_lane(self.conversation(), move |conversation| {
            let exchange = conversation.exchange_before(plan.cut);
            stored.whereabouts = furthest;
            stored.fit(conversation, &exchange, plan.cut);
            Ok((exchange, stored))
        })
        .await?;
        let cut = self.history.alignment.cut(plan.cut);
        let lineage = self.history.alignment.lineage_at(plan.cut);
        let conversation = self.conversation().clone();
        let edit = self.edit_memory(move |edit| {
            Box::pin(async move {
                let start = edit.item.summarized_turns;
                let positions = evicted.store(edit).await?;
                if draft.set_positions(&positions) {
                    stored.folded = draft.folded();
                    stored.fit(&conversation, &exchange, plan.cut);
                }
                draft.save(edit, lineage, &stored.folded.summary);
                let too_large = plan
                    .too_large
                    .and_then(|(at, cost)| Some((*positions.get(at.checked_sub(from)?)?, cost)));
                let last = positions.last().copied().or(edit.item.turn_count.checked_sub(1));
                stored.whereabouts = stored
                    .whereabouts
                    .and(last)
                    .map(|last| summary_message::whereabouts(&edit.item.id, last, too_large));
                let new =
                    &evicted.turns[positions.iter().take_while(|position| **position < start).count()..];
                let text = stored.text(&exchange);
                let folded = stored.folded.clone();
                let shown = MemoryState::shown_summary(&edit.item, &folded.summary)?;
                save_fold(edit, (start..edit.item.turn_count, new), shown, &folded.provenance).await?;
                cut.save(edit, Digest::default().text(&text), stored).await?;
                Ok((text, folded))
            })
        });
        edit.await
    }

    async fn evicted_turns(&self, range: Range<usize>) -> Result<EvictedTurns> {
        let turns =
            self.history.alignment.turns_to_store(range.start, self.history.turns(range.clone()).await?);
        let erased = self.erased_messages().await?;
        Ok(EvictedTurns {
            erased: erased.saturating_sub(range.start).min(turns.len()),
            turns,
            pinned: self.pinned.clone(),
            is_recorded: self.conversation().input.record.is_some(),
        })
    }
}

/// Turns that leave the list, to be stored in the memory.
struct EvictedTurns {
    turns: Vec<NewTurn>,
    /// How many of the first turns were deleted with their session. The agent's summary covers them, since it still
    /// needs them, but the memory does not keep them.
    erased: usize,
    pinned: Vec<String>,
    is_recorded: bool,
}

impl EvictedTurns {
    /// Stores the turns that the memory lacks, and returns each turn's position. It may have some already: parallel
    /// agents share a beginning, and another style evicts the same messages.
    async fn store(&self, edit: &mut Edit<'_>) -> Result<Vec<usize>> {
        let start = edit.item.turn_count;
        let repeats_from = edit.item.repeats_from();
        let positions = lineage::store_once(edit, &self.turns).await?;
        let repeats_from = match self.is_recorded {
            true => repeats_from.or(Some(start)),
            false => repeats_from.filter(|_| edit.item.turn_count == start),
        };
        let has_erased_turns = self.erased > 0 || MemoryState::has_erased_turns(&edit.item)?;
        edit.set_state(&MemoryState { pinned: self.pinned.clone(), repeats_from, has_erased_turns });
        Ok(positions)
    }
}
