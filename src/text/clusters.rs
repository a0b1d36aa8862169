//! Grouping short texts by their words: k-means by cosine over TF-IDF. The same texts give the same groups.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{
    languages::Language,
    terms::{Kind, analyse},
};

const MOST_CLUSTERS: usize = 24;
/// More would hardly move the centres.
const MOST_SAMPLED: usize = 2000;
const STARTS: u64 = 5;
const MOST_ROUNDS: usize = 20;
const WORDS_A_NAME: usize = 3;
/// A text that is less like every centre belongs to none.
const LEAST_LIKENESS: f32 = 0.08;

/// Terms by their numbers, with weights whose squares add up to 1.
type Vector = Vec<(usize, f32)>;
/// A weight for every term.
type Centre = Vec<f32>;

pub struct Clusters {
    /// Each term's number and rarity.
    vocabulary: FxHashMap<String, (usize, f32)>,
    centres: Vec<Centre>,
    names: Vec<Arc<str>>,
}

struct Use<'a> {
    term: String,
    /// A word that it was read from.
    word: &'a str,
    count: usize,
}

/// Each term once. Ids, figures and addresses tell no subject, and nor do the names in `ann_lee_42`.
fn terms(text: &str) -> Vec<Use<'_>> {
    let (mut found, language) = (Vec::new(), Language::of(text));
    let is_id = |run: &str| run.is_ascii() && (run.contains(char::is_numeric) || run.contains("://"));
    for run in text.split_whitespace().filter(|run| !is_id(run)) {
        analyse(run, |term| {
            let word = &run[term.range];
            let is_stop_word = || language.is_some_and(|language| language.is_stop_word(word));
            if term.kind == Kind::Word && word.len() > 2 && !is_stop_word() || term.kind == Kind::Pair {
                found.push((term.text.to_owned(), word));
            }
        });
    }
    found.sort_unstable();
    let uses = found.chunk_by(|a, b| a.0 == b.0);
    uses.map(|same| Use { term: same[0].0.clone(), word: same[0].1, count: same.len() }).collect()
}

fn normalize<'a>(weights: impl Iterator<Item = &'a mut f32>) {
    let weights: Vec<_> = weights.collect();
    let length = weights.iter().map(|weight| weight.powi(2)).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    weights.into_iter().for_each(|weight| *weight /= length);
}

/// With its cosine.
fn nearest(centres: &[Centre], vector: &Vector) -> Option<(usize, f32)> {
    let cosines =
        centres.iter().map(|centre| vector.iter().map(|(term, weight)| centre[*term] * weight).sum());
    cosines.enumerate().max_by(|a: &(_, f32), b| a.1.total_cmp(&b.1))
}

fn centre_of<'a>(vectors: impl Iterator<Item = &'a Vector>, terms: usize) -> Centre {
    let mut centre = vec![0.0; terms];
    vectors.flatten().for_each(|(term, weight)| centre[*term] += weight);
    normalize(centre.iter_mut());
    centre
}

/// The centres, and how near the vectors are to them in all.
fn k_means(vectors: &[Vector], count: usize, terms: usize, seed: u64) -> (Vec<Centre>, f32) {
    let (mut random, mut centres) = (fastrand::Rng::with_seed(seed), Vec::new());
    let likeness = |centres: &[Centre], vector| nearest(centres, vector).map_or(0.0, |(_, cosine)| cosine);
    for _ in 0..count {
        // Of a few, the one least like those so far; the least like of all would be an oddity.
        let few = std::iter::repeat_with(|| random.choice(vectors)).take(4).flatten();
        let next = few.min_by(|a, b| likeness(&centres, a).total_cmp(&likeness(&centres, b)));
        centres.push(centre_of(next.into_iter(), terms));
    }
    let mut homes = Vec::new();
    for _ in 0..MOST_ROUNDS {
        let moved: Vec<_> =
            vectors.iter().map(|vector| nearest(&centres, vector).map(|(at, _)| at)).collect();
        if std::mem::replace(&mut homes, moved) == homes {
            break;
        }
        let members = |at| vectors.iter().zip(&homes).filter(move |(_, home)| **home == Some(at));
        centres = (0..count).map(|at| centre_of(members(at).map(|(vector, _)| vector), terms)).collect();
    }
    let fit = vectors.iter().map(|vector| likeness(&centres, vector)).sum();
    (centres, fit)
}

impl Clusters {
    pub fn among(texts: &[String]) -> Self {
        let stride = texts.len().div_ceil(MOST_SAMPLED).max(1);
        let sample: Vec<_> = texts.iter().step_by(stride).map(|text| terms(text)).collect();
        let mut uses: Vec<_> = sample.iter().flatten().map(|one| (&one.term, one.word)).collect();
        uses.sort_unstable();
        let (mut vocabulary, mut words) = (FxHashMap::default(), Vec::new());
        // A word that only one text has joins it to no other.
        for uses in uses.chunk_by(|a, b| a.0 == b.0).filter(|uses| uses.len() > 1) {
            let rarity = ((sample.len() + 1) as f32 / uses.len() as f32).ln();
            vocabulary.insert(uses[0].0.clone(), (words.len(), rarity));
            let commonest = uses.chunk_by(|a, b| a == b).max_by_key(|same| same.len()).unwrap_or(uses);
            words.push(commonest[0].1.to_lowercase());
        }
        let mut clusters = Self { vocabulary, centres: Vec::new(), names: Vec::new() };
        let vectors: Vec<_> =
            sample.iter().map(|terms| clusters.vector(terms)).filter(|vector| !vector.is_empty()).collect();
        let count = ((vectors.len() as f32 / 2.0).sqrt().ceil() as usize).min(MOST_CLUSTERS);
        let tries = (0..STARTS).map(|seed| k_means(&vectors, count, words.len(), seed));
        clusters.centres = tries.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(best, _)| best).unwrap_or_default();
        let name = |centre: &Centre| {
            let mut weighed: Vec<_> =
                centre.iter().zip(&words).filter(|(weight, _)| **weight > 0.0).collect();
            weighed.sort_by(|a, b| b.0.total_cmp(a.0));
            weighed
                .iter()
                .take(WORDS_A_NAME)
                .map(|(_, word)| word.as_str())
                .collect::<Vec<_>>()
                .join(", ")
                .into()
        };
        clusters.names = clusters.centres.iter().map(name).collect();
        clusters
    }

    /// That of the cluster which `text` belongs to.
    pub fn name_for(&self, text: &str) -> Option<Arc<str>> {
        let (at, cosine) = nearest(&self.centres, &self.vector(&terms(text)))?;
        (cosine >= LEAST_LIKENESS).then(|| self.names[at].clone())
    }

    fn vector(&self, terms: &[Use]) -> Vector {
        // Undamped, rare words such as the names of places would make the clusters.
        let weigh = |one: &Use| {
            self.vocabulary.get(&one.term).map(|(at, rarity)| (*at, (one.count as f32 * rarity).sqrt()))
        };
        let mut vector: Vector = terms.iter().filter_map(weigh).collect();
        normalize(vector.iter_mut().map(|(_, weight)| weight));
        vector
    }
}
