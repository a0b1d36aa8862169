//! A session's story: the requests and answers that a title and a card are chosen from.

use serde::{Deserialize, Serialize};

use super::Facts;
use crate::text::both_ends;

const MAX_REQUEST_BYTES: usize = 1200;
const MAX_ANSWER_BYTES: usize = 2400;
/// The limit on each list of quotes. The first two and the last few always stay, and of the others those with
/// most work.
const MAX_QUOTES: usize = 40;
const ALWAYS_KEPT: usize = 6;
/// The minimum length of one of [`Story::key_passages`]. A shorter one is only assent.
const MIN_PASSAGE_BYTES: usize = 24;
const MAX_KEY_QUOTES: usize = 16;
const MAX_KEY_COMMITS: usize = 10;

/// A request or an answer: the whole message, or both ends of a long one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quote {
    pub turn: usize,
    pub text: String,
    /// The calls that followed a request, or that led up to an answer.
    pub calls: usize,
    /// How many of them changed something.
    pub changes: usize,
}

/// A session's facts, with its main requests and answers.
#[derive(Clone, Debug, Default)]
pub struct Story {
    pub facts: Facts,
    pub has_agent: bool,
    pub requests: Vec<Quote>,
    /// What the agent said when it stopped working, as opposed to between calls.
    pub answers: Vec<Quote>,
    /// What the agent said last, if it went on working after that.
    pub last_remark: Option<Quote>,
    /// The titles of pull requests and the headings of plans.
    pub headings: Vec<String>,
}

impl Story {
    /// The passages that say best what a session of work was about: its first requests, answers and commit
    /// subjects. A session without calls has none.
    pub fn key_passages(&self) -> Vec<&str> {
        let [requests, answers] = [&self.requests, &self.answers].map(|quotes| {
            quotes.iter().filter(|quote| quote.text.len() >= MIN_PASSAGE_BYTES).take(MAX_KEY_QUOTES)
        });
        let said = requests.chain(answers).chain(&self.last_remark).map(|quote| &*quote.text);
        let commits = self.facts.commits.iter().take(MAX_KEY_COMMITS).map(|commit| &*commit.subject);
        let has_calls = self.requests.iter().any(|request| request.calls > 0);
        said.chain(commits).filter(|_| has_calls).collect()
    }

    /// All of its text, for matching.
    pub fn words(&self) -> String {
        let facts = &self.facts;
        let said =
            self.requests.iter().chain(&self.answers).chain(&self.last_remark).map(|quote| &quote.text);
        let requests = facts.requests.iter().map(|request| &request.text);
        let files =
            facts.files_changed.iter().map(|file| &file.path).chain(facts.links.iter().map(|link| &link.url));
        let commits = facts.commits.iter().flat_map(|commit| [&commit.sha, &commit.subject]);
        let calls = facts
            .actions
            .iter()
            .map(|action| &action.arguments)
            .chain(facts.checks.iter().map(|check| &check.command));
        let all = said.chain(&self.headings).chain(requests).chain(files).chain(commits).chain(calls);
        all.flat_map(|text| ["\n", text]).collect()
    }
}

/// Collects a story's quotes, event by event.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Quotes {
    requests: Vec<Quote>,
    answers: Vec<Quote>,
    headings: Vec<String>,
    /// What the agent said last, until it is known to be an answer.
    said: Option<Quote>,
    has_called_since: bool,
    /// The calls since the last answer.
    calls: usize,
    changes: usize,
}

impl Quotes {
    pub fn record_request(&mut self, turn: usize, words: &str) {
        let text = both_ends(words, MAX_REQUEST_BYTES).into_owned();
        push_quote(&mut self.requests, Quote { turn, text, calls: 0, changes: 0 });
    }

    pub fn record_reply(&mut self, turn: usize, words: &str) {
        // A notification may wake the agent after its answer.
        if self.calls > 0 {
            self.end_answer();
        }
        let text = both_ends(words, MAX_ANSWER_BYTES).into_owned();
        self.said = Some(Quote { turn, text, calls: 0, changes: 0 });
        self.has_called_since = false;
    }

    /// Notes that the agent's turn has a call, whose result may come much later.
    pub fn record_call_start(&mut self) {
        self.has_called_since = true;
    }

    pub fn count_call(&mut self, is_change: bool) {
        self.calls += 1;
        self.changes += usize::from(is_change);
        if let Some(request) = self.requests.last_mut() {
            request.calls += 1;
            request.changes += usize::from(is_change);
        }
    }

    pub fn record_heading(&mut self, heading: &str) {
        if self.headings.len() < MAX_QUOTES && !self.headings.iter().any(|known| known == heading) {
            self.headings.push(heading.into());
        }
    }

    /// Ends the agent's turn to speak. What it said last becomes an answer, unless a call followed.
    pub fn end_answer(&mut self) {
        if let Some(said) = self
            .said
            .take_if(|_| !self.has_called_since)
            .filter(|said| super::wording::has_substance(&said.text))
        {
            let calls = std::mem::take(&mut self.calls);
            let changes = std::mem::take(&mut self.changes);
            push_quote(&mut self.answers, Quote { calls, changes, ..said });
        }
    }

    pub fn into_story(mut self, facts: Facts, has_agent: bool) -> Story {
        self.end_answer();
        let Self { requests, answers, headings, said, .. } = self;
        Story { facts, has_agent, requests, answers, last_remark: said, headings }
    }
}

fn push_quote(quotes: &mut Vec<Quote>, quote: Quote) {
    quotes.push(quote);
    if quotes.len() > MAX_QUOTES {
        let least = (2..quotes.len() - ALWAYS_KEPT).min_by_key(|at| (quotes[*at].changes, quotes[*at].calls));
        quotes.remove(least.unwrap_or(2));
    }
}
