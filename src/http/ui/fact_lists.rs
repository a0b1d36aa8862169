//! A session's facts as lines under plain headings.

use crate::{facts::Facts, text::clip};

const MAX_FACT_CHARS: usize = 200;

/// One line of a list of facts.
pub(super) struct Fact {
    pub turn: usize,
    pub text: String,
    pub verdict: &'static str,
}

/// The facts of one kind.
pub(super) struct FactList {
    pub heading: &'static str,
    pub entries: Vec<Fact>,
    /// Whether the session has earlier ones, which are not kept.
    pub is_cut: bool,
    pub is_latest_first: bool,
}

impl Fact {
    fn new(turn: usize, text: &str, verdict: &'static str) -> Self {
        Self { turn, text: clip(text, MAX_FACT_CHARS).into(), verdict }
    }
}

fn list<T>(heading: &'static str, entries: Vec<T>, to_fact: impl Fn(T) -> Fact) -> FactList {
    let is_cut = entries.len() == Facts::MAX_ENTRIES;
    FactList { heading, entries: entries.into_iter().map(to_fact).collect(), is_cut, is_latest_first: false }
}

/// The lists of these facts, without the empty ones.
pub(super) fn of(facts: Facts) -> Vec<FactList> {
    let verdict = |succeeded: Option<bool>, word| {
        succeeded.map_or("", |succeeded| if succeeded { word } else { "failed" })
    };
    let mut lists = [
        list("Requests", facts.requests, |request| Fact::new(request.message_index, &request.text, "")),
        list("Files changed", facts.files_changed, |file| Fact::new(file.message_index, &file.path, "")),
        list("Checks", facts.checks, |check| {
            Fact::new(check.message_index, &check.command, verdict(check.passed, "passed"))
        }),
        list("Commits", facts.commits, |commit| {
            Fact::new(commit.message_index, &format!("{} {}", commit.sha, commit.subject), "")
        }),
        list("Actions", facts.actions, |action| {
            Fact::new(action.message_index, &action.shown, verdict(action.ok, "done"))
        }),
        list("Errors", facts.errors, |error| {
            Fact::new(error.message_index, &format!("{}: {}", error.tool, error.text), "")
        }),
        list("Links", facts.links, |link| Fact::new(link.message_index, &link.url, "")),
    ];
    // Requests are read as a story, and the rest for how things stand.
    for list in &mut lists[1..] {
        list.entries.reverse();
        list.is_latest_first = true;
    }
    lists.into_iter().filter(|list| !list.entries.is_empty()).collect()
}
