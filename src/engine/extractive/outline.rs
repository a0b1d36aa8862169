//! The topics of a session, each with its label.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{
    activity,
    analysis::AnalysedTurns,
    highlights,
    keywords::{Keywords, keywords},
    overview::overview,
    segment,
    titles::{self, MAX_TITLE_CHARS},
};
use crate::{
    engine::{Label, Outline, Topic, card},
    facts::{FactsState, Workspace},
    model::Turn,
    text::identifiers::clip,
};

/// How many turns are analysed at once. The limit keeps time linear, and memory flat, in the length of a session.
const WINDOW_TURNS: usize = 8 * segment::MAX_TOPIC_TURNS;
const TOPIC_SENTENCES: usize = 5;
const TLDR_SENTENCES: usize = 3;
const MAX_CHILDREN: usize = 8;

/// Splits `turns` into topics. Sentences and phrases that share words with `focus` are favoured.
pub fn outline(turns: &[Turn], focus: Option<&str>) -> Outline {
    let mut topics = Vec::new();
    let mut used_titles = UsedTitles::default();
    let mut offset = 0;
    loop {
        let end = turns.len().min(offset + WINDOW_TURNS);
        let analysed = AnalysedTurns::new(&turns[offset..end], focus);
        let mut ranges = segment::topics(&analysed);
        // The window may have cut its last topic short, so the next one reads that again.
        let unfinished = ranges.pop_if(|_| end < turns.len());
        for range in ranges {
            let mut label = label(&analysed, range.clone(), TOPIC_SENTENCES);
            label.title = used_titles.claim(&label.title);
            topics.push(Topic { start: offset + range.start, label });
        }
        match unfinished {
            Some(range) => offset += range.start,
            None => {
                return Outline {
                    overview: (offset == 0)
                        .then(|| session_label(&topics, &analysed, focus))
                        .flatten()
                        .map(Into::into),
                    topics,
                };
            }
        }
    }
}

fn label(analysed: &AnalysedTurns, turns: Range<usize>, max_sentences: usize) -> Label {
    let summarize = || {
        card::summarize_story(&FactsState::of(&analysed.turns[turns.clone()]).story(&Workspace::default()))
    };
    let (card_title, tldr) = analysed
        .is_assistant_chat
        .then(summarize)
        .map(|quoted| (quoted.title, Some(quoted.tldr).filter(|_| !quoted.card.is_empty())))
        .unwrap_or_default();
    // A focus asks for other sentences than those that tell the work.
    let tldr = tldr.filter(|_| analysed.uses_tools && analysed.focus.is_empty());
    let summary = tldr.unwrap_or_else(|| highlights::summary(analysed, turns.clone(), max_sentences));
    if summary.is_empty() {
        return activity::label(&analysed.turns[turns]);
    }
    let Keywords { all: keywords, leading } = keywords(analysed, turns);
    let title = card_title
        .or_else(|| titles::from_phrases(&leading, 3, analysed.lexicon.is_english))
        .unwrap_or_else(|| titles::phrase(&summary));
    Label { title, summary, keywords }
}

/// The label of the whole session. `None` where that must come from the session's story.
fn session_label(topics: &[Topic], whole: &AnalysedTurns, focus: Option<&str>) -> Option<Label> {
    if topics.len() <= 1 {
        return Some(label(whole, 0..whole.turns.len(), TLDR_SENTENCES));
    } else if whole.is_assistant_chat {
        return None;
    }
    let mut labels: Vec<_> = topics.iter().map(|topic| topic.label.clone()).collect();
    while labels.len() > MAX_CHILDREN {
        let group = labels.len().div_ceil(MAX_CHILDREN).min(MAX_CHILDREN);
        labels = labels.chunks(group).map(|parts| overview(parts, focus)).collect();
    }
    let mut session = overview(&labels, focus);
    // Topics are named by what sets them apart, so what they all share shows only in the turns.
    let shared = keywords(whole, 0..whole.turns.len());
    if let Some(title) = titles::from_phrases(&shared.leading, 3, whole.lexicon.is_english) {
        (session.title, session.keywords) = (title, shared.all);
    }
    Some(session)
}

/// How often each title has been used, in lower case.
#[derive(Default)]
struct UsedTitles(FxHashMap<String, usize>);

impl UsedTitles {
    /// Returns `title`, with a number added if it is already taken.
    fn claim(&mut self, title: &str) -> String {
        match *self.0.entry(title.to_lowercase()).and_modify(|uses| *uses += 1).or_insert(1) {
            1 => title.to_owned(),
            uses => format!("{} ({uses})", clip(title, MAX_TITLE_CHARS - 6)),
        }
    }
}
