//! Parsing a query into terms, quoted phrases and dates. There is no other syntax, so none is an error.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    ops::Range,
    sync::LazyLock,
};

use super::{
    dates::{DateRange, asks_when},
    korean,
};
use crate::{
    error::{Error, Result},
    model::Time,
    store::ItemKey,
    text::{
        languages::Language,
        terms::{Kind, analyse, is_stop_word},
        unescaped,
    },
};

const MAX_QUERY_BYTES: usize = 8 * 1024;
/// A lookup names a thing, and a question asks about one. A query is a lookup up to this many
/// words, or up to the second number if none is a stop word.
const MAX_LOOKUP_WORDS: [usize; 2] = [2, 4];

/// Words with which people ask about a conversation, whatever it was about.
static FRAMING: LazyLock<Vec<String>> = LazyLock::new(|| {
    positional_terms(
        "say tell talk speak discuss discussion mention think opinion view summarize summarise summary describe \
         explain conversation regarding kind type would could likely many",
    )
});

/// What a term does in its query: it names the subject, frames the question (see [`FRAMING`]) or gives a
/// date.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Subject,
    Framing,
    Date,
}

#[derive(Clone)]
pub(super) struct QueryTerm {
    pub text: String,
    pub kind: Kind,
    pub purpose: Purpose,
    /// The bytes of the query that it was read from.
    pub range: Range<usize>,
    /// Whether it is a spelling correction, which stands in for a word that the owner's data lacks.
    pub is_guessed: bool,
}

impl QueryTerm {
    /// Whether the term is a word of the subject, and not a piece or a second reading of one, framing or a
    /// date.
    pub fn is_subject(&self) -> bool {
        self.purpose == Purpose::Subject && self.kind != Kind::Part
    }
}

/// A parsed query.
pub(super) struct Query {
    pub text: String,
    /// The distinct terms. Stop words are among them only if the query has nothing else.
    pub terms: Vec<QueryTerm>,
    /// Every word with its place, stop words too: "A" is half of "Speaker A".
    pub words: Vec<(String, Range<usize>)>,
    /// Terms that follow one another, but for stop words. They index `terms`.
    pub adjacent_pairs: Vec<[usize; 2]>,
    /// The phrases in quotes, and the whole query: it may be a pasted error, command or sentence.
    pub phrases: Vec<Vec<String>>,
    pub dates: Vec<DateRange>,
    pub asks_when: bool,
    pub is_lookup: bool,
    pub corrected: Vec<Correction>,
    /// The words, as typed, that the owner's data lacks and that were not replaced.
    pub not_found: Vec<String>,
}

/// A mistyped word that was replaced.
pub(super) struct Correction {
    pub typed: String,
    /// The stem that was searched instead.
    pub term: String,
    pub spelling: Spelling,
}

/// How a stem is shown as a word.
pub(super) enum Spelling {
    Known(String),
    /// The word is read from this item's turn at this position.
    InTurn(ItemKey, usize),
}

impl Query {
    pub fn check(text: &str) -> Result<()> {
        if text.trim().is_empty() {
            return Err(Error::invalid("`query` is blank: say what to look for"));
        }
        if text.len() > MAX_QUERY_BYTES {
            return Err(Error::invalid(format!("`query` is longer than {MAX_QUERY_BYTES} bytes")));
        }
        Ok(())
    }

    /// Parses `text`. `languages` are those other than English that it may be in.
    pub fn parse(text: &str, languages: &[Language]) -> Self {
        let text = &*unescaped(text);
        let stop_words = |is_one: &dyn Fn(&str) -> bool| {
            text.split(|c: char| !c.is_alphabetic()).filter(|word| is_one(word)).count()
        };
        let english = stop_words(&|word| is_stop_word(&word.to_lowercase()));
        let votes: Vec<_> =
            languages.iter().map(|language| stop_words(&|word| language.is_stop_word(word))).collect();
        let max_votes = votes.iter().copied().fold(english, usize::max);
        // A few words without stop words may be in any language.
        let likely = languages
            .iter()
            .zip(votes)
            .filter(|(_, votes)| *votes == max_votes && (max_votes == 0 || english < max_votes));
        let languages: Vec<_> = likely.map(|(language, _)| *language).collect();
        let has_no_stop_words = (languages.is_empty() || max_votes == 0)
            && !text.split_whitespace().any(|word| is_stop_word(&word.to_lowercase()));
        let is_lookup = text.split_whitespace().count() <= MAX_LOOKUP_WORDS[usize::from(has_no_stop_words)];
        let dates = DateRange::find_all(text, Time::now().date());
        let mut terms = Vec::new();
        let mut words = Vec::new();
        let mut seen = HashSet::new();
        let particles = korean::particles(text);
        analyse(text, |term| {
            let word = &text[term.range.clone()];
            let is_foreign_stop =
                term.kind == Kind::Word && languages.iter().any(|language| language.is_stop_word(word));
            let text = term.text.to_owned();
            let kind = if is_foreign_stop { Kind::StopWord } else { term.kind };
            words.extend(kind.is_positional().then(|| (text.clone(), term.range.clone())));
            let particle = particles.iter().find(|particle| particle.contains(&(term.range.end - 1)));
            let kind = match particle {
                None => kind,
                Some(particle) if particle.start <= term.range.start => return,
                // The last syllable may be the word's own after all.
                Some(_) => Kind::Part,
            };
            let purpose = if dates.iter().any(|days| days.query_bytes.contains(&term.range.start)) {
                Purpose::Date
            } else if !is_lookup && FRAMING.contains(&text) {
                Purpose::Framing
            } else {
                Purpose::Subject
            };
            if seen.insert((text.clone(), kind == Kind::StopWord)) {
                let own = QueryTerm { text, kind, purpose, range: term.range, is_guessed: false };
                let stems =
                    languages.iter().filter(|_| kind == Kind::Word).map(|language| language.stem(word));
                let stems: Vec<_> =
                    stems.map(|text| QueryTerm { text, kind: Kind::Part, ..own.clone() }).collect();
                terms.extend([own].into_iter().chain(stems));
            }
        });
        if terms.iter().any(|term| term.kind != Kind::StopWord) {
            terms.retain(|term| term.kind != Kind::StopWord);
        }
        // A glyph of a longer word says little alone, and would match all over.
        let pairs: Vec<_> =
            terms.iter().filter(|term| term.kind == Kind::Pair).map(|pair| pair.text.clone()).collect();
        terms.retain(|term| term.kind != Kind::Glyph || !pairs.iter().any(|pair| pair.contains(&term.text)));

        let pieces: Vec<_> = text.split(['"', '“', '”']).collect();
        let quoted = pieces[..pieces.len() - 1].iter().skip(1).step_by(2);
        let stem =
            particles.first().filter(|_| !text.trim().contains(' ')).map(|particle| &text[..particle.start]);
        let mut phrases: Vec<_> = quoted.copied().chain([text]).chain(stem).map(positional_terms).collect();
        phrases.retain(|phrase| !phrase.is_empty());
        phrases.dedup();

        let term_indexes: HashMap<_, _> =
            terms.iter().enumerate().map(|(at, term)| (&term.text, at)).collect();
        let in_order: Vec<_> = words.iter().filter_map(|(word, _)| term_indexes.get(word).copied()).collect();
        let adjacent_pairs =
            in_order.windows(2).map(|two| [two[0], two[1]]).filter(|[first, second]| first != second);
        let adjacent_pairs = adjacent_pairs.collect::<BTreeSet<_>>().into_iter().collect();
        Self {
            text: text.to_owned(),
            terms,
            words,
            adjacent_pairs,
            phrases,
            dates,
            asks_when: asks_when(text),
            is_lookup,
            corrected: Vec::new(),
            not_found: Vec::new(),
        }
    }

    /// Searches `guess` in the place of the term `at`.
    pub fn replace(&mut self, at: usize, guess: String, spelling: Spelling) {
        let QueryTerm { text: typed, range, .. } = self.terms[at].clone();
        let words = self.words.iter_mut().map(|(word, _)| word).chain(self.phrases.iter_mut().flatten());
        words.filter(|word| **word == typed).for_each(|word| word.clone_from(&guess));
        self.corrected.push(Correction { typed: self.text[range].to_owned(), term: guess.clone(), spelling });
        (self.terms[at].text, self.terms[at].is_guessed) = (guess, true);
    }

    /// The corrected query without its dates and `names`, which would blur what its vector says of the subject.
    pub fn text_to_embed(&self, names: &[String]) -> String {
        let named = self.words.iter().filter(|(word, _)| names.contains(word)).map(|(_, range)| range);
        let left_out: Vec<_> = named.chain(self.dates.iter().map(|days| &days.query_bytes)).collect();
        let mut subject = String::new();
        for (at, c) in self.text.char_indices() {
            match self.terms.iter().find(|term| term.is_guessed && term.range.contains(&at)) {
                Some(guess) if guess.range.start == at => subject.push_str(&guess.text),
                None if !left_out.iter().any(|range| range.contains(&at)) => subject.push(c),
                _ => {}
            }
        }
        let subject = subject.replace(" 's", "").replace(" ’s", "");
        if subject.contains(char::is_alphanumeric) { subject } else { self.text.clone() }
    }
}

fn positional_terms(text: &str) -> Vec<String> {
    let mut terms = Vec::new();
    analyse(text, |term| terms.extend(term.kind.is_positional().then(|| term.text.to_owned())));
    terms
}
