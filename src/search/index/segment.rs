//! What ranking needs to know of a segment's documents, decoded once.

use rustc_hash::FxHashMap;
use tantivy::{
    DocId, DocSet, InvertedIndexReader, SegmentReader, TERMINATED, fieldnorm::FieldNormReader,
    index::SegmentId, postings::TermInfo, schema::IndexRecordOption,
};

use super::{
    catalog::{Catalog, Slot},
    schema::{ASKS, FLAGS, ITEM, LAYOUT, MENTIONS_TIME, PLACE, SAID_AT, SPEAKER, SPOKEN},
};
use crate::{
    error::{Error, Result},
    model::Time,
    store::ItemKey,
    text::{
        languages::Language,
        terms::{Kind, analyse},
    },
};

const UNDATED: i64 = i64::MIN;
const STRIDE: DocId = u32::BITS;

/// What ranking knows of one turn's or node's document, apart from its terms.
#[derive(Clone, Copy)]
pub struct DocumentInfo {
    said_at: i64,
    /// Indexes [`SegmentMap::speakers`], or lies beyond it.
    pub speaker: u32,
    /// The length in each voice, as tantivy's fieldnorm id. A node has only the first.
    pub length_codes: [u8; 3],
    flags: u8,
}

impl DocumentInfo {
    /// Whether the turn ends with a question.
    pub fn asks(&self) -> bool {
        self.flags & ASKS != 0
    }

    /// Whether a person or an agent says something in the turn, so that it is not only tool use or
    /// instructions.
    pub fn is_spoken(&self) -> bool {
        self.flags & SPOKEN != 0
    }

    pub fn mentions_time(&self) -> bool {
        self.flags & MENTIONS_TIME != 0
    }

    pub fn said_at(&self) -> Option<Time> {
        (self.said_at != UNDATED).then(|| Time::from_millis(self.said_at))
    }

    /// How many terms the document has in each voice.
    pub fn terms(&self) -> [u32; 3] {
        self.length_codes.map(FieldNormReader::id_to_fieldnorm)
    }
}

/// A name that some turns of a segment have, with their number and their items.
#[derive(Default)]
pub struct Speaker {
    /// The name's words, each with whether it is a stop word.
    pub words: Vec<(String, bool)>,
    pub turns: usize,
    pub slots: Vec<Slot>,
}

/// Consecutive documents for consecutive turns, or nodes, of one item.
#[derive(Clone, Copy)]
pub struct DocumentRun {
    pub start: DocId,
    pub end: DocId,
    pub slot: Slot,
    /// The first turn's position, or the first node's number.
    pub first_place: u32,
    pub has_turns: bool,
}

impl DocumentRun {
    pub fn place_of(&self, doc: DocId) -> u32 {
        self.first_place + (doc - self.start)
    }
}

/// A segment's documents, mapped to their items. Runs stand in for a table of every document's item, which
/// would not fit the processor's cache.
pub struct SegmentMap {
    pub(super) id: SegmentId,
    pub doc_info: Vec<DocumentInfo>,
    pub speakers: Vec<Speaker>,
    /// How many turns it has, and how many of them have each voice.
    pub turns: usize,
    pub turns_by_voice: [usize; 3],
    /// How many terms each item has here in each voice.
    pub(super) terms_by_slot: FxHashMap<Slot, [f32; 3]>,
    /// The languages other than English that the segment has stems of.
    pub(super) languages: Vec<Language>,
    runs_by_slot: Vec<DocumentRun>,
    /// Each run's slot, in the order of the documents.
    slots: Vec<Slot>,
    strides: Vec<Stride>,
}

/// Where runs start among [`STRIDE`] documents. Counting bits finds a run with no branch to mispredict.
#[derive(Clone, Copy)]
struct Stride {
    runs_before: u32,
    starts: u32,
}

impl SegmentMap {
    pub(super) fn read(segment: &SegmentReader, catalog: &Catalog) -> Result<Self> {
        let columns = segment.fast_fields();
        let node_lengths = segment.get_fieldnorms_reader(LAYOUT.node)?;
        let [said, done, seen] = LAYOUT.turn.map(|field| segment.get_fieldnorms_reader(field));
        let turn_lengths = [said?, done?, seen?];
        let items = columns.i64(ITEM)?.first_or_default_col(0);
        let places = columns.u64(PLACE)?.first_or_default_col(0);
        let times = columns.column_opt::<i64>(SAID_AT)?;
        let flags_column = columns.column_opt::<u64>(FLAGS)?;
        let names = columns.str(SPEAKER)?;
        let mut doc_info = Vec::with_capacity(segment.max_doc() as usize);
        let mut speakers = Vec::new();
        let mut runs = Vec::<DocumentRun>::new();
        let mut strides = Vec::new();
        if let Some(names) = &names {
            let mut name = String::new();
            for ordinal in 0..names.num_terms() as u64 {
                name.clear();
                names.ord_to_str(ordinal, &mut name).map_err(Error::internal)?;
                speakers.push(Speaker::named(&name));
            }
        }
        for doc in 0..segment.max_doc() {
            let slot = catalog.slot(ItemKey(items.get_val(doc))).unwrap_or(Slot::MAX);
            let speaker =
                names.as_ref().and_then(|names| names.ords().first(doc)).map_or(u32::MAX, |at| at as u32);
            if let Some(speaker) = speakers.get_mut(speaker as usize) {
                speaker.turns += 1;
                speaker.slots.extend((speaker.slots.last() != Some(&slot)).then_some(slot));
            }
            let flags = flags_column.as_ref().and_then(|column| column.first(doc));
            let place = places.get_val(doc) as u32;
            let has_turns = flags.is_some();
            strides.extend(
                doc.is_multiple_of(STRIDE).then_some(Stride { runs_before: runs.len() as u32, starts: 0 }),
            );
            match runs.last_mut() {
                Some(run) if (run.slot, run.has_turns, run.place_of(doc)) == (slot, has_turns, place) => {
                    run.end += 1
                }
                _ => {
                    strides[(doc / STRIDE) as usize].starts |= 1 << (doc % STRIDE);
                    runs.push(DocumentRun { start: doc, end: doc + 1, slot, first_place: place, has_turns });
                }
            }
            doc_info.push(DocumentInfo {
                said_at: times.as_ref().and_then(|times| times.first(doc)).unwrap_or(UNDATED),
                speaker,
                length_codes: match has_turns {
                    true => turn_lengths.each_ref().map(|lengths| lengths.fieldnorm_id(doc)),
                    false => [node_lengths.fieldnorm_id(doc), 0, 0],
                },
                flags: flags.unwrap_or(0) as u8,
            });
        }
        let mut turns = 0;
        let mut turns_by_voice = [0; 3];
        let mut terms_by_slot = FxHashMap::<_, [f32; 3]>::default();
        for run in runs.iter().filter(|run| run.has_turns) {
            let sums = terms_by_slot.entry(run.slot).or_default();
            for terms in doc_info[run.start as usize..run.end as usize].iter().map(DocumentInfo::terms) {
                turns += 1;
                for voice in 0..terms.len() {
                    // A turn without any term counts as one in which nothing is said.
                    turns_by_voice[voice] += usize::from(terms[voice] > 0 || voice == 0 && terms == [0; 3]);
                    sums[voice] += terms[voice] as f32;
                }
            }
        }
        let mut languages = Vec::new();
        for language in Language::all() {
            languages
                .extend((!terms_with_prefix(segment, &language.tag(), 1)?.is_empty()).then_some(language));
        }
        let slots = runs.iter().map(|run| run.slot).collect();
        runs.sort_by_key(|run| run.slot);
        Ok(Self {
            id: segment.segment_id(),
            doc_info,
            speakers,
            turns,
            turns_by_voice,
            terms_by_slot,
            languages,
            runs_by_slot: runs,
            slots,
            strides,
        })
    }

    pub fn slot_of(&self, doc: DocId) -> Slot {
        let Stride { runs_before, starts } = self.strides[(doc / STRIDE) as usize];
        let up_to_doc = starts << (STRIDE - 1 - doc % STRIDE);
        self.slots[(runs_before + up_to_doc.count_ones() - 1) as usize]
    }

    /// Whether any of the segment's turns is deleted. An item's turns are only ever deleted all together, so
    /// a run's first stands for the rest.
    pub(super) fn has_deleted_turns(&self, segment: &SegmentReader) -> bool {
        segment.has_deletes()
            && self.runs_by_slot.iter().any(|run| run.has_turns && segment.is_deleted(run.start))
    }

    /// An item's runs in this segment, including those of deleted documents.
    pub fn runs_of(&self, slot: Slot) -> impl Iterator<Item = &DocumentRun> {
        let first = self.runs_by_slot.partition_point(|run| run.slot < slot);
        self.runs_by_slot[first..].iter().take_while(move |run| run.slot == slot)
    }
}

/// How many documents have a term, or 0 if all of those are deleted. Until a merge, the count includes deleted ones.
pub(super) fn live_doc_freq(
    segment: &SegmentReader,
    inverted: &InvertedIndexReader,
    term: &TermInfo,
) -> Result<u32> {
    let is_live = !segment.has_deletes() || first_live_doc(segment, inverted, term)?.is_some();
    Ok(if is_live { term.doc_freq } else { 0 })
}

pub(super) fn first_live_doc(
    segment: &SegmentReader,
    inverted: &InvertedIndexReader,
    term: &TermInfo,
) -> Result<Option<DocId>> {
    let mut postings =
        inverted.read_postings_from_terminfo(term, IndexRecordOption::Basic).map_err(Error::internal)?;
    while postings.doc() != TERMINATED && segment.is_deleted(postings.doc()) {
        postings.advance();
    }
    Ok(Some(postings.doc()).filter(|doc| *doc != TERMINATED))
}

/// The terms that begin with `start`: at most `limit` of each field, each with its [`live_doc_freq`].
pub fn terms_with_prefix(segment: &SegmentReader, start: &str, limit: usize) -> Result<Vec<(String, u32)>> {
    let mut found = Vec::new();
    for field in LAYOUT.turn.into_iter().chain([LAYOUT.node]) {
        let inverted = segment.inverted_index(field)?;
        let max_len = found.len() + limit;
        let mut terms = inverted.terms().range().ge(start).into_stream().map_err(Error::internal)?;
        while let Some((term, info)) =
            terms.next().filter(|(term, _)| term.starts_with(start.as_bytes()) && found.len() < max_len)
        {
            found
                .push((String::from_utf8_lossy(term).into_owned(), live_doc_freq(segment, &inverted, info)?));
        }
    }
    Ok(found)
}

impl Speaker {
    fn named(name: &str) -> Self {
        let mut words = Vec::new();
        analyse(name, |term| {
            words.extend(
                term.kind.is_positional().then(|| (term.text.to_owned(), term.kind == Kind::StopWord)),
            );
        });
        Self { words, ..Self::default() }
    }
}
