//! The entries of a fold's state, and what each is worth to an agent that must carry on.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::text::{both_ends, word_hashes};

/// The approximate size of an entry without its text.
const OVERHEAD_BYTES: usize = 100;

/// Who or what an entry comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum EntrySource {
    /// A run's `query` or `goal`.
    Task,
    User,
    /// The user's reply to a tool that asked them.
    Choice,
    Pasted,
    Agent,
    /// A plan that the agent has put to the user.
    Proposal,
    System,
    /// A call that changes something beyond the working folder.
    Action,
    /// Another call that failed, and has not worked since.
    Failure,
    /// A function's or a subagent's result.
    Finding,
    /// One of the last calls, of any kind.
    Step,
    /// A line of a summary that the server does not know.
    Earlier,
    /// A line of such a summary that holds the user's words or an action.
    EarlierRecord,
    /// A line of such a summary that was open work then.
    EarlierOpen,
}

/// One thing that was said or done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct FoldEntry {
    pub turn: Option<usize>,
    pub source: EntrySource,
    pub text: String,
    /// The speaker, or the call by which a later entry replaces this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// For the agent's message, whether its turn has no call. For a user's message, whether a call followed.
    pub is_answer: bool,
    /// Whether the user said it on stopping the agent, or the agent after a call had failed.
    pub follows_trouble: bool,
    /// Whether it is worded as a rule or a correction.
    pub binds: bool,
    pub is_in_focus: bool,
    /// The turn of a later message that takes up a value of this one, and must be shown with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revisited_at: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<LabelledValue>,
}

impl FoldEntry {
    pub fn new(turn: Option<usize>, source: EntrySource, text: &str) -> Self {
        let max_bytes = match source {
            EntrySource::Task | EntrySource::User | EntrySource::Proposal => 6000,
            EntrySource::Agent => 4000,
            _ => 1500,
        };
        Self {
            turn,
            source,
            text: both_ends(text, max_bytes).into_owned(),
            name: None,
            is_answer: false,
            follows_trouble: false,
            binds: false,
            is_in_focus: false,
            revisited_at: None,
            values: Vec::new(),
        }
    }

    pub fn bytes(&self) -> usize {
        OVERHEAD_BYTES + self.text.len()
    }

    pub fn shorten(&mut self, max_bytes: usize) {
        if self.text.len() > 2 * max_bytes {
            self.text = both_ends(&self.text, max_bytes).into_owned();
        }
    }
}

/// Scores each entry: around 1 for what deserves a line in a long summary, and 3 or more for what a short one needs.
///
/// A score comes from who spoke and when, and from how much an entry says that no other does. So it holds in any
/// language.
pub(super) fn worths(entries: &[FoldEntry]) -> Vec<f32> {
    let words: Vec<_> =
        entries.iter().map(|entry| word_hashes(crate::text::head(&entry.text, 300), |_| true)).collect();
    let mut uses = FxHashMap::<_, f32>::default();
    for (entry, words) in entries.iter().zip(&words) {
        words.iter().for_each(|word| *uses.entry((entry.source, *word)).or_default() += 1.0);
    }
    let mut worths = vec![0.0; entries.len()];
    let mut later = FxHashMap::<_, f32>::default();
    for (at, entry) in entries.iter().enumerate().rev() {
        let own: f32 = words[at].iter().map(|word| 1.0 / uses[&(entry.source, *word)]).sum();
        // From 0 for a refrain or a greeting to 1 for a sentence in words of its own.
        let novelty = (own / words[at].len().max(6) as f32).sqrt();
        let age = *later.entry(entry.source).and_modify(|age| *age += 1.0).or_insert(0.0);
        let recency = |half_life: f32| half_life / (half_life + age);
        // A refrain is no more use for being recent.
        let freshness = recency(3.0) * if age == 0.0 { 1.0 } else { (2.0 * novelty).min(1.0) };
        let bonus = |applies: bool, bonus: f32| if applies { bonus } else { 0.0 };
        worths[at] = bonus(entry.is_in_focus, 4.0)
            + match entry.source {
                EntrySource::Task => 8.0,
                EntrySource::User | EntrySource::Choice => {
                    0.4 + 3.0 * novelty
                        + freshness * 2.0
                        + bonus(entry.binds, 2.0 * novelty)
                        + bonus(entry.follows_trouble, 1.0)
                }
                EntrySource::Agent => {
                    let kind = 0.9
                        + bonus(entry.is_answer, 0.9)
                        + bonus(entry.follows_trouble, if entry.is_answer { 1.2 } else { 0.4 });
                    kind * novelty * (0.5 + (entry.text.len() as f32 / 400.0).min(0.6)) + freshness * 3.0
                }
                EntrySource::Proposal => 4.0 * recency(0.2),
                EntrySource::Action => 1.5 + 2.0 * recency(10.0),
                EntrySource::Failure => 0.9 * novelty + recency(1.0),
                EntrySource::Finding => 0.6 * novelty + 0.9 * recency(2.0),
                EntrySource::Step => 1.6 * recency(2.0),
                EntrySource::Pasted => 0.5 * novelty + recency(1.0),
                EntrySource::System => 0.5 * novelty,
                EntrySource::EarlierRecord => 1.5 + 2.0 * novelty,
                EntrySource::Earlier | EntrySource::EarlierOpen => {
                    0.3 + 0.9 * novelty + 2.5 / (1.0 + at as f32 / 3.0)
                }
            };
    }
    opening_requests(entries).for_each(|at| worths[at] += 4.0);
    worths
}

/// The indexes of what the user came for: their first message that is more than a greeting, and the first that
/// led to a call.
pub(super) fn opening_requests(entries: &[FoldEntry]) -> impl Iterator<Item = usize> {
    let first = || entries.iter().enumerate().filter(|(_, entry)| entry.source == EntrySource::User).take(4);
    let says_enough = |entry: &FoldEntry| {
        word_hashes(crate::text::head(&entry.text, 300), |_| true).len() > 3 || entry.is_answer
    };
    let stated = first().find(|(_, entry)| says_enough(entry)).or(first().next()).map(|(at, _)| at);
    let worked_on =
        first().find(|(_, entry)| entry.is_answer).map(|(at, _)| at).filter(|at| Some(*at) != stated);
    stated.into_iter().chain(worked_on)
}

/// A word with a digit in it, and the word that says what it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LabelledValue {
    pub(super) label: String,
    pub(super) text: String,
}
