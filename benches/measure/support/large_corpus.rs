//! A corpus of a million turns, cut from LoCoMo and QMSum.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::data;

const SESSIONS: usize = 10_000;
const TURNS: usize = 100;
/// All the questions would keep FTS5 busy for many minutes.
const EVERY_NTH_QUESTION: usize = 3;

/// A million turns, and questions about them.
pub struct LargeCorpus {
    sources: Vec<Vec<Value>>,
    questions: Vec<String>,
}

impl LargeCorpus {
    pub fn read(locomo: &Path, qmsum: &Path) -> Result<Self> {
        let mut corpus = Self { sources: Vec::new(), questions: Vec::new() };
        for conversation in data::locomo(locomo)? {
            corpus.sources.push(conversation.sessions.concat());
            corpus.questions.extend(conversation.questions.into_iter().map(|question| question.text));
        }
        for meeting in data::qmsum(qmsum)? {
            corpus.sources.push(meeting.turns);
            corpus.questions.extend(meeting.queries.into_iter().map(|query| query.text));
        }
        Ok(corpus)
    }

    pub fn sessions(&self) -> Vec<&[Value]> {
        let stretches: Vec<_> = self.sources.iter().flat_map(|turns| turns.windows(TURNS)).collect();
        let mut random = fastrand::Rng::with_seed(1);
        (0..SESSIONS).map(|_| stretches[random.usize(..stretches.len())]).collect()
    }

    pub fn queries(&self) -> Vec<&String> {
        self.questions.iter().step_by(EVERY_NTH_QUESTION).collect()
    }
}
