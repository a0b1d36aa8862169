//! What people and the agent say: requests, rules, findings and plans.

use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashSet;

use super::{
    super::{
        cues,
        statements::{Kind, Statement, statements},
    },
    note::{Note, Slot, subject},
    progress::Progress,
    small_talk,
};
use crate::{model::Role, text::identifiers};

pub const USER: &str = "User: ";
const AGENT: &str = "Assistant: ";
const ASKED: &str = "Earlier request: ";
const SYSTEM: &str = "(system) ";

const MOST_SYSTEM_RULES: usize = 3;

fn cue(words: &str) -> Regex {
    Regex::new(&format!(r"(?i)(?-u:\b)(?:{words})(?-u:\b)")).expect("the cue is a valid pattern")
}

pub static FIRM: LazyLock<Regex> =
    LazyLock::new(|| cue("never|always|must|from now on|do not|don['’]t|no circumstances|allergic|only"));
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

/// A quick look for words that set a rule or record a decision.
pub fn may_bind(prose: &str) -> bool {
    static BINDS: LazyLock<Regex> = LazyLock::new(|| {
        cue(
            "must|from now on|do not|make sure|i prefer|remember (?:that|to)|allergic|decided|agreed|(?:^|[.,;:!\n] ?|please |but |and |should )(?:never|always|don['’]t|avoid|only)",
        )
    });
    BINDS.is_match(prose)
}

pub fn read_system(progress: &mut Progress, text: &str) {
    let rules = statements(text, Role::System).into_iter().filter(|statement| statement.kind == Kind::Rule);
    for rule in rules.filter(|rule| !rule.text.ends_with(':')).take(MOST_SYSTEM_RULES) {
        let text = format!("{SYSTEM}{}", rule.text);
        progress.add(Note::new(Slot::Rule, &text, rule_worth(&text)));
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
        progress.add(Note::new(Slot::Fact, format!("{name}: {}", statement.text), worth));
    }
}

/// `yields`: the agent calls nothing and the user speaks next, so this may be its reply.
pub fn read_assistant(progress: &mut Progress, words: &str, yields: bool) {
    let mut said = statements(words, Role::Assistant);
    for need in said
        .iter_mut()
        .filter(|said| yields && said.kind != Kind::Filler && small_talk::states_need(&said.text))
    {
        need.kind = Kind::Question;
    }
    said.retain(|statement| !small_talk::is_idle(statement));
    let is_intent = |statement: &Statement| match statement.kind {
        Kind::Open if INTENT.is_match(&statement.text) => true,
        Kind::Open | Kind::Plain => NARRATION.is_match(&statement.text),
        _ => false,
    };

    let reports = said.iter().any(|statement| statement.kind == Kind::Outcome);
    let asks = |statement: &Statement| statement.kind == Kind::Question && yields;
    let question = said.iter().rposition(asks);
    let is_reply = yields && !said.last().is_some_and(is_intent);
    // A goodbye or an offer leaves a question to the user as open as it was.
    let still_waits = said.is_empty() && progress.has(Slot::Waiting);
    if is_reply && !still_waits && (question.is_none() || reports) {
        progress.answer();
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
            progress.add(Note::new(Slot::Waiting, text, 1.0));
        } else if is_intent(statement) {
            if !is_reply || !statement.is_aside && at + 2 >= said.len() && question.is_none() {
                progress.retire_if(|note| note.slot == Slot::Next);
                progress.add(Note::new(Slot::Next, text, 1.0));
            }
        } else if !is_heading && (lists_work || yields && statement.kind == Kind::Open && !statement.is_aside)
        {
            progress.add(Note::new(Slot::Open, text, 1.0));
        } else if statement.kind != Kind::Question {
            if statement.kind == Kind::Outcome {
                progress.complete(text);
            }
            // A reply leads with its conclusion.
            let place = if is_reply { 1.3 } else { 1.0 } / (1.0 + told as f32 / 5.0).sqrt();
            progress.add(Note::new(Slot::Fact, attributed(text), worth(statement) * place));
            told += 1;
        }
    }
}

/// The agent's words, marked as such where an "I" or a "you" would leave the reader guessing.
fn attributed(text: &str) -> String {
    static PERSONAL: LazyLock<Regex> = LazyLock::new(|| cue("i|me|my|we|our|you|your|yourself"));
    format!("{}{text}", if PERSONAL.is_match(text) { AGENT } else { "" })
}

pub fn is_from_user(note: &Note) -> bool {
    matches!(note.slot, Slot::Goal | Slot::Rule | Slot::Request | Slot::Answered)
        || note.text.starts_with(USER)
        || note.text.starts_with(ASKED)
}

/// A request that is no longer the latest, as a fact and its worth.
pub fn past_request(text: &str) -> (String, f32) {
    let asked = matches!(cues::classify(text, Role::User), Kind::Request | Kind::Question);
    (format!("{}{text}", if asked { ASKED } else { USER }), 1.1 * substance(text).max(0.6))
}

/// The subject of an open item, without the words that only say that it is open.
pub fn work_in(item: &str) -> FxHashSet<String> {
    static OPENNESS: LazyLock<FxHashSet<String>> =
        LazyLock::new(|| subject("still needs yet remains todo next step pending missing waiting follow"));
    &subject(item) - &OPENNESS
}

pub fn rule_worth(text: &str) -> f32 {
    match text {
        text if text.starts_with(SYSTEM) => 0.3,
        text if FIRM.is_match(text) => 1.0,
        _ => 0.8,
    }
}

/// The worth of a fact in an earlier summary, which has beaten others once already.
pub fn carried_worth(text: &str) -> f32 {
    let text = text.strip_prefix(AGENT).unwrap_or(text);
    let by_kind = match cues::classify(text, Role::Assistant) {
        _ if text.starts_with(USER) || text.starts_with(ASKED) => 1.3,
        Kind::Decision => 1.5,
        Kind::Outcome => 1.2,
        _ => 0.9,
    };
    by_kind * substance(text)
}

pub fn worth(statement: &Statement) -> f32 {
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
