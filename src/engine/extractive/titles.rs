//! Titles, from the gist of a request or from key phrases.

use std::sync::LazyLock;

use regex::Regex;

use super::{cues::is_empty_word, keywords::stems};
use crate::text::clip;

pub(super) const LONGEST_TITLE: usize = 60;

static POLITE_LEAD: LazyLock<Regex> = LazyLock::new(|| {
    let lead = r"(?i)^(?:(?:what about|how about|please|now|also|just|ok|next|then|first|by the way|let'?s|(?:can|could|would|will) (?:you|we)|help(?: me)?(?: to| with)?|(?:i|we)(?:['’]d| would| also| just| really)* (?:like|love|need|want|have to)(?: you)?(?: to)?|(?:i|we)(?:['’]m|['’]re| am| are) (?:looking|trying|hoping) (?:to|for)|i was (?:hoping to|wondering if you could)|(?:tell|give|show) me(?: about)?|know|assistance with|some|an?|the)[,:]? )+";
    Regex::new(lead).expect("the pattern is valid")
});

static CLAUSE_END: LazyLock<Regex> = LazyLock::new(|| {
    let ends = r"[,;:] | [-–—] |[，；]| \(| (?:and|but|because|so|that|which|since|while|when|if|before|after|from|with|for|in|on|by|using|against|due to|to be) ";
    Regex::new(ends).expect("the pattern is valid")
});

/// "Can you move the standup to Friday, please?" gives "Move the standup to Friday". `None` unless
/// the gist is short, stands on its own and holds one of the `keywords`.
pub(super) fn from_request(request: &str, keywords: &[String]) -> Option<String> {
    let request = request.trim_start_matches(['^', '>', ' ']);
    let gist = &request[POLITE_LEAD.find(request).map_or(0, |lead| lead.end())..];
    let gist = gist.trim_end_matches(['.', '?', '!', ':', '。', '？', '！']);
    let gist = gist.strip_suffix(" please").unwrap_or(gist).trim_end_matches(',');
    let stands_alone = |text: &&str| {
        let last = text.rsplit(' ').next().unwrap_or_default();
        text.chars().count() <= LONGEST_TITLE
            && text.matches('`').count().is_multiple_of(2)
            && text.matches('(').count() == text.matches(')').count()
            && (text.len() == gist.len() || !is_empty_word(last) && text.split(' ').count() > 2)
    };
    let clauses = || CLAUSE_END.find_iter(gist).map(|end| &gist[..end.start()]);
    let main_clause = clauses().find(|clause| gist[clause.len()..].starts_with(", ") && clause.len() > 25);
    let shortened = || main_clause.filter(stands_alone).or_else(|| clauses().filter(stands_alone).last());
    let title = Some(gist).filter(stands_alone).or_else(shortened)?;
    let first = title.split([' ', '\'', '’']).next()?.to_lowercase();
    let is_personal = ["i", "we", "it", "that", "this", "they", "you", "yes", "no", "maybe", "here"]
        .contains(&first.as_str());
    let words = stems(title);
    let names_topic = keywords.iter().any(|keyword| {
        title.contains(keyword.as_str()) || stems(keyword).iter().any(|stem| words.contains(stem))
    });
    let is_question = request.ends_with('?') && request.starts_with(title) && title.len() == gist.len();
    let mark = if is_question && title.chars().count() < LONGEST_TITLE { "?" } else { "" };
    (names_topic && !is_personal && words.len() > 1).then(|| sentence_case(title) + mark)
}

/// As many of the first `most` phrases as fit: "Battery life, charger and cost".
pub(super) fn from_phrases(phrases: &[String], most: usize, is_english: bool) -> Option<String> {
    let joined = |count: usize| sentence_case(&listed(&phrases[..count], is_english));
    let fitting =
        (1..=most.min(phrases.len())).rev().map(joined).find(|title| title.chars().count() <= LONGEST_TITLE);
    fitting.or_else(|| Some(clip(phrases.first()?, LONGEST_TITLE).into_owned()))
}

pub(super) fn listed(items: &[String], is_english: bool) -> String {
    match items {
        [others @ .., last] if is_english && !others.is_empty() => {
            format!("{} and {last}", others.join(", "))
        }
        _ => items.join(", "),
    }
}

/// Only a plain word gets a capital: `iOS` and `load_config` keep their spelling.
pub(super) fn sentence_case(text: &str) -> String {
    let first = text.split([' ', ',', '\'', '’']).next().unwrap_or_default();
    let mut letters = text.chars();
    match letters.next() {
        Some(initial) if first.chars().all(char::is_lowercase) => {
            initial.to_uppercase().chain(letters).collect()
        }
        _ => text.to_owned(),
    }
}
