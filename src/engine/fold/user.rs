//! Fold entries for the user's messages. All are kept as they were typed; English cues for rules and corrections
//! only rank some higher.

use std::sync::LazyLock;

use regex::Regex;

use super::{EntrySource, FoldEntry, FoldState, entry::LabelledValue};
use crate::{
    events::{self, pattern},
    model::{Role, Turn},
    text::{GAP, head},
};

const MAX_VALUES: usize = 6;
/// How many entries back a value is looked for.
const MAX_LOOK_BACK: usize = 600;

pub(super) static RULE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\b(?:never|always|must|from now on|do not|don't|only use|make sure|ask me (?:before|first)|allergic|prefer)\b|, not ",
    )
});
static CORRECTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\b(?:actually|instead|i meant|correction|my mistake|rather than|not [!-~]*[0-9])|^no[,.]|, not ",
    )
});
static RETRACTS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)^(?:[a-z]+[,.!]? ){0,2}(?:scratch that|never ?mind|forget (?:that|it))\b")
});

fn labelled_values(message: &str) -> Vec<LabelledValue> {
    let is_edge = |c: char| c.is_ascii_punctuation() && c != '$';
    let words = head(message, 600)
        .split(|c: char| c.is_whitespace() || !c.is_ascii() && !c.is_lowercase() && !c.is_uppercase());
    let mut label = "";
    let mut found = Vec::new();
    for word in words.map(|word| word.trim_matches(is_edge)).filter(|word| (1..60).contains(&word.len())) {
        if word.contains(|c: char| c.is_ascii_digit()) {
            found.push(LabelledValue { label: label.to_lowercase(), text: word.into() });
        } else if word.len() > 3 && !events::cues::is_filler_word(&word.to_lowercase()) {
            label = word;
        }
    }
    found.truncate(MAX_VALUES);
    found
}

/// What a message has beside the `words` that its user typed.
fn pasted_text(turn: &Turn, words: &str) -> String {
    if turn.role != Role::User || turn.prose().len() <= words.len() {
        return String::new();
    }
    let entered = events::entered(turn);
    let mut own = words.lines().map(str::trim).peekable();
    let others =
        entered.lines().filter(|line| own.next_if_eq(&line.trim()).is_none() && !line.trim().is_empty());
    others.collect::<Vec<_>>().join("\n")
}

impl FoldState {
    pub(super) fn note_user_message(&mut self, at: usize, words: &str, turn: &Turn) {
        let opening = head(words, 2000);
        let corrects = CORRECTS.is_match(opening);
        let retracts = RETRACTS.is_match(opening);
        if retracts {
            self.forget_last_request();
        }
        let values = labelled_values(words);
        self.note_revisits(at, &values, corrects);
        let pasted = pasted_text(turn, words);
        let marked = if pasted.is_empty() { words.into() } else { format!("{words}\n{GAP}") };
        self.push(FoldEntry {
            name: turn.name.clone().filter(|_| turn.role == Role::User),
            follows_trouble: self.was_stopped,
            binds: corrects || retracts || RULE.is_match(opening),
            values,
            ..FoldEntry::new(Some(at), EntrySource::User, &marked)
        });
        self.was_stopped = false;
        if !pasted.is_empty() {
            self.push(FoldEntry::new(Some(at), EntrySource::Pasted, &pasted));
        }
    }

    /// Removes the user's last request and the agent's replies to it. If work has followed, what is taken back
    /// may be only a part, so the request stays.
    fn forget_last_request(&mut self) {
        let last = self
            .entries
            .iter()
            .rfind(|entry| entry.source == EntrySource::User)
            .filter(|entry| !entry.is_answer && !entry.binds);
        if let Some(from) = last.and_then(|entry| entry.turn) {
            self.retain(|entry| entry.turn < Some(from));
        }
    }

    /// Marks the earlier entries whose values the message at `at` takes up: it gives another value for the same
    /// thing, or names the old one beside a new one.
    fn note_revisits(&mut self, at: usize, values: &[LabelledValue], corrects: bool) {
        for earlier in self.entries.iter_mut().rev().take(if values.is_empty() { 0 } else { MAX_LOOK_BACK }) {
            let is_new = |value: &LabelledValue| earlier.values.iter().all(|old| old.text != value.text);
            let is_revisited = |old: &&LabelledValue| {
                values.iter().any(|new| is_new(new) && !new.label.is_empty() && new.label == old.label)
                    || values.iter().any(|new| new.text == old.text) && values.iter().any(is_new)
            };
            if let Some(old) = earlier.values.iter().find(is_revisited) {
                earlier.revisited_at = Some(at);
                if corrects {
                    return self.ledger.strike_out(&old.text);
                }
            }
        }
    }
}
