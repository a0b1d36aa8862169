//! One label for several: a parent topic's, or the session's.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    cues::classify,
    disfluency::settles,
    highlights::{LONGEST_SUMMARY, finished},
    keywords::{distinct, stems},
    lexicon::Lexicon,
    phrases::{Key, content},
    reading::focus_terms,
    statements::{Kind, sentences},
    telling,
    titles::{self, LONGEST_TITLE},
};
use crate::{
    engine::{Label, Scope},
    model::Role,
    text::{clip, head, single_line},
};

const LIST_OPENER: &str = "Topics: ";
const LONGEST_LIST: usize = 300;

/// Labels consecutive `parts`, whoever wrote them: their subjects, then what matters most in them.
pub fn overview(parts: &[Label], focus: Option<&str>) -> Label {
    let lexicon = Lexicon::new(parts.iter().map(|part| part.summary.as_str()), std::iter::empty());
    let focus = focus_terms(focus, &lexicon);
    let keywords = shared_keywords(parts, &lexicon, &focus);
    let titled: Vec<_> = parts.iter().filter(|part| !part.title.trim().is_empty()).collect();
    let title = match titled[..] {
        [only] => Some(short_title(only)),
        [first, second]
            if first.title != second.title && first.title.len() + second.title.len() + 2 <= LONGEST_TITLE =>
        {
            Some(format!("{}; {}", short_title(first).trim_end_matches(['.', '?']), short_title(second)))
        }
        _ => titles::from_phrases(&keywords, 3, lexicon.is_english),
    };
    let title =
        title.or_else(|| titled.first().map(|part| short_title(part))).unwrap_or("Conversation".into());

    let mut summary: Vec<_> = (titled.len() > 1).then(|| subject_list(&titled)).into_iter().collect();
    let mut room = LONGEST_SUMMARY.saturating_sub(summary.iter().map(|list| list.chars().count()).sum());
    let mut chosen: Vec<Quote> = Vec::new();
    for quote in ranked_quotes(parts, &lexicon, &focus) {
        let length = quote.text.chars().count() + 1;
        let is_new = chosen
            .iter()
            .all(|other| other.text != quote.text && (other.part != quote.part || parts.len() == 1));
        if length <= room && is_new && summary.len() + chosen.len() < 3 {
            room -= length;
            chosen.push(quote);
        }
    }
    chosen.sort_by_key(|quote| quote.order);
    summary.extend(chosen.into_iter().map(|quote| quote.text));
    let summary = if summary.is_empty() { finished(&title) } else { summary.join(" ") };
    Label { title, summary, keywords }
}

/// In an agent's session the first task names them all, and the whole is told from its story.
pub fn overview_within(parts: &[Label], session: &Scope, focus: Option<&str>) -> Label {
    let mut label = overview(parts, focus);
    if let Some((first, later)) = parts.split_first().filter(|_| session.story.has_agent) {
        let titles: Vec<_> = later.iter().map(|part| part.title.clone()).collect();
        let story = Some(&*session.story).filter(|_| session.is_whole);
        label.title = story.and_then(telling::title).unwrap_or_else(|| short_title(first));
        let told = story.filter(|_| focus.is_none()).and_then(|story| telling::summary(story, &titles));
        // A group of topics ends as its last one does.
        let ended = later.last().filter(|_| focus.is_none()).and_then(|last| {
            let work = &last.summary[last.summary.find(telling::ASKED)?..];
            Some(format!("{} {work}", subject_list(&parts.iter().collect::<Vec<_>>())))
        });
        label.summary = told.or(ended).unwrap_or(label.summary);
    }
    label
}

fn short_title(part: &Label) -> String {
    clip(&single_line(&part.title), LONGEST_TITLE).into_owned()
}

/// Keywords that several parts share come first, then each part's best in turn.
fn shared_keywords(parts: &[Label], lexicon: &Lexicon, focus: &FxHashSet<Key>) -> Vec<String> {
    let vocabularies: Vec<FxHashSet<_>> = parts
        .iter()
        .map(|part| part.keywords.iter().chain([&part.title]).flat_map(|phrase| stems(phrase)).collect())
        .collect();
    let mut ranked = Vec::new();
    for part in parts {
        let mentions = content(if part.keywords.is_empty() { &part.title } else { "" }, lexicon).mentions;
        let from_title = mentions.iter().rev().map(|mention| &part.title[mention.range.clone()]);
        // What made it into a part's title has been judged fit for one.
        let (mut phrases, title): (Vec<_>, _) = (
            part.keywords.iter().map(String::as_str).chain(from_title).take(8).collect(),
            part.title.to_lowercase(),
        );
        phrases.sort_by_key(|phrase| !title.contains(&phrase.to_lowercase()));
        for (rank, phrase) in phrases.into_iter().enumerate() {
            let words = stems(phrase);
            let sharers =
                vocabularies.iter().filter(|known| words.iter().all(|word| known.contains(word))).count();
            let is_in_focus = content(phrase, lexicon).terms.iter().any(|(key, _)| focus.contains(key));
            let score = sharers.max(1) as f32 / (rank as f32 + 2.0) * if is_in_focus { 4.0 } else { 1.0 };
            ranked.push((score, phrase));
        }
    }
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    distinct(ranked.into_iter().map(|(_, phrase)| phrase))
}

/// Every part by its title, or by its leading keywords where the titles are too long.
fn subject_list(parts: &[&Label]) -> String {
    let list = |name: &dyn Fn(&Label) -> String| {
        let mut seen = FxHashSet::default();
        let names = parts.iter().map(|part| name(part)).filter(|name| seen.insert(name.to_lowercase()));
        format!("{LIST_OPENER}{}", names.collect::<Vec<_>>().join("; "))
    };
    let by_keywords = |most: usize| {
        list(&|part| match &part.keywords[..most.min(part.keywords.len())] {
            [] => short_title(part),
            keywords => keywords.join(", "),
        })
    };
    let by_titles = list(&|part| short_title(part).trim_end_matches(['.', '?', '!']).to_owned());
    let fitting = [by_titles, by_keywords(2)].into_iter().find(|list| list.chars().count() <= LONGEST_LIST);
    finished(&clip(&fitting.unwrap_or_else(|| by_keywords(1)), LONGEST_SUMMARY - 1))
}

struct Quote {
    order: usize,
    part: usize,
    text: String,
    score: f32,
    /// It records a decision, or is what the reader asked about.
    stands_alone: bool,
}

fn ranked_quotes(parts: &[Label], lexicon: &Lexicon, focus: &FxHashSet<Key>) -> Vec<Quote> {
    let mut weights = FxHashMap::<Key, f32>::default();
    for phrase in parts.iter().flat_map(|part| part.keywords.iter().chain([&part.title])) {
        content(phrase, lexicon)
            .terms
            .iter()
            .for_each(|(key, weight)| *weights.entry(*key).or_default() += weight);
    }
    let (mut quotes, mut people) = (Vec::new(), FxHashSet::default());
    for (at, part) in parts.iter().enumerate() {
        let summary = single_line(head(&part.summary, 4 * LONGEST_SUMMARY));
        let summary = summary.replace(" User: ", "\nUser: ").replace(" Assistant: ", "\nAssistant: ");
        let title = part.title.to_lowercase();
        for (speaker, words) in attributed(&summary) {
            let kind =
                match classify(words, if speaker == Some("User") { Role::User } else { Role::Assistant }) {
                    // The list of titles has said this already.
                    _ if parts.len() > 1 && speaker.is_some() && words.to_lowercase().contains(&title) => 0.3,
                    Kind::Decision | Kind::Outcome => 2.0,
                    Kind::Request if quotes.is_empty() => 1.5,
                    Kind::Question | Kind::Filler => 0.6,
                    _ => 1.0,
                };
            let terms = content(words, lexicon).terms;
            let held: f32 = terms.iter().filter_map(|(key, _)| weights.get(key)).sum();
            let is_in_focus = terms.iter().any(|(key, _)| focus.contains(key));
            let stands_alone = is_in_focus
                || settles(words) && terms.iter().filter(|(_, weight)| *weight >= 1.0).count() > 1;
            people.extend(speaker.map(str::to_owned));
            let emphasis = if is_in_focus { 4.0 } else { 1.0 };
            let lateness = 1.0 + 0.2 * at as f32 / parts.len() as f32;
            let words = finished(&clip(words, LONGEST_LIST));
            let text = speaker.map_or_else(|| words.clone(), |name| format!("{name}: {words}"));
            quotes.push(Quote {
                order: quotes.len(),
                part: at,
                text,
                stands_alone,
                score: kind * emphasis * lateness * (1.0 + held).sqrt(),
            });
        }
    }
    // One remark out of a meeting misleads more than it tells.
    quotes.retain(|quote| people.len() < 3 || parts.len() == 1 || quote.stands_alone);
    quotes.sort_by(|a, b| b.score.total_cmp(&a.score));
    quotes
}

/// The sentences of a summary, each with its speaker if it is a quote.
fn attributed(summary: &str) -> Vec<(Option<&str>, &str)> {
    let mut said: Vec<_> = summary.lines().flat_map(sentences).collect();
    said.retain(|sentence| !sentence.starts_with(LIST_OPENER));
    let Some(mut speaker) = said.first().and_then(|first| split_speaker(first)).map(|(name, _)| name) else {
        return said.into_iter().map(|sentence| (None, sentence)).collect();
    };
    let is_role = |name: &str| matches!(name, "User" | "Assistant");
    let mut quotes = Vec::new();
    for sentence in said {
        let named = split_speaker(sentence).filter(|(name, _)| is_role(name) || !is_role(speaker));
        // Without a name of its own, a sentence is quoted only where there is no doubt whose it is.
        if let Some((name, words)) = named.or(is_role(speaker).then_some((speaker, sentence))) {
            speaker = name;
            quotes.push((Some(name), words));
        }
    }
    quotes
}

fn split_speaker(sentence: &str) -> Option<(&str, &str)> {
    sentence.split_once(": ").filter(|(name, _)| name.split(' ').count() <= 4)
}
