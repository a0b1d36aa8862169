//! The user's rules and the actions done, which no engine is trusted to carry from fold to fold.
//!
//! Each is one line with a lead of its own, by which it is read back from an earlier summary.

use rustc_hash::FxHashSet;

use super::{
    extractive::{Message, is_among_people, is_firm},
    plain,
};
use crate::{
    events::{self, Action, Call, EventKind, Notice, Outcome, Status, file_name},
    model::{Role, Turn},
    text::{
        Tokens,
        identifiers::{self, clip, shorten},
        single_line,
    },
    transcript::Fields,
};

const RULE: &str = "Rule: ";
const SYSTEM_RULE: &str = "Rule: (system) ";
const CORRECTION: &str = "Correction: ";
const ACTION: &str = "Action: ";
const EDITED: &str = "Edited files: ";
const DONE: &str = ": done";
const LONGEST_CORRECTION: usize = 300;
const LONGEST_DETAIL: usize = 80;
const MOST_SYSTEM_RULES: usize = 3;
const MOST_FILES: usize = 60;
/// After this many lines that were too long for the room left, the rest is not tried.
const MOST_MISSES: usize = 12;

/// Each list is oldest first, and may have repeats.
#[derive(Default)]
pub struct Record {
    rules: Vec<String>,
    actions: Vec<String>,
    edited: Vec<String>,
}

/// The lines that got room.
pub struct Lines {
    pub rules: Vec<String>,
    pub actions: Vec<String>,
    pub cost: Tokens,
}

impl Record {
    /// Removes the record's lines from an earlier summary.
    pub fn take_from(summary: &mut String) -> Self {
        let mut record = Self::default();
        *summary = summary.split_inclusive('\n').filter(|line| !record.take(line)).collect();
        record
    }

    pub fn take_from_fields(fields: &mut Fields) -> Self {
        let mut record = Self::default();
        fields.goals.retain(|entry| !record.take(entry));
        fields.facts.retain(|entry| !record.take(entry));
        record
    }

    /// Whether `line` is one of the record's.
    fn take(&mut self, line: &str) -> bool {
        let line = line.trim();
        // Older summaries have this line in a list.
        if let Some(files) = line.trim_start_matches("- ").strip_prefix(EDITED) {
            self.edited.extend(files.trim_end_matches('…').rsplit(", ").map(str::to_owned));
        } else if line.starts_with(RULE) || line.starts_with(CORRECTION) {
            self.rules.push(single_line(line));
        } else if line.starts_with(ACTION) && line.contains(DONE) {
            self.actions.push(single_line(line));
        } else {
            return false;
        }
        true
    }

    pub fn absorb(&mut self, turns: &[Turn]) {
        if is_among_people(turns) {
            return;
        }
        let mut was_stopped = false;
        for event in events::read(turns) {
            match event.kind {
                EventKind::Said(Role::User, words) => self.hear(&words, std::mem::take(&mut was_stopped)),
                EventKind::Notice(Notice::Interrupted) => was_stopped = true,
                EventKind::Notice(Notice::Instructions(text)) => {
                    let rules = Message::read(text).rules.into_iter().take(MOST_SYSTEM_RULES);
                    self.rules.extend(rules.map(|rule| format!("{SYSTEM_RULE}{rule}")));
                }
                EventKind::Tool(call, outcome) if outcome.status != Status::Pending => {
                    was_stopped = outcome.status == Status::Refused;
                    self.note(&call, &outcome);
                }
                _ => {}
            }
        }
    }

    /// What a user says on stopping the agent is a correction, unless it is simply the next request.
    pub fn hear(&mut self, words: &str, was_stopped: bool) {
        let Message { gist, rules, asks, retracts, .. } = Message::read(words);
        if !gist.is_empty()
            && (retracts || was_stopped && !asks && gist.contains(|c: char| c == ' ' || !c.is_ascii()))
        {
            self.rules.push(format!("{CORRECTION}{}", clip(&gist, LONGEST_CORRECTION)));
        }
        self.rules.extend(rules.iter().map(|rule| format!("{RULE}{rule}")));
    }

    fn note(&mut self, call: &Call, outcome: &Outcome) {
        if outcome.status != Status::Ok {
            return;
        }
        for action in &call.actions {
            if let Action::Edit(files) = action {
                self.edited.extend(files.iter().map(|path| file_name(path).to_owned()));
            }
        }
        if *call.action() >= Action::Commit {
            let (subject, detail) = told(call, outcome);
            let (subject, detail) = (plain::line(&subject), plain::line(&detail));
            let detail =
                if detail.is_empty() { detail } else { format!(" ({})", clip(&detail, LONGEST_DETAIL)) };
            self.actions.push(format!("{ACTION}{}{DONE}{detail}", subject.trim_end()));
        }
    }

    /// Takes at most three fifths of `room`. Rules come first, but leave the actions half of that if they need it.
    pub fn within(&self, room: Tokens) -> Lines {
        let most = room * 3 / 5;
        let (system, mut rules): (Vec<_>, Vec<_>) =
            newest_first(&self.rules).partition(|(_, rule)| rule.starts_with(SYSTEM_RULE));
        rules.sort_by_cached_key(|(_, rule)| !is_firm(rule.trim_start_matches(CORRECTION)));
        let files: Vec<_> = newest_first(&self.edited).take(MOST_FILES).map(|(_, file)| file).collect();
        let edited = shorten(&format!("{EDITED}{}", files.join(", ")), (room / 8).max(Tokens(16)));
        let edited = (edited.len() > EDITED.len() + '…'.len_utf8()).then_some((usize::MAX, edited.as_str()));
        let full: Vec<_> = edited.into_iter().chain(newest_first(&self.actions)).collect();
        let bare = |line: &'_ str| line.find(DONE).map_or(line.len(), |at| at + DONE.len());
        let brief: Vec<_> = full.iter().map(|(at, line)| (*at, &line[..bare(line)])).collect();

        let (mut rules, for_rules) = fitting(&rules, most - fitting(&brief, most / 2).1);
        // Details are worth room only where there is plenty.
        let (mut actions, for_actions) = match fitting(&full, (most - for_rules).min(room / 4)) {
            all if all.0.len() == full.len() => all,
            _ => fitting(&brief, most - for_rules),
        };
        let (system, for_system) = fitting(&system, (most - for_rules - for_actions).min(room / 8));
        rules.extend(system);
        let in_order = |lines: &mut Vec<(usize, &str)>| {
            lines.sort_unstable();
            lines.iter().map(|(_, line)| plain::line(line)).collect()
        };
        let cost = for_rules + for_actions + for_system;
        Lines { rules: in_order(&mut rules), actions: in_order(&mut actions), cost }
    }
}

impl Lines {
    /// `narrative` with the lines after its goals, where nobody can take them for open work.
    pub fn around(&self, narrative: &str) -> String {
        let mut lines: Vec<_> = narrative.lines().collect();
        let goals = lines.iter().take_while(|line| line.starts_with("Goal: ")).count();
        lines.splice(goals..goals, self.rules.iter().chain(&self.actions).map(String::as_str));
        lines.join("\n")
    }
}

/// Keeps an engine's words from being read back as the user's, or as something that was done.
pub fn defuse(words: &str) -> String {
    let defuse = |line: &str| match Record::default().take(line) {
        true => line.replacen(": ", " - ", 1),
        false => line.to_owned(),
    };
    words.split_inclusive('\n').map(defuse).collect()
}

/// The tool with what it acted on or made, and what else there is to say.
fn told(call: &Call, outcome: &Outcome) -> (String, String) {
    let gist = outcome.gist();
    let Some(values) =
        call.shown.strip_prefix(&call.tool).and_then(|rest| rest.strip_prefix('(')?.strip_suffix(')'))
    else {
        return (call.shown.clone(), gist);
    };
    let is_record = outcome.output.starts_with('{');
    // A record opens with its key, which is new if the call made the record.
    let key = identifiers::find(&gist).next().map(|key| key.text).filter(|_| is_record);
    let is_id = |value: &&str| identifiers::find(value).any(|id| id.text == *value);
    let values: Vec<_> = values.split(", ").collect();
    let named = values.iter().copied().find(is_id).unwrap_or(values[0]);
    let others = values.iter().copied().filter(|value| *value != named).collect::<Vec<_>>().join(", ");
    let key = key.filter(|key| *key != named).unwrap_or_default();
    let subject = single_line(&format!("{} {named} {key}", call.tool));
    (subject, if is_record || gist.is_empty() { others } else { gist.clone() })
}

/// Each line once, with its place.
fn newest_first(lines: &[String]) -> impl Iterator<Item = (usize, &str)> {
    let mut seen = FxHashSet::default();
    lines.iter().map(String::as_str).enumerate().rev().filter(move |(_, line)| seen.insert(*line))
}

/// As many of `lines` as fit, and their cost, each with a line break or with quotes and a comma.
fn fitting<'a>(lines: &[(usize, &'a str)], room: Tokens) -> (Vec<(usize, &'a str)>, Tokens) {
    let (mut kept, mut used) = (Vec::new(), Tokens::ZERO);
    for (tried, line) in lines.iter().enumerate() {
        let cost = Tokens::of(line.1) + Tokens(1);
        if used + cost <= room {
            used += cost;
            kept.push(*line);
        } else if tried - kept.len() >= MOST_MISSES {
            break;
        }
    }
    (kept, used)
}
