//! What tool calls did, or why they failed.

use super::{
    note::{Note, Slot},
    progress::Progress,
};
use crate::{
    events::{Action, Call, Outcome, Status, file_name},
    text::identifiers::clip,
};

const FAILED: &str = " failed: ";
const GAVE: &str = " → ";
const RECOVERED: &str = " (after failing: ";
const EDITED: &str = "Edited files: ";
const READ: &str = "Opened files: ";
const MOST_FILES: usize = 12;

pub fn read(progress: &mut Progress, call: &Call, outcome: &Outcome) {
    let (action, shown) = (call.action(), call.shown.clone());
    let is_minor = matches!(action, Action::Think | Action::Browse | Action::Poll(_) | Action::Read(_));
    match (outcome.status, action) {
        (Status::Pending | Status::Ok, Action::Plan(steps)) => plan(progress, steps),
        (Status::Pending | Status::Running(_), _) if is_minor => {}
        (Status::Pending | Status::Running(_), _) => {
            tell(progress, shown.clone(), format!("Called {shown}"), 0.5)
        }
        (Status::Refused, _) => {
            tell(progress, shown.clone(), format!("{shown}{GAVE}stopped by the user"), 0.9)
        }
        (Status::Failed, _) => {
            let gist = outcome.gist();
            let text = format!("{shown}{FAILED}{}", if gist.is_empty() { "no output" } else { &gist });
            if !is_minor {
                progress.remove(Slot::Failing);
                progress.add(Note::new(Slot::Failing, &text, 1.0));
            }
            tell(progress, shown, text, if is_minor { 0.3 } else { 1.0 });
        }
        (Status::Ok, _) => succeed(progress, shown, action, outcome),
    }
    if outcome.status == Status::Ok {
        progress.retire_if(|note| note.slot == Slot::Next && !super::talk::is_for_later(&note.text));
    }
}

fn succeed(progress: &mut Progress, call: String, action: &Action, outcome: &Outcome) {
    let acts = *action >= Action::Run(None);
    if acts || matches!(action, Action::Lookup | Action::Edit(_)) {
        // Something else that works means that the agent has moved on. An edit is only an attempt at a cure.
        let is_other_way = |note: &Note| acts || tool_of(&note.text) == tool_of(&call);
        progress.live.retain(|note| note.slot != Slot::Failing || !is_other_way(note));
    }
    let worth = match action {
        Action::Think => return,
        Action::Read(files) if !files.is_empty() => return list(progress, READ, files, 0.6),
        Action::Edit(files) if !files.is_empty() => {
            if let Some(&at) = progress.told.get(&call) {
                progress.settled[at].worth = 0.0;
            }
            return list(progress, EDITED, files, 2.0);
        }
        Action::Browse | Action::Poll(_) => 0.15,
        _ if acts => 0.85,
        _ if call.starts_with('`') => 0.35,
        _ => 0.7,
    };
    let gist = outcome.gist();
    if acts {
        progress.complete(&format!("{call} {gist}"));
    }
    let worth = if acts && gist.is_empty() { 0.5 } else { worth };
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

/// Puts files at the front of a list, without their folders, which the ledger keeps.
fn list(progress: &mut Progress, lead: &str, paths: &[String], worth: f32) {
    let mut files: Vec<_> = paths.iter().map(|path| file_name(path).to_owned()).collect();
    let known = progress.told.get(lead).and_then(|&at| progress.settled[at].text.strip_prefix(lead));
    files.extend(
        known.into_iter().flat_map(|known| known.trim_end_matches('…').split(", ")).map(str::to_owned),
    );
    let mut distinct = rustc_hash::FxHashSet::default();
    files.retain(|file| distinct.len() < MOST_FILES && distinct.insert(file.clone()));
    tell(progress, lead.to_owned(), format!("{lead}{}", files.join(", ")), worth);
}

fn plan(progress: &mut Progress, steps: &[(String, bool)]) {
    progress.remove(Slot::Todo);
    for (step, is_done) in steps {
        if *is_done {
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
