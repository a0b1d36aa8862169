//! What tool calls did, or why they failed.

use super::{
    action::{Action, Effect},
    note::{Note, Slot, clip},
    output::{self, Output},
    progress::Progress,
};
use crate::transcript::Turn;

const FAILED: &str = " failed: ";
const GAVE: &str = " → ";
const RECOVERED: &str = " (after failing: ";
const EDITED: &str = "Edited files: ";
const READ: &str = "Opened files: ";
const MOST_PARALLEL: usize = 32;
const MOST_FILES: usize = 12;

pub fn read(progress: &mut Progress, turn: &Turn) {
    let mut calls = turn.calls().map(Action::of).peekable();
    if calls.peek().is_some() && turn.results().next().is_some() {
        // This step brings its own results, so earlier calls will get none.
        finish(progress);
    }
    progress.running.extend(calls);
    for result in turn.results() {
        let unknown = || Action {
            call: format!("{}()", turn.name.as_deref().unwrap_or("tool")),
            effect: Effect::Lookup,
        };
        let at =
            progress.running.iter().take(MOST_PARALLEL).position(|action| is_answer_to(action, turn, result));
        let action = progress.running.remove(at.unwrap_or(0)).unwrap_or_else(unknown);
        let shows_content = !matches!(action.effect, Effect::Act | Effect::Edit(_));
        let output = output::read(result, shows_content);
        if !output.failed {
            progress.retire_if(|note| note.slot == Slot::Next && !super::talk::is_for_later(&note.text));
        }
        record(progress, action, output);
    }
}

/// Parallel calls may finish in any order, and some results say whose they are.
fn is_answer_to(action: &Action, turn: &Turn, result: &str) -> bool {
    match (result.strip_prefix("Command: "), &turn.name) {
        (Some(echo), _) => {
            let command = action.call.trim_matches(['`', '…']).split(['\'', '"']).next().unwrap_or_default();
            crate::text::head(echo, 300).lines().next().is_some_and(|line| line.contains(command))
        }
        (None, Some(tool)) => action.call.starts_with('`') || action.call.starts_with(tool),
        (None, None) => true,
    }
}

/// Notes the calls that got no result.
pub fn finish(progress: &mut Progress) {
    while let Some(action) = progress.running.pop_front() {
        match action.effect {
            Effect::Plan(steps) => plan(progress, steps),
            Effect::Think | Effect::Browse => {}
            _ => progress.add(Note::new(Slot::Fact, format!("Called {}", action.call), 0.5)),
        }
    }
}

fn record(progress: &mut Progress, action: Action, Output { failed, gist }: Output) {
    let Action { call, mut effect } = action;
    match &mut effect {
        Effect::Edit(files) if files.is_empty() => files.extend(progress.open_file.clone()),
        Effect::Edit(files) | Effect::Read(files) if !failed => progress.open_file = files.first().cloned(),
        _ => {}
    }
    if failed {
        let text = format!("{call}{FAILED}{}", if gist.is_empty() { "no output" } else { &gist });
        let matters = !matches!(effect, Effect::Browse | Effect::Read(_));
        if matters {
            progress.remove(Slot::Failing);
            progress.add(Note::new(Slot::Failing, &text, 1.0));
        }
        return tell(progress, call, text, if matters { 1.0 } else { 0.3 });
    }
    if matches!(effect, Effect::Act | Effect::Lookup | Effect::Edit(_)) {
        // Something else that works means that the agent has moved on. An edit is only an attempt at a cure.
        let is_other_way = |note: &Note| effect == Effect::Act || tool_of(&note.text) == tool_of(&call);
        progress.live.retain(|note| note.slot != Slot::Failing || !is_other_way(note));
    }
    let worth = match effect {
        Effect::Think => return,
        Effect::Plan(steps) => return plan(progress, steps),
        Effect::Read(files) => return list(progress, READ, files, 0.6),
        Effect::Edit(files) if !files.is_empty() => {
            if let Some(&at) = progress.told.get(&call) {
                progress.settled[at].worth = 0.0;
            }
            return list(progress, EDITED, files, 2.0);
        }
        Effect::Browse => 0.15,
        Effect::Lookup if call.starts_with('`') => 0.35,
        Effect::Lookup | Effect::Edit(_) => 0.7,
        Effect::Act => {
            progress.complete(&format!("{call} {gist}"));
            if gist.is_empty() { 0.5 } else { 0.85 }
        }
    };
    // A record often opens with the key that it was asked for by.
    let is_echo =
        |field: &&str| field.split_once(' ').is_some_and(|(_, value)| call.contains(&format!("({value})")));
    let gist = gist.split(", ").filter(|field| !is_echo(field)).collect::<Vec<_>>().join(", ");
    let mut text = format!("{call}{GAVE}{}", if gist.is_empty() { "done" } else { &gist });
    if let Some((_, reason)) =
        progress.told.get(&call).and_then(|&at| progress.settled[at].text.split_once(FAILED))
    {
        text = format!("{text}{RECOVERED}{})", clip(reason, 70));
    }
    tell(progress, call, text, worth);
}

/// Adds a fact in place of the one that told of the same thing.
fn tell(progress: &mut Progress, key: String, text: String, worth: f32) {
    if let Some(earlier) = progress.told.insert(key, progress.settled.len()) {
        progress.settled[earlier].text.clear();
    }
    progress.add(Note::new(Slot::Fact, text, worth));
}

/// Puts `files` at the front of a list.
fn list(progress: &mut Progress, lead: &str, mut files: Vec<String>, worth: f32) {
    let known = progress.told.get(lead).and_then(|&at| progress.settled[at].text.strip_prefix(lead));
    files.extend(
        known.into_iter().flat_map(|known| known.trim_end_matches('…').split(", ")).map(str::to_owned),
    );
    let mut distinct = rustc_hash::FxHashSet::default();
    files.retain(|file| distinct.len() < MOST_FILES && distinct.insert(file.clone()));
    tell(progress, lead.to_owned(), format!("{lead}{}", files.join(", ")), worth);
}

fn plan(progress: &mut Progress, steps: Vec<(String, bool)>) {
    progress.remove(Slot::Todo);
    for (step, is_done) in steps {
        if is_done {
            progress.add(Note::new(Slot::Fact, format!("Done: {step}"), 0.9));
        } else {
            progress.add(Note::new(Slot::Todo, step, 1.0));
        }
    }
}

/// The tool, or the program and its first argument, that a call or its fact starts with.
fn tool_of(text: &str) -> Vec<&str> {
    match text.strip_prefix('`') {
        Some(command) => {
            let words = command.split('`').next().unwrap_or_default().split(' ');
            words.take(2).filter(|word| !word.starts_with(|c: char| c.is_ascii_digit())).collect()
        }
        None => text.split('(').take(1).collect(),
    }
}

/// The call or list that a fact tells of.
pub fn call_in(fact: &str) -> Option<&str> {
    let list = [EDITED, READ].into_iter().find(|lead| fact.starts_with(lead));
    let end = [GAVE, FAILED].iter().filter_map(|mark| fact.find(mark)).min();
    list.or_else(|| Some(&fact[..end?]).filter(|call| call.ends_with(['`', ')'])))
}

/// The worth of a fact in an earlier summary, if it tells of a call.
pub fn carried_worth(fact: &str) -> Option<f32> {
    call_in(fact).map(|call| match call {
        EDITED => 2.0,
        READ => 0.6,
        call if fact[call.len()..].starts_with(FAILED) => 1.1,
        _ => 0.75,
    })
}
