//! Judging whether a spoken sentence is fit to quote: disfluencies, procedural talk and decisions in meetings.

use std::sync::LazyLock;

use regex::Regex;

use super::cues::is_filler_word;

fn pattern(source: &str) -> Regex {
    crate::events::pattern(&format!("(?i-u){source}"))
}

/// Talk about the meeting itself: who speaks, what comes next, and whether the equipment works.
static PROCEDURE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:my name is|i(?:'m| am) (?:responsible for|the \w+ (?:manager|designer|lead))|introduce (?:my|your|our)sel|(?:i|we|let me|let's)(?:'ll| will|'m going to|'m gonna|'re going to|'re gonna| am going to|'d like to| would like to| want to| wanna)?(?: now| just| first| then| also| briefly| quickly)* (?:describe|present|talk about|discuss|show you|tell you|go (?:over|through|on to)|start (?:with|by|off)|begin|move on|come back to|hand over|wrap up|ask you)\b|(?:my|your|the|next|first|this|our|a|two|three|four) (?:presentations?|slides?)\b|agenda|(?:the|take|taking) minutes|(?:next|first|last|final|one|my|your|her|his|the|that|supplementary) questions?\b|(?:hear|see) (?:me|my screen)|on mute|unmute|(?:can|could|shall) we (?:check|move|start|go)|(?:the|has the|have the) floor is|the meeting is|point of order|welcome to|(?:end|close|start|open) (?:of )?(?:the|this|our) meeting)",
    )
});
static RAMBLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:you know|i mean|yeah|okay|kinda|sorta|sort of|dunno|whatever|or something|and stuff|blah|mm|the like|was like|thinking like|that's it \w+|like like|or and|and and)\b|'cause|, (?:like|well),|\b(?:the|an?) (?:the|an?|we|i|it|you|is|and)\b|\b(?:i|we|it's|we'll|that's) (?:i|we|it's|we'll|that's|let's)\b",
    )
});
static SETTLED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:(?:we|i|they|committee|team|board|group)(?:'ve| have| has| had)?(?: all| also| just| now)? (?:decided|agreed|settled on|opted|chose|chosen)|decision (?:is|was) to|it(?: was|'s| is| has been) (?:decided|agreed)|(?:let's|we(?:'ll| will|'re going to|'re gonna| are going to))(?: just)? (?:use|keep (?:the|it|our)|go for|go with|drop|omit|skip|include|switch|stick)|we(?:'re| are) (?:going|sticking) (?:with|for))\b",
    )
});
static HEDGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(?:if|whether|maybe|perhaps|probably|might|suppose|guess|say|what|how|when|once|until we)\b|\?",
    )
});

pub(super) fn is_procedural(text: &str) -> bool {
    PROCEDURE.is_match(text)
}

/// Whether speech holds filler or the stump of a word, starts over, or breaks off.
pub(super) fn is_disfluent(text: &str) -> bool {
    let words: Vec<_> = text.split(' ').map(|word| word.trim_end_matches([',', '.'])).collect();
    let is_stump = |word: &&str| {
        let is_consonant = |byte: u8| byte.is_ascii_lowercase() && !b"aeiouy".contains(&byte);
        (1..4).contains(&word.len()) && word.bytes().all(is_consonant)
    };
    let starts_over = words.windows(2).enumerate().any(|(at, pair)| {
        let is_halved =
            pair[0].len() > 1 && pair[1].len() > pair[0].len() + 2 && pair[1].starts_with(pair[0]);
        is_halved && !is_filler_word(pair[0]) || words[at + 1..].windows(2).take(3).any(|later| later == pair)
    });
    let loose_ends = ["the", "a", "and", "of", "but", "so", "or", "to", "because", "we", "I", "is", "just"];
    let breaks_off = words.last().is_some_and(|last| loose_ends.contains(last));
    breaks_off || starts_over || words.iter().any(is_stump) || RAMBLE.is_match(text)
}

/// Whether a sentence cleanly states something that was settled, as opposed to weighed.
pub(super) fn states_decision(text: &str) -> bool {
    SETTLED.is_match(text) && !HEDGE.is_match(text) && !is_procedural(text) && !is_disfluent(text)
}
