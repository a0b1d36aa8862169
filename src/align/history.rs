//! Aligning a message list that a client sends again and again: whole, trimmed, rewritten or edited.

use std::collections::HashSet;

use super::{
    key::TurnKey,
    matching::{self, IndexedTurns, Prefer},
    plan::{AppendPlan, TakeBack, TurnDecision},
    stored::StoredTurns,
};
use crate::model::Role;

fn indexed_from(keys: &[TurnKey], from: usize) -> IndexedTurns<'_> {
    keys.iter().enumerate().skip(from).collect()
}

fn match_any(_: &TurnKey, _: &TurnKey) -> bool {
    true
}

/// Plans the storing of a message list and its answer. If the list `is_anchored`, its earlier messages are
/// known, and the stored keys begin right after them.
pub(super) fn align(
    stored: StoredTurns<'_>,
    list: &[TurnKey],
    answer: &[TurnKey],
    is_anchored: bool,
) -> AppendPlan {
    let keys = stored.keys;
    let is_lone_question =
        !is_anchored && !answer.is_empty() && list.iter().all(|key| key.role != Role::Assistant);
    // A client that keeps no history may ask the same again. It repeats only the last exchange.
    let from = if is_lone_question { last_exchange_start(keys) } else { 0 };
    let prefer = if is_anchored || is_lone_question { Prefer::Earliest } else { Prefer::Latest };
    let mut found = matching::find(&indexed_from(keys, from), &indexed_from(list, 0), prefer, match_any);
    found.pop_if(|found| {
        found.turn + 1 == list.len() && is_edited(&list[found.turn], &keys[found.last], &found.decision)
    });

    let mut decisions = vec![TurnDecision::New; list.len()];
    let known = found.last().map_or(0, |found| found.turn + 1);
    let end = found.iter().map(|found| found.last + 1).max();
    found.into_iter().for_each(|found| decisions[found.turn] = found.decision);
    // The position of the first stored turn that the list does not have.
    let mut end = end.or(is_anchored.then_some(0));

    let mut seen: HashSet<_> = keys.iter().map(|key| key.fingerprint).collect();
    let leading_turns = list.iter().take_while(|key| !is_anchored && key.pieces().is_empty()).count();
    for (at, key) in list.iter().enumerate().take(known.max(leading_turns)) {
        if key.pieces().is_empty() && !seen.insert(key.fingerprint) {
            decisions[at] = TurnDecision::Skipped;
        }
    }
    for at in known.max(leading_turns)..list.len() {
        let is_next =
            |position: &usize| keys.get(*position).is_some_and(|key| key.fingerprint == list[at].fingerprint);
        let Some(position) = end.filter(is_next) else { break };
        decisions[at] = TurnDecision::Stored(position);
        end = Some(position + 1);
    }
    matching::skip_harness_text(keys, list, &mut decisions);

    let has_new_content = decisions[known.saturating_sub(1)..].iter().zip(&list[known.saturating_sub(1)..]);
    let has_new_content =
        has_new_content.into_iter().any(|(decision, key)| decision.is_new() && !key.pieces().is_empty());
    let answer_decisions = match end.filter(|_| !has_new_content) {
        Some(end) => align_answer(keys, end, answer),
        None => vec![TurnDecision::New; answer.len()],
    };
    let branches = has_new_content || answer_decisions.contains(&TurnDecision::New);
    decisions.extend(answer_decisions);
    let take_back = end.filter(|_| branches).and_then(|end| find_take_back(keys, end));
    AppendPlan { take_back, ..AppendPlan::new(keys.len(), decisions) }.shifted(stored.first)
}

/// How many of the list's first messages are among the last `erased` turns, or come before one that is.
pub fn count_erased(erased: &[TurnKey], list: &[TurnKey]) -> usize {
    let readable = list.iter().enumerate().filter(|(_, key)| key.role != Role::User).collect();
    let remembered = erased.iter().enumerate().filter(|(_, key)| key.role != Role::User).collect();
    let Some(last) = matching::find(&remembered, &readable, Prefer::Latest, match_any).pop() else {
        return 0;
    };
    let unanswered = erased[last.last + 1..].iter().zip(&list[last.turn + 1..]);
    let unanswered =
        unanswered.take_while(|(erased, new)| erased.role == Role::User && new.role == Role::User);
    // The newest request is new work, even if it says the same.
    let old = list.len() - usize::from(list.last().is_some_and(TurnKey::is_request));
    (last.turn + 1 + unanswered.count()).min(old)
}

/// Where the last exchange begins, if a client sent it. A log may be ahead of the request, and then any may be meant.
fn last_exchange_start(stored: &[TurnKey]) -> usize {
    let Some(last) = stored.iter().rposition(|key| key.is_request() && key.time.is_none()) else { return 0 };
    let answered = stored[..last].iter().rposition(|key| key.role == Role::Assistant);
    let start = answered.map_or(0, |answered| answered + 1);
    if stored[..start].iter().any(|key| key.time.is_some()) { last } else { start }
}

/// Whether the newest message shares some words with a stored one of the same client, and is still
/// another. One that only adds to it is not: harnesses append to a message that got no answer.
fn is_edited(new: &TurnKey, stored: &TurnKey, decision: &TurnDecision) -> bool {
    let has_all = stored.pieces().iter().all(|old| new.pieces().iter().any(|piece| piece.hash == old.hash));
    new.is_request()
        && !stored.is_from_other_source(new)
        && stored.fingerprint != new.fingerprint
        && (!has_all || decision.position().is_some() && stored.pieces().len() == new.pieces().len())
}

/// Aligns the answer to a list that is stored up to `end`. The answer is new unless it is the last answer that
/// this list got, as after a retry, or a log has been quicker.
fn align_answer(stored: &[TurnKey], end: usize, answer: &[TurnKey]) -> Vec<TurnDecision> {
    let exchange = stored.iter().enumerate().skip(end).take_while(|(_, key)| !key.is_request());
    let mut earlier: IndexedTurns = exchange.filter(|(_, key)| !key.pieces().is_empty()).collect();
    if earlier.first().is_some_and(|(_, key)| key.time.is_none()) {
        earlier.truncate(earlier.iter().take_while(|(_, key)| key.role == Role::Assistant).count());
        earlier.drain(
            ..earlier.len().saturating_sub(answer.iter().filter(|key| !key.pieces().is_empty()).count()),
        );
    }
    let found = matching::find(&earlier, &indexed_from(answer, 0), Prefer::Earliest, match_any);
    let is_logged = earlier.iter().any(|(_, key)| key.time.is_some());
    let mut decisions = vec![TurnDecision::New; answer.len()];
    found.into_iter().for_each(|found| decisions[found.turn] = found.decision);
    let is_repeat =
        answer.iter().zip(&decisions).all(|(key, decision)| key.pieces().is_empty() || !decision.is_new());
    if !is_repeat && !is_logged {
        decisions.fill(TurnDecision::New);
    }
    for (_, decision) in
        answer.iter().zip(&mut decisions).filter(|(key, _)| is_repeat && key.pieces().is_empty())
    {
        *decision = TurnDecision::Skipped;
    }
    decisions
}

/// The rollback implied by a list that continues from `end`, and so lacks the stored turns after it.
fn find_take_back(stored: &[TurnKey], end: usize) -> Option<TakeBack> {
    let missing = &stored[end..];
    // A log also has what never went to the model, such as a local command.
    let first = missing.iter().position(TurnKey::is_request)?;
    let is_answered = missing[first..].iter().any(|key| key.role == Role::Assistant);
    let mut take_back = TakeBack { user_turns: 0, cancelled: Vec::new() };
    for (key, position) in missing.iter().zip(end..) {
        match take_back.user_turns.checked_sub(key.content.as_ref()?.takes_back) {
            Some(remaining) => take_back.user_turns = remaining,
            None => take_back.cancelled.push(position),
        }
        take_back.user_turns += usize::from(key.role == Role::User);
    }
    (is_answered || missing[first].time.is_none()).then_some(take_back)
}
