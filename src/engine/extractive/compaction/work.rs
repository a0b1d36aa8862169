//! What tool calls found, or why they failed. What they changed is in the record.

use super::{note::Slot, progress::Progress, talk};
use crate::{
    events::{Action, Call, Outcome, Status},
    text::identifiers::{self, clip},
};

const FAILED: &str = " failed: ";
const GAVE: &str = " → ";

pub fn read(progress: &mut Progress, call: &Call, outcome: &Outcome) {
    let (action, shown) = (call.action(), call.shown.as_str());
    let is_minor = *action < Action::Lookup;
    progress.was_stopped |= outcome.status == Status::Refused;
    match (outcome.status, action) {
        (Status::Pending | Status::Ok, Action::Plan(steps)) => {
            progress.remove(Slot::Todo);
            for (step, is_done) in steps {
                match is_done {
                    true => tell(progress, step, format!("Done: {step}"), 0.9),
                    false => progress.add(Slot::Todo, step, 1.0),
                }
            }
        }
        (Status::Pending | Status::Running, _) if is_minor => {}
        (Status::Pending | Status::Running, _) => tell(
            progress,
            shown,
            format!("Called {shown}"),
            if *action >= Action::Commit { 2.0 } else { 0.5 },
        ),
        (Status::Refused, _) => tell(progress, shown, format!("{shown}{GAVE}stopped by the user"), 1.1),
        (Status::Failed, _) => {
            let gist = outcome.gist();
            let text = format!("{shown}{FAILED}{}", if gist.is_empty() { "no output" } else { &gist });
            if !is_minor {
                progress.remove(Slot::Failing);
                progress.add(Slot::Failing, &text, 1.0);
            }
            tell(progress, shown, text, if is_minor { 0.2 } else { 1.0 });
        }
        (Status::Ok, _) => succeed(progress, shown, action, outcome),
    }
}

fn succeed(progress: &mut Progress, call: &str, action: &Action, outcome: &Outcome) {
    let acts = *action >= Action::Run(None);
    progress.live.retain(|note| match note.slot {
        // Something else that works means that the agent has moved on. An edit is only an attempt at a cure.
        Slot::Failing => !acts && tool_of(&note.text) != tool_of(call),
        Slot::Next => talk::is_for_later(&note.text),
        _ => true,
    });
    if *action < Action::Lookup {
        return;
    }
    let gist = outcome.gist();
    if acts {
        progress.complete(&format!("{call} {gist}"));
    }
    if *action >= Action::Change {
        let requests = progress.live.iter_mut().filter(|note| note.slot == Slot::Request);
        requests
            .filter(|note| !is_about_another(&note.text, call))
            .for_each(|note| note.slot = Slot::ActedOn);
    }
    let is_recorded = *action >= Action::Commit || matches!(action, Action::Edit(_));
    progress.has_acted |= is_recorded;
    // The record leaves out the data that a function returns.
    if is_recorded && !(acts && outcome.output.starts_with('{')) {
        // An earlier failure of this call is over.
        return tell(progress, call, String::new(), 0.0);
    }
    // A record often opens with the key that it was asked for by.
    let is_echo =
        |field: &&str| field.split_once(' ').is_some_and(|(_, value)| call.contains(&format!("({value})")));
    let gist = gist.split(", ").filter(|field| !is_echo(field)).collect::<Vec<_>>().join(", ");
    let mut text = format!("{call}{GAVE}{}", if gist.is_empty() { "done" } else { &gist });
    if let Some((_, reason)) =
        progress.told.get(call).and_then(|&at| progress.facts[at].text.split_once(FAILED))
    {
        text = format!("{text} (after failing: {})", clip(reason, 70));
    }
    let worth = match action {
        Action::Check(_) => 0.9,
        _ if is_recorded || call.starts_with('`') => 0.35,
        _ => 0.7,
    };
    tell(progress, call, text, worth);
}

/// Whether a request names no subject of the call, but another id of the same form.
fn is_about_another(request: &str, call: &str) -> bool {
    identifiers::find(call).next().is_some_and(|subject| {
        !request.contains(subject.text)
            && identifiers::find(request).any(|id| id.text.len() == subject.text.len())
    })
}

/// Adds a fact in place of the one that told of the same thing.
fn tell(progress: &mut Progress, key: &str, text: String, worth: f32) {
    if let Some(earlier) = progress.told.insert(key.to_owned(), progress.facts.len()) {
        progress.facts[earlier].text.clear();
    }
    progress.add(Slot::Fact, text, worth);
}

/// The tool, or the program and its first argument, that a call or its fact starts with.
pub fn tool_of(text: &str) -> &str {
    match text.strip_prefix('`').and_then(|command| command.split('`').next()) {
        Some(command) => command.match_indices(' ').nth(1).map_or(command, |(end, _)| &command[..end]),
        None => text.split('(').next().unwrap_or_default(),
    }
}

/// The call that a fact tells of.
pub fn call_in(fact: &str) -> Option<&str> {
    let end = [GAVE, FAILED].iter().filter_map(|mark| fact.find(mark)).min();
    Some(&fact[..end?]).filter(|call| call.ends_with(['`', ')']))
}

/// The worth of a fact in an earlier summary, if it tells of a call.
pub fn carried_worth(fact: &str) -> Option<f32> {
    call_in(fact).map(|call| if fact[call.len()..].starts_with(FAILED) { 1.0 } else { 0.6 })
}
