//! The TL;DR: a card as one string. Each turn's words have a label of their own, so that no two read as one text.

use crate::{
    events::passages::join,
    facts::{Check, EndState, Facts, Quote, RecordedAction, Story},
    model::{Card, CardLine},
    text::identifiers::{self, clip},
};

const MAX_NAMED: usize = 3;
const MAX_COMMAND_CHARS: usize = 120;

/// The TL;DR of a card that a model wrote.
pub(in crate::engine) fn from_model_card(card: &Card) -> String {
    let lists = [("Asked", &card.asked), ("Outcome", &card.outcome), ("Open", &card.open)];
    lists.iter().filter_map(|(label, lines)| labelled(label, lines)).collect::<Vec<_>>().join(" ")
}

/// The TL;DR of a card of quoted passages. It adds the commits, actions, checks and files, which the passages may
/// not mention.
pub(super) fn from_quoted_card(card: &Card, story: &Story) -> String {
    let by_turn = |lines: &'_ [CardLine]| {
        lines.chunk_by(|a, b| a.message_index == b.message_index).map(<[_]>::to_vec).collect::<Vec<_>>()
    };
    let asked = by_turn(&card.asked);
    let outcome = by_turn(&card.outcome);
    let facts = &story.facts;
    let asked_label = |at| if at == 0 { "Asked" } else { "Later asked" };
    let is_from = |quote: Option<&Quote>, at: usize| quote.map(|it| it.turn) == outcome[at][0].message_index;
    let outcome_label = |at: usize| match at {
        _ if is_from(story.last_remark.as_ref(), at) => "Said in mid-work",
        _ if !is_from(story.answers.last(), at) => "Reported",
        _ if story.answers.len() == 1 => "Answer",
        _ => "Last answer",
    };
    let mut quotes: Vec<_> = asked.iter().enumerate().map(|(at, lines)| (asked_label(at), lines)).collect();
    quotes.extend(outcome.iter().enumerate().map(|(at, lines)| (outcome_label(at), lines)));
    quotes.sort_by_key(|(_, lines)| lines[0].message_index);
    let quotes = quotes.into_iter().map(|(label, lines)| labelled(label, lines));
    let work = [
        commits(facts),
        link(facts),
        actions(facts, true),
        actions(facts, false),
        check(facts),
        files(facts),
    ];
    quotes.chain(work).chain([ending(card, facts)]).flatten().collect::<Vec<_>>().join(" ")
}

fn labelled(label: &str, lines: &[CardLine]) -> Option<String> {
    let mut text = String::new();
    lines.iter().for_each(|line| join(&mut text, &line.text));
    let has_ended =
        text.trim_end_matches(['"', '”', ')']).ends_with(['.', '?', '!', '…', ':', '。', '？', '！']);
    (!lines.is_empty()).then(|| format!("{label}: {text}{}", if has_ended { "" } else { "." }))
}

/// `label: a, b and 3 more.`
fn name_list(label: &str, mut names: Vec<String>, max_named: usize) -> Option<String> {
    let more = names.split_off(names.len().min(max_named)).len();
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    (!names.is_empty()).then(|| format!("{label}: {}{more}.", names.join(", ")))
}

/// Like [`name_list`], for a list of facts. That keeps only its newest entries, so a full one is not counted.
fn fact_list<T>(label: &str, list: &[T], max_named: usize, name: impl Fn(&T) -> String) -> Option<String> {
    match list.len() < Facts::MAX_ENTRIES {
        true => name_list(label, list.iter().map(name).collect(), max_named),
        false => Some(format!("{label}: {} and many more.", name(&list[0]))),
    }
}

pub(super) fn commits(facts: &Facts) -> Option<String> {
    fact_list("Committed", &facts.commits, 2, |commit| {
        format!("{} \"{}\"", commit.sha, commit.subject).trim_start().into()
    })
}

fn files(facts: &Facts) -> Option<String> {
    let short_path =
        |path: &str| format!("`{}`", &path[path.rmatch_indices('/').nth(1).map_or(0, |(at, _)| at + 1)..]);
    fact_list("Edited", &facts.files_changed, 2, |file| short_path(&file.path))
}

/// The last check that failed, unless a broader one has passed since, and the last that passed after it.
fn check(facts: &Facts) -> Option<String> {
    let with_verdict = |verdict| facts.checks.iter().rev().filter(move |check| check.passed == Some(verdict));
    let passed_after = |turn| with_verdict(true).filter(move |check| Some(check.message_index) > turn);
    let still_fails = |failed: &&Check| {
        let program = failed.command.split(' ').next();
        let is_broader =
            |it: &Check| it.command.len() <= failed.command.len() && it.command.split(' ').next() == program;
        !passed_after(Some(failed.message_index)).any(is_broader)
    };
    let failed = with_verdict(false).find(still_fails);
    let passed = || passed_after(failed.map(|check| check.message_index));
    let passed = passed().find(|check| check.command.contains("test")).or(passed().next());
    let named = |check: &Check| format!("`{}`", clip(&check.command, MAX_COMMAND_CHARS));
    match (failed.map(named), passed.map(named)) {
        (Some(failed), Some(passed)) => {
            Some(format!("{failed} failed when last run; later {passed} passed."))
        }
        (Some(failed), None) => Some(format!("{failed} failed when last run.")),
        (None, passed) => passed.map(|passed| format!("{passed} passed when last run.")),
    }
}

/// The calls of functions that changed something, or those that never managed to.
fn actions(facts: &Facts, ok: bool) -> Option<String> {
    let functions =
        || facts.actions.iter().filter(|action| action.shown.starts_with(&format!("{}(", action.tool)));
    let is_reported = |action: &&RecordedAction| {
        ok || !functions().any(|other| other.ok == Some(true) && other.tool == action.tool)
    };
    let name = |action: &RecordedAction| {
        let subject = identifiers::find(&action.arguments).next().filter(|found| found.start < 40);
        let tool = action.tool.rsplit("__").next().unwrap_or_default();
        subject.map_or(tool.to_owned(), |subject| format!("{tool} {}", subject.text))
    };
    let matching: Vec<_> = functions().filter(|action| action.ok == Some(ok)).filter(is_reported).collect();
    fact_list(if ok { "Done" } else { "Failed" }, &matching, MAX_NAMED + 1, |action| name(action))
}

fn link(facts: &Facts) -> Option<String> {
    facts.links.iter().rfind(|link| link.is_ticket()).map(|link| format!("Opened: {}", link.url))
}

fn ending(card: &Card, facts: &Facts) -> Option<String> {
    let ending = facts.ending.as_ref()?;
    let how = match ending.state {
        EndState::Answered => return labelled("Left open", &card.open),
        EndState::Asked => {
            return labelled("Ended asking", &card.open).or(Some("Ended with a question.".into()));
        }
        EndState::HandedOver => return Some("Handed over to a person.".into()),
        EndState::Interrupted => "Stopped by the user.".into(),
        EndState::Failed => format!("Stopped on an error: {}.", ending.text.trim_end_matches('.')),
        EndState::Open => "The record ends before a final answer.".into(),
    };
    let unanswered = labelled("Last asked", &card.open).filter(|_| !card.asked.ends_with(&card.open));
    Some(unanswered.map_or(how.clone(), |request| format!("{request} {how}")))
}
