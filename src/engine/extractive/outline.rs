//! The topics of a session, each with its label.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    activity, highlights,
    keywords::{Keywords, keywords},
    overview::overview,
    reading::Reading,
    segment,
    titles::{self, LONGEST_TITLE},
};
use crate::{
    engine::{Label, Outline, Topic},
    model::Turn,
    text::clip,
};

/// Turns read at once. It keeps time linear, and memory flat, in the length of a session.
const WINDOW: usize = 8 * segment::LONGEST_TOPIC;
const TOPIC_SENTENCES: usize = 5;
const TLDR_SENTENCES: usize = 3;
const MOST_CHILDREN: usize = 8;

/// Splits `turns` into topics. Sentences and phrases that share words with `focus` are favoured.
pub fn outline(turns: &[Turn], focus: Option<&str>) -> Outline {
    let (mut topics, mut used_titles) = (Vec::new(), UsedTitles::default());
    let mut offset = 0;
    loop {
        let end = turns.len().min(offset + WINDOW);
        let reading = Reading::new(&turns[offset..end], focus);
        let mut ranges = segment::topics(&reading);
        // The window may have cut its last topic short, so the next one reads that again.
        let unfinished = ranges.pop_if(|_| end < turns.len());
        for range in ranges {
            let mut label = label(&reading, range.clone(), TOPIC_SENTENCES);
            label.title = used_titles.claim(&label, reading.lexicon.is_english);
            topics.push(Topic { start: offset + range.start, label });
        }
        match unfinished {
            Some(range) => offset += range.start,
            None => {
                let overview = session_label(&topics, (offset == 0).then_some(&reading), focus);
                return Outline { overview: Some(overview), topics };
            }
        }
    }
}

fn label(reading: &Reading, turns: Range<usize>, most_sentences: usize) -> Label {
    let summary = highlights::summary(reading, turns.clone(), most_sentences);
    if summary.is_empty() {
        return activity::label(&reading.turns[turns]);
    }
    let Keywords { all: keywords, leading } = keywords(reading, turns.clone());
    let title = reading
        .opening(turns.clone())
        .and_then(|request| titles::from_request(&request.statement.text, &keywords))
        .or_else(|| titles::from_phrases(&leading, 3, reading.lexicon.is_english))
        .unwrap_or_else(|| clip(&reading.sentences(turns)[0].statement.text, LONGEST_TITLE).into_owned());
    Label { title, summary, keywords }
}

/// `whole` is the reading of all the turns, if one window held them.
fn session_label(topics: &[Topic], whole: Option<&Reading>, focus: Option<&str>) -> Label {
    if let Some(reading) = whole.filter(|_| topics.len() <= 1) {
        return label(reading, 0..reading.turns.len(), TLDR_SENTENCES);
    }
    let mut labels: Vec<_> = topics.iter().map(|topic| topic.label.clone()).collect();
    while labels.len() > MOST_CHILDREN {
        let group = labels.len().div_ceil(MOST_CHILDREN).min(MOST_CHILDREN);
        labels = labels.chunks(group).map(|parts| overview(parts, focus)).collect();
    }
    let mut session = overview(&labels, focus);
    // A task that fills most of a session names it, whatever small requests follow.
    if let Some(reading) =
        whole.filter(|reading| reading.is_assisted && topics[1].start * 2 > reading.turns.len())
    {
        let summary = highlights::summary(reading, 0..reading.turns.len(), TLDR_SENTENCES);
        let summary = if summary.is_empty() { session.summary } else { summary };
        return Label { title: topics[0].label.title.clone(), summary, keywords: session.keywords };
    }
    // Topics are named by what sets them apart, so what they all share shows only in the turns.
    if let Some(reading) = whole.filter(|reading| !reading.is_assisted || topics.len() > MOST_CHILDREN) {
        let shared = keywords(reading, 0..reading.turns.len());
        if let Some(title) = titles::from_phrases(&shared.leading, 3, reading.lexicon.is_english) {
            (session.title, session.keywords) = (title, shared.all);
        }
    }
    session
}

#[derive(Default)]
struct UsedTitles {
    taken: FxHashSet<String>,
    repeats: FxHashMap<String, usize>,
}

impl UsedTitles {
    /// The label's title if it is free, else one from its other keywords, else a numbered one.
    fn claim(&mut self, label: &Label, is_english: bool) -> String {
        let others = (2..label.keywords.len().min(5)).filter_map(|at| {
            titles::from_phrases(&[label.keywords[0].clone(), label.keywords[at].clone()], 2, is_english)
        });
        let numbered = std::iter::repeat_with(|| {
            let count = self.repeats.entry(label.title.clone()).or_insert(1);
            *count += 1;
            let number = format!(" ({count})");
            format!("{}{number}", clip(&label.title, LONGEST_TITLE - number.len()))
        });
        let mut candidates = [label.title.clone()].into_iter().chain(others).chain(numbered);
        candidates.find(|title| self.taken.insert(title.to_lowercase())).expect("numbers never run out")
    }
}
