//! Which notes get the room.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    layout,
    note::{ASKED, Note, Slot, USER, overlap, subject},
    work,
};
use crate::{
    engine::plain,
    events::cues::is_empty_word,
    text::{
        Tokens,
        identifiers::{self, shorten},
    },
};

/// A bullet and a line break, or quotes and a comma.
const FRAMING: Tokens = Tokens(2);
/// A note cut shorter than this says nothing.
const SHORTEST: Tokens = Tokens(8);
/// Room for an ordinary sentence, or a call and what came of it.
const SENTENCE: Tokens = Tokens(44);
/// After this many notes that were too long for the room left, the rest is not tried.
const MOST_MISSES: usize = 12;
/// With this much of its subject in the summary already, a fact is left out.
const REPEATS: f32 = 0.8;

/// The notes that matter most and together `cost` no more than `budget`.
pub fn within(
    notes: &[Note],
    budget: Tokens,
    focus: Option<&str>,
    cost: impl Fn(&[Note]) -> Tokens,
) -> Vec<Note> {
    let mut choice = Choice { left: budget - Tokens(4), ..Choice::default() };
    let of = |slots: &'static [Slot]| notes.iter().filter(move |note| slots.contains(&note.slot));
    let mut requests: Vec<_> = notes.iter().filter(|note| note.slot.is_request()).collect();
    requests.sort_by_key(|note| std::cmp::Reverse(note.order));
    let steps = of(&[Slot::Next, Slot::Waiting, Slot::Failing, Slot::Todo]);
    // The last goal leads to this one, and the first says what all are for.
    let mut past = of(&[Slot::Fact]).filter(|note| note.text.starts_with(ASKED));
    let said = of(&[Slot::Fact]).rev().filter(|note| note.text.starts_with(USER) && note.worth >= 1.0);
    let past = past.next_back().into_iter().chain(past.next()).chain(past.rev()).chain(said);

    // Each group has a limit, so that none crowds out the next. A small budget goes to the first ones.
    let share = |percent: usize| (budget * percent / 100).max(Tokens(24));
    let goals = of(&[Slot::Goal]).count().clamp(1, 3);
    choice.take(of(&[Slot::Goal]), share(25 + 5 * goals), share(25 / goals + 5));
    choice.take(requests.iter().copied(), share(35), share(25));
    choice.take(steps, share(25).max(SENTENCE), share(14).max(SENTENCE));
    choice.take(of(&[Slot::Open]).rev(), share(15), share(15));
    choice.take(past, choice.left * if focus.is_some() { 1 } else { 2 } / 3, share(10).min(SENTENCE * 3));
    choice.take(ranked_facts(notes, focus).into_iter(), budget, share(8).max(SENTENCE));
    choice.take(notes.iter().filter(|note| note.slot != Slot::Fact), budget, share(14));

    let mut kept = choice.kept;
    while !kept.is_empty() && cost(&kept) > budget {
        kept.truncate(kept.len() - kept.len().div_ceil(50));
    }
    kept
}

/// Best first: by worth, recency and `focus`.
fn ranked_facts<'a>(notes: &'a [Note], focus: Option<&str>) -> Vec<&'a Note> {
    let focus = subject(focus.unwrap_or_default());
    let newest = notes.iter().map(|note| note.order).max().unwrap_or(1) as f32;
    let facts = notes.iter().rev().filter(|note| note.slot == Slot::Fact && note.worth > 0.0);
    let mut uses: FxHashMap<&str, f32> = FxHashMap::default();
    let (mut ranked, mut priced) = (Vec::new(), Vec::<FxHashSet<&str>>::new());
    for (age, note) in facts.enumerate() {
        if let Some(words) = what_costs(&note.text) {
            if priced.iter().rev().take(MOST_MISSES).any(|later| later.is_subset(&words)) {
                continue;
            }
            priced.push(words);
        }
        let favour = if focus.is_empty() { 0.0 } else { overlap(&focus, &subject(&note.text)).sqrt() };
        let recency = 0.6 + 0.4 * note.order as f32 / newest + 0.5 / (1.0 + age as f32 / 3.0);
        // The tenth call of one tool says less than the first of another, and so does a refrain.
        let ending = note.text.rmatch_indices(' ').nth(2).map_or(&*note.text, |(at, _)| &note.text[at..]);
        let (like, step) = work::call_in(&note.text).map_or((ending, 8.0), |call| (work::tool_of(call), 0.5));
        let sameness = *uses.entry(like).and_modify(|uses| *uses += step).or_insert(1.0);
        let bulk = (note.text.len() as f32 / 120.0).max(1.0);
        ranked.push((note.worth * recency / (sameness * bulk).sqrt() + 2.0 * favour, note));
    }
    ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    ranked.into_iter().map(|(_, note)| note).collect()
}

/// The words of a sentence that gives an amount. A later one in no other words corrects it.
fn what_costs(fact: &str) -> Option<FxHashSet<&str>> {
    let amount = identifiers::find(fact).find(|found| found.kind == identifiers::Kind::Amount)?;
    let words = fact[..amount.start].split([' ', ',', ':']).filter(|word| !word.is_empty());
    let words: FxHashSet<_> = words.filter(|word| !is_empty_word(&word.to_lowercase())).collect();
    (words.len() >= 3).then_some(words)
}

#[derive(Default)]
struct Choice<'a> {
    kept: Vec<Note>,
    left: Tokens,
    /// The same words may stand once as the goal and once as what is still to do.
    taken: FxHashSet<(&'a str, bool)>,
    /// The subjects of what others than the user said. An answer is news even in the words of its question.
    covered: FxHashSet<String>,
}

impl<'a> Choice<'a> {
    /// Takes notes in order until they have used `most`, each cut to `longest`.
    fn take(&mut self, notes: impl Iterator<Item = &'a Note>, most: Tokens, longest: Tokens) {
        let (floor, mut misses) = (self.left - most, 0);
        for (at, note) in notes.enumerate() {
            let room = self.left - floor;
            // Only the first of a group is cut further to get in, and a fact is not worth it.
            let longest = if at == 0 && note.slot != Slot::Fact { longest.min(room) } else { longest };
            misses += usize::from(!self.try_take(note, longest, room));
            if misses > MOST_MISSES {
                return;
            }
        }
    }

    /// Whether the summary now says what the note does.
    fn try_take(&mut self, note: &'a Note, longest: Tokens, room: Tokens) -> bool {
        let wording = (note.text.trim_end_matches('.'), note.slot == Slot::Request);
        let is_report =
            note.slot == Slot::Fact && ![USER, ASKED].iter().any(|lead| note.text.starts_with(lead));
        let about = subject(if is_report && work::call_in(&note.text).is_none() { &note.text } else { "" });
        if self.taken.contains(&wording) || overlap(&about, &self.covered) >= REPEATS {
            return true;
        }
        let lead = FRAMING + Tokens::of(layout::lead(note.slot));
        let text = shorten(&plain::line(&note.text), (longest - lead).max(SHORTEST));
        let cost = lead + Tokens::of(&text);
        if cost > room || text.is_empty() {
            return false;
        }
        self.left = self.left - cost;
        self.taken.insert(wording);
        self.covered.extend(about);
        self.kept.push(Note { text, ..*note });
        true
    }
}
