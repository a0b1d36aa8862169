//! Grounding: checking a summary's identifiers and quotations against its source, to find invented ones.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{model::Turn, text::identifiers};

/// The fewest words of a quotation that is checked. Shorter ones are mostly names and labels.
const MIN_QUOTED_WORDS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Grounding {
    /// Identifiers and quotations in the summary that its source lacks.
    pub unsupported: Vec<String>,
    /// Up to 50 of the source's identifiers that did not fit.
    pub dropped: Vec<String>,
}

/// The identifiers and quotations in `summary` that none of `sources` has.
pub(super) fn unsupported<'a>(summary: &str, sources: impl Iterator<Item = &'a str> + Clone) -> Vec<String> {
    static QUOTATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?:^|[\s(:])["“«]([^\s"“”«»][^"“”«»\n]*)["”»]"#).expect("a valid pattern")
    });
    let mut unsupported = identifiers::unsupported(summary, sources.clone());
    let quotes = QUOTATION.captures_iter(summary).map(|found| {
        let (_, [quote]) = found.extract();
        quote
    });
    let mut quotes: Vec<_> =
        quotes.filter(|quote| quote.split_whitespace().count() >= MIN_QUOTED_WORDS).collect();
    quotes.retain(|quote| !sources.clone().any(|source| source.contains(quote)));
    if !quotes.is_empty() {
        let source: String = sources.map(normalize).collect();
        let is_in_source = |quote: &str| {
            quote.split('…').flat_map(|part| part.split("...")).all(|part| source.contains(&normalize(part)))
        };
        unsupported.extend(quotes.into_iter().filter(|quote| !is_in_source(quote)).map(String::from));
    }
    unsupported
}

/// Only the letters and digits, in lower case: case, spacing and punctuation do not make a quotation false.
fn normalize(text: &str) -> String {
    text.replace(r"\n", "").chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The texts that a summary may draw on: the turns, their speakers' names and the `earlier` summary.
pub(super) fn sources<'a>(earlier: &'a str, turns: &'a [Turn]) -> impl Iterator<Item = &'a str> + Clone {
    let said = turns.iter().flat_map(|turn| turn.name.as_deref().into_iter().chain([turn.text.as_str()]));
    said.chain([earlier])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invented_quotation_is_unsupported_and_a_real_one_is_not() {
        let summary = r#"The user said "never touch the schema" and "delete all the backups"."#;
        let found = unsupported(summary, ["Never touch\nthe schema, please."].into_iter());
        assert_eq!(found, ["delete all the backups"]);
    }
}
