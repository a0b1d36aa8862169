//! The index's schema and its documents: one per turn, one per node and one per item, in separate fields.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use tantivy::{
    TantivyDocument, Term,
    schema::{FAST, Field, INDEXED, IndexRecordOption, Schema, TextFieldIndexing, TextOptions},
    tokenizer::{Token, TokenStream, Tokenizer},
};

use super::voices::texts_by_voice;
use crate::{
    error::Error,
    model::{NodeNumber, Role, Turn},
    search::dates::mentions_time,
    store::{ItemKey, Revisions},
    text::{abridged, languages::analyse_in_its_language},
};

/// The version of the index format. Raise it with any change to the documents or the analyser: indexes of
/// another format are rebuilt.
pub const FORMAT: u32 = 4;
pub const ANALYSER: &str = "recap";
pub const ITEM: &str = "item";
/// The field for a turn's position or a node's number.
pub const PLACE: &str = "place";
pub const SAID_AT: &str = "said_at";
pub const SPEAKER: &str = "speaker";
pub const FLAGS: &str = "manner";
/// The field for an item's stats: see [`super::ItemStats::encode`].
pub const STATS: &str = "stats";
/// Bits of [`FLAGS`].
pub const ASKS: u8 = 1;
pub const SPOKEN: u8 = 2;
pub const MENTIONS_TIME: u8 = 4;

/// The payload of every commit.
#[derive(Serialize, Deserialize)]
pub struct CommitPayload {
    pub format: u32,
    pub revisions: Revisions,
    /// The model that every item's sketches are of.
    pub sketch_model: Option<Arc<str>>,
}

/// The schema, and a handle for each of its fields.
pub struct Layout {
    pub schema: Schema,
    /// A turn's text field for each [`super::Voice`].
    pub turn: [Field; 3],
    pub node: Field,
    item: Field,
    place: Field,
    said_at: Field,
    speaker: Field,
    flags: Field,
    stats: Field,
    /// The sets that the document can be deleted with.
    group: Field,
}

pub static LAYOUT: LazyLock<Layout> = LazyLock::new(|| {
    let mut builder = Schema::builder();
    let text = |record| {
        let indexing = TextFieldIndexing::default().set_tokenizer(ANALYSER).set_index_option(record);
        TextOptions::default().set_indexing_options(indexing)
    };
    Layout {
        turn: ["said", "done", "seen"]
            .map(|name| builder.add_text_field(name, text(IndexRecordOption::WithFreqsAndPositions))),
        node: builder.add_text_field("node", text(IndexRecordOption::WithFreqs)),
        item: builder.add_i64_field(ITEM, FAST),
        place: builder.add_u64_field(PLACE, FAST),
        said_at: builder.add_i64_field(SAID_AT, FAST),
        speaker: builder.add_text_field(SPEAKER, FAST),
        flags: builder.add_u64_field(FLAGS, FAST),
        stats: builder.add_bytes_field(STATS, FAST),
        group: builder.add_bytes_field("group", INDEXED),
        schema: builder.build(),
    }
});

/// A set of documents that one term deletes.
#[derive(Clone, Copy)]
pub enum DeleteGroup {
    Turns(ItemKey),
    Nodes(ItemKey),
    Node(ItemKey, NodeNumber),
    Stats(ItemKey),
}

impl DeleteGroup {
    fn bytes(self) -> Vec<u8> {
        let (item, tag, number) = match self {
            Self::Turns(item) => (item, b't', 0),
            Self::Nodes(item) => (item, b'a', 0),
            Self::Node(item, number) => (item, b'n', number.0),
            Self::Stats(item) => (item, b's', 0),
        };
        [&item.0.to_be_bytes()[..], &[tag], &number.to_be_bytes()].concat()
    }

    pub fn term(self) -> Term {
        Term::from_field_bytes(LAYOUT.group, &self.bytes())
    }
}

fn document(item: ItemKey, place: u64, groups: &[DeleteGroup], text_bytes: usize) -> TantivyDocument {
    let mut document = TantivyDocument::with_capacity(text_bytes + 96);
    document.add_i64(LAYOUT.item, item.0);
    document.add_u64(LAYOUT.place, place);
    groups.iter().for_each(|group| document.add_bytes(LAYOUT.group, &group.bytes()));
    document
}

/// The document for a turn, which must be abridged already.
pub fn turn_document(item: ItemKey, position: usize, turn: &Turn) -> TantivyDocument {
    let mut document = document(item, position as u64, &[DeleteGroup::Turns(item)], turn.text.len());
    if let Some(speaker) = turn.name.as_ref().filter(|_| turn.role != Role::Tool) {
        document.add_text(LAYOUT.speaker, speaker);
    }
    for (voice, text) in texts_by_voice(turn) {
        document.add_text(LAYOUT.turn[voice as usize], text);
    }
    let prose = if turn.role == Role::System { "" } else { turn.prose().trim_end() };
    let flags = [
        (ASKS, prose.ends_with(['?', '？'])),
        (SPOKEN, !prose.is_empty()),
        (MENTIONS_TIME, mentions_time(prose)),
    ];
    document.add_u64(
        LAYOUT.flags,
        flags.iter().filter(|(_, holds)| *holds).map(|(bit, _)| u64::from(*bit)).sum(),
    );
    turn.timestamp.iter().for_each(|at| document.add_i64(LAYOUT.said_at, at.millis()));
    document
}

pub fn node_document(item: ItemKey, number: NodeNumber, words: &str) -> TantivyDocument {
    let words = abridged(words);
    let mut document = document(
        item,
        number.0.into(),
        &[DeleteGroup::Nodes(item), DeleteGroup::Node(item, number)],
        words.len(),
    );
    document.add_text(LAYOUT.node, words);
    document
}

pub fn stats_document(item: ItemKey, stats: &[u8]) -> TantivyDocument {
    let mut document = document(item, 0, &[DeleteGroup::Stats(item)], stats.len());
    document.add_bytes(LAYOUT.stats, stats);
    document
}

impl From<tantivy::TantivyError> for Error {
    fn from(cause: tantivy::TantivyError) -> Self {
        Self::internal(format!("the search index failed: {cause}"))
    }
}

/// The analyser as tantivy wants it. It keeps its buffers from one text to the next.
#[derive(Clone, Default)]
pub struct Analyser {
    texts: String,
    terms: Vec<BufferedTerm>,
    next: usize,
    token: Token,
}

#[derive(Clone, Copy)]
struct BufferedTerm {
    /// The byte of [`Analyser::texts`] at which the term ends.
    end: u32,
    position: u32,
}

impl Tokenizer for Analyser {
    type TokenStream<'a> = Terms<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> Terms<'a> {
        self.texts.clear();
        self.terms.clear();
        self.next = 0;
        analyse_in_its_language(text, |term| {
            self.texts.push_str(term.text);
            self.terms.push(BufferedTerm { end: self.texts.len() as u32, position: term.position as u32 });
        });
        Terms(self)
    }
}

pub struct Terms<'a>(&'a mut Analyser);

impl TokenStream for Terms<'_> {
    fn advance(&mut self) -> bool {
        let Analyser { texts, terms, next, token } = &mut *self.0;
        let Some(&BufferedTerm { end, position }) = terms.get(*next) else { return false };
        let start = next.checked_sub(1).map_or(0, |before| terms[before].end);
        token.text.clear();
        token.text.push_str(&texts[start as usize..end as usize]);
        token.position = position as usize;
        *next += 1;
        true
    }

    fn token(&self) -> &Token {
        &self.0.token
    }

    fn token_mut(&mut self) -> &mut Token {
        &mut self.0.token
    }
}
