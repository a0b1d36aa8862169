//! An agent's session as a card, a title and a TL;DR, quoted from its [`Story`].

mod outcome;
mod recurrence;
mod title;
mod tldr;

use recurrence::{Recurrence, content_words};
pub(super) use tldr::from_model_card;

use crate::{
    events::{
        cues::{self, Kind},
        passages::{Form, Passage, passages},
    },
    facts::{EndState, Quote, Story},
    model::{Card, CardLine, Role},
};

/// The longest sentence that is quoted. A longer one would have to be cut.
const MAX_LINE_CHARS: usize = 400;
/// A request up to this long is quoted whole.
const REQUEST_CHARS: usize = 220;

/// A session's title, card and TL;DR, written without a model.
pub struct CardSummary {
    pub title: Option<String>,
    pub card: Card,
    /// Empty if nobody asked or did anything.
    pub tldr: String,
}

pub fn summarize_story(story: &Story) -> CardSummary {
    let recurrence = Recurrence::of(story);
    let title = title::choose(story, &recurrence);
    let asked = asked_lines(story, &recurrence, title.as_deref());
    let open = open_lines(story);
    let outcome = outcome::choose(story, &recurrence, &asked, &open);
    let card = Card { asked, outcome, open };
    CardSummary { title, tldr: tldr::from_quoted_card(&card, story), card }
}

fn card_line(turn: usize, text: &str) -> CardLine {
    CardLine { text: text.into(), message_index: Some(turn) }
}

fn is_quotable(passage: &Passage) -> bool {
    passage.text.chars().count() <= MAX_LINE_CHARS && !passage.text.ends_with('…')
}

/// The passages that state a request: all of a short one. In a long one, what people ask stands at the start or
/// the end, and what they paste in between.
fn request_lines(request: &Quote) -> Vec<CardLine> {
    let all = passages(&request.text);
    if let Some(heading) = title::plan_heading(&all) {
        return vec![card_line(request.turn, heading)];
    }
    let kind = |passage: &Passage| cues::classify(&passage.text, Role::User);
    let says_something =
        |it: &&Passage| kind(it) != Kind::Filler && !["exit", "/exit", "quit"].contains(&&*it.text);
    let said: Vec<_> =
        all.iter().filter(|it| it.is_prose() && is_quotable(it)).filter(says_something).collect();
    let asks = |at: &usize| {
        said[*at].form == Form::Sentence && matches!(kind(said[*at]), Kind::Request | Kind::Question)
    };
    // The cues are English, so they cannot say that a sentence in another script asks nothing.
    let asks = |at: &usize| asks(at) || said[*at].text.len() > said[*at].text.chars().count() * 3 / 2;
    let Some(last) = said.len().checked_sub(1) else { return Vec::new() };
    let range = match [0, last, 1.min(last), last.saturating_sub(1)].into_iter().find(asks).unwrap_or(0) {
        _ if said.iter().map(|it| it.text.chars().count()).sum::<usize>() <= REQUEST_CHARS => 0..=last,
        at if said[at].is_lead_in() => at..=last.min(at + 1),
        at => at..=at,
    };
    said[range].iter().map(|passage| card_line(request.turn, &passage.text)).collect()
}

/// The first request that names something, and a later one if that is what the title names.
fn asked_lines(story: &Story, recurrence: &Recurrence, title: Option<&str>) -> Vec<CardLine> {
    let names_something = |request: &&Quote| recurrence.names_something(&request.text);
    let first = story.requests.iter().take(3).find(|request| request.calls > 0 || names_something(request));
    let Some(first) = first.or(story.requests.first()) else { return Vec::new() };
    let opening = request_lines(first);
    let subject = content_words(title.unwrap_or_default());
    let shared = |lines: &[CardLine]| {
        subject
            .iter()
            .filter(|word| lines.iter().any(|line| content_words(&line.text).contains(word)))
            .count()
    };
    let later = story.requests.iter().rev().filter(|request| request.turn > first.turn && request.calls > 0);
    let main = later.map(request_lines).max_by_key(|lines| shared(lines));
    let main =
        main.filter(|lines| shared(lines) > shared(&opening) + 1 && shared(lines) * 2 >= subject.len());
    [opening, main.unwrap_or_default()].concat()
}

/// The question that waits for a reply, the request that has had no answer, or what the last answer says is left.
fn open_lines(story: &Story) -> Vec<CardLine> {
    let Some(ending) = &story.facts.ending else { return Vec::new() };
    let last_answer = story.answers.last();
    let unanswered =
        story.requests.last().filter(|request| last_answer.is_none_or(|answer| answer.turn < request.turn));
    match ending.state {
        EndState::Asked if !ending.text.ends_with(['…', ')']) => {
            vec![card_line(ending.message_index, &ending.text)]
        }
        EndState::Answered | EndState::Asked => {
            let answer = last_answer.filter(|_| unanswered.is_none());
            answer
                .and_then(|answer| Some(card_line(answer.turn, &outcome::left_open(answer)?)))
                .into_iter()
                .collect()
        }
        EndState::HandedOver => Vec::new(),
        EndState::Open | EndState::Interrupted | EndState::Failed => {
            unanswered.map(request_lines).unwrap_or_default()
        }
    }
}
