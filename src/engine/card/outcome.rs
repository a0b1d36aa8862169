//! The card's outcome: what came of a session, quoted from the agent's answers.
//!
//! The last answer has the last word. An earlier one is quoted only if it reports changes that were made, since
//! an opinion may have been taken back.

use std::sync::LazyLock;

use regex::Regex;

use super::{Recurrence, card_line, is_quotable, recurrence::content_words};
use crate::{
    events::{
        cues::{self, Kind},
        passages::{Form, Passage, passages},
        pattern,
    },
    facts::{Quote, Story},
    model::{CardLine, Role},
};

/// With the requests and commits, the lines fill about this many characters of a TL;DR.
const ROOM_CHARS: usize = 560;
const MIN_ROOM_CHARS: usize = 200;
/// An answer leads with its conclusion, so only this many of its passages are looked at.
const MAX_PASSAGES: usize = 12;
const MAX_EARLIER_ANSWERS: usize = 4;

/// Passages of one answer that are quoted together or not at all.
struct Candidate {
    turn: usize,
    /// Its index among its answer's candidates.
    index: usize,
    /// The index of the candidate without which it would be misread.
    needs: Option<usize>,
    texts: Vec<String>,
    weight: f32,
}

impl Candidate {
    fn chars(&self) -> usize {
        self.texts.iter().map(|text| text.chars().count() + 1).sum()
    }
}

/// The outcome's lines: the last answer's first candidate, then those that add most for their length.
pub(super) fn choose(
    story: &Story,
    recurrence: &Recurrence,
    asked: &[CardLine],
    open: &[CardLine],
) -> Vec<CardLine> {
    let mut answers: Vec<_> = story.answers.iter().map(|answer| (answer, candidates(answer, open))).collect();
    let is_superseded = |it: &Quote| {
        it.changes == 0 && story.requests.iter().any(|later| later.turn > it.turn && later.changes > 0)
    };
    answers.retain(|(answer, candidates)| !candidates.is_empty() && !is_superseded(answer));
    if answers.is_empty() {
        answers.extend(
            story.last_remark.iter().map(|it| (it, candidates(it, open))).filter(|(_, it)| !it.is_empty()),
        );
    }
    let Some((_, last)) = answers.pop() else { return Vec::new() };
    answers.retain(|(answer, _)| answer.changes > 0);
    answers.sort_by_key(|(answer, _)| std::cmp::Reverse(answer.changes));
    let mut remaining: Vec<_> = last
        .into_iter()
        .chain(answers.into_iter().take(MAX_EARLIER_ANSWERS).flat_map(|(_, it)| it))
        .collect();

    let mut uncovered = recurrence.clone();
    let commits = super::tldr::commits(&story.facts);
    let beside = || asked.iter().map(|line| &line.text).chain(&commits);
    beside().for_each(|text| uncovered.mark_covered(text));
    let taken: usize = beside().map(|text| text.chars().count()).sum();
    let mut room = ROOM_CHARS.saturating_sub(taken).max(MIN_ROOM_CHARS);
    let mut chosen = Vec::<Candidate>::new();
    let mut next = Some(0);
    while let Some(at) = next {
        let candidate = remaining.remove(at);
        candidate.texts.iter().for_each(|text| uncovered.mark_covered(text));
        room = room.saturating_sub(candidate.chars());
        chosen.push(candidate);
        let is_chosen = |turn, index| chosen.iter().any(|other| (other.turn, other.index) == (turn, index));
        let may_follow = |it: &Candidate| it.needs.is_none_or(|index| is_chosen(it.turn, index));
        let merit = |at: &usize| {
            let it = &remaining[*at];
            it.weight * it.texts.iter().map(|text| uncovered.novelty(text)).sum::<f32>()
                / (it.chars() as f32 + 40.0)
        };
        let fitting = (0..remaining.len())
            .filter(|at| may_follow(&remaining[*at]) && remaining[*at].chars() <= room && merit(at) > 0.0);
        next = fitting.max_by(|a, b| merit(a).total_cmp(&merit(b)));
    }
    chosen.sort_by_key(|it| (it.turn, it.index));
    chosen.iter().flat_map(|it| it.texts.iter().map(|text| card_line(it.turn, text))).collect()
}

fn candidates(answer: &Quote, open: &[CardLine]) -> Vec<Candidate> {
    let all = passages(&answer.text);
    let all = all.iter().take_while(|passage| passage.form != Form::Gap);
    let reports = |passage: &Passage| {
        passage.is_prose()
            && is_quotable(passage)
            && content_words(&passage.text).len() > 1
            && !matches!(cues::classify(&passage.text, Role::Assistant), Kind::Filler | Kind::Question)
            && open.iter().all(|line| line.text != passage.text)
    };
    let qualifies = |it: &Passage| ["But ", "However"].iter().any(|word| it.text.starts_with(word));
    let mut found = Vec::<Candidate>::new();
    let mut texts = Vec::new();
    // The first candidate under the last heading or colon, and the form of the passage before, if that is one.
    let (mut opener, mut previous) = (None, None);
    for passage in all {
        if found.len() == MAX_PASSAGES {
            break;
        } else if passage.is_lead_in() || passage.form == Form::Code {
            // A lead is quoted with what it leads to. A code block, which is not quoted, ends its reach.
            texts.retain(|_| passage.form != Form::Code);
            texts.extend(
                Some(passage.text.clone())
                    .filter(|it| passage.is_lead_in() && is_quotable(passage) && it.len() > 3),
            );
            (opener, previous) = (None, None);
        } else if !reports(passage) {
            previous = None;
        } else if let Some(before) = found.last_mut().filter(|_| previous.is_some() && qualifies(passage)) {
            before.texts.push(passage.text.clone());
        } else {
            let index = found.len();
            let needs = match previous {
                _ if !texts.is_empty() => (index > 0).then_some(0),
                Some(Form::Item) if passage.form == Form::Item => opener,
                Some(_) => Some(index - 1),
                // What follows a passage that is left out may be about that.
                None if index > 0 => continue,
                None => None,
            };
            texts.push(passage.text.clone());
            let weight = (2.0 + answer.changes.min(20) as f32).ln() / (1.0 + 0.15 * index as f32);
            found.push(Candidate {
                turn: answer.turn,
                index,
                needs,
                texts: std::mem::take(&mut texts),
                weight,
            });
            opener = opener.filter(|_| previous == Some(Form::Item)).or(Some(index));
            previous = Some(passage.form);
        }
    }
    found
}

/// The last sentence in which an answer says that a step was not taken.
pub(super) fn left_open(answer: &Quote) -> Option<String> {
    static LEFT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i)(?:not|n't) (?:yet )?(?:been )?(?:run|committed|pushed|tested|verified)\b|\bstill (?:needs?|open|pending|fail)",
        )
    });
    let says_not_done = |it: &Passage| {
        it.form == Form::Sentence && is_quotable(it) && !it.is_lead_in() && LEFT.is_match(&it.text)
    };
    passages(&answer.text).into_iter().rfind(says_not_done).map(|passage| passage.text)
}
