//! An agent's session as a card, a title and a TL;DR, quoted from its [`Story`].

mod outcome;
mod recurrence;
mod title;
mod tldr;

use recurrence::{Recurrence, words};
pub(super) use tldr::of_sentences;

use super::passages::{Passage, passages};
use crate::{
    events::cues::{self, Kind},
    facts::{EndState, Quote, Story},
    model::{Card, CardLine, Role},
};

/// A longer sentence is not quoted, since it would have to be cut.
const MAX_LINE_CHARS: usize = 400;
/// A request's further sentences are quoted while it is shorter than this.
const REQUEST_CHARS: usize = 130;

pub(super) struct Told {
    pub title: Option<String>,
    pub card: Card,
    /// Empty if nobody asked or did anything.
    pub tldr: String,
}

pub(super) fn tell(story: &Story) -> Told {
    let recurrence = Recurrence::of(story);
    let title = title::choose(story, &recurrence);
    let (asked, open) = (asked(story, &recurrence, title.as_deref()), open(story, &recurrence));
    let outcome = outcome::choose(story, &recurrence, &asked, &open);
    let card = Card { asked, outcome, open };
    Told { title, tldr: tldr::of_quotes(&card, story), card }
}

fn line(turn: usize, text: &str) -> CardLine {
    CardLine { text: text.into(), message_index: Some(turn) }
}

fn is_quotable(passage: &Passage) -> bool {
    passage.text.chars().count() <= MAX_LINE_CHARS && !passage.text.ends_with('…')
}

/// The passages that state a request: the one that says most of what the session is about, and its neighbours
/// while there is room.
fn statement(request: &Quote, recurrence: &Recurrence) -> Vec<CardLine> {
    let all = passages(&request.text);
    if let Some(heading) = title::plan_heading(&all) {
        return vec![line(request.turn, heading)];
    }
    let says_something = |passage: &&Passage| cues::classify(&passage.text, Role::User) != Kind::Filler;
    let said: Vec<_> =
        all.iter().filter(|it| it.is_prose() && is_quotable(it)).filter(says_something).take(8).collect();
    let merit = |at: &usize| {
        let asks = matches!(cues::classify(&said[*at].text, Role::User), Kind::Request | Kind::Question);
        (1.0 + recurrence.density(&said[*at].text)) * if asks { 1.5 } else { 1.0 } / (1.0 + 0.3 * *at as f32)
    };
    let Some(best) = (0..said.len()).rev().max_by(|a, b| merit(a).total_cmp(&merit(b))) else {
        return Vec::new();
    };
    let (mut start, mut end) = (best, best + 1);
    let fits = |start: usize, end: usize| {
        said[start..end].iter().map(|it| it.text.chars().count()).sum::<usize>() <= REQUEST_CHARS
    };
    while start > 0 && fits(start - 1, end) {
        start -= 1;
    }
    while end < said.len() && (fits(start, end + 1) || end == best + 1 && said[best].leads_on()) {
        end += 1;
    }
    said[start..end].iter().map(|passage| line(request.turn, &passage.text)).collect()
}

/// The first request that names something, and a later one if that is what the title names.
fn asked(story: &Story, recurrence: &Recurrence, title: Option<&str>) -> Vec<CardLine> {
    let names_something = |request: &&Quote| recurrence.names_something(&request.text);
    let first = story.requests.iter().take(3).find(|request| request.calls > 0 || names_something(request));
    let Some(first) = first.or(story.requests.first()) else { return Vec::new() };
    let (opening, subject) = (statement(first, recurrence), words(title.unwrap_or_default()));
    let shared = |lines: &[CardLine]| {
        subject.iter().filter(|word| lines.iter().any(|line| words(&line.text).contains(word))).count()
    };
    let later = story.requests.iter().rev().filter(|request| request.turn > first.turn && request.calls > 0);
    let main = later.map(|request| statement(request, recurrence)).max_by_key(|lines| shared(lines));
    let main =
        main.filter(|lines| shared(lines) > shared(&opening) + 1 && shared(lines) * 2 >= subject.len());
    [opening, main.unwrap_or_default()].concat()
}

/// The question that waits for a reply, the request that has had no answer, or what the last answer says is left.
fn open(story: &Story, recurrence: &Recurrence) -> Vec<CardLine> {
    let Some(ending) = &story.facts.ending else { return Vec::new() };
    let last_answer = story.answers.last();
    let unanswered =
        story.requests.last().filter(|request| last_answer.is_none_or(|answer| answer.turn < request.turn));
    match ending.state {
        EndState::Asked if !ending.text.ends_with(['…', ')']) => {
            vec![line(ending.message_index, &ending.text)]
        }
        EndState::Answered | EndState::Asked => {
            let answer = last_answer.filter(|_| unanswered.is_none());
            answer
                .and_then(|answer| Some(line(answer.turn, &outcome::left_open(answer)?)))
                .into_iter()
                .collect()
        }
        EndState::HandedOver => Vec::new(),
        EndState::Open | EndState::Interrupted | EndState::Failed => {
            unanswered.map(|request| statement(request, recurrence)).unwrap_or_default()
        }
    }
}
