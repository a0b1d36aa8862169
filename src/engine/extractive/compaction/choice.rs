//! Which notes get the room.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    layout,
    note::{Note, Slot, overlap, subject},
    talk, work,
};
use crate::text::{Tokens, identifiers::shorten};

/// A bullet and a line break, or quotes and a comma.
const FRAMING: Tokens = Tokens(2);
/// A note cut shorter than this says nothing.
const SHORTEST: Tokens = Tokens(8);
/// Room for an ordinary sentence, or a call and what came of it.
const SENTENCE: Tokens = Tokens(44);
/// After this many facts that were too long for the room left, the rest is not tried.
const MOST_MISSES: usize = 12;
/// With this much of its subject in the summary already, a fact is left out.
const REPEATS: f32 = 0.8;
/// Under this worth a fact is left out even if there is room, unless there is little else.
const NOISE: f32 = 0.3;
const FEW_NOTES: usize = 12;

/// The notes that matter most and together `cost` no more than `budget`.
pub fn within(
    notes: &[Note],
    budget: Tokens,
    focus: Option<&str>,
    cost: impl Fn(&[Note]) -> Tokens,
) -> Vec<Note> {
    let mut choice = Choice { left: budget - Tokens(4), ..Choice::default() };
    let of = |slots: &'static [Slot]| notes.iter().filter(move |note| slots.contains(&note.slot));
    let mut rules: Vec<_> = of(&[Slot::Rule]).collect();
    rules.sort_by(|a, b| b.worth.total_cmp(&a.worth));
    let (firm, lesser) = rules.split_at(rules.partition_point(|rule| rule.worth > 0.6));
    let mut requests: Vec<_> = of(&[Slot::Request, Slot::Answered]).collect();
    requests.sort_by_key(|note| std::cmp::Reverse(note.order));
    let (latest, earlier) = requests.split_at(requests.len().min(1));
    let steps = of(&[Slot::Next, Slot::Waiting, Slot::Failing, Slot::Todo]);

    // Each group has a limit, so that none crowds out the next. A small budget goes to the first ones.
    let share = |percent: usize| (budget * percent / 100).max(Tokens(24));
    let goals = of(&[Slot::Goal]).count().clamp(1, 3);
    choice.take(of(&[Slot::Goal]), share(20 + 5 * goals), share(25 / goals + 5));
    choice.take(latest.iter().copied(), share(22), share(22));
    choice.take(firm.iter().copied(), share(33), share(20));
    choice.take(steps, share(25).max(SENTENCE), share(14).max(SENTENCE));
    choice.take(earlier.iter().copied().chain(of(&[Slot::Open]).rev()), share(22), share(22));
    choice.take(lesser.iter().copied(), budget / 10, budget / 10);
    choice.take_facts(ranked_facts(notes, focus), share(16).max(SENTENCE));
    choice.take(notes.iter().filter(|note| note.slot != Slot::Fact && note.worth > 0.6), budget, share(14));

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
    let mut facts: Vec<_> = notes.iter().filter(|note| note.slot == Slot::Fact && note.worth > 0.0).collect();
    facts.sort_by_key(|note| std::cmp::Reverse(note.order));
    let mut uses: FxHashMap<&str, f32> = FxHashMap::default();
    let mut ranked = Vec::new();
    for (age, note) in facts.into_iter().enumerate() {
        let favour = if focus.is_empty() { 0.0 } else { overlap(&focus, &subject(&note.text)).sqrt() };
        if note.worth < NOISE && favour == 0.0 && notes.len() > FEW_NOTES {
            continue;
        }
        let recency = 0.6 + 0.4 * note.order as f32 / newest + 0.5 / (1.0 + age as f32 / 3.0);
        // The tenth call of one tool says less than the first call of another.
        let tool = work::call_in(&note.text).and_then(|call| call.split(['(', ' ']).next());
        let sameness =
            tool.map_or(1.0, |tool| *uses.entry(tool).and_modify(|uses| *uses += 0.5).or_insert(1.0));
        let bulk = (note.text.len() as f32 / 120.0).max(1.0);
        ranked.push((note.worth * recency / (sameness * bulk).sqrt() + 2.0 * favour, note));
    }
    ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    ranked.into_iter().map(|(_, note)| note).collect()
}

/// The same words may stand once as the goal and once as what is still to do.
fn wording(note: &Note) -> (&str, bool) {
    (note.text.trim_end_matches('.'), note.slot == Slot::Request)
}

#[derive(Default)]
struct Choice<'a> {
    kept: Vec<Note>,
    left: Tokens,
    taken: FxHashSet<(&'a str, bool)>,
    /// The subjects that are in the summary: of all notes, and of those that are not the user's.
    covered: FxHashSet<String>,
    answered: FxHashSet<String>,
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

    fn take_facts(&mut self, facts: Vec<&'a Note>, longest: Tokens) {
        let mut misses = 0;
        for fact in facts {
            // An answer is news even in the words of its question.
            let known = if talk::is_from_user(fact) { &self.covered } else { &self.answered };
            let repeats =
                work::call_in(&fact.text).is_none() && overlap(&subject(&fact.text), known) >= REPEATS;
            misses += usize::from(!repeats && !self.try_take(fact, longest, self.left));
            if misses > MOST_MISSES || self.left < SHORTEST {
                return;
            }
        }
    }

    /// Whether the note is now in the summary.
    fn try_take(&mut self, note: &'a Note, longest: Tokens, room: Tokens) -> bool {
        if self.taken.contains(&wording(note)) {
            return true;
        }
        let lead = FRAMING + Tokens::of(&layout::entry(&Note::new(note.slot, "", 0.0)));
        let text = shorten(&note.text, (longest - lead).max(SHORTEST));
        let cost = lead + Tokens::of(&text);
        if cost > room || text.is_empty() {
            return false;
        }
        self.left = self.left - cost;
        self.taken.insert(wording(note));
        let about = subject(&text);
        if !talk::is_from_user(note) {
            self.answered.extend(about.iter().cloned());
        }
        self.covered.extend(about);
        self.kept.push(Note { text, ..*note });
        true
    }
}
