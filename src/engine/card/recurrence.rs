//! What a session is about: the words that recur in its requests, answers and commits.

use rustc_hash::FxHashMap;

use crate::{events::cues::is_filler_word, facts::Story, text::word_hashes};

/// For each word, the number of requests, answers, commit subjects and headings that have it.
#[derive(Clone)]
pub(super) struct Recurrence(FxHashMap<u32, f32>);

/// The hashes of the words that say something about the subject.
pub(super) fn content_words(text: &str) -> Vec<u32> {
    word_hashes(text, |word| !is_filler_word(word))
}

impl Recurrence {
    pub fn of(story: &Story) -> Self {
        let said =
            story.requests.iter().chain(&story.answers).chain(&story.last_remark).map(|quote| &quote.text);
        let named = story.facts.commits.iter().map(|commit| &commit.subject).chain(&story.headings);
        let mut counts = FxHashMap::default();
        for word in said.chain(named).flat_map(|text| content_words(text)) {
            *counts.entry(word).or_default() += 1.0;
        }
        Self(counts)
    }

    /// How often the text's words occur elsewhere, allowing for its length.
    pub fn density(&self, text: &str) -> f32 {
        let words = content_words(text);
        let elsewhere: f32 = words.iter().map(|word| self.0.get(word).map_or(0.0, |count| count - 1.0)).sum();
        elsewhere / (words.len().max(4) as f32).sqrt()
    }

    /// Whether `text` names a subject. A greeting or a "go on" has too few words, or none that come up again.
    pub fn names_something(&self, text: &str) -> bool {
        let words = content_words(text);
        let recurring =
            words.iter().filter(|word| self.0.get(word).is_some_and(|count| *count > 1.0)).count();
        words.len() > 5 || words.len() > 2 && recurring > 1
    }

    /// How much `text` would add to the texts that were [covered](Self::mark_covered).
    pub fn novelty(&self, text: &str) -> f32 {
        content_words(text).iter().filter_map(|word| self.0.get(word)).map(|count| count.sqrt()).sum()
    }

    pub fn mark_covered(&mut self, text: &str) {
        for word in content_words(text) {
            self.0.remove(&word);
        }
    }
}
