//! Aligning an agent's log with its session. Turns are only added: the log may have been trimmed or rewritten,
//! and the session may have other writers.

use std::collections::{HashMap, HashSet, VecDeque};

use super::{
    key::TurnKey,
    matching::{self, Prefer},
    plan::{AppendPlan, TurnDecision},
    stored::{StoredTurns, same_turns},
};
use crate::model::Role;

/// A log that is cut in the middle of a step begins with at most this many turns of that step.
const MAX_CUT_TURNS: usize = 32;
/// How far behind the session's end a log keeps looking for turns that only the proxy has stored.
const MAX_LAG_TURNS: usize = 256;

/// The position of one batch of a log's turns in its session.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogCursor {
    /// Where its first turn is looked for.
    pub start: usize,
    /// The log's earlier turns account for all stored ones before `start`, so these are not among them.
    pub is_exact: bool,
    /// Leave out the turns that were deleted or have expired.
    pub skips_erased: bool,
}

impl LogCursor {
    /// Whether the session has exactly these turns from `start` on, as far as both go. `same` says how many it has.
    pub fn is_in_step(self, same: usize, incoming: usize, turn_count: usize) -> bool {
        same == incoming || self.is_exact && self.start + same == turn_count
    }
}

pub(super) fn align(stored: StoredTurns<'_>, incoming: &[TurnKey], cursor: LogCursor) -> AppendPlan {
    let keys = stored.keys;
    let start = cursor.start - stored.first;
    let same = same_turns(&keys[start..], incoming);
    if cursor.is_in_step(same, incoming.len(), stored.turn_count) {
        let decisions = TurnDecision::in_place(cursor.start, same, incoming.len());
        return AppendPlan {
            resume_at: Some(cursor.start + incoming.len()),
            ..AppendPlan::new(stored.turn_count, decisions)
        };
    }
    let mut overlap = Overlap::by_fingerprint(keys, incoming, start, cursor.start == 0);
    overlap.match_revised();
    overlap.match_pieces();
    overlap.match_previews();
    overlap.match_cut_start();
    overlap.match_partial_reply();
    matching::skip_harness_text(keys, incoming, &mut overlap.plan.decisions);
    overlap.skip_past_notices();
    overlap.plan.resume_at = overlap.resume_at();
    overlap.plan.shifted(stored.first)
}

/// How many of the log's first turns are among the `erased`, or come before one that is.
pub(super) fn count_erased(erased: &[TurnKey], incoming: &[TurnKey]) -> usize {
    if erased.is_empty() {
        return 0;
    }
    let stored = StoredTurns { turn_count: erased.len(), keys: erased, ..StoredTurns::default() };
    let plan = align(stored, incoming, LogCursor::default());
    plan.decisions.iter().rposition(|decision| !decision.is_new()).map_or(0, |last| last + 1)
}

/// The search for a log's turns among the stored ones, and the plan so far. Positions count within `stored`,
/// which reaches to the session's end.
struct Overlap<'a> {
    stored: &'a [TurnKey],
    incoming: &'a [TurnKey],
    start: usize,
    plan: AppendPlan,
}

impl<'a> Overlap<'a> {
    /// Matches turns by fingerprint. A dated turn matches at any position. Undated ones such as "yes" recur, so
    /// they count as stored only in order, and up to the first that is not.
    fn by_fingerprint(stored: &'a [TurnKey], incoming: &'a [TurnKey], start: usize, is_first: bool) -> Self {
        let mut unclaimed: HashMap<_, _> =
            incoming.iter().map(|key| (key.fingerprint, VecDeque::new())).collect();
        for (position, key) in stored.iter().enumerate() {
            unclaimed.entry(key.fingerprint).and_modify(|positions| positions.push_back(position));
        }
        // A system prompt changes, and results without their calls lose their tool's name. Neither makes the rest new.
        let leading_turns = incoming
            .iter()
            .take_while(|key| is_first && matches!(key.role, Role::System | Role::Tool))
            .count();
        let mut next = Some(start);
        let position = |(at, key): (usize, &TurnKey)| {
            let is_ordered = key.time.is_none() && at >= leading_turns;
            let from = if is_ordered { next? } else { 0 };
            let positions = unclaimed.get_mut(&key.fingerprint)?;
            let position = std::iter::from_fn(|| positions.pop_front()).find(|position| *position >= from);
            if is_ordered {
                next = position.map(|position| position + 1);
            }
            position
        };
        let mut positions: Vec<_> = incoming.iter().enumerate().map(position).collect();
        // A turn or two from the middle of the session, and then new ones, were only said again.
        let known = positions[leading_turns..].iter().take_while(|position| position.is_some()).count();
        let matched = &mut positions[leading_turns..leading_turns + known];
        let is_mid_session = matched
            .iter()
            .flatten()
            .all(|position| *position >= leading_turns + known && position + 1 < stored.len());
        let is_undated = incoming[leading_turns..leading_turns + known].iter().all(|key| key.time.is_none());
        if is_first && next.is_none() && known <= 2 && is_mid_session && is_undated {
            matched.fill(None);
        }
        let decisions = positions
            .into_iter()
            .map(|position| position.map_or(TurnDecision::New, TurnDecision::Stored))
            .collect();
        Self { stored, incoming, start, plan: AppendPlan::new(stored.len(), decisions) }
    }

    /// Matches turns that are at their expected position, but that a later log reader, or the agent, has
    /// lengthened or shortened.
    fn match_revised(&mut self) {
        let mut claimed: HashSet<_> = self.plan.decisions.iter().filter_map(TurnDecision::position).collect();
        let is_blank = |key: &TurnKey| {
            key.role == Role::Assistant && key.content.as_ref().is_some_and(|it| it.lines.is_empty())
        };
        let hashes = |key: &'a TurnKey| key.pieces().iter().map(|piece| piece.hash);
        let free = self.stored.iter().enumerate().filter(|(position, _)| !claimed.contains(position));
        let free_pieces: HashSet<_> = free.flat_map(|(_, key)| hashes(key)).collect();
        let mut expected = Some(self.start);
        for (at, new) in self.incoming.iter().enumerate() {
            if let Some(from) = expected.filter(|_| self.plan.decisions[at] == TurnDecision::New)
                && let Some(position) =
                    (from..self.stored.len()).find(|position| !is_blank(&self.stored[*position]))
                && !claimed.contains(&position)
            {
                let stored = &self.stored[position];
                // A log's last reply is completed with what follows it.
                let is_last_reply = position + 1 == self.stored.len() && new.role == Role::Assistant;
                let was_stored_as_system =
                    at == 0 && (stored.role, new.role) == (Role::System, Role::User) && new.time.is_some();
                // Another source may have stored the rest as a turn of its own.
                let is_elsewhere =
                    |hash| free_pieces.contains(&hash) && hashes(stored).all(|own| own != hash);
                let is_fuller = was_stored_as_system && has_lines(new, stored)
                    || contains_turn(new, stored)
                        && !contains_turn(stored, new)
                        && !hashes(new).any(is_elsewhere);
                let is_same = stored.fingerprint == new.fingerprint
                    || contains_turn(stored, new) && contains_turn(new, stored);
                if stored.time == new.time && (is_same || is_fuller && !is_last_reply) {
                    claimed.insert(position);
                    self.plan.decisions[at] = TurnDecision::Stored(position);
                    self.plan.completed.extend(is_fuller.then_some(at));
                }
            }
            if self.plan.decisions[at] != TurnDecision::New || !is_stop_notice(new) {
                expected = self.plan.decisions[at].position().map(|position| position + 1);
            }
        }
    }

    /// Skips new stop notices from the middle of what is stored. Appended, they would say that the session
    /// ended so.
    fn skip_past_notices(&mut self) {
        let known =
            self.plan.decisions.iter().rposition(|decision| decision.position().is_some()).unwrap_or(0);
        for (decision, new) in self.plan.decisions[..known].iter_mut().zip(self.incoming) {
            if *decision == TurnDecision::New && is_stop_notice(new) {
                *decision = TurnDecision::Skipped;
            }
        }
    }

    /// Finds turns that another source has stored, and log lines that parse differently than when they were
    /// stored.
    fn match_pieces(&mut self) {
        let claimed: HashSet<_> = self.plan.decisions.iter().filter_map(TurnDecision::position).collect();
        let is_free = |(position, key): &(usize, &TurnKey)| {
            !claimed.contains(position) && (*position >= self.start || key.time.is_some())
        };
        let stored = self.stored.iter().enumerate().filter(is_free).collect();
        let incoming =
            self.incoming.iter().enumerate().filter(|(at, _)| self.plan.decisions[*at].is_new()).collect();
        let has_a_time = |stored: &TurnKey, new: &TurnKey| stored.time.or(new.time).is_some();
        for found in matching::find(&stored, &incoming, Prefer::Earliest, has_a_time) {
            self.plan.meets_other_source |=
                self.stored[found.last].is_from_other_source(&self.incoming[found.turn]);
            self.plan.decisions[found.turn] = found.decision;
        }
    }

    /// Matches a large output with its preview by position, because the file behind a preview comes and goes.
    fn match_previews(&mut self) {
        let is_preview = |key: &TurnKey| key.content.as_ref().is_some_and(|content| content.is_preview);
        let mut expected = Some(self.start);
        for (decision, new) in self.plan.decisions.iter_mut().zip(self.incoming) {
            if let Some(position) = expected.filter(|_| *decision == TurnDecision::New)
                && let Some(stored) = self.stored.get(position)
                && stored.role == new.role
                && (stored.time == new.time || stored.is_from_other_source(new))
                && (is_preview(stored) || is_preview(new))
            {
                *decision = TurnDecision::Stored(position);
            }
            expected = decision.position().map(|position| position + 1);
        }
    }

    /// Matches the first turns of a log whose beginning was cut off, which are parts of stored turns.
    fn match_cut_start(&mut self) {
        let mut opening = self.plan.decisions.iter().take(MAX_CUT_TURNS).enumerate();
        let first = opening.find_map(|(at, decision)| Some((at, decision.position()?)));
        let first = first
            .or((self.incoming.len() <= MAX_CUT_TURNS).then_some((self.incoming.len(), self.stored.len())));
        let Some((cut_turns, position)) = first.filter(|(at, position)| at <= position) else { return };
        for (at, position) in (position - cut_turns..position).enumerate() {
            let (whole, cut) = (&self.stored[position], &self.incoming[at]);
            // All the same words at another time were said again.
            if !contains_turn(whole, cut) || whole.time != cut.time && contains_turn(cut, whole) {
                break;
            }
            self.plan.decisions[at] = TurnDecision::Stored(position);
        }
    }

    /// Matches half a reply with the whole of it. A reply takes several lines, so the log or the session may
    /// end with half of one.
    fn match_partial_reply(&mut self) {
        let mut decisions = self.plan.decisions.iter().enumerate().rev();
        let last = decisions.find_map(|(at, decision)| Some((at + 1, decision.position()? + 1)));
        let (at, position) = last.unwrap_or((0, self.start));
        let (Some(new), Some(stored)) = (self.incoming.get(at), self.stored.get(position)) else { return };
        if new.role != Role::Assistant || new.time != stored.time {
            return;
        }
        if position + 1 == self.stored.len() && contains_turn(new, stored) {
            self.plan.keep = position;
            self.plan.completes_last = true;
            self.plan.decisions[at] = TurnDecision::New;
        } else if at + 1 == self.incoming.len() && contains_turn(stored, new) {
            self.plan.decisions[at] = TurnDecision::Stored(position);
        }
    }

    /// Where the log's next turn is looked for: after the last turn that was found, unless new ones follow it
    /// and no other source is ahead.
    fn resume_at(&self) -> Option<usize> {
        let after_found =
            self.plan.decisions.iter().filter_map(TurnDecision::position).map(|position| position + 1).max();
        let after_found = after_found.unwrap_or(0).max(self.start);
        let last = self.incoming.last()?;
        let is_other_ahead = self.stored[after_found..].iter().any(|key| key.is_from_other_source(last));
        match self.plan.decisions.last()? {
            TurnDecision::Stored(position) if last.time.is_none() => Some(position + 1),
            TurnDecision::Stored(_) => Some(after_found),
            _ if is_other_ahead && self.plan.meets_other_source => Some(after_found),
            _ if is_other_ahead => Some(after_found.max(self.stored.len().saturating_sub(MAX_LAG_TURNS))),
            _ => None,
        }
    }
}

/// Whether `whole` is by the same agent or tool, and has every line of `part`, in order.
fn contains_turn(whole: &TurnKey, part: &TurnKey) -> bool {
    whole.role == part.role && matches!(part.role, Role::Assistant | Role::Tool) && has_lines(whole, part)
}

/// Whether `whole` has every line of `part`, in order. An empty turn is part only of a result to the same call.
fn has_lines(whole: &TurnKey, part: &TurnKey) -> bool {
    let (Some(whole), Some(part_content)) = (&whole.content, &part.content) else { return false };
    let is_same_result = || whole.pieces.iter().zip(&part_content.pieces).any(|(a, b)| a.hash == b.hash);
    let mut lines = whole.lines.iter();
    (!part_content.lines.is_empty() || is_same_result())
        && part_content.lines.iter().all(|line| lines.any(|own| own == line))
}

fn is_stop_notice(key: &TurnKey) -> bool {
    key.content.as_ref().is_some_and(|content| content.is_stop_notice)
}
