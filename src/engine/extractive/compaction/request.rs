//! What the user asks for, apart from the rules and details that come with it.

use super::{
    super::{
        cues,
        statements::{Kind, Statement, sentences, statements},
    },
    note::{Note, Slot},
    progress::Progress,
    small_talk,
    talk::{FIRM, USER, rule_worth, worth},
};
use crate::{
    model::Role,
    text::{identifiers::clip, single_line},
};

/// A message of up to this many bytes is a request as a whole.
const SHORT_REQUEST: usize = 320;

const LONGEST_RESTATEMENT: usize = 120;

/// A project's standing instructions, which ask for nothing.
pub fn read_instructions(progress: &mut Progress, text: &str) {
    for rule in statements(text, Role::User).into_iter().filter(|statement| statement.kind == Kind::Rule) {
        progress.add(Note::new(Slot::Rule, rule.text, 0.7));
    }
}

/// Whatever it says, it is no order of the user's.
pub fn read_pasted(progress: &mut Progress, text: &str) {
    let opening = clip(&single_line(crate::text::head(text, SHORT_REQUEST)), LONGEST_RESTATEMENT);
    progress.add(Note::new(Slot::Fact, format!("{USER}(pasted) {opening}"), 0.9));
}

pub fn read_user(progress: &mut Progress, prose: &str) {
    let mut said = statements(prose, Role::User);
    let sentence_count = said.len();
    if progress.has_goal
        || said.iter().any(|said| said.kind != Kind::Filler && !small_talk::is_aside(&said.text))
    {
        said.retain(|statement| !small_talk::is_aside(&statement.text));
    }
    let is_small_talk = said.len() < sentence_count || small_talk::is_parting(prose);
    if is_small_talk && said.iter().all(|statement| statement.kind == Kind::Filler) {
        // Small talk answers no question, so that stays open.
        return;
    }
    let question = progress.remove(Slot::Waiting);
    let asks = said.iter().any(|statement| matches!(statement.kind, Kind::Request | Kind::Question));
    if progress.has(Slot::Answered) && asks {
        progress.retire_if(|note| note.slot == Slot::Todo);
    }
    let gist = gist(progress, said);
    match question {
        Some(question) if gist.is_empty() && !small_talk::is_parting(prose) => {
            let text = format!("{USER}\"{}\" to: {}", single_line(prose), question.text);
            progress.add(Note::new(Slot::Fact, text, 0.9));
        }
        _ if gist.is_empty() => {}
        Some(_) if !asks && progress.has(Slot::Request) => {
            progress.add(Note::new(Slot::Fact, format!("{USER}{gist}"), 1.1));
        }
        _ => {
            progress.retire_if(|note| note.slot == Slot::Answered);
            progress.remove(Slot::Next);
            let request = if progress.has_goal {
                gist
            } else {
                progress.add(Note::new(Slot::Goal, &gist, 1.0));
                restated(&gist)
            };
            progress.add(Note::new(Slot::Request, request, 1.0));
        }
    }
}

/// The one sentence of a goal that stands for it among the open requests.
pub fn restated(goal: &str) -> String {
    let said = sentences(goal);
    let asks =
        |text: &&&str| cues::classify(text, Role::User) == Kind::Request && !small_talk::is_aside(text);
    clip(said.iter().find(asks).or(said.first()).unwrap_or(&goal), LONGEST_RESTATEMENT)
}

/// Notes the rules and details of a task, and returns what it asks for.
pub fn read_task(progress: &mut Progress, task: &str) -> String {
    match gist(progress, statements(task, Role::User)) {
        gist if gist.is_empty() => clip(&single_line(task), SHORT_REQUEST),
        gist => gist,
    }
}

/// The sentences that state a request. The others are noted as rules and facts.
fn gist(progress: &mut Progress, mut said: Vec<Statement>) -> String {
    let is_marker = |text: &str| !text.contains(' ') && text.starts_with(['#', '[', '<']);
    said.retain(|statement| statement.kind != Kind::Filler && !is_marker(&statement.text));
    let is_short = said.iter().map(|statement| statement.text.len()).sum::<usize>() <= SHORT_REQUEST;
    let (count, mut gist, mut openers, mut asks) = (said.len(), Vec::new(), 0, 0);
    // A long message is mostly pasted, and its writer's own words are at the ends.
    let crowding = (count as f32 / 8.0).max(1.0).sqrt();
    for (at, statement) in said.into_iter().enumerate() {
        let is_at_an_end = at < 10 || at + 2 >= count && !statement.is_aside;
        let text = &statement.text;
        let is_heading = text.ends_with(':') && statement.kind != Kind::Request
            || at > 0
                && statement.kind == Kind::Request
                && text.split(' ').count() <= 3
                && text.ends_with(char::is_alphabetic);
        let mut is_ask = matches!(statement.kind, Kind::Request | Kind::Question)
            && is_at_an_end
            && asks < 3
            && !is_heading;
        let is_opener = openers < 3 && at < 8 && !is_heading && !statement.is_aside;
        if statement.kind == Kind::Request && statement.is_aside && !is_heading && count <= 16 {
            progress.add(Note::new(Slot::Todo, text, 1.0));
        }
        let is_firm = FIRM.find(text).is_some_and(|firm| firm.start() < 16);
        if statement.kind == Kind::Rule && (is_firm || count <= 25 || is_at_an_end && !statement.is_aside) {
            let start = rule_after_request(text);
            let rule = text[start.unwrap_or(0)..].trim_start_matches([',', ';', ' ']);
            progress.add(Note::new(Slot::Rule, rule, rule_worth(rule) / crowding.sqrt()));
            // "The export must keep its columns" may be all that the user asks for.
            is_ask =
                start.is_some() || count == 1 && !is_firm && (!progress.has_goal || !FIRM.is_match(text));
            if !is_ask {
                continue;
            }
        }
        if is_short || is_ask || is_opener {
            (asks, openers) = (asks + usize::from(is_ask), openers + usize::from(is_opener));
            gist.push(statement.text);
        } else {
            let worth = worth(&statement) * 1.3 / crowding;
            progress.add(Note::new(Slot::Fact, format!("{USER}{}", statement.text), worth));
        }
    }
    let ended = gist.into_iter().reduce(|all, text| {
        let gap = if all.ends_with(char::is_alphanumeric) { ". " } else { " " };
        all + gap + &text
    });
    ended.unwrap_or_default()
}

/// Where the rule starts in a sentence such as "Fix the test, but never skip it".
fn rule_after_request(sentence: &str) -> Option<usize> {
    let joints = [", ", "; ", " but ", " and "].into_iter().filter_map(|joint| sentence.find(joint));
    let first_end = joints.min()?;
    (cues::classify(&sentence[..first_end], Role::User) == Kind::Request)
        .then(|| FIRM.find_at(sentence, first_end).map_or(first_end, |firm| firm.start()))
}
