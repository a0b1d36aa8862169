//! A query string as terms and quoted phrases. There is no other syntax, so none is an error.

use std::collections::HashSet;

use crate::{
    error::{Error, Result},
    text::terms::{Kind, analyse},
};

const LONGEST_QUERY: usize = 8 * 1024;

pub(super) struct QueryTerm {
    pub text: String,
    pub kind: Kind,
}

pub(super) struct Query {
    /// Distinct. Stop words are among them only if the query has nothing else.
    pub terms: Vec<QueryTerm>,
    pub phrases: Vec<Vec<String>>,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self> {
        if text.trim().is_empty() {
            return Err(Error::invalid("`query` is blank: say what to look for"));
        }
        if text.len() > LONGEST_QUERY {
            return Err(Error::invalid(format!("`query` is longer than {LONGEST_QUERY} bytes")));
        }
        let (mut terms, mut seen) = (Vec::new(), HashSet::new());
        analyse(text, |term| {
            if seen.insert((term.text.to_owned(), term.kind == Kind::StopWord)) {
                terms.push(QueryTerm { text: term.text.to_owned(), kind: term.kind });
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
        let phrases =
            quoted.map(|phrase| positional_terms(phrase)).filter(|phrase| !phrase.is_empty()).collect();
        Ok(Self { terms, phrases })
    }
}

fn positional_terms(text: &str) -> Vec<String> {
    let mut terms = Vec::new();
    analyse(text, |term| terms.extend(term.kind.is_positional().then(|| term.text.to_owned())));
    terms
}
