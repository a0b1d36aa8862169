//! Analysing turns once into the sentences and term statistics that segmenting and labelling need.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    lexicon::Lexicon,
    phrases::{Content, Key, content},
    statements::{Kind, Statement, statements},
};
use crate::{
    events::{self, Event, EventKind},
    model::{Role, Turn},
};

/// A sentence with content, and where it was said.
pub(super) struct Sentence {
    pub turn: usize,
    pub speaker: Role,
    /// How many sentences with content come before it in its turn.
    pub index_in_turn: usize,
    pub statement: Statement,
    pub content: Content,
    pub is_in_focus: bool,
}

/// A stretch of turns with its sentences and term statistics.
pub(super) struct AnalysedTurns<'a> {
    pub turns: &'a [Turn],
    /// What users and assistants said, without filler.
    sentences: Vec<Sentence>,
    /// The number of turns that use each term.
    turns_with_term: FxHashMap<Key, f32>,
    spoken_turns: f32,
    /// The summed weight of each phrase.
    pub phrase_totals: FxHashMap<Key, f32>,
    /// Whether users ask and an assistant answers, as opposed to people talking.
    pub is_assistant_chat: bool,
    pub uses_tools: bool,
    pub lexicon: Lexicon,
    /// The lower-case words of the speakers' names.
    name_words: FxHashSet<String>,
    pub focus: FxHashSet<Key>,
}

impl<'a> AnalysedTurns<'a> {
    pub fn new(turns: &'a [Turn], focus: Option<&str>) -> Self {
        let spoken =
            || turns.iter().enumerate().filter(|(_, turn)| matches!(turn.role, Role::User | Role::Assistant));
        let names: FxHashSet<_> = spoken().filter_map(|(_, turn)| turn.name.as_deref()).collect();
        let lexicon = Lexicon::new(spoken().map(|(_, turn)| turn.prose()), names.iter().copied());
        let has_assistant = turns.iter().any(|turn| turn.role == Role::Assistant);
        let uses_tools = turns.iter().any(|turn| turn.role == Role::Tool || !turn.tools.is_empty());
        let mut analysed = Self {
            turns,
            sentences: Vec::new(),
            turns_with_term: FxHashMap::default(),
            spoken_turns: 0.0,
            phrase_totals: FxHashMap::default(),
            is_assistant_chat: uses_tools || has_assistant && names.len() < 3,
            uses_tools,
            name_words: names
                .iter()
                .flat_map(|name| name.split_whitespace())
                .map(str::to_lowercase)
                .collect(),
            focus: content(focus.unwrap_or_default(), &lexicon).terms.iter().map(|(key, _)| *key).collect(),
            lexicon,
        };
        for Event { turn, kind } in events::read(turns) {
            match kind {
                EventKind::Said(speaker, words) => analysed.add(turn, speaker, &words),
                EventKind::Pasted(text) => analysed.add(turn, Role::User, text),
                _ => {}
            }
        }
        // A slash command counts only once the agent has taken it up.
        analysed.sentences.sort_by_key(|sentence| sentence.turn);
        analysed
    }

    fn add(&mut self, at: usize, speaker: Role, words: &str) {
        let first = self.sentences.len();
        let mut terms = FxHashSet::default();
        for statement in
            statements(words, speaker).into_iter().filter(|statement| statement.kind != Kind::Filler)
        {
            let content = content(&statement.text, &self.lexicon);
            if content.terms.is_empty() || is_code(&statement.text) {
                continue;
            }
            terms.extend(content.terms.iter().map(|(key, _)| *key));
            for mention in &content.mentions {
                *self.phrase_totals.entry(mention.key).or_default() += mention.weight;
            }
            let is_in_focus = content.terms.iter().any(|(key, _)| self.focus.contains(key));
            let index_in_turn = self.sentences.len() - first;
            self.sentences.push(Sentence {
                turn: at,
                speaker,
                index_in_turn,
                statement,
                content,
                is_in_focus,
            });
        }
        self.spoken_turns += f32::from(!terms.is_empty());
        terms.into_iter().for_each(|key| *self.turns_with_term.entry(key).or_default() += 1.0);
    }

    pub fn sentences(&self, turns: Range<usize>) -> &[Sentence] {
        let first_from = |turn| self.sentences.partition_point(|sentence| sentence.turn < turn);
        &self.sentences[first_from(turns.start)..first_from(turns.end)]
    }

    /// Inverse document frequency, with turns as the documents.
    pub fn idf(&self, term: Key) -> f32 {
        (1.0 + self.spoken_turns / self.turns_with_term.get(&term).unwrap_or(&1.0)).ln()
    }

    pub fn names_speaker(&self, phrase: &str) -> bool {
        phrase.split(' ').all(|word| self.name_words.contains(&word.to_lowercase()))
    }

    pub fn is_prompt(&self, sentence: &Sentence) -> bool {
        self.is_assistant_chat && sentence.speaker == Role::User
    }

    /// The sentence that says best what the user came for, from the first prompt that says much.
    pub fn opening(&self, turns: Range<usize>) -> Option<&Sentence> {
        let prompts = || self.sentences(turns.clone()).iter().filter(|sentence| self.is_prompt(sentence));
        let first =
            prompts().find(|sentence| sentence.content.terms.len() > 1).or_else(|| prompts().next())?;
        let merit = |sentence: &Sentence| {
            let kind = match sentence.statement.kind {
                Kind::Request => 2.0,
                Kind::Question => 1.5,
                _ if ["the following", "Here"].iter().any(|cue| sentence.statement.text.contains(cue)) => 0.3,
                _ => 1.0,
            };
            let substance: f32 = sentence.content.terms.iter().map(|(_, weight)| weight).sum();
            kind * substance.min(2.5) / (1.0 + 0.3 * sentence.index_in_turn as f32)
        };
        let candidates = self.sentences(first.turn..first.turn + 1).iter();
        candidates.rev().max_by(|a, b| merit(a).total_cmp(&merit(b)))
    }
}

/// Whether a sentence is code or data that was pasted without a fence.
fn is_code(sentence: &str) -> bool {
    let unquoted = || sentence.split('`').step_by(2);
    let symbols: usize =
        unquoted().map(|text| text.matches(['=', '{', '}', '<', '>', '[', ']', ';']).count()).sum();
    let has_key = unquoted().any(|text| ["\": ", "': ", ": '"].iter().any(|mark| text.contains(mark)));
    symbols * 20 > sentence.len() && symbols > 1
        || has_key && sentence.ends_with(',')
        || sentence.ends_with(';') && sentence.len() < 60
}
