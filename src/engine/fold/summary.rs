//! The two forms that a state is rendered in: text, and five fields.

use serde::{Serialize, de::DeserializeOwned};

use super::{
    EntrySource, FoldState,
    lines::{Field, Line, Section},
    render::{EARLIER, EARLIER_LEAD, EXCERPTS, NARRATIVE, TASK},
};
use crate::{
    engine::{fit, pinned},
    text::{Tokens, identifiers::shorten},
    transcript::Fields,
};

/// A form that a fold's result takes.
pub trait Summary: Clone + Default + Send + Sync + Serialize + DeserializeOwned + 'static {
    /// Parses a summary that the server does not know into a state.
    fn parse(&self, pins: &[String]) -> FoldState;

    /// The tokens of a summary that has `pins` and nothing else.
    fn cost_of_frame(pins: &[String]) -> Tokens;

    /// Renders `state` within `budget`. A model's `narrative` takes the place of the agent's words and findings.
    fn render(state: &FoldState, narrative: Option<&Self>, pins: &[String], budget: Tokens) -> Self;

    fn cost(&self) -> Tokens;

    fn words(&self) -> String;
}

impl Summary for String {
    fn parse(&self, _: &[String]) -> FoldState {
        let (_, unpinned) = pinned::split(self);
        FoldState::from_text(unpinned)
    }

    fn cost_of_frame(pins: &[String]) -> Tokens {
        Tokens::of(&pinned::block(pins))
    }

    fn render(state: &FoldState, narrative: Option<&Self>, pins: &[String], budget: Tokens) -> Self {
        let block = pinned::block(pins);
        let room = budget - Tokens::of(&block) - Tokens(usize::from(!block.is_empty()));
        // A model's line must not pass for a quotation.
        let narrative = narrative.map(|text| {
            text.lines().map(|line| line.trim_start_matches('#').trim_end()).collect::<Vec<_>>().join("\n")
        });
        let has_earlier =
            state.entries.iter().any(|entry| entry.turn.is_none() && entry.source != EntrySource::Task);
        let headings = Tokens(5) * (2 * usize::from(has_earlier) + usize::from(narrative.is_some()));
        let free = room - headings - narrative.as_deref().map_or(Tokens::ZERO, Tokens::of);
        let mut picker = state.pick(free, narrative.is_some(), |line| Tokens::of(line) + Tokens(1));
        loop {
            let [earlier, timeline, closing] = [Section::Earlier, Section::Timeline, Section::Closing]
                .map(|section| picker.shown(|line| line.section == section).join("\n"));
            let headed = |heading: &str, text: &str, is_headed: bool| match is_headed && !text.is_empty() {
                true => format!("{heading}\n{text}"),
                false => text.to_owned(),
            };
            let is_alone = earlier.is_empty() && timeline.is_empty() && closing.is_empty();
            let words = join_lines(&[
                &headed(EARLIER, &earlier, true),
                &headed(EXCERPTS, &timeline, !earlier.is_empty()),
                &closing,
                &headed(NARRATIVE, narrative.as_deref().unwrap_or_default(), !is_alone),
            ]);
            let words = if words.is_empty() { shorten(&state.first_entry_text(), room) } else { words };
            let words = join_lines(&[&block, &pinned::escape_tags(&words)]);
            let identifiers = state.ledger.render(&words, budget - Tokens::of(&words) - Tokens(2));
            // Tokens can merge or split where two texts meet.
            match [join_lines(&[&words, &identifiers]), words]
                .into_iter()
                .find(|summary| budget.holds(summary))
            {
                Some(summary) => return summary,
                None if picker.drop_last() => {}
                None => return block,
            }
        }
    }

    fn cost(&self) -> Tokens {
        Tokens::of(self)
    }

    fn words(&self) -> String {
        self.clone()
    }
}

/// The pins lead `goals`, and the identifiers end `note`.
impl Summary for Fields {
    fn parse(&self, pins: &[String]) -> FoldState {
        let goals = self.goals.iter().filter(|goal| !pins.contains(goal)).cloned().collect();
        FoldState::from_fields(&Self { goals, ..self.clone() })
    }

    fn cost_of_frame(pins: &[String]) -> Tokens {
        Self { goals: pins.to_vec(), ..Self::default() }.cost()
    }

    fn render(state: &FoldState, narrative: Option<&Self>, pins: &[String], budget: Tokens) -> Self {
        let room = budget - Self::cost_of_frame(pins) + Self::default().cost();
        let digest = || Self { last_output_digest: shorten(&state.last_output, room / 8), ..Self::default() };
        let mut fields = narrative.cloned().unwrap_or_else(digest);
        fields.goals.retain(|goal| !pins.contains(goal));
        let next_steps = state.next_steps().filter(|line| narrative.is_none() && Tokens::of(line) * 4 < room);
        fields.pending.extend(next_steps);
        let cost_in_json = |line: &str| Tokens::of(&serde_json::json!(line).to_string()) + Tokens(3);
        let picker = state.pick(room - fields.cost(), narrative.is_some(), cost_in_json);
        let lines_in = |field| {
            let lead = |line: &Line| if line.section == Section::Earlier { EARLIER_LEAD } else { "" };
            let lines = picker.lines.iter().filter(move |line| line.field == field);
            lines.filter_map(move |line| {
                Some(format!("{}{}", lead(line), line.shown.as_ref()?.text.trim_start_matches(TASK)))
            })
        };
        fields.goals.extend(lines_in(Field::Goals));
        fields.facts.splice(..0, lines_in(Field::Facts));
        fields.pending.extend(lines_in(Field::Pending));
        fit::fields(&mut fields, room);
        fields.goals.splice(..0, pins.iter().cloned());
        // JSON escapes make the identifiers cost more inside `note` than alone.
        let words = fields.words();
        let mut left = budget - fields.cost() - Tokens(2);
        while left > Tokens::ZERO {
            let noted = Self {
                note: join_lines(&[&fields.note, &state.ledger.render(&words, left)]),
                ..fields.clone()
            };
            match noted.cost() - budget {
                Tokens::ZERO => return noted,
                excess => left = left - excess,
            }
        }
        fields
    }

    fn cost(&self) -> Tokens {
        Self::cost(self)
    }

    fn words(&self) -> String {
        self.entries().map(String::as_str).collect::<Vec<_>>().join("\n")
    }
}

fn join_lines(texts: &[&str]) -> String {
    texts.iter().copied().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}
