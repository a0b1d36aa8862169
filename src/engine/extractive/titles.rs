//! Titles, from the gist of a request or from key phrases.

use std::sync::LazyLock;

use regex::Regex;

use super::cues::is_filler_word;
use crate::text::{identifiers::clip, single_line};

pub(super) const MAX_TITLE_CHARS: usize = 80;

static POLITE_LEAD: LazyLock<Regex> = LazyLock::new(|| {
    let lead = r"(?i)^(?:(?:what about|how about|please|now|also|just|ok|okay|yes|yeah|hi|hello|hey|so|next|then|first|by the way|let'?s|(?:can|could|would|will) (?:you|we)|help(?: me)?(?: to| with)?|(?:i|we)(?:['’]d| would| also| just| really)* (?:like|love|need|want|have to)(?: you)?(?: to)?|(?:i|we)(?:['’]m|['’]re| am| are) (?:looking|trying|hoping) (?:to|for)|i was (?:hoping to|wondering if you could)|(?:tell|give|show) me(?: about)?|i think|know|assistance with)[,:!]? )+";
    Regex::new(lead).expect("the pattern is valid")
});

static CLAUSE_END: LazyLock<Regex> = LazyLock::new(|| {
    let ends = r"[,;:] | [-–—] |[，；]| \(| (?:and|but|because|so|that|which|since|while|when|if|before|after|from|with|for|in|on|by|using|against|due to|to be) ";
    Regex::new(ends).expect("the pattern is valid")
});

pub(super) fn without_politeness(request: &str) -> &str {
    let request = request.trim_start_matches(['^', '>', ' ']);
    let gist = &request[POLITE_LEAD.find(request).map_or(0, |lead| lead.end())..];
    if gist.len() < request.len() && !request.starts_with(['W', 'w', 'H', 'h']) {
        gist.trim_end_matches('?')
    } else {
        gist
    }
}

/// A title from a request: "Can you move the standup to Friday, please?" gives "Move the standup to Friday".
pub(in crate::engine) fn phrase(request: &str) -> String {
    static CLUTTER: LazyLock<Regex> = LazyLock::new(|| {
        let courtesy = r",? please(?-u:\b)|[,.]? (?:can|could) you (?:please )?(?:take a |have a )?(?:look|check|help)\W*$";
        Regex::new(&format!(r"(?i)https?://\S+|(?-u:\B)(?:/[^\s/]+){{2,}}/|{courtesy}"))
            .expect("the pattern is valid")
    });
    static WISH: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i) (?:(?:can|could) (?:you|we)|i(?:'d like to| need to| want to)) ")
            .expect("the pattern is valid")
    });
    // In a long sentence, the background comes first.
    let wish = WISH.find(request).map(|wish| &request[wish.start()..]);
    let request = wish
        .filter(|wish| request.len() > MAX_TITLE_CHARS && wish.len() > MAX_TITLE_CHARS / 2)
        .unwrap_or(request);
    let gist = single_line(&CLUTTER.replace_all(without_politeness(request), ""));
    let gist = gist.trim_end_matches(['.', '!', ':', ',', ' ', '。', '！']);
    let fits = |text: &&str| text.chars().count() <= MAX_TITLE_CHARS;
    let stands_alone = |clause: &&str| {
        clause.len() > MAX_TITLE_CHARS / 2
            && clause.matches('`').count().is_multiple_of(2)
            && clause.matches('(').count() == clause.matches(')').count()
            && !is_filler_word(clause.rsplit(' ').next().unwrap_or_default())
    };
    let clauses = CLAUSE_END.find_iter(gist).map(|end| &gist[..end.start()]).take_while(fits);
    let whole = Some(gist).filter(fits).or_else(|| clauses.filter(stands_alone).last());
    sentence_case(&whole.map_or_else(|| clip(gist, MAX_TITLE_CHARS), String::from))
}

/// A title from as many of the first `max_phrases` as fit: "Battery life, charger and cost".
pub(super) fn from_phrases(phrases: &[String], max_phrases: usize, is_english: bool) -> Option<String> {
    let joined = |count: usize| sentence_case(&join_list(&phrases[..count], is_english));
    let fitting = (1..=max_phrases.min(phrases.len()))
        .rev()
        .map(joined)
        .find(|title| title.chars().count() <= MAX_TITLE_CHARS);
    fitting.or_else(|| Some(clip(phrases.first()?, MAX_TITLE_CHARS)))
}

pub(super) fn join_list(items: &[String], is_english: bool) -> String {
    match items {
        [others @ .., last] if is_english && !others.is_empty() => {
            format!("{} and {last}", others.join(", "))
        }
        _ => items.join(", "),
    }
}

/// Capitalizes the first word if it is a plain one: `iOS` and `load_config` keep their spelling.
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
