//! Postings: the documents of one segment that have a term or a phrase.

use std::ops::Range;

use tantivy::{
    DocId, InvertedIndexReader, SegmentReader, Term,
    query::{BooleanQuery, EnableScoring, PhraseQuery, Query, TermQuery, Weight},
    schema::IndexRecordOption,
};

use crate::{
    error::{Error, Result},
    search::index::{DocumentRun, LAYOUT, SegmentMap, Slot, View},
};

/// Decoded postings, as three lists of one length, in the order of the documents.
#[derive(Default)]
pub(super) struct Postings {
    pub docs: Vec<DocId>,
    pub counts: Vec<u32>,
    pub slots: Vec<Slot>,
}

impl Postings {
    pub fn of_term(inverted: &InvertedIndexReader, map: &SegmentMap, term: &Term) -> Result<Self> {
        let blocks =
            inverted.read_block_postings(term, IndexRecordOption::WithFreqs).map_err(Error::internal)?;
        let Some(mut blocks) = blocks else { return Ok(Self::default()) };
        let [mut docs, mut counts] = [(); 2].map(|()| Vec::with_capacity(blocks.doc_freq() as usize));
        while !blocks.docs().is_empty() {
            docs.extend_from_slice(blocks.docs());
            counts.extend_from_slice(blocks.freqs());
            blocks.advance();
        }
        Ok(Self::new(map, docs, counts))
    }

    pub fn of_phrase(matcher: &dyn Weight, segment: &SegmentReader, map: &SegmentMap) -> Result<Self> {
        let mut docs = Vec::new();
        matcher.for_each_no_score(segment, &mut |found| docs.extend_from_slice(found))?;
        let counts = vec![1; docs.len()];
        Ok(Self::new(map, docs, counts))
    }

    fn new(map: &SegmentMap, docs: Vec<DocId>, counts: Vec<u32>) -> Self {
        Self { slots: docs.iter().map(|doc| map.slot_of(*doc)).collect(), docs, counts }
    }

    pub fn retain(&mut self, keeps: impl Fn(DocId) -> bool) {
        let mut kept = 0;
        for at in 0..self.docs.len() {
            (self.docs[kept], self.counts[kept], self.slots[kept]) =
                (self.docs[at], self.counts[at], self.slots[at]);
            kept += usize::from(keeps(self.docs[at]));
        }
        [&mut self.docs, &mut self.counts, &mut self.slots].into_iter().for_each(|list| list.truncate(kept));
    }

    /// The range of the lists that belongs to `run`.
    pub fn within(&self, run: &DocumentRun) -> Range<usize> {
        let start = self.docs.partition_point(|doc| *doc < run.start);
        start..start + self.docs[start..].iter().take_while(|doc| **doc < run.end).count()
    }
}

pub(super) fn phrase_matcher(view: &View, phrase: &[String]) -> Result<Box<dyn Weight>> {
    let in_field = |field| -> Box<dyn Query> {
        let terms: Vec<_> = phrase.iter().map(|text| Term::from_field_text(field, text)).collect();
        match &terms[..] {
            [only] => Box::new(TermQuery::new(only.clone(), IndexRecordOption::Basic)),
            _ => Box::new(PhraseQuery::new(terms)),
        }
    };
    Ok(BooleanQuery::union(LAYOUT.turn.map(in_field).into())
        .weight(EnableScoring::disabled_from_searcher(&view.searcher))?)
}
