//! Summarizing a web page: its most central sentences, and the named entities in it.

use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::statements::{Kind, Statement, statements};
use crate::{
    engine::{Entity, PageSummary},
    model::Turn,
    text::{
        Tokens, identifiers, single_line,
        terms::{self, is_stop_word},
    },
};

const SUMMARY_SENTENCES: usize = 3;
const MAX_CLAIMS: usize = 5;
const MAX_ENTITIES: usize = 12;
/// With fewer content words, a line is a heading or a caption.
const MIN_TERMS: usize = 3;
/// How many pieces of a page are read, spread evenly over it: about a long book. All their terms are held in memory at once.
const MAX_PIECES: usize = 1000;

pub fn page(title: &str, pieces: &[Turn], focus: Option<&str>) -> PageSummary {
    let stride = pieces.len().div_ceil(MAX_PIECES).max(1);
    let mut seen = FxHashSet::default();
    let sentences: Vec<Statement> = pieces
        .iter()
        .step_by(stride)
        .flat_map(|piece| statements(&piece.text, piece.role))
        .filter(|s| seen.insert(s.text.clone()))
        .collect();
    let terms: Vec<_> = sentences.iter().map(|sentence| content_stems(&sentence.text)).collect();
    let mut sentences_with_term: FxHashMap<&str, f32> = FxHashMap::default();
    terms.iter().flatten().for_each(|term| *sentences_with_term.entry(term).or_default() += 1.0);
    let title_terms = content_stems(title);
    let focus_terms = content_stems(focus.unwrap_or_default());

    let worth = |at: usize| {
        let of_term = |term: &String| {
            sentences_with_term[term.as_str()].ln_1p()
                + f32::from(title_terms.contains(term))
                + 10.0 * f32::from(focus_terms.contains(term))
        };
        let is_sentence =
            !sentences[at].is_aside && !matches!(sentences[at].kind, Kind::Filler | Kind::Question);
        let form = if is_sentence && terms[at].len() >= MIN_TERMS { 1.0 } else { 0.2 };
        // Pages tend to say the main thing first.
        let lead = 1.0 + 1.0 / (1.0 + at as f32);
        form * lead * terms[at].iter().map(of_term).sum::<f32>() / (terms[at].len().max(1) as f32).sqrt()
    };
    let best = |count: usize, bonus: fn(&str) -> f32| {
        let mut ranked: Vec<_> =
            (0..sentences.len()).map(|at| (worth(at) * bonus(&sentences[at].text), at)).collect();
        ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        let good_enough = ranked.first().map_or(0.0, |(worth, _)| worth / 5.0);
        let mut chosen: Vec<usize> = Vec::new();
        for (_, at) in ranked.into_iter().take_while(|(worth, _)| *worth >= good_enough) {
            let repeats =
                |other: &usize| terms[at].intersection(&terms[*other]).count() * 3 > terms[at].len() * 2;
            if chosen.len() < count && !chosen.iter().any(repeats) {
                chosen.push(at);
            }
        }
        chosen.sort_unstable();
        chosen.into_iter().map(|at| sentences[at].text.clone()).collect::<Vec<_>>()
    };
    let summary = best(SUMMARY_SENTENCES, |_| 1.0).join(" ");
    PageSummary {
        // A page of only code or tables has no sentences.
        summary: if summary.is_empty() {
            identifiers::shorten(&single_line(pieces.first().map_or("", |piece| &piece.text)), Tokens(80))
        } else {
            summary
        },
        key_claims: best(
            MAX_CLAIMS,
            |text| if text.contains(|c: char| c.is_ascii_digit()) { 2.0 } else { 1.0 },
        ),
        entities: entities(&sentences),
    }
}

fn content_stems(text: &str) -> FxHashSet<String> {
    let mut stems = FxHashSet::default();
    terms::analyse(text, |term| {
        if matches!(term.kind, terms::Kind::Word | terms::Kind::Pair) {
            stems.insert(term.text.to_owned());
        }
    });
    stems
}

struct EntityMention<'a> {
    name: &'a str,
    kind: &'static str,
}

/// The named entities, the most mentioned first. Without a model, a name's type is known only from a word beside it.
fn entities(sentences: &[Statement]) -> Vec<Entity> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\b((?:Dr|Mr|Mrs|Ms|Prof)\.? )?(\p{Lu}\p{L}+(?: (?:of |van |de )?\p{Lu}\p{L}+)*)\b")
            .expect("a valid pattern")
    });
    const ORGANIZATIONS: &str =
        "Inc Ltd Corp Corporation GmbH Company University Institute Foundation Agency Council Bank";
    let mut mentions: Vec<EntityMention> = Vec::new();
    for Statement { text, .. } in sentences.iter().filter(|sentence| !sentence.is_aside) {
        for found in NAME.captures_iter(text) {
            let whole = found.get(2).map_or("", |name| name.as_str());
            let name = whole
                .split_once(' ')
                .filter(|(first, _)| is_stop_word(&first.to_lowercase()))
                .map_or(whole, |(_, rest)| rest);
            // Any word is in capitals at the start of a sentence.
            let may_be_any_word = found.get(2).is_some_and(|name| name.start() == 0) && !whole.contains(' ');
            let kind = match found.get(1) {
                _ if may_be_any_word || is_stop_word(&name.to_lowercase()) => continue,
                Some(_) => "person",
                None if name.split(' ').any(|word| ORGANIZATIONS.split(' ').any(|known| known == word)) => {
                    "organization"
                }
                None => "name",
            };
            mentions.push(EntityMention { name, kind });
        }
        mentions.extend(identifiers::find(text).filter_map(|found| {
            let kind = match found.kind {
                identifiers::Kind::Url => "url",
                identifiers::Kind::Version => "version",
                identifiers::Kind::Amount => "amount",
                identifiers::Kind::Code | identifiers::Kind::Path | identifiers::Kind::Email => "identifier",
                _ => return None,
            };
            Some(EntityMention { name: found.text, kind })
        }));
    }
    let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
    mentions.iter().for_each(|mention| *counts.entry(mention.name).or_default() += 1);
    mentions.sort_by_key(|mention| std::cmp::Reverse(counts[mention.name]));
    mentions.retain(|mention| counts.remove(mention.name).is_some());
    mentions
        .into_iter()
        .take(MAX_ENTITIES)
        .map(|EntityMention { name, kind }| Entity { name: name.into(), kind: kind.into() })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Role;

    #[test]
    fn the_end_of_a_very_long_page_is_read_too() {
        let mut pieces =
            vec![Turn::new(Role::User, "The harbour office opens every weekday."); 2 * MAX_PIECES];
        pieces.extend(vec![Turn::new(Role::User, "The lighthouse keeper retires next spring."); 10]);
        assert_eq!(
            page("", &pieces, Some("lighthouse keeper")).summary,
            "The lighthouse keeper retires next spring."
        );
    }
}
