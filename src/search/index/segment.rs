//! What ranking needs to know of a segment's documents, decoded once.

use tantivy::{DocId, SegmentReader, fieldnorm::FieldNormReader, index::SegmentId};

use super::{
    catalog::{Catalog, Slot},
    schema::{ASKS, ITEM, LAYOUT, MANNER, PLACE, SAID_AT, SPEAKER, SPOKEN, TELLS_WHEN},
};
use crate::{
    error::{Error, Result},
    model::Time,
    store::ItemKey,
    text::terms::{Kind, analyse},
};

const UNDATED: i64 = i64::MIN;
const STRIDE: DocId = u32::BITS;

#[derive(Clone, Copy)]
pub struct Traits {
    said_at: i64,
    /// Indexes [`SegmentMap::speakers`], or lies beyond it.
    pub speaker: u32,
    /// As tantivy encodes it.
    pub length_code: u8,
    /// It ends with a question.
    pub asks: bool,
    /// A person or an agent says something in it; it is not only tool use or instructions.
    pub is_spoken: bool,
    pub tells_when: bool,
}

impl Traits {
    pub fn said_at(&self) -> Option<Time> {
        (self.said_at != UNDATED).then(|| Time::from_millis(self.said_at))
    }

    pub fn terms(&self) -> u32 {
        FieldNormReader::id_to_fieldnorm(self.length_code)
    }
}

#[derive(Default)]
pub struct Speaker {
    /// The name's words, each with whether it is a stop word.
    pub words: Vec<(String, bool)>,
    pub turns: usize,
    pub slots: Vec<Slot>,
}

/// Consecutive documents for consecutive turns, or nodes, of one item.
#[derive(Clone, Copy)]
pub struct Run {
    pub start: DocId,
    pub end: DocId,
    pub slot: Slot,
    /// The first turn's position, or the first node's number.
    pub first_place: u32,
    pub has_turns: bool,
}

impl Run {
    pub fn place_of(&self, doc: DocId) -> u32 {
        self.first_place + (doc - self.start)
    }
}

/// Runs stand in for a table of every document's item, which would not fit the processor's cache.
pub struct SegmentMap {
    pub(super) id: SegmentId,
    pub traits: Vec<Traits>,
    pub speakers: Vec<Speaker>,
    runs_by_slot: Vec<Run>,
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
        let lengths =
            [segment.get_fieldnorms_reader(LAYOUT.node)?, segment.get_fieldnorms_reader(LAYOUT.turn)?];
        let (items, places) =
            (columns.i64(ITEM)?.first_or_default_col(0), columns.u64(PLACE)?.first_or_default_col(0));
        let (times, manners, names) =
            (columns.column_opt::<i64>(SAID_AT)?, columns.column_opt::<u64>(MANNER)?, columns.str(SPEAKER)?);
        let (mut traits, mut speakers) = (Vec::with_capacity(segment.max_doc() as usize), Vec::new());
        let (mut runs, mut strides) = (Vec::<Run>::new(), Vec::new());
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
            let manner = manners.as_ref().and_then(|manners| manners.first(doc));
            let has = |bit: u64| manner.is_some_and(|manner| manner & bit != 0);
            let (place, has_turns) = (places.get_val(doc) as u32, manner.is_some());
            strides.extend(
                doc.is_multiple_of(STRIDE).then_some(Stride { runs_before: runs.len() as u32, starts: 0 }),
            );
            match runs.last_mut() {
                Some(run) if (run.slot, run.has_turns, run.place_of(doc)) == (slot, has_turns, place) => {
                    run.end += 1
                }
                _ => {
                    strides[(doc / STRIDE) as usize].starts |= 1 << (doc % STRIDE);
                    runs.push(Run { start: doc, end: doc + 1, slot, first_place: place, has_turns });
                }
            }
            traits.push(Traits {
                said_at: times.as_ref().and_then(|times| times.first(doc)).unwrap_or(UNDATED),
                speaker,
                length_code: lengths[usize::from(has_turns)].fieldnorm_id(doc),
                asks: has(ASKS),
                is_spoken: has(SPOKEN),
                tells_when: has(TELLS_WHEN),
            });
        }
        let slots = runs.iter().map(|run| run.slot).collect();
        runs.sort_by_key(|run| run.slot);
        Ok(Self { id: segment.segment_id(), traits, speakers, runs_by_slot: runs, slots, strides })
    }

    pub fn slot_of(&self, doc: DocId) -> Slot {
        let Stride { runs_before, starts } = self.strides[(doc / STRIDE) as usize];
        let up_to_doc = starts << (STRIDE - 1 - doc % STRIDE);
        self.slots[(runs_before + up_to_doc.count_ones() - 1) as usize]
    }

    /// An item's turns are only ever deleted all together, so a run's first stands for the rest.
    pub(super) fn has_deleted_turns(&self, segment: &SegmentReader) -> bool {
        segment.has_deletes()
            && self.runs_by_slot.iter().any(|run| run.has_turns && segment.is_deleted(run.start))
    }

    /// Deleted documents are among them.
    pub fn runs_of(&self, slot: Slot) -> impl Iterator<Item = &Run> {
        let first = self.runs_by_slot.partition_point(|run| run.slot < slot);
        self.runs_by_slot[first..].iter().take_while(move |run| run.slot == slot)
    }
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
