//! The facts that only a message's wording shows: requests, goodbyes, closing questions and links.

use serde_json::Value;
use unicode_segmentation::UnicodeSegmentation;

use crate::{
    events::{
        cues::{self, Kind},
        without_markers,
    },
    model::Role,
    text::{head, identifiers::clip, single_line},
};

const MAX_TEXT_CHARS: usize = 300;
/// In a longer message, nobody is only agreeing or saying goodbye.
const MAX_COURTESY_BYTES: usize = 400;

fn classify_sentences(words: &str, speaker: Role) -> impl DoubleEndedIterator<Item = (Kind, &str)> {
    let sentences: Vec<_> = words.unicode_sentences().collect();
    sentences.into_iter().map(move |sentence| (cues::classify(sentence.trim(), speaker), sentence.trim()))
}

/// The start of `text`, on one line.
pub(super) fn excerpt(text: &str) -> String {
    clip(&single_line(&without_markers(head(text, 4 * MAX_TEXT_CHARS))), MAX_TEXT_CHARS)
}

/// The start of a request, with the last sentence of a long one, since a request often comes after its
/// background.
pub(super) fn request_excerpt(words: &str) -> String {
    let (start, end) =
        (excerpt(words), &words[words.floor_char_boundary(words.len().saturating_sub(2 * MAX_TEXT_CHARS))..]);
    let last = end
        .unicode_sentences()
        .skip(1)
        .last()
        .map(excerpt)
        .filter(|last| start.ends_with('…') && !start.contains(last));
    last.iter().fold(start, |start, last| format!("{start} {last}"))
}

/// Whether a user says more than yes, thanks, or which option it shall be.
pub(super) fn is_substantive(words: &str, follows_question: bool) -> bool {
    let longest_option = if follows_question { 6 } else { 2 };
    let is_option = !words.contains(' ') && words.len() <= longest_option;
    words.len() > MAX_COURTESY_BYTES
        || !is_option && classify_sentences(words, Role::User).any(|(kind, _)| kind != Kind::Filler)
}

/// Whether an agent's reply is more than courtesies and questions.
pub(super) fn has_substance(reply: &str) -> bool {
    classify_sentences(head(reply, 600), Role::Assistant)
        .any(|(kind, _)| !matches!(kind, Kind::Filler | Kind::Question))
}

pub(super) fn asks_for_something(words: &str) -> bool {
    classify_sentences(head(words, 2000), Role::User).any(|(kind, _)| kind == Kind::Request)
}

/// Whether a user says goodbye, and so expects nothing more.
pub(super) fn is_goodbye(words: &str) -> bool {
    let is_farewell = |(kind, sentence): (Kind, &str)| {
        !matches!(kind, Kind::Request | Kind::Question)
            && (kind == Kind::Filler || sentence.len() < 25)
            && [
                "thank",
                "bye",
                "cheers",
                "take care",
                "that's all",
                "that is all",
                "have a ",
                "good night",
                "see you",
            ]
            .iter()
            .any(|word| sentence.to_lowercase().contains(word))
    };
    // "I'll keep the booking" closes a matter, and "The page is blank" opens one.
    let closes = |(kind, sentence): (Kind, &str)| match kind {
        _ if sentence.to_lowercase().starts_with("yes") => false,
        Kind::Request | Kind::Question => false,
        kind => {
            kind == Kind::Filler
                || is_farewell((kind, sentence))
                || ["I ", "I'", "I’"].iter().any(|own| sentence.contains(own))
        }
    };
    words.len() <= MAX_COURTESY_BYTES
        && classify_sentences(words, Role::User).any(is_farewell)
        && classify_sentences(words, Role::User).all(closes)
}

/// The question that an agent's reply ends with, before any list of options.
pub(super) fn closing_question(words: &str) -> Option<&str> {
    let end = &words[words.floor_char_boundary(words.len().saturating_sub(2000))..];
    let is_option = |line: &&str| {
        line.starts_with(['-', '*', '•']) && line.get(1..2) == Some(" ") || line.starts_with(char::is_numeric)
    };
    let mut lines = end.lines().map(str::trim).filter(|line| !line.is_empty()).rev();
    let last = lines.clone().next()?;
    [last].into_iter().chain(lines.find(|line| !is_option(line))).find_map(|line| {
        let mut sentences = classify_sentences(line.trim_matches('*'), Role::Assistant).rev().take(2);
        sentences.find(|(kind, _)| *kind == Kind::Question).map(|(_, question)| question)
    })
}

/// The URLs that the output of a creating call gives for what it made: a field, or the end of a line.
pub(super) fn links(output: &str) -> Vec<String> {
    let is_url =
        |text: &&str| (text.starts_with("https://") || text.starts_with("http://")) && text.len() < 2000;
    if let Ok(made) = serde_json::from_str::<Value>(output) {
        let made = Some(&made["structuredContent"]).filter(|inner| inner.is_object()).unwrap_or(&made);
        let url = ["html_url", "web_url", "url"].iter().find_map(|key| made[key].as_str().filter(is_url));
        return url.map(String::from).into_iter().collect();
    }
    // `git push` only suggests an address.
    let lines = output.lines().filter(|line| !line.starts_with("remote:") && !line.starts_with("To "));
    let ends = lines.filter_map(|line| line.split_whitespace().last()).map(|word| word.trim_end_matches('.'));
    ends.filter(is_url).take(20).map(String::from).collect()
}
