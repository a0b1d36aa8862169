//! Alignment, or deduplication: deciding which of the turns that a writer brings are new.
//!
//! Every way of storing asks [`align`], and the store applies its [`AppendPlan`] in the same transaction.
//! It is a pure function of [`TurnKey`]s, which hold no text. Where it cannot tell whether a turn is
//! stored, the turn is new: a repeat costs less than a loss.

mod history;
mod key;
mod log;
mod matching;
mod plan;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub use history::count_erased;
pub use key::{TurnKey, content_hashes};
pub use log::LogCursor;
pub use plan::{AppendPlan, Conflict, TakeBack, TurnDecision};
pub use stored::{StoredTurns, same_turns};

/// What a writer knows of where its turns belong.
#[derive(Clone, Copy, Debug)]
pub enum Policy {
    /// The turns go exactly from `start` on, or at the end. Turns that are there already must be the same.
    Append { start: Option<usize> },
    /// The turns replace those from `start` on. If `has_more` is set, further turns will follow, so stored ones
    /// go only from the first that differs.
    Replace { start: usize, has_more: bool },
    /// The turns may be stored anywhere. Each fingerprint stands for the turn and all before it, so it is
    /// stored once.
    Lineage,
    /// Consecutive turns of an agent's log, which may have been trimmed or rewritten.
    Log(LogCursor),
    /// A message list as a client sends it to a model, of which the last `answer_turns` are the
    /// model's answer. `follows` is where the list's earlier messages end, if they are known and left out.
    History { follows: Option<usize>, answer_turns: usize },
}

pub fn align(stored: StoredTurns<'_>, incoming: &[TurnKey], policy: Policy) -> Result<AppendPlan, Conflict> {
    let StoredTurns { turn_count, first, keys, erased } = stored;
    let from = |start: usize| keys.get(start - first..).unwrap_or_default();
    let plan = match policy {
        Policy::Append { start: None } => {
            AppendPlan::new(turn_count, vec![TurnDecision::New; incoming.len()])
        }
        Policy::Append { start: Some(start) } | Policy::Replace { start, .. } if start > turn_count => {
            return Err(Conflict::Gap { start, turn_count });
        }
        Policy::Append { start: Some(start) } => match same_turns(from(start), incoming) {
            same if same < incoming.len() && start + same < turn_count => {
                return Err(Conflict::Differs { position: start + same });
            }
            same => AppendPlan::new(turn_count, TurnDecision::in_place(start, same, incoming.len())),
        },
        Policy::Replace { start, has_more } => {
            let same = same_turns(from(start), incoming);
            let keep = if has_more && same == incoming.len() { turn_count } else { start + same };
            AppendPlan::new(keep, TurnDecision::in_place(start, same, incoming.len()))
        }
        Policy::Lineage => by_lineage(stored, incoming),
        Policy::Log(cursor) => {
            let erased_count = log::count_erased(erased, incoming);
            log::align(stored, &incoming[erased_count..], cursor).after_erased(erased_count)
        }
        Policy::History { follows, answer_turns } => {
            let (list, answer) = incoming.split_at(incoming.len() - answer_turns);
            let erased_count = history::count_erased(erased, list);
            history::align(stored, &list[erased_count..], answer, follows.is_some())
                .after_erased(erased_count)
        }
    };
    Ok(AppendPlan { has_erased_turns: !erased.is_empty(), ..plan })
}

fn by_lineage(stored: StoredTurns<'_>, incoming: &[TurnKey]) -> AppendPlan {
    let positions: HashMap<_, _> =
        stored.keys.iter().map(|key| key.fingerprint).zip(stored.first..).collect();
    let decision = |key: &TurnKey| {
        positions.get(&key.fingerprint).copied().map_or(TurnDecision::New, TurnDecision::Stored)
    };
    AppendPlan::new(stored.turn_count, incoming.iter().map(decision).collect())
}
