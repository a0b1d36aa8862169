//! Summaries from which an agent can go on: a rolling one in text, and the five fields of a run.
//!
//! Both read the earlier summary back into notes, bring the notes up to date turn by turn, and
//! keep those that fit. The summary is the only state, so every layout must read back. The user's rules
//! and the actions done are left to the record, which is kept for either engine.

mod choice;
mod layout;
mod note;
mod progress;
mod request;
mod skim;
mod talk;
mod work;

use self::progress::Progress;
pub use self::{
    note::subject,
    request::{Message, is_firm},
    talk::is_among_people,
};
use crate::{
    engine::{Run, plain},
    events::{self, EventKind, Status},
    model::Turn,
    text::{Tokens, identifiers::shorten, single_line},
    transcript::Fields,
};

/// Folds `turns` into `previous`, which is empty, an earlier fold, or anyone's prose.
pub fn fold(previous: &str, turns: &[Turn], budget: Tokens, focus: Option<&str>) -> String {
    let mut progress = Progress::resume(layout::read_text(previous));
    progress.follow(turns, &events::read(turns), &skim::turns_to_read(turns, budget, focus));
    let notes = progress.into_notes();
    let summary =
        layout::text(&choice::within(&notes, budget, focus, |kept| Tokens::of(&layout::text(kept))));
    if !summary.is_empty() {
        return summary;
    }
    // There is no room for a heading, or there was only small talk.
    let texts = notes.iter().map(|note| note.text.as_str()).chain([previous]);
    let mut texts = texts.chain(turns.iter().map(|turn| turn.text.as_str()));
    let first = texts.find(|text| !text.trim().is_empty()).unwrap_or_default();
    shorten(&plain::line(&single_line(first)), budget)
}

/// The five-field summary of a run, with a [`Fields::cost`] within a `budget` of 50 or more.
pub fn fields(run: &Run, budget: Tokens, focus: Option<&str>) -> Fields {
    let none = Fields::default();
    let previous = run.previous.as_ref().unwrap_or(&none);
    let mut progress = Progress::resume(layout::read_fields(previous));
    [&run.query].into_iter().chain(&run.goal).for_each(|task| progress.set_task(task));
    let events = events::read(&run.steps);
    progress.follow(&run.steps, &events, &skim::turns_to_read(&run.steps, budget, focus));

    let digest = events.iter().rev().find_map(|event| match &event.kind {
        EventKind::Tool(_, outcome) if outcome.status != Status::Pending => Some(outcome.digest()),
        _ => None,
    });
    let digest = digest.unwrap_or_else(|| previous.last_output_digest.clone());
    let room = budget - none.cost();
    let mut frame = Fields {
        last_output_digest: shorten(&plain::line(&digest), room / 6),
        note: shorten(&previous.note, room / 8),
        ..Fields::default()
    };
    if frame.cost() > none.cost() + room / 2 {
        // Escapes can make a text cost far more as JSON.
        frame = Fields::default();
    }
    let cost = |kept: &[note::Note]| layout::fields(kept, &frame).cost() - frame.cost();
    layout::fields(&choice::within(&progress.into_notes(), budget - frame.cost(), focus, cost), &frame)
}

#[cfg(test)]
mod tests;
