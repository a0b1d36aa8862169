//! Sequence matching: finding the pieces of incoming turns among those of stored ones, in order.

use std::{collections::HashMap, ops::Range};

use super::{
    key::{Piece, PieceKind, TurnKey},
    plan::TurnDecision,
};

/// How many of the nearest positions of a recurring piece are tried, and how many of the farthest.
const MAX_CANDIDATES: usize = 16;

/// A piece, and the turn that has it.
#[derive(Clone, Copy)]
struct Entry<'a> {
    turn: usize,
    key: &'a TurnKey,
    piece: Piece,
}

impl Entry<'_> {
    /// The piece's two hashes. Two pieces are the same if they share either. The second holds where only the
    /// ids or the masking differ.
    fn hashes(&self) -> [i64; 2] {
        [self.piece.hash, self.key.fingerprint.wrapping_add(self.piece.part as i64)]
    }
}

/// Some turns of one side, each with its index.
pub(super) type IndexedTurns<'a> = Vec<(usize, &'a TurnKey)>;

fn entries<'a>(turns: &IndexedTurns<'a>) -> Vec<Entry<'a>> {
    let of_turn = |&(turn, key): &(usize, &'a TurnKey)| {
        key.pieces().iter().map(move |&piece| Entry { turn, key, piece })
    };
    turns.iter().flat_map(of_turn).collect()
}

/// Which stored position to take when several are equally good.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Prefer {
    Earliest,
    Latest,
}

/// Where the pieces of one incoming turn are stored.
pub(super) struct TurnMatch {
    pub turn: usize,
    /// The stored turn that has the last of them.
    pub last: usize,
    /// [`TurnDecision::Stored`], or [`TurnDecision::NewParts`] if some are missing.
    pub decision: TurnDecision,
}

/// The incoming turns of which any piece is stored. Turns with two different times never match, nor
/// do those that `may_match` refuses.
pub(super) fn find(
    stored: &IndexedTurns<'_>,
    incoming: &IndexedTurns<'_>,
    prefer: Prefer,
    may_match: fn(&TurnKey, &TurnKey) -> bool,
) -> Vec<TurnMatch> {
    let mut matcher = Matcher::new(entries(stored), entries(incoming), may_match);
    matcher.match_runs(prefer);
    matcher.fill_gaps();
    let pairs: Vec<_> = matcher.incoming.iter().zip(&matcher.positions).collect();
    let found = |pairs: &[(&Entry, &Option<usize>)]| {
        let last = matcher.stored[pairs.iter().filter_map(|(_, position)| **position).max()?].turn;
        let missing =
            pairs.iter().filter(|(_, position)| position.is_none()).map(|(entry, _)| entry.piece.part);
        let missing: Vec<_> = missing.collect();
        let decision =
            if missing.is_empty() { TurnDecision::Stored(last) } else { TurnDecision::NewParts(missing) };
        let (first, _) = pairs[0];
        Some(TurnMatch { turn: first.turn, last, decision })
    };
    pairs.chunk_by(|(a, _), (b, _)| a.turn == b.turn).filter_map(found).collect()
}

/// Consecutive entries that are equal on both sides.
#[derive(Clone, Copy, Default)]
struct Run {
    incoming_start: usize,
    stored_start: usize,
    length: usize,
}

/// Pairs incoming entries with stored ones.
struct Matcher<'a> {
    stored: Vec<Entry<'a>>,
    incoming: Vec<Entry<'a>>,
    may_match: fn(&TurnKey, &TurnKey) -> bool,
    /// The stored entries with each hash, in order.
    by_hash: HashMap<i64, Vec<usize>>,
    /// At `n`: how many of the stored entries before `n` are requests.
    requests_before: Vec<usize>,
    is_taken: Vec<bool>,
    /// For each incoming entry, the stored one that it matches.
    positions: Vec<Option<usize>>,
}

impl<'a> Matcher<'a> {
    fn new(
        stored: Vec<Entry<'a>>,
        incoming: Vec<Entry<'a>>,
        may_match: fn(&TurnKey, &TurnKey) -> bool,
    ) -> Self {
        let mut by_hash = HashMap::<_, Vec<_>>::new();
        let mut requests_before = vec![0];
        for (position, entry) in stored.iter().enumerate() {
            entry.hashes().into_iter().for_each(|hash| by_hash.entry(hash).or_default().push(position));
            requests_before
                .push(requests_before[position] + usize::from(entry.piece.kind == PieceKind::Request));
        }
        let is_taken = vec![false; stored.len()];
        let positions = vec![None; incoming.len()];
        Self { stored, incoming, may_match, by_hash, requests_before, is_taken, positions }
    }

    fn is_match(&self, position: usize, at: usize) -> bool {
        let (Some(stored), Some(new)) = (self.stored.get(position), self.incoming.get(at)) else {
            return false;
        };
        !self.is_taken[position]
            && stored.hashes().iter().zip(new.hashes()).any(|(a, b)| *a == b)
            && stored.key.time.zip(new.key.time).is_none_or(|(a, b)| a == b)
            && (self.may_match)(stored.key, new.key)
    }

    /// Some of the free stored entries in `start..end` that the incoming one `at` may match.
    fn candidates(&self, at: usize, start: usize, end: usize) -> impl Iterator<Item = usize> {
        let lists = self.incoming[at].hashes().into_iter().filter_map(|hash| self.by_hash.get(&hash));
        let some = move |positions: &'_ Vec<usize>| {
            let within = &positions[positions.partition_point(|position| *position < start)..];
            let within = &within[..within.partition_point(|position| *position < end)];
            let (near, far) = within.split_at(within.len().min(MAX_CANDIDATES));
            [near, &far[far.len().saturating_sub(MAX_CANDIDATES)..]].concat()
        };
        lists.flat_map(some).filter(move |position| self.is_match(*position, at))
    }

    fn take(&mut self, position: usize, at: usize) {
        self.is_taken[position] = true;
        self.positions[at] = Some(position);
    }

    /// The longest run of equal pieces that begins with the incoming one `at`, among the stored ones
    /// in `within` that are more than chance.
    fn best_run(&self, at: usize, within: Range<usize>, prefer: Prefer) -> Option<Run> {
        let run_from = |stored_start: usize| {
            let pairs = (stored_start..within.end).zip(at..);
            let length = pairs.take_while(|(position, at)| self.is_match(*position, *at)).count();
            Run { incoming_start: at, stored_start, length }
        };
        let runs = self.candidates(at, within.start, within.end).map(run_from);
        let is_latest = prefer == Prefer::Latest && within.start == 0;
        runs.filter(|run| self.is_significant(at, within.start, run.stored_start, run.length)).max_by_key(
            |run| (run.length, if is_latest { run.stored_start } else { usize::MAX - run.stored_start }),
        )
    }

    /// The longest run of all, if any has more than one entry.
    fn longest_run(&self, prefer: Prefer) -> Option<Run> {
        let mut at = 0;
        let mut longest = 1;
        let mut anchor = None;
        while at < self.incoming.len() {
            let run = self.best_run(at, 0..self.stored.len(), prefer);
            let length = run.map_or(1, |run| run.length);
            if length > longest {
                longest = length;
                anchor = run;
            }
            at += length;
        }
        anchor
    }

    /// Goes forward through both sides, taking the longest run each time. What comes before the longest
    /// of all is looked for only before it, so that a chance match cannot pass it over.
    fn match_runs(&mut self, prefer: Prefer) {
        let Run { incoming_start: anchor_at, stored_start: anchor_position, .. } =
            self.longest_run(prefer).unwrap_or_default();
        // `skipped_from` is where the stored entries begin that the last jump has passed over.
        let mut at = 0;
        let mut cursor = 0;
        let mut skipped_from = None;
        while at < self.incoming.len() {
            // A log has each result right after its call, where a request has all calls first.
            let is_tool = matches!(self.incoming[at].piece.kind, PieceKind::Tool { .. });
            let passed = skipped_from
                .filter(|_| is_tool && at != anchor_at)
                .and_then(|from| self.candidates(at, from, cursor).min());
            if let Some(position) = passed {
                self.take(position, at);
                at += 1;
                continue;
            }
            let best = self.best_run(
                at,
                cursor..if at < anchor_at { anchor_position } else { self.stored.len() },
                prefer,
            );
            let Some(Run { stored_start: position, length, .. }) = best else {
                at += 1;
                continue;
            };
            let length = if at < anchor_at { length.min(anchor_at - at) } else { length };
            (0..length).for_each(|n| self.take(position + n, at + n));
            let stays_in_exchange =
                cursor > 0 && self.requests_before[cursor] == self.requests_before[position + length];
            skipped_from = stays_in_exchange.then(|| skipped_from.unwrap_or(cursor));
            at += length;
            cursor = position + length;
        }
    }

    /// Whether a run is more than chance: "yes" and "Done." recur.
    fn is_significant(&self, at: usize, cursor: usize, position: usize, length: usize) -> bool {
        let (stored, new) = (self.stored[position], self.incoming[at]);
        length > 1
            || position + 1 == self.stored.len()
            || self.requests_before[cursor] == self.requests_before[position]
            || stored.key.time.is_some() && new.key.time.is_some()
            || new.piece.kind == PieceKind::Tool { has_unique_id: true }
                && new.piece.hash == stored.piece.hash
    }

    /// Matches the entries between runs. Before a piece that was found, a single equal one in the same gap is
    /// enough.
    fn fill_gaps(&mut self) {
        let earlier = self.positions.iter().scan(0, |start, position| {
            *start = position.map_or(*start, |position| position + 1);
            Some(*start)
        });
        let starts: Vec<_> = earlier.collect();
        let mut end = 0;
        for at in (0..self.incoming.len()).rev() {
            if self.positions[at].is_none()
                && let Some(position) = self.candidates(at, starts[at], end).max()
            {
                self.take(position, at);
            }
            end = self.positions[at].unwrap_or(end);
        }
    }
}

/// Skips a harness's own text: each new turn without pieces, if the next turn that has pieces is stored by
/// another source. That source has the harness's text in its own way or not at all, and here it would be out of
/// order.
pub(super) fn skip_harness_text(stored: &[TurnKey], incoming: &[TurnKey], decisions: &mut [TurnDecision]) {
    let mut is_covered = false;
    for (key, decision) in incoming.iter().zip(decisions).rev() {
        if !key.pieces().is_empty() {
            is_covered =
                decision.position().is_some_and(|position| stored[position].is_from_other_source(key));
        } else if is_covered && *decision == TurnDecision::New {
            *decision = TurnDecision::Skipped;
        }
    }
}
