//! The ledger: the identifiers that a summary must not lose, ranked by how likely they are to be used again.

mod section;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::{
    events::{
        Call, Event, EventKind, Reader,
        mentions::{self, Mention, SYMBOLS, Source},
        without_markers,
    },
    model::{Role, Turn},
    text::{
        Tokens, abridged,
        identifiers::{self, Kind},
    },
};

/// At this many entries, the weaker half is forgotten.
const MAX_ENTRIES: usize = 2048;
const MAX_MISSING: usize = 50;
/// Below this rank an entry is noise, such as one name in a long listing.
const MIN_RANK: f32 = 0.15;
/// The weight of the first entry of an earlier ledger: about that of one use in a call.
const CARRIED_WEIGHT: f32 = 5.0;

/// The identifiers and commands seen so far, keyed by their text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    entries: FxHashMap<String, LedgerEntry>,
    /// Counts the texts read.
    clock: u32,
}

/// What is known of one identifier or command.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct LedgerEntry {
    /// `None` for a command line.
    kind: Option<Kind>,
    label: String,
    label_trust: u8,
    weight: f32,
    is_typed: bool,
    last_seen: u32,
    /// Whether the user has corrected it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_struck_out: bool,
}

/// A ledger entry with its text and its present rank.
#[derive(Clone, Copy, Debug)]
struct RankedIdentifier<'a> {
    text: &'a str,
    kind: Option<Kind>,
    label: &'a str,
    rank: f32,
    is_typed: bool,
}

impl Ledger {
    /// Removes the ledger section from an earlier summary, if it has one, and reads it back.
    /// Identifiers in the rest are noted too, so they survive if that prose is dropped.
    pub fn take_from(summary: &mut String) -> Self {
        let mut ledger = Self::default();
        for item in section::take(summary) {
            let kind = identifiers::find(&item.text).next().map_or(Kind::File, |found| found.kind);
            let kind = (!item.is_command).then_some(if item.label == SYMBOLS { Kind::Code } else { kind });
            // Partly undoes what ranking will do for the kind, which the order already reflects.
            let weight = CARRIED_WEIGHT / (1.0 + item.position as f32 / 4.0) / reuse_rate(kind).sqrt();
            // Work returns to a file again and again, while a record is dealt with once.
            let weight = if kind == Some(Kind::Path) { 2.0 * weight } else { weight };
            let weight = if item.label == SYMBOLS { weight / 4.0 } else { weight };
            ledger.note(Mention {
                text: &item.text,
                kind,
                label: &item.label,
                label_trust: 2,
                weight,
                is_typed: item.is_whole,
            });
        }
        ledger.note_mentions(summary, Source::Assistant);
        ledger
    }

    pub fn read_turns(&mut self, turns: &[Turn]) {
        let mut reader = Reader::default();
        for (at, turn) in turns.iter().enumerate() {
            let events = reader.read(at, turn);
            self.read_turn(turn, &events, reader.calls_of(at, &events));
        }
    }

    /// Notes the identifiers and commands of one turn, whose `events` and `calls` are given.
    pub fn read_turn<'c>(&mut self, turn: &Turn, events: &[Event], calls: impl Iterator<Item = &'c Call>) {
        let is_said =
            events.iter().any(|event| matches!(event.kind, EventKind::Said(..) | EventKind::Pasted(_)));
        let speaker = match turn.role {
            Role::User if is_said => Source::User,
            Role::User => Source::Result,
            Role::System => Source::System,
            Role::Assistant | Role::Tool => Source::Assistant,
        };
        self.note_mentions(turn.prose(), speaker);
        turn.calls().for_each(|call| self.note_mentions(call.arguments, Source::Call));
        for text in calls.flat_map(mentions::commands) {
            self.note(Mention { text, kind: None, label: "", label_trust: 0, weight: 2.0, is_typed: true });
        }
        turn.results().for_each(|result| self.note_mentions(result, Source::Result));
    }

    /// Hides a value that the user has corrected, since a list of identifiers cannot say that one is wrong.
    pub fn strike_out(&mut self, text: &str) {
        self.entries.get_mut(text).into_iter().for_each(|entry| entry.is_struck_out = true);
    }

    /// Notes text that the user stated, or that an earlier summary kept.
    pub fn read_text(&mut self, text: &str) {
        self.note_mentions(text, Source::User);
    }

    /// The tokens, up to `max`, that the identifiers that matter would take, without those that `beside` has.
    pub fn room_needed(&self, beside: &str, max: Tokens) -> Tokens {
        let mut ranked = self.absent_from(beside);
        ranked.retain(|entry| entry.rank >= MIN_RANK);
        match section::write(&ranked, max) {
            section if section.is_empty() => Tokens::ZERO,
            section => max.min(Tokens::of(&section) + Tokens(2)),
        }
    }

    /// The section, on one line, without the identifiers that `beside` has. Empty if none is left or fits.
    pub fn render(&self, beside: &str, budget: Tokens) -> String {
        let mut absent = self.absent_from(beside);
        absent.retain(|entry| entry.rank >= MIN_RANK);
        section::write(&absent, budget)
    }

    /// The best identifiers that `summary` lacks.
    pub fn missing_from(&self, summary: &str) -> Vec<String> {
        let mut spelled_out = summary.to_owned();
        for item in section::take(&mut spelled_out) {
            spelled_out.extend(["\n", &item.text]);
        }
        let absent = self
            .absent_from(&spelled_out)
            .into_iter()
            .filter(|entry| entry.kind.is_some() && entry.label != SYMBOLS);
        absent.take(MAX_MISSING).map(|entry| entry.text.to_owned()).collect()
    }

    fn absent_from(&self, text: &str) -> Vec<RankedIdentifier<'_>> {
        let present = identifiers::find(text).flat_map(|found| path_suffixes(found.text));
        let present: FxHashSet<_> = present.chain(mentions::symbols_in(text)).collect();
        let mut ranked = self.ranked();
        ranked.retain(|entry| match entry.kind {
            Some(_) => !present.contains(entry.text),
            None => !text.contains(entry.text),
        });
        ranked
    }

    fn note_mentions(&mut self, text: &str, source: Source) {
        if !text.is_empty() {
            self.clock = self.clock.saturating_add(1);
            let text = abridged(text);
            let text = without_markers(&text);
            let found = mentions::read(&text, source).into_iter().chain(mentions::symbols(&text, source));
            found.for_each(|mention| self.note(mention));
        }
    }

    fn note(&mut self, mention: Mention<'_>) {
        let Mention { text, kind, label, label_trust, weight, is_typed } = mention;
        if let Some(entry) = self.entries.get_mut(text) {
            entry.weight += weight;
            entry.is_typed |= is_typed;
            entry.last_seen = self.clock;
            if label_trust > entry.label_trust {
                (entry.label, entry.label_trust) = (label.to_lowercase(), label_trust);
            }
            return;
        }
        if self.entries.len() >= MAX_ENTRIES {
            let mut entries: Vec<_> = self.entries.drain().collect();
            entries.select_nth_unstable_by(MAX_ENTRIES / 2, |(a_text, a), (b_text, b)| {
                b.rank(self.clock).total_cmp(&a.rank(self.clock)).then_with(|| a_text.cmp(b_text))
            });
            self.entries.extend(entries.into_iter().take(MAX_ENTRIES / 2));
        }
        let entry = LedgerEntry {
            kind,
            label: label.to_lowercase(),
            label_trust,
            weight,
            is_typed,
            last_seen: self.clock,
            is_struck_out: false,
        };
        self.entries.insert(text.to_owned(), entry);
    }

    /// The entries, best first. A path also stands for its shorter spellings, and gains their rank.
    fn ranked(&self) -> Vec<RankedIdentifier<'_>> {
        let mut all: Vec<_> = (self.entries.iter())
            .filter(|(_, entry)| !entry.is_struck_out)
            .map(|(text, entry)| RankedIdentifier {
                text,
                kind: entry.kind,
                label: &entry.label,
                rank: entry.rank(self.clock),
                is_typed: entry.is_typed,
            })
            .collect();
        let best_first = |a: &RankedIdentifier<'_>, b: &RankedIdentifier<'_>| {
            b.rank.total_cmp(&a.rank).then_with(|| a.text.cmp(b.text))
        };
        all.sort_unstable_by(best_first);
        let mut longer = FxHashMap::default();
        for (at, entry) in all.iter().enumerate().filter(|(_, entry)| entry.kind == Some(Kind::Path)) {
            for suffix in path_suffixes(entry.text).skip(1) {
                longer.entry(suffix).or_insert(at);
            }
        }
        let mut shortest_first: Vec<_> = (0..all.len()).collect();
        shortest_first.sort_by_key(|&at| all[at].text.len());

        for at in shortest_first {
            let is_file = matches!(all[at].kind, Some(Kind::Path | Kind::File));
            if let Some(&whole) = longer.get(all[at].text).filter(|_| is_file) {
                all[whole].rank = all[whole].rank.hypot(std::mem::take(&mut all[at].rank));
            }
        }
        all.retain(|entry| entry.rank > 0.0);

        all.sort_unstable_by(best_first);
        all
    }
}

impl LedgerEntry {
    fn rank(&self, clock: u32) -> f32 {
        let recency = (self.last_seen as f32 + 1.0) / (clock as f32 + 1.0);
        // Handles and commits go stale, while work returns to a file long after.
        let lasting = match self.kind {
            Some(Kind::Hash) => 0.1,
            Some(Kind::Path) => 0.85,
            _ => 0.7,
        };
        (self.weight * reuse_rate(self.kind)).sqrt() * (lasting + (1.0 - lasting) * recency * recency)
    }
}

/// How often a kind is typed again, compared with a record's id.
fn reuse_rate(kind: Option<Kind>) -> f32 {
    match kind {
        Some(Kind::Code | Kind::Path) => 1.0,
        Some(Kind::Url | Kind::Email | Kind::Number | Kind::Capitals | Kind::Version) => 0.6,
        Some(Kind::Date) | None => 0.4,
        Some(Kind::File | Kind::Hash) => 0.25,
        Some(Kind::Amount) => 0.15,
    }
}

/// A text, and what follows each `/` in it.
fn path_suffixes(text: &str) -> impl Iterator<Item = &str> {
    std::iter::once(text).chain(text.match_indices('/').map(|(at, _)| &text[at + 1..]))
}

#[cfg(test)]
mod tests;
