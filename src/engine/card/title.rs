//! A session's title: of its requests, commit subjects, pull requests' titles and plans' headings, the one whose
//! words recur most.

use super::{Recurrence, recurrence::content_words};
use crate::{
    engine::extractive::title_phrase,
    events::passages::{Form, Passage, passages},
    facts::Story,
};

/// The weight of a commit's subject, a pull request's title or a plan's heading. Unlike a request, each was
/// written to name the work.
const NAMED_WEIGHT: f32 = 2.0;
/// How much less each later request or commit counts.
const DECAY: f32 = 0.1;

/// A text that could become the title.
struct Candidate {
    text: String,
    weight: f32,
    /// How many requests or commits come before it. Each earlier passage of its own request adds a half.
    order: f32,
}

pub(super) fn choose(story: &Story, recurrence: &Recurrence) -> Option<String> {
    if let Some(verdict) = review_verdict(story) {
        return Some(title_phrase(&format!("Review: {verdict}")));
    }
    let mut candidates = Vec::new();
    for (nth, request) in story.requests.iter().enumerate() {
        let all = passages(&request.text);
        let prose = all.iter().filter(|passage| passage.is_prose()).take(3).enumerate();
        match plan_heading(&all) {
            Some(heading) => candidates.push(Candidate {
                text: heading.to_owned(),
                weight: 1.2 * NAMED_WEIGHT,
                order: nth as f32,
            }),
            None => candidates.extend(prose.map(|(at, it)| Candidate {
                text: without_slash(&it.text),
                weight: 1.0,
                order: nth as f32 + at as f32 / 2.0,
            })),
        }
    }
    let subjects = story.facts.commits.iter().enumerate();
    candidates.extend(subjects.map(|(nth, commit)| Candidate {
        text: commit.subject.clone(),
        weight: NAMED_WEIGHT,
        order: nth as f32,
    }));
    candidates.extend(story.headings.iter().map(|heading| Candidate {
        text: heading.clone(),
        weight: 1.2 * NAMED_WEIGHT,
        order: 0.0,
    }));
    let rate = |Candidate { text, weight, order }| {
        let title = title_phrase(text.trim_start_matches("Plan: "));
        // Where nothing recurs, the one that says more wins over a greeting.
        let length = content_words(&title).len().min(5) as f32 / 10.0;
        ((recurrence.density(&title) + length) * weight / (1.0 + DECAY * order), title)
    };
    let rated = candidates.into_iter().map(rate).filter(|(_, title)| !title.is_empty());
    rated.rev().max_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(_, title)| title)
}

/// The verdict that opens the answer, if the session is a Codex review. Codex asks for every review in the same
/// words, so only the answer tells them apart.
fn review_verdict(story: &Story) -> Option<String> {
    let stock = ["Review the code changes against", "Review the current code changes"];
    let [request] = &story.requests[..] else { return None };
    let answer =
        story.answers.last().filter(|_| stock.iter().any(|words| request.text.starts_with(words)))?;
    let mut passages = passages(&answer.text).into_iter().filter(Passage::is_prose).take(2);
    passages.find(|it| content_words(&it.text).len() > 2).map(|it| it.text)
}

/// The heading that a request opens with, or that its first line leads to.
pub(super) fn plan_heading(request: &[Passage]) -> Option<&str> {
    let heading =
        request.iter().take(2).take_while(|it| it.is_lead_in()).find(|it| it.form == Form::Heading)?;
    Some(heading.text.trim_start_matches("Plan: ")).filter(|text| content_words(text).len() > 1)
}

/// `/fix-issue 12` as "fix issue 12".
fn without_slash(request: &str) -> String {
    match request.strip_prefix(['/', '$']).map(|command| command.split_once(' ').unwrap_or((command, ""))) {
        Some((name, rest)) if !name.contains('/') => {
            format!("{} {rest}", name.rsplit(':').next().unwrap_or(name).replace('-', " "))
        }
        _ => request.to_owned(),
    }
}
