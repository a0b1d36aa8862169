//! Turns and facts as a model is shown them: what was said and what came of each call, without the dumps.

use std::fmt::Write;

use crate::{
    events::{self, Action, Call, Event, EventKind, Notice, Outcome, Status},
    facts::Facts,
    model::{Role, Turn},
    text::{head_and_tail, identifiers::clip},
};

/// How much of a result is shown. Data that was asked for may be needed again; of a program's output, mostly only
/// the verdict is.
const MAX_DATA_CHARS: usize = 2000;
const MAX_OUTPUT_CHARS: usize = 600;
const MAX_ENTRIES_PER_FACT: usize = 12;

/// Rewrites each turn as its events. None is left out, so that the turns keep their numbers.
pub(super) fn render_turns(turns: &[Turn]) -> Vec<Turn> {
    let mut lines = vec![Vec::new(); turns.len()];
    for Event { turn, kind } in events::read(turns) {
        lines[turn].push(match kind {
            EventKind::Said(Role::User, words) => match events::entered(&turns[turn]) {
                all if words.len() * 2 < all.len() => {
                    format!("{words}\n(pasted) {}", head_and_tail(&all, MAX_DATA_CHARS))
                }
                _ => words.into_owned(),
            },
            EventKind::Said(_, words) => words.into_owned(),
            EventKind::Pasted(text) => format!("(pasted) {}", head_and_tail(text, MAX_DATA_CHARS)),
            EventKind::Notice(Notice::Instructions(text) | Notice::Failure(text) | Notice::Summary(text)) => {
                text.to_owned()
            }
            EventKind::Notice(Notice::Interrupted) => "(the user stopped the agent)".into(),
            EventKind::Notice(_) => continue,
            EventKind::Tool(call, outcome) => call_line(&call, &outcome),
        });
    }
    let turn = |(turn, lines): (&Turn, Vec<String>)| Turn {
        name: turn.name.clone(),
        ..Turn::new(turn.role, lines.join("\n"))
    };
    turns.iter().zip(lines).map(turn).collect()
}

fn call_line(call: &Call, outcome: &Outcome) -> String {
    let is_command = call.shown.starts_with('`');
    let status = match outcome.status {
        Status::Pending => "no result",
        Status::Running => "still running",
        Status::Ok => "ok",
        Status::Failed => "failed",
        Status::Refused => "stopped by the user",
    };
    let max_chars = match call.action() {
        _ if outcome.status == Status::Refused => 0,
        Action::Think | Action::Plan(_) | Action::Edit(_) | Action::Read(_)
            if outcome.status == Status::Ok =>
        {
            0
        }
        Action::Lookup | Action::Ask | Action::Change | Action::Create if !is_command => MAX_DATA_CHARS,
        _ => MAX_OUTPUT_CHARS,
    };
    let has_details = !is_command
        && matches!(call.action(), Action::Plan(_) | Action::Change | Action::Create | Action::Finish);
    let shown = if has_details {
        format!("{} {}", call.tool, clip(&call.arguments, MAX_OUTPUT_CHARS))
    } else {
        call.shown.clone()
    };
    match outcome.output.trim() {
        output if max_chars == 0 || output.is_empty() => format!("{shown} -> {status}"),
        output => {
            format!("{shown} -> {status}: {}", events::without_markers(&head_and_tail(output, max_chars)))
        }
    }
}

/// A line for each kind of fact that the session has, with its newest entries.
pub(super) fn render_facts(facts: &Facts) -> String {
    let verdict =
        |passed: Option<bool>| passed.map_or("no verdict", |passed| if passed { "ok" } else { "failed" });
    let lists: [(&str, Vec<String>); 6] = [
        ("files changed", facts.files_changed.iter().map(|file| file.path.clone()).collect()),
        (
            "checks",
            facts
                .checks
                .iter()
                .map(|check| format!("{} ({})", check.command, verdict(check.passed)))
                .collect(),
        ),
        (
            "commits",
            facts.commits.iter().map(|commit| format!("{} {}", commit.sha, commit.subject)).collect(),
        ),
        (
            "actions",
            facts
                .actions
                .iter()
                .map(|action| {
                    format!("{} {} ({})", action.tool, clip(&action.arguments, 80), verdict(action.ok))
                })
                .collect(),
        ),
        ("links", facts.links.iter().map(|link| link.url.clone()).collect()),
        ("ending", facts.ending.iter().map(|ending| format!("{:?}", ending.state).to_lowercase()).collect()),
    ];
    let mut text = String::new();
    for (name, entries) in lists.iter().filter(|(_, entries)| !entries.is_empty()) {
        let newest = &entries[entries.len().saturating_sub(MAX_ENTRIES_PER_FACT)..];
        writeln!(text, "{name}: {}", newest.join("; ")).expect("a string takes any text");
    }
    text
}
