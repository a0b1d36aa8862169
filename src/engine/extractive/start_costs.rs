//! The cost of a topic boundary at each turn, from the turn's role, time and first words.

use std::sync::LazyLock;

use regex::Regex;

use super::analysis::AnalysedTurns;
use crate::{model::Role, text::head};

/// A cost so high that it is paid only where a topic would otherwise grow too long.
const LAST_RESORT: f32 = 1_000.0;
const LONG_PAUSE_MILLIS: i64 = 60 * 60 * 1_000;

static CHANGES_SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
    let cues = r"^(?:hi|hello|hey|good (?:morning|afternoon|evening))\b|\b(?:by the way|btw|unrelated|separately|(?:another|different|new|next|other|separate) (?:question|topic|thing|task|item|subject)|mov(?:e|ing) on|switching (?:gears|topics)|on another note|one more thing)\b";
    Regex::new(&format!("(?i-u){cues}")).expect("the cues are a valid pattern")
});

static REPLIES: LazyLock<Regex> = LazyLock::new(|| {
    let cues = r"^(?:yes|yeah|yep|no|nope|sure|ok|okay|oh|wow|thanks|thank you|great|perfect|that|those|it|they|and|but|so|then|also|actually|what about|how about|why|me too|same)\b|^(?:[a-z']+ ){1,3}(?:it|that|them|those)\b";
    Regex::new(&format!("(?i-u){cues}")).expect("the cues are a valid pattern")
});

/// For each turn, what starting a topic there costs, as a multiple of the usual price.
pub(super) fn start_costs(analysed: &AnalysedTurns) -> Vec<f32> {
    (0..analysed.turns.len()).map(|at| start_cost(analysed, at)).collect()
}

fn start_cost(analysed: &AnalysedTurns, at: usize) -> f32 {
    let uses_tools = analysed.uses_tools;
    let turn = &analysed.turns[at];
    let said = analysed.sentences(at..at + 1);
    let Some(previous) = analysed.turns[..at].last() else { return 0.0 };
    if analysed.is_assistant_chat && turn.role != Role::User || uses_tools && said.is_empty() {
        return match turn.role {
            Role::Assistant if !uses_tools => 2.0,
            Role::Assistant if !said.is_empty() => LAST_RESORT,
            Role::Assistant => 1.1 * LAST_RESORT,
            _ => 1.2 * LAST_RESORT,
        };
    }
    let first_words = head(turn.prose().trim_start(), 80);
    let pause = turn.timestamp.zip(previous.timestamp).map_or(0, |(now, then)| now.millis() - then.millis());
    let changes_subject = CHANGES_SUBJECT.is_match(first_words);
    let factors = [
        (changes_subject, 0.45),
        (pause > LONG_PAUSE_MILLIS, 0.5),
        (!changes_subject && REPLIES.is_match(first_words), 1.2),
        (!changes_subject && said.is_empty(), 1.5),
        // "Push it" and "keep going" carry the same work on.
        (uses_tools && said.iter().map(|sentence| sentence.content.terms.len()).sum::<usize>() < 3, 2.5),
        // Someone takes the floor after a mere "okay".
        (!analysed.is_assistant_chat && turn.text.len() > 150 && previous.text.len() < 30, 0.7),
        (previous.prose().trim_end().ends_with(['?', '？']), 1.15),
    ];
    factors.iter().filter(|(applies, _)| *applies).map(|(_, factor)| factor).product()
}
