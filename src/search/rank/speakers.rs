//! The speakers that a query names.

use rustc_hash::FxHashSet;
use tantivy::Term;

use super::weights::PART_OF_A_NAME;
use crate::{
    error::Result,
    search::{
        index::{LAYOUT, Speaker, View, Voice},
        query::Query,
    },
};

pub(in crate::search) struct NamedSpeakers {
    /// How surely each speaker of each segment is meant, from 0 to 1.
    pub(super) speakers: Vec<Vec<f32>>,
    /// For each slot, the highest of those values among its item's speakers.
    pub(super) present: Vec<f32>,
    /// The query's words that are more often a speaker's name than something said.
    pub names: Vec<String>,
}

/// A speaker with a word of the query in their name.
struct Mention<'a> {
    segment: usize,
    /// Indexes the segment's speakers.
    ordinal: usize,
    speaker: &'a Speaker,
}

impl NamedSpeakers {
    pub fn find(view: &View, query: &Query) -> Result<Self> {
        let asked: FxHashSet<_> = query.words.iter().map(|(word, _)| word.as_str()).collect();
        let is_asked_for = |(word, is_stop): &(String, bool)| !is_stop && asked.contains(word.as_str());
        let mut mentioned = Vec::new();
        for (segment, map) in view.maps.iter().enumerate() {
            let speakers = map.speakers.iter().enumerate();
            let speakers = speakers.filter(|(_, speaker)| speaker.words.iter().any(is_asked_for));
            mentioned.extend(speakers.map(|(ordinal, speaker)| Mention { segment, ordinal, speaker }));
        }
        let is_whole =
            |speaker: &&Speaker| speaker.words.iter().all(|(word, _)| asked.contains(word.as_str()));
        let whole: Vec<_> = mentioned.iter().map(|mention| mention.speaker).filter(is_whole).collect();
        let taken: FxHashSet<_> =
            whole.iter().flat_map(|speaker| &speaker.words).map(|(word, _)| word).collect();

        let mut names = Vec::new();
        for word in &taken {
            let bearers = whole.iter().filter(|speaker| speaker.words.iter().any(|(own, _)| own == *word));
            let said =
                view.searcher.doc_freq(&Term::from_field_text(LAYOUT.turn[Voice::Said as usize], word))?
                    as usize;
            names.extend(
                (bearers.map(|speaker| speaker.turns).sum::<usize>() > said).then(|| word.to_string()),
            );
        }
        let mut speakers: Vec<_> = view.maps.iter().map(|map| vec![0.0; map.speakers.len()]).collect();
        let mut present = vec![0.0_f32; view.catalog.entries.len()];
        for Mention { segment, ordinal, speaker } in mentioned {
            // "Professor C" does not name Professor B.
            let is_partly =
                speaker.words.iter().filter(|word| is_asked_for(word)).any(|(word, _)| !taken.contains(word));
            let confidence = if is_whole(&speaker) { 1.0 } else { PART_OF_A_NAME * f32::from(is_partly) };
            speakers[segment][ordinal] = confidence;
            for slot in speaker.slots.iter().take_while(|_| confidence > 0.0) {
                present.get_mut(*slot as usize).into_iter().for_each(|best| *best = best.max(confidence));
            }
        }
        Ok(Self { speakers, present, names })
    }
}
