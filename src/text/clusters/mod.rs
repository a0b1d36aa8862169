//! Clustering sessions' subjects by their words: k-means by cosine over TF-IDF. The same subjects give the same
//! groups.

mod words;

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};
use words::{Word, WordRole, words};

const MAX_CLUSTERS: usize = 24;
/// How many subjects are clustered. More would hardly move the centres.
const MAX_SAMPLED: usize = 2000;
const RESTARTS: u64 = 5;
const MAX_ROUNDS: usize = 20;
/// A subject that is less like every centre belongs to none.
const MIN_SIMILARITY: f32 = 0.08;
/// The weight of the tools used, beside 1 for each kind of text. With more, all that ends in a hand-over is one
/// cluster.
const ACTIONS_WEIGHT: f32 = 0.5;
const MAX_NAME_WORDS: usize = 5;

/// A sparse vector: terms by their numbers, with weights whose squares add up to 1.
type Vector = Vec<(usize, f32)>;
/// A cluster's centroid: a weight for every term.
type Centre = Vec<f32>;

/// What a session is about.
pub struct Subject<'a> {
    /// Its title and first request. A cluster's name is a phrase from these.
    pub main: Vec<&'a str>,
    pub rest: Vec<&'a str>,
    /// The tools that it acted with.
    pub actions: &'a [String],
}

/// Named clusters, fitted to some subjects.
pub struct Clusters {
    vocabulary: FxHashMap<String, Term>,
    centres: Vec<Centre>,
    /// A name for each centre. Two clusters with one name are one.
    names: Vec<Option<Arc<str>>>,
}

/// A term of the vocabulary, with its index and inverse document frequency.
struct Term {
    number: usize,
    idf: f32,
}

impl Subject<'_> {
    fn words(&self) -> impl Iterator<Item = Word<'_>> {
        self.main.iter().chain(&self.rest).flat_map(|text| words(text))
    }

    fn action_terms(&self) -> impl Iterator<Item = String> {
        self.actions.iter().map(|tool| format!("{tool}()"))
    }
}

fn normalize<'a>(weights: impl Iterator<Item = &'a mut f32>) {
    let weights: Vec<_> = weights.collect();
    let length = weights.iter().map(|weight| weight.powi(2)).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
    weights.into_iter().for_each(|weight| *weight /= length);
}

/// The index of the nearest centre, with its cosine.
fn nearest(centres: &[Centre], vector: &Vector) -> Option<(usize, f32)> {
    let cosines =
        centres.iter().map(|centre| vector.iter().map(|(term, weight)| centre[*term] * weight).sum());
    cosines.enumerate().max_by(|(_, a): &(_, f32), (_, b)| a.total_cmp(b))
}

fn centre_of<'a>(vectors: impl Iterator<Item = &'a Vector>, terms: usize) -> Centre {
    let mut centre = vec![0.0; terms];
    vectors.flatten().for_each(|(term, weight)| centre[*term] += weight);
    normalize(centre.iter_mut());
    centre
}

/// Runs k-means once. Returns the centres, and how near the vectors are to them in all.
fn k_means(vectors: &[Vector], count: usize, terms: usize, seed: u64) -> (Vec<Centre>, f32) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut centres = Vec::new();
    let similarity = |centres: &[Centre], vector| nearest(centres, vector).map_or(0.0, |(_, cosine)| cosine);
    for _ in 0..count {
        // Of a few, the one least like those so far; the least like of all would be an oddity.
        let few = std::iter::repeat_with(|| random.choice(vectors)).take(4).flatten();
        let next = few.min_by(|a, b| similarity(&centres, a).total_cmp(&similarity(&centres, b)));
        centres.push(centre_of(next.into_iter(), terms));
    }
    let mut assignments = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let moved: Vec<_> =
            vectors.iter().map(|vector| nearest(&centres, vector).map(|(at, _)| at)).collect();
        if std::mem::replace(&mut assignments, moved) == assignments {
            break;
        }
        let members = |at| vectors.iter().zip(&assignments).filter(move |(_, cluster)| **cluster == Some(at));
        centres = (0..count).map(|at| centre_of(members(at).map(|(vector, _)| vector), terms)).collect();
    }
    let fit = vectors.iter().map(|vector| similarity(&centres, vector)).sum();
    (centres, fit)
}

/// The terms that several subjects share, of those in the `sample`. The names of people and places, which
/// mostly have a capital, are left out.
fn vocabulary_of(sample: &[&Subject]) -> FxHashMap<String, Term> {
    #[derive(Default)]
    struct Count {
        /// How many subjects have the term.
        subjects: usize,
        /// How many more of its uses have a capital than have none.
        capitals: isize,
    }
    let mut counts = BTreeMap::<String, Count>::new();
    for subject in sample {
        let mut seen = FxHashSet::default();
        let capital = |word: &Word| match word.role {
            WordRole::Capitalized => 1,
            _ => -isize::from(word.spelled.starts_with(char::is_lowercase)),
        };
        let words = subject
            .words()
            .filter(|word| word.role != WordRole::Filler)
            .map(|word| (capital(&word), word.term));
        for (capital, term) in words.chain(subject.action_terms().map(|term| (0, term))) {
            let is_new = seen.insert(term.clone());
            let count = counts.entry(term).or_default();
            count.subjects += usize::from(is_new);
            count.capitals += capital;
        }
    }
    let shared = counts.into_iter().filter(|(_, count)| count.subjects > 1 && count.capitals <= 0);
    let idf = |holders: usize| ((sample.len() + 1) as f32 / holders as f32).ln();
    shared
        .enumerate()
        .map(|(number, (term, count))| (term, Term { number, idf: idf(count.subjects) }))
        .collect()
}

impl Clusters {
    pub fn among(subjects: &[Subject]) -> Self {
        let sample: Vec<_> = subjects.iter().step_by(subjects.len().div_ceil(MAX_SAMPLED).max(1)).collect();
        let mut clusters =
            Self { vocabulary: vocabulary_of(&sample), centres: Vec::new(), names: Vec::new() };
        let vectors = sample.into_iter().map(|subject| (subject, clusters.vector(subject)));
        let (sample, vectors): (Vec<_>, Vec<_>) = vectors.filter(|(_, vector)| !vector.is_empty()).unzip();
        let count =
            ((vectors.len() as f32).sqrt().ceil() as usize).min(MAX_CLUSTERS).min(vectors.len().div_ceil(4));
        let tries = (0..RESTARTS).map(|seed| k_means(&vectors, count, clusters.vocabulary.len(), seed));
        clusters.centres =
            tries.max_by(|(_, a), (_, b)| a.total_cmp(b)).map(|(best, _)| best).unwrap_or_default();
        let mut members = vec![Vec::new(); count];
        for (subject, vector) in sample.into_iter().zip(&vectors) {
            nearest(&clusters.centres, vector).into_iter().for_each(|(at, _)| members[at].push(subject));
        }
        // Names that differ only in their endings get one spelling.
        let mut spellings = BTreeMap::new();
        let name = |(centre, members): (&Centre, Vec<_>)| {
            let (terms, spelled) = clusters.name(centre, &members)?;
            Some(Arc::clone(spellings.entry(terms).or_insert(spelled)))
        };
        clusters.names = clusters.centres.iter().zip(members).map(name).collect();
        clusters
    }

    /// The name of the cluster which `subject` belongs to.
    pub fn name_for(&self, subject: &Subject) -> Option<Arc<str>> {
        let (at, cosine) = nearest(&self.centres, &self.vector(subject))?;
        self.names[at].clone().filter(|_| cosine >= MIN_SIMILARITY)
    }

    fn vector(&self, subject: &Subject) -> Vector {
        let terms = |texts: &[&str]| {
            let words = texts.iter().flat_map(|text| words(text));
            words.filter(|word| word.role != WordRole::Filler).map(|word| word.term).collect::<Vec<_>>()
        };
        let mut sum = BTreeMap::<usize, f32>::new();
        let parts = [
            (terms(&subject.main), 1.0),
            (terms(&subject.rest), 1.0),
            (subject.action_terms().collect(), ACTIONS_WEIGHT),
        ];
        for (terms, share) in parts {
            let mut part = BTreeMap::<usize, f32>::new();
            for term in terms.iter().filter_map(|term| self.vocabulary.get(term)) {
                *part.entry(term.number).or_default() += term.idf;
            }
            // Undamped, rare words would make the clusters.
            part.values_mut().for_each(|weight| *weight = weight.sqrt());
            normalize(part.values_mut());
            part.into_iter().for_each(|(term, weight)| *sum.entry(term).or_default() += share * weight);
        }
        normalize(sum.values_mut());
        sum.into_iter().collect()
    }

    /// Names a cluster by the phrase whose words weigh most in the `centre`, and that most `members` have.
    /// Returns the phrase's terms and its text.
    fn name(&self, centre: &Centre, members: &[&Subject]) -> Option<(Vec<String>, Arc<str>)> {
        #[derive(Default)]
        struct Phrase {
            weight: f32,
            holders: FxHashSet<usize>,
            spellings: BTreeMap<String, usize>,
        }
        let weight = |word: &Word| self.vocabulary.get(&word.term).map(|term| centre[term.number]);
        let mut phrases = BTreeMap::<Vec<String>, Phrase>::new();
        for (member, text) in
            members.iter().enumerate().flat_map(|(at, it)| it.main.iter().map(move |text| (at, text)))
        {
            let words = words(text);
            for (at, first) in words.iter().enumerate().filter(|(_, word)| word.role != WordRole::Filler) {
                let mut terms = Vec::new();
                let mut sum = 0.0;
                let fits = |(nth, word): &(usize, &Word)| {
                    (*nth == 0 || word.is_adjacent)
                        && (word.role == WordRole::Filler || weight(word).is_some())
                };
                let run = words[at..].iter().take(MAX_NAME_WORDS).enumerate().take_while(fits);
                for (nth, last) in run.filter(|(_, word)| word.role != WordRole::Filler) {
                    terms.push(last.term.clone());
                    sum += weight(last).unwrap_or_default();
                    // "Modify my upcoming" is no name.
                    let goes_on = |next: &Word| {
                        next.is_adjacent && next.role == WordRole::Content && weight(next).is_some()
                    };
                    if nth + 1 == MAX_NAME_WORDS && words.get(at + nth + 1).is_some_and(goes_on) {
                        continue;
                    }
                    let phrase = phrases.entry(terms.clone()).or_default();
                    phrase.weight = if terms.len() > 1 { sum } else { sum / 3.0 };
                    phrase.holders.insert(member);
                    *phrase
                        .spellings
                        .entry(text[first.start..last.start + last.spelled.len()].to_lowercase())
                        .or_default() += 1;
                }
            }
        }
        let score = |phrase: &Phrase| phrase.weight * (phrase.holders.len() as f32 - 0.9).sqrt();
        let (terms, best) = phrases.into_iter().max_by(|(_, a), (_, b)| score(a).total_cmp(&score(b)))?;
        best.spellings.into_iter().max_by_key(|(_, uses)| *uses).map(|(spelled, _)| (terms, spelled.into()))
    }
}
