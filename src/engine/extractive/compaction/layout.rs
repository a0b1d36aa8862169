//! Notes as text or as five fields, and back.

use super::{
    super::statements::{Kind, statements},
    note::{Note, Slot},
    talk, work,
};
use crate::{model::Role, transcript::Fields};

const GOAL: &str = "Goal: ";
const FACTS: &str = "So far:";
const PENDING: &str = "Open:";
/// Leads that say more than the list that a note is in.
const LEADS: [(Slot, &str); 7] = [
    (Slot::ActedOn, "Request, acted on: "),
    (Slot::Answered, "Latest request, answered: "),
    (Slot::Next, "Next: "),
    (Slot::Waiting, "Asked the user: "),
    (Slot::Failing, "Unresolved: "),
    (Slot::Todo, "To do: "),
    (Slot::Request, "Request: "),
];

pub fn lead(slot: Slot) -> &'static str {
    LEADS.iter().find(|(led, _)| *led == slot).map_or("", |(_, lead)| lead)
}

fn entry(note: &Note) -> String {
    [lead(note.slot), &note.text].concat()
}

fn in_order(notes: &[Note]) -> Vec<&Note> {
    let mut notes: Vec<_> = notes.iter().collect();
    notes.sort_by_key(|note| {
        // The latest request stands before what was done about it.
        (if matches!(note.slot, Slot::Answered | Slot::ActedOn) { Slot::Fact } else { note.slot }, note.order)
    });
    notes
}

pub fn text(notes: &[Note]) -> String {
    let (mut lines, mut heading) = (Vec::new(), "");
    for note in in_order(notes) {
        match note.slot {
            Slot::Goal => lines.push(format!("{GOAL}{}", note.text)),
            slot => {
                let wanted = if slot.is_pending() { PENDING } else { FACTS };
                lines.extend((std::mem::replace(&mut heading, wanted) != wanted).then(|| wanted.to_owned()));
                lines.push(format!("- {}", entry(note)));
            }
        }
    }
    lines.join("\n")
}

pub fn fields(notes: &[Note], frame: &Fields) -> Fields {
    let mut fields = frame.clone();
    for note in in_order(notes) {
        let list = match note.slot {
            Slot::Goal => &mut fields.goals,
            Slot::Fact | Slot::Answered | Slot::ActedOn => &mut fields.facts,
            _ => &mut fields.pending,
        };
        list.push(entry(note));
    }
    fields
}

pub fn read_text(summary: &str) -> Vec<Note> {
    let (mut notes, mut prose, mut list) = (Vec::new(), String::new(), None);
    let mut in_code = false;
    for line in summary.lines().map(str::trim) {
        match (line, list.zip(line.strip_prefix("- "))) {
            (FACTS, _) => list = Some(Slot::Fact),
            (PENDING, _) => list = Some(Slot::Open),
            (_, Some((slot, entry))) => notes.push(read_entry(entry, slot)),
            _ if line.starts_with(GOAL) => notes.push(read_entry(&line[GOAL.len()..], Slot::Goal)),
            _ => {
                list = None;
                in_code ^= line.starts_with("```");
                prose.extend([line, "\n"]);
                // Read in pieces, since statements come only from both ends of a long text.
                if prose.len() > 4000 && !in_code {
                    read_prose(std::mem::take(&mut prose), &mut notes);
                }
            }
        }
    }
    read_prose(prose, &mut notes);
    notes
}

pub fn read_fields(fields: &Fields) -> Vec<Note> {
    let lists = [(&fields.goals, Slot::Goal), (&fields.facts, Slot::Fact), (&fields.pending, Slot::Open)];
    let entries = lists.into_iter().flat_map(|(list, slot)| list.iter().map(move |entry| (entry, slot)));
    entries
        .filter(|(entry, _)| !entry.trim().is_empty())
        .map(|(entry, slot)| read_entry(entry, slot))
        .collect()
}

fn read_entry(entry: &str, list: Slot) -> Note {
    let led = LEADS.iter().find_map(|(slot, lead)| Some((*slot, entry.strip_prefix(lead)?)));
    let (slot, text) = led.unwrap_or((list, entry));
    let worth = match slot {
        Slot::Fact => work::carried_worth(text).unwrap_or_else(|| talk::carried_worth(text)),
        _ => 1.0,
    };
    Note::new(slot, text, worth)
}

/// Somebody else's summary. It has been chosen once already, and usually opens with the goal.
fn read_prose(prose: String, notes: &mut Vec<Note>) {
    for statement in statements(&prose, Role::User) {
        let slot = match statement.kind {
            Kind::Filler => continue,
            _ if statement.text.ends_with(':') || statement.is_aside && !statement.text.contains(' ') => {
                continue;
            }
            Kind::Open => Slot::Open,
            _ if notes.is_empty() => Slot::Goal,
            _ => Slot::Fact,
        };
        notes.push(Note::new(slot, statement.text, 1.0));
    }
}
