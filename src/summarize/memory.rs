//! A memory's state and tree: the newest summary at the root, and a child for each fold.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{
    engine::{Grounding, pinned},
    error::Result,
    model::{Label, Node, NodeNumber, PartKind, Period, Provenance, Role, Span},
    store::{Edit, Item, NewTurn},
    text::{clip, head, single_line},
};

/// A fold's summary, with what wrote it and the result of its grounding check.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Folded<T> {
    pub summary: T,
    pub provenance: Provenance,
    pub grounding: Grounding,
}

/// The state of a session's rolling memory.
#[derive(Serialize, Deserialize)]
pub(super) struct MemoryState {
    pub pinned: Vec<String>,
    /// See [`Item::repeats_from`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeats_from: Option<usize>,
    /// Whether its summaries cover deleted turns. They are then kept out of its tree, and so out of searches.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_erased_turns: bool,
}

impl MemoryState {
    /// The state that a request works with. Its pins are those that were `sent`, or else those stored for the
    /// session, or else those that the `previous` summary brings from another session.
    pub fn for_request(sent: Option<Vec<String>>, item: Option<&Item>, previous: &str) -> Result<Self> {
        let stored = item.map(Item::state::<Self>).transpose()?.flatten().map(|state| state.pinned);
        let from_summary = || {
            let (pins, _) = pinned::split(previous);
            pins.map(|text| vec![text.to_owned()])
        };
        Ok(Self {
            pinned: sent.or(stored).or_else(from_summary).unwrap_or_default(),
            repeats_from: None,
            has_erased_turns: item.map_or(Ok(false), Self::has_erased_turns)?,
        })
    }

    pub fn has_erased_turns(memory: &Item) -> Result<bool> {
        Ok(memory.state::<Self>()?.is_some_and(|state| state.has_erased_turns))
    }

    /// What the memory's tree shows for `summary`: a notice, if it may quote a deleted turn.
    pub fn shown_summary<'s>(memory: &Item, summary: &'s str) -> Result<&'s str> {
        const HIDDEN: &str = "This summary is not shown, because it covers deleted turns.";
        Ok(if Self::has_erased_turns(memory)? { HIDDEN } else { summary })
    }
}

/// Saves `summary` as the root, and as a child for `turns`, which lie in `span`.
pub(super) async fn save_fold(
    edit: &mut Edit<'_>,
    (span, turns): (Range<usize>, &[NewTurn]),
    summary: &str,
    provenance: &Provenance,
) -> Result<()> {
    let node = |number, title, span, period| Node {
        number,
        parent: (number != NodeNumber::ROOT).then_some(NodeNumber::ROOT),
        level: usize::from(number != NodeNumber::ROOT),
        label: Label { title, summary: summary.to_owned(), keywords: Vec::new() },
        span,
        period,
        provenance: provenance.clone(),
    };
    let item = &mut edit.item;
    if item.title.is_none() {
        item.title = title_from_turns(turns);
    }
    let whole = Span::of(0..item.turn_count);
    let mut nodes =
        vec![node(NodeNumber::ROOT, item.id.to_string(), whole, item.dated.then_some(item.period))];
    if let Some(span) = Span::of(span) {
        let title = format!("Turns {}-{}", span.start, span.end);
        let title = title_from_turns(turns).iter().fold(title, |title, words| format!("{title}: {words}"));
        let period = Period::of(turns.iter().map(|new| &new.turn));
        nodes.push(node(item.next_node.take(), title, Some(span), period));
    }
    let turn_count = item.turn_count;
    edit.save_nodes(&nodes, turn_count).await
}

/// A title from the first words of the user, or else of the assistant.
fn title_from_turns(turns: &[NewTurn]) -> Option<String> {
    let spoken = |role| {
        let turns = turns.iter().map(|new| &new.turn).filter(move |turn| turn.role == role);
        turns.flat_map(|turn| {
            turn.parts.iter().filter(|part| *part.kind() == PartKind::Text).map(|part| part.of(&turn.text))
        })
    };
    let words = spoken(Role::User).chain(spoken(Role::Assistant)).find(|words| !words.trim().is_empty())?;
    Some(title_from(words))
}

pub(super) fn title_from(words: &str) -> String {
    clip(&single_line(head(words.trim_start(), 400)), 70).into_owned()
}
