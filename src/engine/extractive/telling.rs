//! An agent's work in a few sentences: what was asked, what was done, and how it ended.

use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::FxHashSet;

use super::{
    highlights::finished,
    keywords::stems,
    statements::{Kind, Statement, statements},
    titles,
};
use crate::{
    events::{Call, cues::is_empty_word, pattern},
    facts::{Deed, EndState, Facts, Story},
    model::{Role, ToolCall},
    text::identifiers::{self, clip},
};

const LONGEST_TELLING: usize = 600;
const LONGEST_REQUEST: usize = 170;
const LONGEST_SEQUEL: usize = 120;
const LONGEST_SENTENCE: usize = 180;
pub(super) const ASKED: &str = "Asked: ";
const VERDICT: &str = "Verdict:";
/// They say that there is a task, but not which.
const VAGUE: [&str; 6] = ["take", "look", "check", "help", "work", "try"];
const MOST_NAMED: usize = 2;

/// `later` names what was asked afterwards. `None` if nobody asked or did anything.
pub(super) fn summary(story: &Story, later: &[String]) -> Option<String> {
    let facts = &story.facts;
    let asked = request(story).map(|words| finished(&format!("{ASKED}{words}")));
    let work = [work(facts), commits(facts), actions(facts)];
    let open = story.answers.last().and_then(|answer| left_open(answer));
    let ending = ending(facts).or_else(|| Some(format!("Left open: {}", open.as_ref()?)));
    let mut room =
        LONGEST_TELLING.saturating_sub(length(asked.iter().chain(work.iter().flatten()).chain(&ending)));
    let sequel = sequel(later).filter(|sequel| sequel.len() + LONGEST_SEQUEL / 2 <= room);
    room -= length(sequel.iter());

    let about = story.openings.iter().chain(facts.commits.iter().map(|commit| &commit.subject));
    let subject: FxHashSet<_> = about.flat_map(|text| stems(text)).collect();
    // The last answer outdates the first, which is kept only as the answer to the first of several requests.
    let first =
        story.answers.first().filter(|_| story.answers.len() > 1 && facts.actions.iter().all(is_command));
    let share = if first.is_some() { room / 2 } else { room }.max(LONGEST_SENTENCE + 1);
    let mut last = story.answers.last().map(|answer| gist(answer, &subject, share)).unwrap_or_default();
    last.retain(|sentence| ending.as_ref().is_none_or(|ending| !ending.ends_with(sentence)));
    let room = room.saturating_sub(length(last.iter()));
    let mut first = first.map(|answer| gist(answer, &subject, room)).unwrap_or_default();
    first.retain(|sentence| !last.contains(sentence));
    let told: Vec<_> =
        asked.into_iter().chain(first).chain(sequel).chain(last).chain(work.into_iter().flatten()).collect();
    (!told.is_empty()).then(|| told.into_iter().chain(ending).collect::<Vec<_>>().join(" "))
}

/// The task as a phrase: in the user's words if they name it, or else in the agent's.
pub(super) fn title(story: &Story) -> Option<String> {
    let first = story.openings.first().and_then(|words| task(words).into_iter().next());
    let stated = first.as_ref().filter(|sentence| names_a_task(sentence) && !is_stock(sentence));
    let committed = || Some(story.facts.commits.first()?.subject.clone());
    let answered = || {
        let told = told(story.answers.first()?)
            .find(|said| !said.text.starts_with(VERDICT) && weight(&said.text) > 3)?
            .text;
        let verb = first.as_ref().filter(|first| is_stock(first)).and_then(|first| first.split(' ').next());
        Some(verb.map_or(told.clone(), |verb| format!("{verb}: {told}")))
    };
    let later =
        || story.openings.iter().flat_map(|words| task(words)).find(|sentence| names_a_task(sentence));
    let is_review = first.as_ref().is_some_and(|first| first.to_lowercase().contains("review"));
    let named =
        stated.cloned().or_else(|| is_review.then(answered).flatten()).or_else(committed).or_else(later);
    Some(titles::phrase(&named.or_else(answered).or(first)?))
}

/// The titles of the requests after the first that are tasks of their own.
pub(super) fn later_requests(facts: &Facts) -> Vec<String> {
    let asks = |said: &Statement| said.kind == Kind::Request && names_a_task(&said.text);
    let tasks = facts
        .requests
        .iter()
        .skip(1)
        .filter_map(|request| statements(&request.text, Role::User).into_iter().find(asks));
    tasks.map(|said| titles::phrase(&said.text)).collect()
}

fn length<'a>(sentences: impl Iterator<Item = &'a String>) -> usize {
    sentences.map(|sentence| sentence.chars().count() + 1).sum()
}

/// A script without spaces has a word in every few bytes.
fn weight(sentence: &str) -> usize {
    let words = sentence
        .split(|c: char| c.is_whitespace() || ",?!'’".contains(c))
        .filter(|word| !word.contains("://"));
    let words = words.map(|word| word.trim_matches(['.', ':']).to_lowercase());
    words
        .filter(|word| word.len() > 1 && !is_empty_word(word) && !VAGUE.contains(&word.as_str()))
        .map(|word| if word.is_ascii() { 1 } else { word.len().div_ceil(9) })
        .sum()
}

fn names_a_task(sentence: &str) -> bool {
    weight(&titles::phrase(sentence)) > 1
}

/// What a harness asks in the user's name, whatever the work is about.
fn is_stock(sentence: &str) -> bool {
    ["Review the code changes against", "Review the current code changes"]
        .iter()
        .any(|stock| sentence.starts_with(stock))
}

/// The sentences of a request, the one that states the task first.
fn task(words: &str) -> Vec<String> {
    let words = match words
        .strip_prefix(['/', '$'])
        .map(|command| command.split_once(char::is_whitespace).unwrap_or((command, "")))
    {
        Some((name, rest)) if !name.contains('/') => {
            format!("{} {rest}", name.rsplit(':').next().unwrap_or(name).replace('-', " "))
        }
        _ => words.to_owned(),
    };
    let mut said: Vec<_> =
        statements(&words, Role::User).into_iter().filter(|said| said.kind != Kind::Filler).take(8).collect();
    // "Implement the following plan:" and "Context" only lead to what follows.
    let leads_on = |said: &Statement| {
        (said.text.ends_with(':') || said.is_aside) && weight(&said.text) < 2
            || said.text.ends_with("following plan:")
    };
    if !said.iter().all(leads_on) {
        let is_plan = said[0].text.ends_with("following plan:");
        said.retain(|said| !leads_on(said));
        if is_plan {
            said[0].text = said[0].text.trim_start_matches("Plan: ").to_owned();
            said[0].kind = Kind::Request;
        }
    }
    let states_it =
        |said: &Statement| matches!(said.kind, Kind::Request | Kind::Question) && names_a_task(&said.text);
    let best = said
        .iter()
        .take(4)
        .position(|said| states_it(said) && weight(&said.text) > 2)
        .or(said.iter().position(|said| names_a_task(&said.text)));
    if let Some(best) = best {
        said[..=best].rotate_right(1);
    }
    said.into_iter().map(|said| said.text).collect()
}

fn request(story: &Story) -> Option<String> {
    let mut tasks = story.openings.iter().map(|words| task(words)).filter(|task| !task.is_empty());
    let first = tasks.clone().next();
    let task = tasks.find(|task| weight(&task[0]) > 0).or(first)?;
    let mut words = clip(titles::without_politeness(&task[0]), LONGEST_REQUEST);
    for next in task.iter().skip(1).filter(|next| weight(next) > 0).take(usize::from(!is_stock(&task[0])) * 2)
    {
        if words.len() + next.len() > LONGEST_REQUEST && words.len() > LONGEST_REQUEST / 3 {
            break;
        }
        words = clip(&format!("{} {next}", finished(&words)), LONGEST_REQUEST);
    }
    Some(words)
}

/// Of many requests the last is named, since the last answer is to that one.
fn sequel(later: &[String]) -> Option<String> {
    let named: Vec<_> = later.iter().map(|title| title.trim_end_matches('?')).collect();
    let (all, last) = (named.join("; "), named.last()?);
    Some(finished(&if all.len() <= LONGEST_SEQUEL || named.len() == 1 {
        format!("Then: {all}")
    } else {
        format!("Then {} more requests, the last: {last}", named.len())
    }))
}

/// The sentences of an answer that report something. Checks and commits are told from the facts.
fn told(answer: &str) -> impl Iterator<Item = Statement> {
    static IDLE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i-u)^(?:(?:now,? )?(?:here(?:'s| is| are)|committed|let me|i'll|i will|i (?:now )?have (?:a|all|the))\b|(?u:.){0,25}\b(?:pass(?:es|ed|ing)?|green)\b(?u:.){0,20}$)",
        )
    });
    statements(answer, Role::Assistant).into_iter().filter(|said| {
        let least = if said.text.ends_with(':') || said.is_aside { 4 } else { 2 };
        !matches!(said.kind, Kind::Filler | Kind::Question)
            && !IDLE.is_match(&said.text)
            && weight(&said.text) >= least
    })
}

/// An answer's best sentences, whole and in order: the early ones, and those about the `subject`.
fn gist(answer: &str, subject: &FxHashSet<String>, mut room: usize) -> Vec<String> {
    let rate = |(at, said): (usize, Statement)| {
        let shared = stems(&said.text)
            .into_iter()
            .filter(|stem| subject.contains(stem))
            .collect::<FxHashSet<_>>()
            .len();
        let worth =
            if said.text.starts_with(VERDICT) { f32::MAX } else { (2 + shared) as f32 / (3 + at) as f32 };
        (worth, at, finished(&clip(&said.text, LONGEST_SENTENCE)))
    };
    let mut sentences: Vec<_> = told(answer).enumerate().map(rate).collect();
    sentences.sort_by(|a, b| b.0.total_cmp(&a.0));
    sentences.truncate(3);
    sentences
        .retain(|(_, _, text)| room.checked_sub(text.chars().count() + 1).map(|left| room = left).is_some());
    sentences.sort_by_key(|(_, at, _)| *at);
    sentences.into_iter().map(|(_, _, text)| text).collect()
}

/// The last sentence in which an answer offers a further step, or says that one was not taken.
fn left_open(answer: &str) -> Option<String> {
    static LEFT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)\bi can [a-z]+ |(?:not|n't) (?:yet )?(?:been )?(?:run|committed|pushed|tested|verified)\b|\b(?:next step|still (?:needs?|open|missing|fail))",
        )
    });
    let said = statements(answer, Role::Assistant);
    let open = said.iter().rfind(|said| !said.text.ends_with(':') && LEFT.is_match(&said.text))?;
    Some(finished(&clip(&open.text, LONGEST_SENTENCE)))
}

fn and_more(named: Vec<String>, all: usize) -> String {
    if all > named.len() {
        format!("{} and {} more", named.join(", "), all - named.len())
    } else {
        named.join(", ")
    }
}

fn work(facts: &Facts) -> Option<String> {
    let short = |path: &str| {
        format!("`{}`", &path[path.rmatch_indices(['/', '\\']).nth(1).map_or(0, |(at, _)| at + 1)..])
    };
    // A plan is the harness's own file.
    let files: Vec<_> =
        facts.files_changed.iter().filter(|file| !file.path.contains("/.claude/plans/")).collect();
    let named = files
        .iter()
        .take(if files.len() > MOST_NAMED { 1 } else { MOST_NAMED })
        .map(|file| short(&file.path));
    let changed = (!files.is_empty()).then(|| format!("Changed {}", and_more(named.collect(), files.len())));
    // A linter that passes says less than the tests before it.
    let mut checks = facts.checks.iter().rev().filter_map(|check| Some((&check.command, check.passed?)));
    let newest = checks.clone().next();
    let check = newest
        .filter(|(_, passed)| !passed)
        .or_else(|| checks.find(|(command, _)| command.contains("test")))
        .or(newest)
        .map(|(command, passed)| {
            format!("`{}` {}", clip(command, 120), if passed { "passes" } else { "fails" })
        });
    changed
        .into_iter()
        .chain(check)
        .reduce(|changed, check| format!("{changed}; {check}"))
        .map(|work| work + ".")
}

fn commits(facts: &Facts) -> Option<String> {
    let named = facts
        .commits
        .iter()
        .take(MOST_NAMED)
        .map(|commit| format!("{} \"{}\"", commit.sha, clip(&commit.subject, 72)));
    let made = (!facts.commits.is_empty())
        .then(|| format!("Committed {}.", and_more(named.collect(), facts.commits.len())));
    // A comment's address says little.
    let opened =
        facts.links.iter().rfind(|link| !link.url.contains('#')).map(|link| format!("Opened {}.", link.url));
    made.into_iter().chain(opened).reduce(|made, opened| format!("{made} {opened}"))
}

fn call_of(deed: &Deed) -> Call {
    Call::read(0, ToolCall { id: None, name: &deed.tool, arguments: &deed.arguments })
}

fn is_command(deed: &Deed) -> bool {
    call_of(deed).shown.starts_with('`')
}

/// The calls of functions that changed something, and those that never managed to.
fn actions(facts: &Facts) -> Option<String> {
    let functions: Vec<_> = facts.actions.iter().filter(|deed| !is_command(deed)).collect();
    let list = |heading: &str, ok: bool| {
        let stands =
            |tool: &str| ok || !functions.iter().any(|other| other.ok == Some(true) && other.tool == tool);
        let deeds = functions.iter().filter(|deed| deed.ok == Some(ok) && stands(&deed.tool));
        let mut named: Vec<_> = deeds
            .map(|deed| {
                let subject = identifiers::find(&deed.arguments).next().filter(|found| found.start < 40);
                let tool = deed.tool.rsplit("__").next().unwrap_or_default();
                subject.map_or(tool.to_owned(), |subject| format!("{tool} {}", subject.text))
            })
            .collect();
        named.dedup();
        let all = named.len();
        named.truncate(2 * MOST_NAMED);
        (all > 0).then(|| format!("{heading}: {}.", and_more(named, all)))
    };
    list("Done", true)
        .into_iter()
        .chain(list("Failed", false))
        .reduce(|done, failed| format!("{done} {failed}"))
}

fn ending(facts: &Facts) -> Option<String> {
    let ending = facts.ending.as_ref()?;
    let is_request = facts.requests.last().is_some_and(|last| last.message_index == ending.message_index);
    let words = || clip(&ending.text.replace("**", ""), 110);
    // The first request is told already.
    let latest = facts.requests.last().filter(|_| facts.requests.len() > 1);
    let during = latest.map(|last| format!(", last asked: {}", clip(&last.text, 110))).unwrap_or_default();
    Some(finished(&match ending.state {
        EndState::Answered => return None,
        EndState::HandedOver => "Handed over to a person".into(),
        EndState::Asked => format!("Ended asking: {}", words()),
        EndState::Interrupted => format!("Stopped by the user{during}"),
        EndState::Failed => format!("Stopped on an error: {}", words()),
        EndState::Open if is_request && facts.requests.len() > 1 => format!("Not yet answered: {}", words()),
        EndState::Open if is_request => "Not yet answered".into(),
        EndState::Open => format!("Left in mid-work{during}"),
    }))
}
