//! The few numbers that ranking needs of every item. The index keeps a copy, so that a command can search without
//! reading every item from the database.

use std::hash::Hasher;

use rustc_hash::FxHasher;
use tantivy::Searcher;

use super::schema::STATS;
use crate::{
    error::{Error, Result},
    model::{Period, Time},
    store::ItemKey,
};

const NUMBERS: usize = 9;

#[derive(Clone, Copy)]
pub struct ItemStats {
    pub key: ItemKey,
    pub turns: usize,
    pub text_bytes: usize,
    pub nodes: usize,
    pub period: Period,
    pub has_passages: bool,
    /// The hashes of the item's id and title.
    pub name_hashes: [i64; 2],
}

impl ItemStats {
    /// An item's stats, followed by its nodes' `sketches`.
    pub fn encode(self, sketches: &[u8]) -> Vec<u8> {
        let Self { key, turns, text_bytes, nodes, period, has_passages, name_hashes: [id, title] } = self;
        let [turns, text_bytes, nodes] = [turns, text_bytes, nodes].map(|count| count as i64);
        let numbers: [i64; NUMBERS] = [
            key.0,
            turns,
            text_bytes,
            nodes,
            period.start.millis(),
            period.end.millis(),
            has_passages.into(),
            id,
            title,
        ];
        numbers.into_iter().flat_map(i64::to_be_bytes).chain(sketches.iter().copied()).collect()
    }

    fn decode(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (numbers, _) = bytes.as_chunks();
        let [key, turns, text_bytes, nodes, start, end, has_passages, id, title] =
            numbers.first_chunk::<NUMBERS>()?.map(i64::from_be_bytes);
        let [turns, text_bytes, nodes] = [turns, text_bytes, nodes].map(|count| count as usize);
        let period = Period { start: Time::from_millis(start), end: Time::from_millis(end) };
        let stats = Self {
            key: ItemKey(key),
            turns,
            text_bytes,
            nodes,
            period,
            has_passages: has_passages > 0,
            name_hashes: [id, title],
        };
        Some((stats, &bytes[NUMBERS * size_of::<i64>()..]))
    }

    /// Hashes an id or a title, ignoring ASCII case.
    pub fn name_hash(name: &str) -> i64 {
        let mut hasher = FxHasher::default();
        name.bytes().for_each(|byte| hasher.write_u8(byte.to_ascii_lowercase()));
        hasher.finish().cast_signed()
    }

    /// Calls `take` for each item of the index.
    pub fn read_all(searcher: &Searcher, take: &mut dyn FnMut(Self, &[u8])) -> Result<()> {
        for segment in searcher.segment_readers() {
            let Some(column) = segment.fast_fields().bytes(STATS)? else { continue };
            let mut is_alive = vec![false; column.num_terms()];
            for ordinal in segment.doc_ids_alive().filter_map(|doc| column.ords().first(doc)) {
                is_alive[ordinal as usize] = true;
            }
            let mut values = column.dictionary().stream().map_err(Error::internal)?;
            while values.advance() {
                if is_alive[values.term_ord() as usize] {
                    let (stats, sketches) =
                        Self::decode(values.key()).ok_or(Error::internal("an item's stats are cut off"))?;
                    take(stats, sketches);
                }
            }
        }
        Ok(())
    }
}
