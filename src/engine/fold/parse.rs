//! Parsing a summary that the server does not know into a state. The summary may be anyone's, or another release's.
//!
//! Its lines are kept as what they are, an earlier summary's. Nothing in them is taken for the present state.

use super::{EntrySource, FoldEntry, FoldState, Ledger, render};
use crate::{
    events::passages::{Form, passages},
    text::both_ends,
    transcript::Fields,
};

const MAX_BYTES: usize = 100_000;
/// A longer line is taken sentence by sentence.
const MAX_LINE_BYTES: usize = 400;
/// How recap's releases begin the lines that code carries past a model.
const RECORD_LEADS: [&str; 10] = [
    "User",
    "Task: ",
    "Goal: ",
    "Rule: ",
    "Correction: ",
    "Earlier request: ",
    "Action: ",
    "Commit: ",
    "Edited files: ",
    render::FILES,
];

impl FoldState {
    pub(super) fn from_text(summary: &str) -> Self {
        let mut summary = summary.to_owned();
        let mut state = Self { ledger: Ledger::take_from(&mut summary), ..Self::default() };
        state.read_earlier(&summary);
        state
    }

    pub(super) fn from_fields(fields: &Fields) -> Self {
        let mut note = fields.note.clone();
        let mut state = Self {
            ledger: Ledger::take_from(&mut note),
            last_output: fields.last_output_digest.clone(),
            ..Self::default()
        };
        let lists = [
            (&fields.goals[..], EntrySource::EarlierRecord),
            (&fields.facts, EntrySource::Earlier),
            (&fields.pending, EntrySource::EarlierOpen),
            (std::slice::from_ref(&note), EntrySource::Earlier),
        ];
        for (entry, source) in
            lists.iter().flat_map(|(list, source)| list.iter().map(move |entry| (entry, *source)))
        {
            state.ledger.read_text(entry);
            state.add_earlier(entry, source);
        }
        state
    }

    /// Adds the lines of `summary` in place of any earlier summary's, since a later one stands for all that those
    /// said.
    pub(super) fn read_earlier(&mut self, summary: &str) {
        self.retain(|entry| {
            !matches!(
                entry.source,
                EntrySource::Earlier | EntrySource::EarlierRecord | EntrySource::EarlierOpen
            )
        });
        let mut source = EntrySource::Earlier;
        for line in both_ends(summary, MAX_BYTES).lines().map(str::trim) {
            match line {
                "Open:" => source = EntrySource::EarlierOpen,
                "So far:" | render::EARLIER | render::EXCERPTS | render::NARRATIVE => {
                    source = EntrySource::Earlier
                }
                _ if line.starts_with("This session is being continued")
                    || line.starts_with("[Summary of the") => {}
                _ if line.len() <= MAX_LINE_BYTES || line.starts_with('#') => self.add_earlier(line, source),
                _ => passages(line)
                    .iter()
                    .filter(|it| it.form != Form::Gap)
                    .for_each(|it| self.add_earlier(&it.text, source)),
            }
        }
    }

    fn add_earlier(&mut self, line: &str, source: EntrySource) {
        // The turn number is dropped, since it may be another session's.
        let unnumbered = line
            .strip_prefix('#')
            .map(|rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()))
            .filter(|rest| rest.len() + 1 < line.len());
        let line = unnumbered
            .unwrap_or(line)
            .trim()
            .trim_start_matches("- ")
            .trim_start_matches(render::EARLIER_LEAD);
        let (line, source) = line
            .strip_prefix(render::OPEN_THEN)
            .map_or((line, source), |line| (line, EntrySource::EarlierOpen));
        let is_record = RECORD_LEADS.iter().any(|lead| line.starts_with(lead)) && line.contains(": ");
        let says_nothing = passages(line).iter().all(|passage| passage.is_lead_in())
            || line.starts_with(render::STATUS_LEAD);
        if !says_nothing {
            self.push(FoldEntry::new(
                None,
                if is_record { EntrySource::EarlierRecord } else { source },
                line,
            ));
        }
    }
}
