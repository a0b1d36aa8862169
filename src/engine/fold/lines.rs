//! The candidate lines of a fold's summary, and the [`Picker`] that fits them into the token budget.

use super::user::RULE;
use crate::{
    events::passages::{Form, Passage, join, passages},
    text::{GAP, Tokens, identifiers::shorten},
};

/// After this many lines that were too long for the room left, the rest is not tried.
const MAX_MISSES: usize = 24;
/// A line cut shorter than this says nothing.
const MIN_CUT: Tokens = Tokens(5);

/// The field of a run's summary that a line belongs in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Goals,
    Facts,
    Pending,
}

/// The part of a text summary that a line belongs in.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Section {
    Earlier,
    Timeline,
    /// The plan, the files and where the work stands.
    Closing,
}

/// A line's text, by the way in which it can be shortened.
pub(super) enum Body {
    /// A message, which is quoted by whole passages.
    Message(String),
    /// Text that code wrote, in parts of which the later ones may go.
    Parts(Vec<String>),
    /// A list of names, which ends in "and more" if some are left out.
    List(Vec<String>),
}

/// A line that the summary could have.
pub(super) struct Line {
    pub section: Section,
    pub field: Field,
    pub turn: Option<usize>,
    /// Its turn's number and its source, such as `#12 User: `.
    pub lead: String,
    pub body: Body,
    pub worth: f32,
    /// The line that must be shown if this one is.
    pub needs: Option<usize>,
    /// The line's text and cost, once it has got room.
    pub shown: Option<ShownText>,
}

/// A line as the summary shows it, with its lead.
pub(super) struct ShownText {
    pub text: String,
    cost: Tokens,
}

impl Line {
    /// As much of the body as `max` allows, and whether that is all of it. A first passage that is longer is
    /// given whole.
    fn excerpt(&self, max: Tokens) -> (String, bool) {
        let (parts, separator) = match &self.body {
            Body::Message(text) => return excerpt(&passages(text), max, self.field == Field::Goals),
            Body::Parts(parts) => (parts, "; "),
            Body::List(names) => (names, ", "),
        };
        let mut used = Tokens::ZERO;
        let fitting = parts.iter().take_while(|part| {
            used += Tokens::of(part) + Tokens(1);
            used <= max
        });
        let count = fitting.count().max(1).min(parts.len());
        let is_cut_list = count < parts.len() && matches!(self.body, Body::List(_));
        (
            format!("{}{}", parts[..count].join(separator), if is_cut_list { " and more" } else { "" }),
            count == parts.len(),
        )
    }
}

/// An excerpt of a message within `max`, and whether it is whole. Room goes to the start and the last sentence,
/// then to a user's rules, then to the rest in order.
fn excerpt(passages: &[Passage], max: Tokens, is_from_user: bool) -> (String, bool) {
    // A heading or a colon needs what follows.
    let start = passages
        .iter()
        .take(4)
        .position(|passage| !passage.is_lead_in())
        .map_or(1, |at| at + 1)
        .min(passages.len());
    let stands_alone = |at: &usize| passages[*at].form == Form::Sentence && !passages[*at].is_lead_in();
    let last = (start..passages.len()).next_back().filter(stands_alone);
    let rules = (start..passages.len())
        .filter(|at| is_from_user && stands_alone(at) && RULE.is_match(&passages[*at].text));
    let cost = |at: usize| Tokens::of(&passages[at].text) + Tokens(1);
    let mut is_kept = vec![false; passages.len()];
    let mut used = (0..start).map(cost).sum::<Tokens>();
    is_kept[..start].fill(true);
    let mut keep = |at: usize| {
        if !is_kept[at] && used + cost(at) <= max {
            (is_kept[at], used) = (true, used + cost(at));
        }
        is_kept[at]
    };
    for at in last.into_iter().chain(rules.take(4)) {
        keep(at);
    }
    let mut end = (start..passages.len()).find(|at| !keep(*at)).unwrap_or(passages.len());
    while end > start && end < passages.len() && passages[end - 1].is_lead_in() {
        end -= 1;
        is_kept[end] = false;
    }
    let mut text = String::new();
    for (passage, is_kept) in passages.iter().zip(&is_kept) {
        if *is_kept && passage.form != Form::Gap {
            join(&mut text, &passage.text);
        } else if !text.ends_with(GAP) {
            join(&mut text, GAP);
        }
    }
    (text, is_kept.iter().all(|is_kept| *is_kept))
}

/// Chooses which lines are shown, and how much of each, within a token budget.
pub(super) struct Picker {
    pub lines: Vec<Line>,
    pub left: Tokens,
    /// Counts a line's tokens in the summary's form, text or JSON.
    cost: fn(&str) -> Tokens,
    is_whole: Vec<bool>,
    /// The lines that are shown, in the order in which they got room.
    picked: Vec<usize>,
}

impl Picker {
    pub fn new(lines: Vec<Line>, room: Tokens, cost: fn(&str) -> Tokens) -> Self {
        Self { is_whole: vec![false; lines.len()], lines, left: room, cost, picked: Vec::new() }
    }

    /// Shows a line that the summary cannot do without. Its first passage is cut if nothing else fits `max`.
    pub fn require(&mut self, at: usize, max: Tokens) {
        let max = max.min(self.left);
        if self.lines[at].shown.is_none() && !self.take(at, max, (max * 3 / 2).min(self.left)) {
            let line = &self.lines[at];
            let room = max - (self.cost)(&line.lead);
            let (excerpt, _) = line.excerpt(max);
            let text = shorten(&excerpt, room);
            if room >= MIN_CUT && text.len() > '…'.len_utf8() {
                self.show(at, &text, self.left);
            }
        }
    }

    /// Takes lines in order, each up to its length, until they have used `share`.
    pub fn take_all(&mut self, wanted: impl IntoIterator<Item = (usize, Tokens)>, share: Tokens) {
        let floor = self.left - share;
        let mut misses = 0;
        for (at, max) in wanted {
            misses += usize::from(!self.take(at, max, self.left - floor));
            if misses > MAX_MISSES || self.left - floor < MIN_CUT {
                return;
            }
        }
    }

    /// The texts of the shown lines that are wanted, in the order of their turns.
    pub fn shown(&self, is_wanted: impl Fn(&Line) -> bool) -> Vec<&str> {
        let mut lines: Vec<_> = self.lines.iter().filter(|line| is_wanted(line)).collect();
        lines.sort_by_key(|line| line.turn);
        lines.iter().filter_map(|line| Some(line.shown.as_ref()?.text.as_str())).collect()
    }

    /// Drops the line that got room last. Returns whether there was one.
    pub fn drop_last(&mut self) -> bool {
        self.picked.pop().map(|at| self.lines[at].shown = None).is_some()
    }

    /// Shows the line, or more of it, if that takes at most `room`. Says whether it is shown so.
    fn take(&mut self, at: usize, max: Tokens, room: Tokens) -> bool {
        if self.is_whole[at] {
            return true;
        }
        let before = self.left;
        if let Some(needed) = self.lines[at].needs.filter(|needed| self.lines[*needed].shown.is_none()) {
            let (text, is_whole) = self.lines[needed].excerpt(max);
            if !self.show(needed, &text, room) {
                return false;
            }
            self.is_whole[needed] = is_whole;
        }
        let room = room - (before - self.left);
        let paid = self.lines[at].shown.as_ref().map_or(Tokens::ZERO, |shown| shown.cost);
        let (text, is_whole) =
            self.lines[at].excerpt(max.min(room + paid - (self.cost)(&self.lines[at].lead) - Tokens(3)));
        let is_shown = self.show(at, &text, room);
        self.is_whole[at] = is_whole && is_shown;
        is_shown
    }

    fn show(&mut self, at: usize, text: &str, room: Tokens) -> bool {
        let line = &mut self.lines[at];
        let whole = format!("{}{text}", line.lead);
        let cost = (self.cost)(&whole);
        let paid = line.shown.as_ref().map(|shown| shown.cost);
        let more = cost - paid.unwrap_or_default();
        if text.is_empty() || more > room {
            return false;
        } else if paid.is_none_or(|paid| cost > paid) {
            self.picked.extend(paid.is_none().then_some(at));
            line.shown = Some(ShownText { text: whole, cost });
            self.left = self.left - more;
        }
        true
    }
}
