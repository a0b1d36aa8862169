//! What people and the agent say: findings, decisions and plans.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    super::{
        cues,
        statements::{Kind, Statement, statements},
    },
    note::{Slot, USER},
    progress::Progress,
};
use crate::{
    model::{Role, Turn},
    text::{head, identifiers},
};

const AGENT: &str = "Assistant: ";

pub fn cue(words: &str) -> Regex {
    Regex::new(&format!(r"(?i)(?-u:\b)(?:{words})(?-u:\b)")).expect("the cue is a valid pattern")
}

/// An offer, which holds no answer, finding or deed.
static OFFER: LazyLock<Regex> = LazyLock::new(|| cue("i (?:can|could) (?:help|assist)|^(?:if|once) you"));
/// A question without a question mark.
static NEED: LazyLock<Regex> = LazyLock::new(|| cue("need (?:either |both )?your"));
/// The speaker's own next move, as opposed to work that is left for some time.
static INTENT: LazyLock<Regex> =
    LazyLock::new(|| cue("let me|let['’]s|(?:i|we)(?:['’]ll| will| need to| should| have to)|going to"));

/// Telling the user what is being done right now.
static NARRATION: LazyLock<Regex> = LazyLock::new(|| {
    cue(
        "^(?:(?:now|next|first|then|after that),? )?(?:i['’]m (?:now )?[a-z]+ing|let me|i['’]ll)|^now (?:update|add|fix|run|check)|^(?:still )?waiting|let me",
    )
});

/// Whether an intent speaks of a step beyond the call that comes with it.
pub fn is_for_later(intent: &str) -> bool {
    static LATER: LazyLock<Regex> =
        LazyLock::new(|| cue("^(?:next|then|after that),? (?:i|we) (?:still )?(?:need|have) to"));
    LATER.is_match(intent)
}

pub fn is_among_people(turns: &[Turn]) -> bool {
    let mut names = turns.iter().filter_map(|turn| turn.name.as_deref());
    let first = names.next();
    names.any(|name| Some(name) != first) && turns.iter().all(|turn| turn.role != Role::Assistant)
}

/// The rest of a long request.
pub fn read_details(progress: &mut Progress, details: Vec<Statement>) {
    let crowding = (details.len() as f32 / 8.0).max(1.0).sqrt();
    for detail in details {
        progress.add(Slot::Fact, format!("{USER}{}", detail.text), worth(&detail) * 1.3 / crowding);
    }
}

/// Whatever it says, it is no order of the user's.
pub fn read_pasted(progress: &mut Progress, text: &str) {
    let opening = head(text, 2000).lines().flat_map(|line| statements(line, Role::User)).next();
    if let Some(opening) = opening {
        progress.add(Slot::Fact, format!("{USER}(pasted) {}", identifiers::clip(&opening.text, 120)), 0.9);
    }
}

/// Among people nobody serves requests, so all that is said is a fact about its speaker.
pub fn read_person(progress: &mut Progress, name: Option<&str>, words: &str) {
    let name = name.unwrap_or("User");
    for statement in statements(words, Role::User) {
        // What people say of themselves outlasts what they say to each other.
        let has = |words: &[&str]| {
            statement.text.split([' ', '\'', '’', '.', ',', '!']).any(|word| words.contains(&word))
        };
        let about = if has(&["you", "your", "You", "Your", "Let"]) {
            0.5
        } else if has(&["I", "my", "My", "We", "we"]) {
            1.2
        } else {
            0.8
        };
        let worth = worth(&statement) * about;
        progress.add(Slot::Fact, format!("{name}: {}", statement.text), worth);
    }
}

/// `yields`: the agent calls nothing and the user speaks next, so this may be its reply.
pub fn read_assistant(progress: &mut Progress, words: &str, yields: bool) {
    let mut said = statements(words, Role::Assistant);
    said.retain(|statement| statement.kind != Kind::Filler);
    said.iter_mut()
        .filter(|said| yields && NEED.is_match(&said.text))
        .for_each(|need| need.kind = Kind::Question);
    let is_offer = |said: &Statement| OFFER.is_match(&said.text) && !said.text.contains(char::is_numeric);
    said.retain(|said| !is_offer(said) || said.kind == Kind::Question && !said.text.contains("let me know"));
    let is_intent = |statement: &Statement| match statement.kind {
        Kind::Open if INTENT.is_match(&statement.text) => true,
        Kind::Open | Kind::Plain => NARRATION.is_match(&statement.text),
        _ => false,
    };

    let reports = progress.has_acted || said.iter().any(|statement| statement.kind == Kind::Outcome);
    let asks = |statement: &Statement| statement.kind == Kind::Question && yields;
    let question = said.iter().rposition(asks);
    let is_reply = yields && !said.last().is_some_and(is_intent);
    // A goodbye or an offer leaves a question to the user as open as it was.
    let still_waits = said.is_empty() && progress.has(Slot::Waiting);
    if is_reply && !still_waits && (question.is_none() || reports) {
        progress.answer(question.is_some());
    }
    let (mut told, mut lists_work) = (0, false);
    for (at, statement) in said.iter().enumerate() {
        let text = statement.text.trim_end_matches(':');
        let is_heading =
            text.len() < statement.text.len() || statement.is_aside && text.split(' ').count() <= 3;
        lists_work = if is_heading {
            yields && statement.kind == Kind::Open
        } else {
            lists_work && statement.is_aside
        };
        if Some(at) == question {
            progress.remove(Slot::Waiting);
            progress.add(Slot::Waiting, text, 1.0);
        } else if is_intent(statement) {
            if !is_reply || !statement.is_aside && at + 2 >= said.len() && question.is_none() {
                progress.remove(Slot::Next);
                progress.add(Slot::Next, text, 1.0);
            }
        } else if !is_heading && (lists_work || yields && statement.kind == Kind::Open && !statement.is_aside)
        {
            progress.add(Slot::Open, text, 1.0);
        } else if statement.kind != Kind::Question {
            if statement.kind == Kind::Outcome {
                progress.complete(text);
            }
            // A reply leads with its conclusion.
            let place = if is_reply { 1.3 } else { 1.0 } / (1.0 + told as f32 / 5.0).sqrt();
            progress.add(Slot::Fact, attributed(text), worth(statement) * place);
            told += 1;
        }
    }
}

/// The agent's words, marked as such where an "I" or a "you" would leave the reader guessing.
fn attributed(text: &str) -> String {
    static PERSONAL: LazyLock<Regex> = LazyLock::new(|| cue("i|me|my|we|our|you|your|yourself"));
    format!("{}{text}", if PERSONAL.is_match(text) { AGENT } else { "" })
}

/// The worth of a fact in an earlier summary, which has beaten others once already.
pub fn carried_worth(text: &str) -> f32 {
    let text = text.strip_prefix(AGENT).unwrap_or(text);
    let by_kind = match cues::classify(text, Role::User) {
        _ if text.starts_with(USER) => 1.3,
        Kind::Rule | Kind::Decision => 1.5,
        Kind::Outcome => 1.2,
        _ => 0.9,
    };
    by_kind * substance(text)
}

fn worth(statement: &Statement) -> f32 {
    let by_kind = match statement.kind {
        Kind::Decision => 1.3,
        Kind::Outcome => 1.0,
        Kind::Plain | Kind::Rule | Kind::Request | Kind::Open => 0.65,
        Kind::Question => 0.2,
        Kind::Filler => return 0.0,
    };
    let introduces = statement.text.ends_with(':') && statement.kind != Kind::Outcome;
    let by_form = if introduces || statement.is_aside && statement.text.len() < 40 {
        0.3
    } else if statement.is_aside {
        0.7
    } else {
        1.0
    };
    by_kind * by_form * substance(&statement.text)
}

/// From about 0.3 to 1.3: how much a sentence says, and whether it names anything.
fn substance(text: &str) -> f32 {
    let words = || text.split(' ');
    let long_words = words().filter(|word| word.len() > 4).count().max(text.len() / 16);
    let is_name =
        |word: &str| word.len() > 2 && word.starts_with(char::is_uppercase) && !word.starts_with("I'");
    let is_exact =
        text.contains(|c: char| c.is_ascii_digit() || c == '`') || identifiers::find(text).next().is_some();
    let names = if is_exact {
        0.3
    } else if words().skip(1).any(is_name) {
        0.1
    } else {
        0.0
    };
    let exclaims = if text.ends_with('!') { 0.7 } else { 1.0 };
    (0.3 + long_words.min(7) as f32 / 10.0 + names) * exclaims
}
