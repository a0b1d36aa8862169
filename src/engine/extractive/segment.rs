//! Topic segmentation: finding where topics start.
//!
//! Dynamic programming cuts the turns into the stretches whose TF-IDF vectors agree best. That finds
//! the seams but always finds some, so neighbours that share their vocabulary are then joined again.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{analysis::AnalysedTurns, phrases::Key, start_costs::start_costs};

pub(super) const MAX_TOPIC_TURNS: usize = 400;
/// Among people, a topic of more turns than this pays for its length: it is likely to be two.
const LONG_TOPIC_TURNS: usize = 120;
/// The most terms in a turn's vector. It bounds the work that one long turn causes.
const MAX_TERMS: usize = 64;
/// Up to this many turns, a chat that keeps returning to its opening request is one topic.
const SHORT_CHAT_TURNS: usize = 80;
/// What a new topic must gain in cohesion, in a chat whose turns weigh `SHORT_CHAT_MASS` in all.
const START_PRICE: f32 = 0.8;
const SHORT_CHAT_MASS: f32 = 16.0;
/// The extra price of a topic of one, two or three turns.
const BREVITY_COSTS: [f32; 3] = [1.0, 0.2, 0.1];

/// A turn's sparse TF-IDF vector: weights by term number.
type Vector = Vec<(usize, f32)>;

/// The topics, as ranges that tile the analysed turns.
pub(super) fn topics(analysed: &AnalysedTurns) -> Vec<Range<usize>> {
    let (vectors, term_count) = vectors(analysed);
    let costs = start_costs(analysed);
    let mass: f32 = vectors.iter().flatten().map(|(_, weight)| weight * weight).sum();
    // People drift from remark to remark, so a longer talk gets longer topics. Requests stay apart.
    let growth = if analysed.is_assistant_chat { 0.3 } else { 0.7 };
    let price =
        START_PRICE * (mass.clamp(SHORT_CHAT_MASS, MAX_TOPIC_TURNS as f32) / SHORT_CHAT_MASS).powf(growth);
    let length_price = if analysed.is_assistant_chat { 0.0 } else { 0.25 * price };
    let stretches = cut(&vectors, term_count, &costs, price, length_price);
    if has_one_subject(analysed, &stretches) {
        return std::iter::once(0..vectors.len()).collect();
    }
    join_similar(stretches, &vectors, &costs)
}

fn vectors(analysed: &AnalysedTurns) -> (Vec<Vector>, usize) {
    let mut numbers = FxHashMap::<Key, usize>::default();
    let vector = |at: usize| {
        let sentences = analysed.sentences(at..at + 1).iter();
        let mut terms: Vec<_> =
            sentences.flat_map(|sentence| sentence.content.terms.iter().copied()).collect();
        terms.sort_unstable_by_key(|(key, _)| *key);
        let weigh = |uses: &[(Key, f32)]| {
            let (key, weight) = uses[0];
            (key, weight * (uses.len() as f32).sqrt())
        };
        let mut terms: Vec<_> = terms.chunk_by(|(a, _), (b, _)| a == b).map(weigh).collect();
        terms.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        terms.truncate(MAX_TERMS);
        // A turn of a word or two is weak evidence, and gets a vector shorter than one.
        let substance: f32 = terms.iter().map(|(_, weight)| weight * weight).sum();
        terms.iter_mut().for_each(|(key, weight)| *weight *= analysed.idf(*key));
        let squares: f32 = terms.iter().map(|(_, weight)| weight * weight).sum();
        let scale = (substance / (substance + 1.0) / squares).sqrt();
        let numbered = terms.into_iter().map(|(key, weight)| {
            let next = numbers.len();
            (*numbers.entry(key).or_insert(next), weight * scale)
        });
        numbered.collect()
    };
    let vectors = (0..analysed.turns.len()).map(vector).collect();
    (vectors, numbers.len())
}

/// The best segmentation found of the turns before some index.
#[derive(Clone, Copy)]
struct BestCut {
    score: f64,
    /// Where its last stretch starts.
    last_start: usize,
}

/// Cuts the turns into the stretches whose vectors have the greatest summed length, less the price of each start.
fn cut(
    vectors: &[Vector],
    term_count: usize,
    costs: &[f32],
    price: f32,
    length_price: f32,
) -> Vec<Range<usize>> {
    let mut best = vec![BestCut { score: f64::MIN, last_start: 0 }; vectors.len() + 1];
    best[0].score = 0.0;
    let mut sum = vec![0.0; term_count];
    for start in 0..vectors.len() {
        let before = best[start].score - f64::from(price * costs[start]);
        let mut squares = 0.0f32;
        sum.fill(0.0);
        for (end, vector) in (start + 1..).zip(vectors[start..].iter().take(MAX_TOPIC_TURNS)) {
            for &(term, weight) in vector {
                squares += weight * (2.0 * sum[term] + weight);
                sum[term] += weight;
            }
            // Where no words decide, as among tool calls, a slight cost of length keeps stretches even.
            let brevity = price * BREVITY_COSTS.get(end - start - 1).unwrap_or(&0.0);
            let excess = (end - start).saturating_sub(LONG_TOPIC_TURNS) as f32 / LONG_TOPIC_TURNS as f32;
            let score = before + f64::from(squares.sqrt() - brevity - length_price * excess * excess)
                - 1e-7 * ((end - start) as f64).powi(2);
            if score > best[end].score {
                best[end] = BestCut { score, last_start: start };
            }
        }
    }
    let mut stretches = Vec::new();
    let mut end = vectors.len();
    while end > 0 {
        stretches.push(best[end].last_start..end);
        end = best[end].last_start;
    }
    stretches.reverse();
    stretches
}

/// Whether the words of the opening request keep coming up in nearly all the later stretches.
fn has_one_subject(analysed: &AnalysedTurns, stretches: &[Range<usize>]) -> bool {
    if analysed.turns.len() > SHORT_CHAT_TURNS || analysed.uses_tools || stretches.len() < 3 {
        return false;
    }
    let Some(opening) = analysed.opening(stretches[0].clone()) else { return false };
    let returns_to_it = |stretch: &&Range<usize>| {
        let mut terms = analysed.sentences((*stretch).clone()).iter().flat_map(|said| &said.content.terms);
        terms.any(|term @ (_, weight)| *weight >= 1.0 && opening.content.terms.contains(term))
    };
    stretches[1..].iter().filter(returns_to_it).count() * 4 >= (stretches.len() - 1) * 3
}

/// A range of turns with the sum of their vectors.
struct Stretch {
    turns: Range<usize>,
    sum: FxHashMap<usize, f32>,
}

impl Stretch {
    fn new(turns: Range<usize>, vectors: &[Vector]) -> Self {
        let mut sum = FxHashMap::default();
        for &(term, weight) in vectors[turns.clone()].iter().flatten() {
            *sum.entry(term).or_default() += weight;
        }
        Self { turns, sum }
    }

    /// The similarity to the `next` stretch, above one where the two are one topic. Long stretches share more
    /// words by chance, and are worth telling apart even when related, so they must be more alike.
    fn affinity(&self, next: &Self, costs: &[f32]) -> f32 {
        if self.turns.len() + next.turns.len() > MAX_TOPIC_TURNS {
            return 0.0;
        }
        let dot = |a: &Self, b: &Self| -> f32 {
            a.sum.iter().filter_map(|(term, weight)| Some(weight * b.sum.get(term)?)).sum()
        };
        let lengths = (dot(self, self) * dot(next, next)).sqrt();
        if lengths == 0.0 {
            return f32::MAX;
        }
        let size = ((self.turns.len() * next.turns.len()) as f32).sqrt();
        let needed = 0.05 + 0.004 * size;
        dot(self, next) / lengths / needed * costs[next.turns.start].min(1.3)
    }
}

fn join_similar(stretches: Vec<Range<usize>>, vectors: &[Vector], costs: &[f32]) -> Vec<Range<usize>> {
    let mut stretches: Vec<_> = stretches.into_iter().map(|turns| Stretch::new(turns, vectors)).collect();
    let mut affinities: Vec<_> = stretches.windows(2).map(|pair| pair[0].affinity(&pair[1], costs)).collect();
    while let Some(at) = (0..affinities.len()).max_by(|a, b| affinities[*a].total_cmp(&affinities[*b]))
        && affinities[at] > 1.0
    {
        let end = stretches.remove(at + 1).turns.end;
        stretches[at] = Stretch::new(stretches[at].turns.start..end, vectors);
        affinities.remove(at);
        for seam in at.saturating_sub(1)..affinities.len().min(at + 1) {
            affinities[seam] = stretches[seam].affinity(&stretches[seam + 1], costs);
        }
    }
    stretches.into_iter().map(|stretch| stretch.turns).collect()
}
