//! Compaction windows: what is sent on of a list, and how a stored window is found again.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    Conversation,
    clearing::{Cleared, max_saving},
    conversation::Exchange,
    history::{History, on_cpu_lane},
    summary_message::{self, SummaryMessage},
};
use crate::{
    engine::pinned, error::Result, model::Digest, store::Store, summarize::memory::Folded, text::Tokens,
};

/// The checkpoint of the lines of cleared results, keyed by [`CompactionWindow::clearing_key`].
pub(super) const CLEARED: &str = "cleared";

/// A summary message, as it is stored at a cut. Its quotes are left out: they are not redacted, and every request
/// brings them along.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct StoredCompaction {
    pub style: String,
    pub pinned: Vec<String>,
    pub quotes: bool,
    #[serde(default)]
    pub quotes_answered: bool,
    pub whereabouts: Option<String>,
    #[serde(flatten)]
    pub folded: Folded<String>,
}

impl StoredCompaction {
    /// The summary message's text, with its quotes taken from the exchange before the cut.
    pub fn text(&self, Exchange { request, answered }: &Exchange) -> String {
        let message = SummaryMessage {
            summary: &self.folded.summary,
            whereabouts: self.whereabouts.as_deref(),
            carried: None,
            answered: answered.as_deref().filter(|_| self.quotes_answered),
            request: request.as_deref().filter(|_| self.quotes),
        };
        message.write()
    }

    /// Makes a new summary safe to put into the message. If that would break the budget, only the pins stay.
    pub fn fit(&mut self, conversation: &Conversation, exchange: &Exchange, cut: usize) {
        self.folded.summary = summary_message::escape_summary(std::mem::take(&mut self.folded.summary));
        if conversation.total(&self.text(exchange), cut) > conversation.budget {
            self.folded.summary = pinned::block(&self.pinned);
        }
    }

    /// The window that this summary gives at `cut`; `None` if that would not be a valid list of `conversation`.
    fn window(&self, conversation: &Conversation, cut: usize, pinned: &[String]) -> Option<CompactionWindow> {
        let exchange = conversation.exchange_before(cut);
        let loses_request = conversation.must_quote()(cut) && !self.quotes && exchange.request.is_some();
        let is_valid = self.pinned == pinned && !loses_request && cut >= conversation.first_valid_cut();
        is_valid.then(|| {
            CompactionWindow::summarized(conversation, cut, self.text(&exchange), self.folded.clone())
        })
    }
}

/// One way to send a list: its summary, its cut, and the results that are cleared in its tail.
#[derive(Clone)]
pub(super) struct CompactionWindow {
    /// The summary message's text as it is stored, and its summary. Without one, the list keeps all its messages.
    pub summary: Option<(String, Folded<String>)>,
    pub cut: usize,
    pub cleared: Cleared,
    /// The list's cost before any result is cleared.
    uncleared: Tokens,
}

impl CompactionWindow {
    pub fn whole(conversation: &Conversation) -> Self {
        Self { summary: None, cut: 0, cleared: Cleared::default(), uncleared: conversation.tokens_before }
    }

    pub fn summarized(conversation: &Conversation, cut: usize, text: String, folded: Folded<String>) -> Self {
        Self {
            uncleared: conversation.total(&text, cut),
            summary: Some((text, folded)),
            cut,
            cleared: Cleared::default(),
        }
    }

    pub fn total(&self) -> Tokens {
        self.uncleared - self.cleared.saved
    }

    /// The checkpoint key for clearing the tail up to the message `end`. Results that came back cleared need no
    /// lines.
    pub fn clearing_key(&self, history: &History, end: usize) -> Digest {
        let came_cleared = history.came_cleared.partition_point(|at| *at < end) as i64;
        let summary = self.summary.as_ref().map_or("", |(text, _)| text);
        history
            .alignment
            .lineage_at(end)
            .text(&history.alignment.lineage_at(self.cut).hex())
            .text(summary)
            .number(came_cleared)
    }

    /// The list to send. `summary` is the window's summary message, as [`Conversation::summary_text`] gives it.
    pub fn messages(&self, conversation: &Conversation, summary: Option<&str>) -> Result<Vec<Box<RawValue>>> {
        let mut list = conversation.compacted_list(summary.map(|text| (text, self.cut)))?;
        let tail = list.len() - (conversation.len() - self.cut);
        self.cleared.apply(conversation, self.cut, &mut list[tail..])?;
        Ok(list)
    }
}

/// The stored summaries of the beginnings of one list, and the windows that they give.
pub(super) struct StoredCompactions {
    /// Each summary with its cut, earliest cut first.
    pub summaries: Vec<(usize, StoredCompaction)>,
    /// The windows in the order in which they came about, so the first that fits is the one that the client has.
    pub windows: Vec<CompactionWindow>,
}

impl StoredCompactions {
    /// Reads the summaries in a style that `accepts` allows. Of those that cannot fit, only the last is of any use.
    pub async fn find(
        store: &Store,
        history: &Arc<History>,
        pinned: &[String],
        accepts: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let conversation = &history.conversation;
        let mut summaries = Vec::new();
        let mut clearable = Tokens::ZERO;
        for cut in (0..=conversation.len()).rev() {
            if conversation.input.clear_results && cut < conversation.len() {
                clearable += max_saving(conversation, cut..cut + 1);
            }
            if conversation.may_cut(cut) && history.alignment.has_summaries_at(cut) {
                let at_cut: Vec<StoredCompaction> = history.alignment.summaries_at(store, cut).await?;
                summaries.extend(
                    at_cut.into_iter().filter(|stored| accepts(&stored.style)).map(|stored| (cut, stored)),
                );
            }
            if !summaries.is_empty() && conversation.tail_cost(cut) - clearable > conversation.budget {
                break;
            }
        }
        summaries.reverse();
        let pinned = pinned.to_vec();
        let (windows, summaries) = on_cpu_lane(conversation, move |conversation| {
            let whole = (conversation.first_valid_cut() == 0).then(|| CompactionWindow::whole(conversation));
            let stored =
                summaries.iter().filter_map(|(cut, stored)| stored.window(conversation, *cut, &pinned));
            Ok((whole.into_iter().chain(stored).collect(), summaries))
        })
        .await?;
        let windows = if conversation.input.clear_results {
            with_clearings(store, history, windows).await?
        } else {
            windows
        };
        Ok(Self { summaries, windows })
    }

    pub fn first_within(&self, budget: Tokens) -> Option<&CompactionWindow> {
        self.windows.iter().find(|window| window.total() <= budget)
    }
}

/// Adds after each of `windows` its stored clearings that might fit, and its last one in any case.
async fn with_clearings(
    store: &Store,
    history: &History,
    windows: Vec<CompactionWindow>,
) -> Result<Vec<CompactionWindow>> {
    let (conversation, Some(memory)) = (&history.conversation, &history.memory) else { return Ok(windows) };
    let known: std::collections::HashSet<_> =
        store.checkpoint_digests(memory.key, CLEARED).await?.into_iter().collect();
    let mut all = Vec::new();
    for window in windows {
        let ends = (window.cut + 1..conversation.len())
            .filter(|end| !known.is_empty() && conversation.pairing.may_cut[*end]);
        let keys: Vec<_> = ends
            .map(|end| (end, window.clearing_key(history, end)))
            .filter(|(_, key)| known.contains(key))
            .collect();
        all.push(window.clone());
        for (end, key) in &keys {
            let might_fit =
                window.total() - max_saving(conversation, window.cut..*end) <= conversation.budget;
            if might_fit || keys.last() == Some(&(*end, *key)) {
                let cleared: Option<Cleared> = store.checkpoint(memory.key, CLEARED, *key).await?;
                let cleared = cleared.and_then(|cleared| cleared.matched_to(conversation, window.cut));
                all.extend(cleared.map(|cleared| CompactionWindow { cleared, ..window.clone() }));
            }
        }
    }
    Ok(all)
}
