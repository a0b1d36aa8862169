//! The first pass of ranking: each query term's postings are read once, and summed for every item.

use tantivy::{DocAddress, DocId, SegmentReader, Term, fieldnorm::FieldNormReader, schema::Field};

use super::{
    BoundQuery,
    matches::{ItemMatches, Match},
    postings::{Postings, phrase_matcher},
    weights::{self, idf, saturate},
};
use crate::{
    error::Result,
    model::NodeNumber,
    search::index::{LAYOUT, Slot, Totals, View, Voice},
};

/// Sums for so many documents at a time stay in the processor's nearest cache.
const CHUNK: usize = 4096;
/// Rough sums are whole numbers, which compare faster; this is one in their units.
const UNIT: f32 = 64.0;
/// A mention in an item, in the units in which they are summed.
const MENTION: f32 = 64.0;
const PHRASE_WEIGHT: f32 = 10_000.0;

/// What a posting list is of: a term in turns, a term in nodes, or a phrase.
#[derive(Clone, Copy)]
enum PostingSource {
    Turns {
        /// Indexes the query's terms.
        term: usize,
        voice: Voice,
        /// What one mention counts for in a turn.
        mention_weight: f32,
    },
    Nodes,
    Phrase,
}

struct PostingList {
    source: PostingSource,
    weight: f32,
    /// The postings of each segment.
    postings: Vec<Postings>,
}

/// The rest of a posting list in one segment, as [`Scan::find_best`] reads it.
struct UnreadPostings<'a> {
    /// The list's weight, in [`UNIT`]s.
    weight: u32,
    docs: &'a [DocId],
    slots: &'a [Slot],
}

/// The result of the first pass: the query's postings, and rough scores for every item.
#[derive(Default)]
pub(in crate::search) struct Scan {
    lists: Vec<PostingList>,
    /// For each query term: its weight in a turn, and that without its idf.
    pub(super) term_weights: Vec<f32>,
    pub(super) boosts: Vec<f32>,
    /// For each slot: the weight of the distinct terms in its best turn or node, and its BM25.
    pub(super) best_scores: Vec<f32>,
    pub(super) session_scores: Vec<f32>,
}

impl Scan {
    /// A scan in which no word matched.
    pub fn empty(view: &View) -> Self {
        let zeros = vec![0.0; view.catalog.entries.len()];
        Self { best_scores: zeros.clone(), session_scores: zeros, ..Self::default() }
    }

    pub fn run(bound_query: &BoundQuery) -> Result<Self> {
        let BoundQuery { view, query, bounds, named, .. } = bound_query;
        let mut scan = Self::empty(view);
        let totals = &view.totals;
        let lengths: Vec<_> = totals
            .item_bytes
            .iter()
            .map(|bytes| (MENTION * session_length(totals, *bytes)).recip())
            .collect();
        let mut counts = vec![0_u32; lengths.len()];
        for (at, wanted) in query.terms.iter().enumerate() {
            let as_name = if named.names.contains(&wanted.text) { weights::NAME_AS_WORD } else { 1.0 };
            let boost = weights::of_term(wanted) * as_name;
            let postings = |source, field| {
                let term = Term::from_field_text(field, &wanted.text);
                live_postings(view, source, |at, segment| {
                    Postings::of_term(&*segment.inverted_index(field)?, &view.maps[at], &term)
                })
            };
            let doc_freq =
                |lists: &[Postings]| lists.iter().map(|postings| postings.docs.len()).sum::<usize>();
            let mut voices = Vec::new();
            let nodes = postings(PostingSource::Nodes, LAYOUT.node)?;
            for voice in Voice::ALL
                .into_iter()
                .filter(|voice| view.maps.iter().any(|map| map.turns_by_voice[*voice as usize] > 0))
            {
                voices.push((
                    voice,
                    postings(
                        PostingSource::Turns { term: at, voice, mention_weight: 1.0 },
                        LAYOUT.turn[voice as usize],
                    )?,
                ));
            }
            for (voice, lists) in &voices {
                let mention = (MENTION * weights::of_voice(*voice)) as u32;
                for (slot, count) in
                    lists.iter().flat_map(|postings| postings.slots.iter().zip(&postings.counts))
                {
                    counts
                        .get_mut(*slot as usize)
                        .into_iter()
                        .for_each(|sum| *sum = sum.saturating_add(count * mention));
                }
            }
            // A word that only a title or a model's summary has counts as said once.
            for slot in nodes.iter().flat_map(|postings| &postings.slots) {
                counts.get_mut(*slot as usize).into_iter().for_each(|sum| *sum = (MENTION as u32).max(*sum));
            }
            let items = counts
                .iter()
                .map(|count| (*count).min(MENTION as u32) as usize)
                .sum::<usize>()
                .div_ceil(MENTION as usize);
            let weight = boost * idf(items, totals.items);
            for ((score, count), length) in scan.session_scores.iter_mut().zip(&mut counts).zip(&lengths) {
                *score += weight
                    * saturate(std::mem::take(count).min(i32::MAX as u32).cast_signed() as f32 * length);
            }
            let weight = boost * idf(voices.iter().map(|(_, lists)| doc_freq(lists)).sum(), totals.turns);
            scan.term_weights.push(weight);
            scan.boosts.push(boost);
            // A word counts in full in the strongest voice that has it. Otherwise a rare word that only
            // a tool printed would lose to any common word that a person said.
            let has_admitted_match = |lists: &[Postings]| {
                lists.iter().flat_map(|list| &list.slots).any(|slot| bounds.admits(*slot))
            };
            let strongest = voices.iter().find(|(_, lists)| has_admitted_match(lists));
            let strongest = strongest.map_or(1.0, |(voice, _)| weights::of_voice(*voice));
            let list = |(voice, postings)| PostingList {
                source: PostingSource::Turns {
                    term: at,
                    voice,
                    mention_weight: weights::of_voice(voice) / strongest,
                },
                weight: weight * weights::of_voice(voice).sqrt(),
                postings,
            };
            scan.lists.extend(voices.into_iter().map(list));
            scan.lists.push(PostingList {
                source: PostingSource::Nodes,
                weight: boost * idf(doc_freq(&nodes), totals.nodes),
                postings: nodes,
            });
        }
        for phrase in &query.phrases {
            let matcher = phrase_matcher(view, phrase)?;
            let terms: Vec<_> =
                (0..query.terms.len()).filter(|at| phrase.contains(&query.terms[*at].text)).collect();
            let postings = live_postings(view, PostingSource::Phrase, |at, segment| {
                match scan.may_have_phrase(at, &terms) {
                    true => Postings::of_phrase(&*matcher, segment, &view.maps[at]),
                    false => Ok(Postings::default()),
                }
            })?;
            scan.lists.push(PostingList { source: PostingSource::Phrase, weight: PHRASE_WEIGHT, postings });
        }
        for list in scan.lists.iter_mut().filter(|_| bounds.has_time_filter()) {
            for (postings, map) in list.postings.iter_mut().zip(&view.maps) {
                let period = |doc| *totals.periods.get(map.slot_of(doc) as usize)?;
                postings.retain(|doc| match list.source {
                    PostingSource::Nodes => period(doc).is_some_and(|period| bounds.admits_summaries(period)),
                    _ => bounds.is_in_time(&map.doc_info[doc as usize]),
                });
            }
        }
        scan.find_best(view);
        Ok(scan)
    }

    /// Whether a turn of the segment has all of these terms in one voice. Most questions are no turn's words, and
    /// reading the positions of their stop words would double a search's time.
    fn may_have_phrase(&self, segment: usize, terms: &[usize]) -> bool {
        let has_all = |wanted: Voice| {
            let is_wanted = |list: &&PostingList| match list.source {
                PostingSource::Turns { term, voice, .. } => voice == wanted && terms.contains(&term),
                _ => false,
            };
            let mut lists: Vec<_> =
                self.lists.iter().filter(is_wanted).map(|list| &list.postings[segment].docs).collect();
            lists.sort_unstable_by_key(|docs| docs.len());
            lists.split_first().is_some_and(|(rarest, others)| {
                rarest.iter().any(|doc| others.iter().all(|docs| docs.binary_search(doc).is_ok()))
            })
        };
        terms.is_empty() || Voice::ALL.into_iter().any(has_all)
    }

    /// Fills in `best_scores`.
    fn find_best(&mut self, view: &View) {
        let mut best = vec![0_u32; self.best_scores.len()];
        let mut sums = [0_u32; CHUNK];
        for (segment, map) in view.maps.iter().enumerate() {
            let lists = self.lists.iter().map(|list| UnreadPostings {
                weight: (list.weight * UNIT).ceil() as u32,
                docs: &list.postings[segment].docs,
                slots: &list.postings[segment].slots,
            });
            let mut unread: Vec<_> = lists.collect();
            for chunk in 1..=map.doc_info.len().div_ceil(CHUNK) {
                unread.retain(|list| !list.docs.is_empty());
                if unread.is_empty() {
                    break;
                }
                sums.fill(0);
                for UnreadPostings { weight, docs, slots } in &mut unread {
                    let mut read = 0;
                    for (doc, slot) in
                        docs.iter().zip(*slots).take_while(|(doc, _)| (**doc as usize) < chunk * CHUNK)
                    {
                        let sum = &mut sums[*doc as usize % CHUNK];
                        *sum += *weight;
                        best.get_mut(*slot as usize).into_iter().for_each(|best| *best = (*sum).max(*best));
                        read += 1;
                    }
                    (*docs, *slots) = (&docs[read..], &slots[read..]);
                }
            }
        }
        self.best_scores = best.into_iter().map(|best| best as f32 / UNIT).collect();
    }

    /// Gives each of the shortlisted items what was found in it.
    pub(super) fn collect_matches(&self, view: &View, shortlist: &mut [ItemMatches]) -> Result<()> {
        let indexed: usize = view.maps.iter().map(|map| map.turns).sum();
        let [said, done, seen] = Voice::ALL.map(|voice| {
            let in_voice: usize = view.maps.iter().map(|map| map.turns_by_voice[voice as usize]).sum();
            let turns = view.totals.turns * in_voice / indexed.max(1);
            length_factors(view, LAYOUT.turn[voice as usize], turns, weights::TURN_LENGTH)
        });
        let turn_factors = [said?, done?, seen?];
        let node_factors = length_factors(view, LAYOUT.node, view.totals.nodes, weights::NODE_LENGTH)?;
        for found in shortlist {
            for (segment, map) in view.maps.iter().enumerate() {
                for run in map.runs_of(found.slot) {
                    // An item's turns are only ever deleted all together.
                    if run.has_turns && !view.searcher.segment_readers()[segment].is_deleted(run.start) {
                        found.runs.push((segment, *run));
                    }
                    for list in self
                        .lists
                        .iter()
                        .filter(|list| matches!(list.source, PostingSource::Nodes) != run.has_turns)
                    {
                        let postings = &list.postings[segment];
                        for at in postings.within(run) {
                            let doc = postings.docs[at];
                            let count = postings.counts[at] as f32;
                            let position = run.place_of(doc);
                            let lengths = map.doc_info[doc as usize].length_codes.map(usize::from);
                            match list.source {
                                PostingSource::Turns { term, voice, mention_weight } => {
                                    let document = DocAddress::new(segment as u32, doc);
                                    found.matches.push(Match {
                                        document,
                                        position,
                                        term,
                                        voice,
                                        count: mention_weight
                                            * count
                                            * turn_factors[voice as usize][lengths[voice as usize]],
                                    });
                                }
                                PostingSource::Nodes => {
                                    *found.nodes.entry(NodeNumber(position)).or_default() +=
                                        list.weight * saturate(count * node_factors[lengths[0]]);
                                }
                                PostingSource::Phrase => *found.phrases.entry(position).or_default() += 1.0,
                            }
                        }
                    }
                }
            }
            found.matches.sort_unstable_by_key(|found| (found.position, found.term));
            found.runs.sort_unstable_by_key(|(_, run)| run.first_place);
        }
        Ok(())
    }
}

/// What `read` gives for each segment, without deleted documents.
fn live_postings(
    view: &View,
    source: PostingSource,
    read: impl Fn(usize, &SegmentReader) -> Result<Postings>,
) -> Result<Vec<Postings>> {
    let read = |(at, segment): (usize, &SegmentReader)| {
        let mut postings = read(at, segment)?;
        let may_be_deleted = matches!(source, PostingSource::Nodes) || view.has_deleted_turns[at];
        if let Some(alive) = segment.alive_bitset().filter(|_| may_be_deleted) {
            postings.retain(|doc| alive.is_alive(doc));
        }
        Ok(postings)
    };
    view.searcher.segment_readers().iter().enumerate().map(read).collect()
}

/// What BM25 divides a count by, in an item with so many bytes.
pub(super) fn session_length(totals: &Totals, bytes: f32) -> f32 {
    let per_byte = totals.items as f32 / totals.text_bytes.max(1.0);
    1.0 - weights::SESSION_LENGTH + weights::SESSION_LENGTH * per_byte * bytes
}

/// What BM25 multiplies a count by, for each of tantivy's length codes.
fn length_factors(view: &View, field: Field, documents: usize, strength: f32) -> Result<[f32; 256]> {
    let mut terms = 0.0;
    for (segment, has_deleted_turns) in view.searcher.segment_readers().iter().zip(&view.has_deleted_turns) {
        let alive = match field == LAYOUT.node || *has_deleted_turns {
            true => segment.num_docs() as f32 / segment.max_doc().max(1) as f32,
            false => 1.0,
        };
        terms += segment.inverted_index(field)?.total_num_tokens() as f32 * alive;
    }
    let average = (terms / documents.max(1) as f32).max(1.0);
    Ok(std::array::from_fn(|code| {
        (1.0 - strength + strength * FieldNormReader::id_to_fieldnorm(code as u8) as f32 / average).recip()
    }))
}
