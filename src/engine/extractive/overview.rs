//! The overview: one label for several topics, as their parent's or the session's.

use rustc_hash::FxHashSet;

use super::{
    cues::classify,
    disfluency::states_decision,
    highlights::{MAX_SUMMARY_CHARS, with_full_stop},
    keywords::{distinct, stems},
    lexicon::Lexicon,
    statements::Kind,
    titles::{self, MAX_TITLE_CHARS},
};
use crate::{
    engine::{Label, SessionScope},
    events::passages::sentences,
    model::Role,
    text::{clip, head, single_line},
};

const LIST_OPENER: &str = "Topics: ";
const MAX_LIST_CHARS: usize = 300;

/// Labels consecutive `parts`, whoever wrote them: their subjects, then what matters most in them.
pub fn overview(parts: &[Label], focus: Option<&str>) -> Label {
    let lexicon = Lexicon::new(parts.iter().map(|part| part.summary.as_str()), std::iter::empty());
    let focus = stems(focus.unwrap_or_default());
    let is_in_focus = |text: &str| stems(text).iter().any(|stem| focus.contains(stem));
    let keywords = shared_keywords(parts, is_in_focus);
    let titled: Vec<_> = parts.iter().filter(|part| !part.title.trim().is_empty()).collect();
    let title = match titled[..] {
        [only] => Some(short_title(only)),
        [first, second]
            if first.title != second.title
                && first.title.len() + second.title.len() + 2 <= MAX_TITLE_CHARS =>
        {
            Some(format!("{}; {}", short_title(first).trim_end_matches(['.', '?']), short_title(second)))
        }
        _ => titles::from_phrases(&keywords, 3, lexicon.is_english),
    };
    let title =
        title.or_else(|| titled.first().map(|part| short_title(part))).unwrap_or("Conversation".into());

    let mut summary: Vec<_> = (titled.len() > 1).then(|| subject_list(&titled)).into_iter().collect();
    let mut room = MAX_SUMMARY_CHARS.saturating_sub(summary.iter().map(|list| list.chars().count()).sum());
    let mut chosen = quotes(parts, is_in_focus);
    chosen.retain(|(_, text)| room.checked_sub(text.chars().count() + 1).map(|left| room = left).is_some());
    chosen.truncate(3 - summary.len());
    chosen.sort();
    summary.extend(chosen.into_iter().map(|(_, text)| text));
    let summary = if summary.is_empty() { with_full_stop(&title) } else { summary.join(" ") };
    Label { title, summary, keywords }
}

/// Like [`overview`], but in an agent's session the first task names the group of topics, and the group ends as
/// its last one does.
pub fn session_overview(parts: &[Label], session: &SessionScope, focus: Option<&str>) -> Label {
    let mut label = overview(parts, focus);
    if let [first, .., last] = parts
        && session.story.has_agent
    {
        label.title = short_title(first);
        if focus.is_none() {
            label.summary =
                format!("{} In the last: {}", subject_list(&parts.iter().collect::<Vec<_>>()), last.summary);
        }
    }
    label
}

fn short_title(part: &Label) -> String {
    clip(&single_line(&part.title), MAX_TITLE_CHARS).into_owned()
}

/// The parts' keywords: first those that several parts share, then each part's best in turn.
fn shared_keywords(parts: &[Label], is_in_focus: impl Fn(&str) -> bool) -> Vec<String> {
    let vocabulary = |part: &Label| stems(&format!("{} {}", part.title, part.keywords.join(" ")));
    let vocabularies: Vec<_> = parts.iter().map(vocabulary).collect();
    let mut ranked = Vec::new();
    for part in parts {
        // What made it into a part's title has been judged fit for one.
        let mut phrases: Vec<_> = part.keywords.iter().take(8).collect();
        phrases.sort_by_key(|phrase| !part.title.to_lowercase().contains(&phrase.to_lowercase()));
        for (rank, phrase) in phrases.into_iter().enumerate() {
            let words = stems(phrase);
            let sharers = vocabularies.iter().filter(|known| words.iter().all(|word| known.contains(word)));
            let emphasis = if is_in_focus(phrase) { 4.0 } else { 1.0 };
            ranked.push((sharers.count().max(1) as f32 / (rank as f32 + 2.0) * emphasis, phrase.as_str()));
        }
    }
    ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    distinct(ranked.into_iter().map(|(_, phrase)| phrase))
}

/// Lists every part by its title, or by its leading keywords where the titles are too long.
fn subject_list(parts: &[&Label]) -> String {
    let list = |name: &dyn Fn(&Label) -> String| {
        let mut seen = FxHashSet::default();
        let names = parts.iter().map(|part| name(part)).filter(|name| seen.insert(name.to_lowercase()));
        format!("{LIST_OPENER}{}", names.collect::<Vec<_>>().join("; "))
    };
    let by_keywords = |max_keywords: usize| {
        list(&|part| match &part.keywords[..max_keywords.min(part.keywords.len())] {
            [] => short_title(part),
            keywords => keywords.join(", "),
        })
    };
    let by_titles = list(&|part| short_title(part).trim_end_matches(['.', '?', '!']).to_owned());
    let fitting = [by_titles, by_keywords(2)].into_iter().find(|list| list.chars().count() <= MAX_LIST_CHARS);
    with_full_stop(&clip(&fitting.unwrap_or_else(|| by_keywords(1)), MAX_SUMMARY_CHARS - 1))
}

/// A sentence of a part's summary. Quotes compare by their fields in this order, and the greater is the better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct RatedQuote {
    rank: u8,
    keyword_count: usize,
    part: usize,
    text: String,
}

/// The best sentence of each part, after the part's index, best first. A sentence can stand alone if it opens its
/// summary or names its speaker.
fn quotes(parts: &[Label], is_in_focus: impl Fn(&str) -> bool) -> Vec<(usize, String)> {
    let mut quotes = Vec::new();
    let mut people = FxHashSet::default();
    for (at, part) in parts.iter().enumerate() {
        let summary = single_line(head(&part.summary, 4 * MAX_SUMMARY_CHARS));
        let said = sentences(&summary).into_iter().filter(|sentence| !sentence.starts_with(LIST_OPENER));
        let rated = said.enumerate().filter_map(|(index, sentence)| {
            let named = sentence.split_once(": ").filter(|(name, _)| name.split(' ').count() <= 4);
            people.extend(named.map(|(name, _)| name.to_owned()));
            let words = named.map_or(sentence, |(_, words)| words);
            let rank = match classify(words, Role::Assistant) {
                _ if is_in_focus(words) || states_decision(words) => 3,
                Kind::Decision | Kind::Outcome => 2,
                Kind::Question | Kind::Filler => 0,
                _ => 1,
            };
            let keyword_count = part.keywords.iter().filter(|phrase| words.contains(*phrase)).count();
            (index == 0 || named.is_some()).then(|| RatedQuote {
                rank,
                keyword_count,
                part: at,
                text: with_full_stop(&clip(sentence, MAX_LIST_CHARS)),
            })
        });
        quotes.extend(rated.max());
    }
    // One remark out of a meeting misleads more than it tells.
    quotes.retain(|quote| people.len() < 3 || parts.len() == 1 || quote.rank == 3);
    quotes.sort_by(|a, b| b.cmp(a));
    quotes.into_iter().map(|quote| (quote.part, quote.text)).collect()
}
