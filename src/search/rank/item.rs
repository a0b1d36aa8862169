//! The second pass of ranking: scoring the turns and nodes of one shortlisted item.

use rustc_hash::FxHashMap;

use super::{
    BoundQuery, RankedItem, Scan, ScoredNode, ScoredTurn, Similarity,
    matches::{ItemMatches, Match},
    similarity::find_cosine,
    weights::{self, Signals},
    window::SlidingBm25,
};
use crate::{
    model::{NodeNumber, Period, SUBAGENT},
    search::index::{DocumentInfo, Voice},
};

/// So many of the best items say what an item that is not embedded yet would probably score.
const PEERS: usize = 5;

/// A turn that may be a hit.
struct CandidateTurn {
    position: u32,
    doc_info: DocumentInfo,
    /// How surely the query names the turn's speaker, from 0 to 1.
    speaker: f32,
}

/// Scores the shortlisted items of one query.
pub(super) struct Scorer<'a> {
    bound_query: &'a BoundQuery,
    term_weights: &'a [f32],
    /// The sum of `term_weights`.
    query_weight: f32,
    exact_match: f32,
    /// The factor on the signals `length`, `is_statement` and `spoken`, from 0 to 1.
    style_weight: f32,
    /// Stands in for a vector that is still to be made.
    default_cosine: f32,
    threshold: f32,
}

impl<'a> Scorer<'a> {
    /// `shortlist` is best first.
    pub fn new(
        bound_query: &'a BoundQuery,
        scan: &'a Scan,
        similarity: Option<&Similarity>,
        shortlist: &[ItemMatches],
    ) -> Self {
        let peers: Vec<_> = shortlist.iter().filter_map(ItemMatches::nearest).take(PEERS).collect();
        let query_weight: f32 = scan.term_weights.iter().sum();
        Self {
            bound_query,
            style_weight: if scan.term_weights.is_empty() {
                1.0
            } else {
                (query_weight / weights::FULL_QUERY_WEIGHT).min(1.0)
            },
            term_weights: &scan.term_weights,
            query_weight,
            exact_match: weights::EXACT_MATCH + 10.0 * query_weight,
            default_cosine: peers.iter().sum::<f32>() / peers.len().max(1) as f32,
            threshold: similarity.map_or(f32::MAX, |similarity| similarity.threshold),
        }
    }

    pub fn score(&self, found: ItemMatches, max_turns: usize) -> Option<RankedItem> {
        let item_signals = Signals {
            session_words: found.session_words,
            pair_words: found.pair_words,
            root_words: found.node_words(NodeNumber::ROOT),
            speaker_present: self.bound_query.named.present[found.slot as usize],
            date: self.bound_query.date_closeness(found.entry.listed.item.period),
            session_meaning: self.cosine_or_default(found.nearest()),
            aboutness: found.passages().map_or(0.0, |passages| passages.aboutness),
            whole_query: found.passages().map_or(0.0, |_| self.max_share_in_one_turn(&found).powi(4)),
            subagent: f32::from(found.entry.listed.item.metadata.contains_key(SUBAGENT)),
            ..Signals::default()
        };
        let mut turns = self.score_turns(&found, item_signals);
        let mut nodes = self.score_nodes(&found, item_signals, turns.is_empty());
        for turn in &turns {
            nodes.entry(turn.node).and_modify(|best| *best = best.max(turn.score)).or_insert(turn.score);
        }
        turns.sort_by(|a, b| b.score.total_cmp(&a.score));
        let is_exact_item = self.bound_query.exact_items.contains(&found.slot);
        if is_exact_item {
            let above_any_phrase = self.exact_match * (self.bound_query.query.phrases.len() + 2) as f32;
            nodes.insert(NodeNumber::ROOT, above_any_phrase);
        }
        let is_good = is_exact_item || self.matches_well(&found, turns.first());
        let has_passages = found.passages().is_some();
        turns.truncate(max_turns);
        let mut nodes: Vec<_> =
            nodes.into_iter().map(|(number, score)| ScoredNode { number, score }).collect();
        nodes.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.number.cmp(&b.number)));
        (!nodes.is_empty()).then_some(RankedItem { entry: found.entry, turns, nodes, is_good, has_passages })
    }

    /// The largest share of the query's weight that one turn says.
    fn max_share_in_one_turn(&self, found: &ItemMatches) -> f32 {
        let worth = |turn: &[Match]| {
            turn.iter().filter(|at| at.voice == Voice::Said).map(|at| self.term_weights[at.term]).sum()
        };
        found.matches.chunk_by(|a, b| a.position == b.position).map(worth).fold(0.0, f32::max)
            / self.query_weight.max(f32::MIN_POSITIVE)
    }

    /// Whether the item is a good match, and not a weak one.
    fn matches_well(&self, found: &ItemMatches, best: Option<&ScoredTurn>) -> bool {
        let is_exact =
            found.phrases.values().any(|held| *held as usize == self.bound_query.query.phrases.len());
        is_exact
            || match found.passages() {
                // Any stretch of a long log has most words, and some turn of it is near any query.
                Some(passages) => {
                    let words = found.session_words / self.query_weight.max(1.0);
                    self.matched_share(found, best, 0) >= weights::GOOD_SHARE_OF_ONE_TURN
                        || weights::is_about(passages.aboutness, words)
                }
                None => {
                    self.matched_share(found, best, weights::PASSAGE_TURNS) >= weights::GOOD_SHARE
                        || found.nearest().is_some_and(|cosine| cosine >= weights::GOOD_COSINE)
                }
            }
    }

    /// The share of the weight of the query's subject that is within `reach` turns of the `best`, or else in
    /// a summary.
    fn matched_share(&self, found: &ItemMatches, best: Option<&ScoredTurn>, reach: u32) -> f32 {
        let BoundQuery { query, named, .. } = self.bound_query;
        let is_near =
            |at: &&Match| best.is_some_and(|best| at.position.abs_diff(best.position as u32) <= reach);
        let near: Vec<_> =
            found.matches.iter().filter(is_near).map(|at| &query.terms[at.term].range).collect();
        let subject = query
            .terms
            .iter()
            .zip(self.term_weights)
            .filter(|(term, _)| term.is_subject() && !named.names.contains(&term.text));
        // A word is met by any of its readings.
        let (worth, met) = subject.fold((0.0, 0.0), |(worth, met), (term, weight)| {
            (worth + weight, met + weight * f32::from(near.contains(&&term.range)))
        });
        let in_summary = found.nodes.values().copied().fold(0.0, f32::max);
        match best {
            _ if worth == 0.0 => f32::from(!self.term_weights.is_empty()),
            Some(_) => met / worth,
            None => in_summary / worth,
        }
    }

    fn cosine_or_default(&self, cosine: Option<f32>) -> f32 {
        cosine.unwrap_or(self.default_cosine)
    }

    /// Scores the matching nodes. Where `no_turn_matches`, a node stands in for an ordinary turn with its
    /// words.
    fn score_nodes(
        &self,
        found: &ItemMatches,
        item_signals: Signals,
        no_turn_matches: bool,
    ) -> FxHashMap<NodeNumber, f32> {
        let alike = found
            .similarity
            .iter()
            .flat_map(|similarity| &similarity.nodes)
            .filter(|(_, cosine)| *cosine >= self.threshold);
        let root =
            found.passages().filter(|passages| passages.highest >= self.threshold).map(|_| &NodeNumber::ROOT);
        let alike = alike
            .map(|(number, _)| number)
            .chain(root)
            .filter(|_| self.bound_query.bounds.admits_summaries(found.entry.listed.item.period));
        let score = |number: &NodeNumber| {
            let words = found.node_words(*number);
            let meaning = self.cosine_or_default(found.node_cosine(*number));
            let signals =
                Signals { own_words: words, own_meaning: meaning, topic_meaning: meaning, ..item_signals };
            let length = self.style_weight * weights::length(weights::FULL_TURN / 3);
            let as_turn = Signals {
                near_words: words,
                passage_words: words,
                length,
                is_statement: self.style_weight,
                spoken: self.style_weight,
                ..signals
            };
            (*number, if no_turn_matches { as_turn } else { signals }.score())
        };
        found.nodes.keys().chain(alike).map(score).collect()
    }

    fn score_turns(&self, found: &ItemMatches, item_signals: Signals) -> Vec<ScoredTurn> {
        let terms = self.term_weights;
        let [mut own, mut near, mut passage] = [0, weights::NEAR_TURNS, weights::PASSAGE_TURNS]
            .map(|reach| SlidingBm25::new(terms, &found.matches, reach));
        // The turn that would answer the last question, and what that question's matches are worth.
        let mut asked = None;
        let mut score = |CandidateTurn { position, doc_info, speaker }: CandidateTurn| {
            let leaf = found.entry.leaf_at(position as usize);
            let topic_cosine = leaf.and_then(|leaf| found.node_cosine(leaf));
            let own_cosine =
                found.similarity.as_ref().and_then(|similarity| find_cosine(&similarity.turns, position));
            let signals = Signals {
                own_words: own.score_at(position),
                near_words: near.score_at(position),
                passage_words: passage.score_at(position),
                asked_words: asked.filter(|(answer, _)| *answer == position).map_or(0.0, |(_, worth)| worth),
                topic_words: leaf.map_or(0.0, |leaf| found.node_words(leaf)),
                speaker,
                date: doc_info.said_at().map_or(item_signals.date, |at| {
                    self.bound_query.date_closeness(Period { start: at, end: at })
                }),
                mentions_time: f32::from(self.bound_query.query.asks_when && doc_info.mentions_time()),
                length: self.style_weight * weights::length(doc_info.terms().iter().sum()),
                is_statement: self.style_weight * f32::from(!doc_info.asks()),
                spoken: self.style_weight * f32::from(doc_info.is_spoken()),
                own_meaning: self.cosine_or_default(own_cosine.or(topic_cosine)),
                topic_meaning: self.cosine_or_default(topic_cosine),
                ..item_signals
            };
            asked = doc_info
                .asks()
                .then(|| (position + 1, own.inside().iter().map(|found| terms[found.term]).sum()));
            let exact = found.phrases.get(&position).copied().unwrap_or(0.0);
            let score = signals.score() + exact * self.exact_match;
            let node = leaf.unwrap_or(NodeNumber::ROOT);
            ScoredTurn { position: position as usize, score, node }
        };
        self.candidates(found).into_iter().map(&mut score).collect()
    }

    /// The turns to score, in the order of the conversation.
    fn candidates(&self, found: &ItemMatches) -> Vec<CandidateTurn> {
        // The answer to a question may be the turn beside a match.
        let reach = u32::from(!self.bound_query.query.is_lookup);
        let matched =
            found.matches.iter().flat_map(|at| at.position.saturating_sub(reach)..=at.position + reach);
        let mut positions: Vec<_> = matched.chain(found.phrases.keys().copied()).collect();
        if let Some(similarity) = &found.similarity {
            let is_alike = |cosine: &f32| *cosine >= self.threshold;
            let alike = similarity.turns.iter().filter(|(_, cosine)| is_alike(cosine));
            positions.extend(alike.map(|(position, _)| *position));
            let is_near = |number| found.node_cosine(number).is_some_and(|cosine| is_alike(&cosine));
            let topics = found.entry.tree.leaves.iter().filter(|(number, _)| is_near(*number));
            positions.extend(topics.map(|(_, span)| span.start as u32));
        }
        positions.sort_unstable();
        positions.dedup();

        let BoundQuery { view, named, bounds, .. } = self.bound_query;
        // With no word to go by, a named speaker's or day's turns are the hits.
        let has_no_subject = self.bound_query.has_no_subject();
        let by_speaker = named.present[found.slot as usize] > 0.0 && (has_no_subject || reach == 0);
        let by_date = has_no_subject
            && self.bound_query.date_closeness(found.entry.listed.item.period) > weights::NEAR_A_DATE;
        let mut turns = Vec::with_capacity(positions.len());
        let mut wanted = &positions[..];
        for (segment, run) in &found.runs {
            let mut add = |position: u32, needs_speaker: bool| {
                let doc_info =
                    view.maps[*segment].doc_info[(run.start + position - run.first_place) as usize];
                let speaker = named.speakers[*segment].get(doc_info.speaker as usize).copied().unwrap_or(0.0);
                if bounds.is_in_time(&doc_info) && (speaker > 0.0 || !needs_speaker) {
                    turns.push(CandidateTurn { position, doc_info, speaker });
                }
            };
            let all = run.first_place..run.place_of(run.end);
            let here;
            (here, wanted) = wanted.split_at(wanted.partition_point(|position| *position < all.end));
            if by_date || by_speaker {
                all.for_each(|position| add(position, !by_date && here.binary_search(&position).is_err()));
            } else {
                here.iter()
                    .filter(|position| all.contains(position))
                    .for_each(|position| add(*position, false));
            }
        }
        turns
    }
}
