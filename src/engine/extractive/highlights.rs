//! Key sentences: the few that say what was asked, decided and done in a stretch of turns.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{
    analysis::{AnalysedTurns, Sentence},
    disfluency::{is_disfluent, is_procedural, states_decision},
    phrases::Key,
    statements::Kind,
    titles::sentence_case,
};
use crate::{model::Role, text::clip};

pub(super) const MAX_SUMMARY_CHARS: usize = 450;
/// The longest quote. It leaves room for an answer beside the longest request.
const MAX_QUOTE_CHARS: usize = 220;
const MAX_NAME_CHARS: usize = 30;
/// A summary of this length takes only sentences that are nearly as good as its best.
const ENOUGH_CHARS: usize = 200;

/// At most `max_sentences` key sentences, in the order in which they were said. Empty if nobody said anything.
pub(super) fn summary(analysed: &AnalysedTurns, turns: Range<usize>, max_sentences: usize) -> String {
    let sentences = analysed.sentences(turns.clone());
    let mut weights = term_weights(analysed, sentences);
    let last_answer =
        sentences.iter().rev().find(|sentence| is_answer(analysed, sentence)).map(|last| last.turn);
    let merits: Vec<_> = sentences.iter().map(|sentence| merit(analysed, sentence, last_answer)).collect();
    let opening = analysed.opening(turns);
    let mut next =
        opening.and_then(|opening| sentences.iter().position(|other| std::ptr::eq(other, opening)));
    let mut chosen = Vec::new();
    let mut used = 0;
    let mut best_score = 0.0f32;
    let cost = |at: usize| {
        let name = speaker(analysed, &sentences[at]).chars().count();
        sentences[at].statement.text.chars().count().min(MAX_QUOTE_CHARS) + name + ": . ".len()
    };
    while chosen.len() < max_sentences {
        if let Some(at) = next {
            chosen.push(at);
            used += cost(at);
            // An answer repeats the words of its question, so a prompt uses them up less.
            let left = if analysed.is_prompt(&sentences[at]) { 0.7 } else { 0.25 };
            for (key, _) in &sentences[at].content.terms {
                weights.entry(*key).and_modify(|weight| *weight *= left);
            }
        }
        let lacks_answer = chosen.len() == 1 && opening.is_some() && last_answer.is_some();
        let is_eligible = |at: &usize| {
            used + cost(*at) <= MAX_SUMMARY_CHARS
                && !(lacks_answer && analysed.is_prompt(&sentences[*at]))
                && !chosen.iter().any(|other| other == at || repeats(&sentences[*at], &sentences[*other]))
        };
        let scored = (0..sentences.len()).map(|at| (at, merits[at] * coverage(&sentences[at], &weights)));
        let mut best = None;
        for (at, score) in scored {
            if best.is_none_or(|(_, best)| score > best) && is_eligible(&at) {
                best = Some((at, score));
            }
        }
        let Some((at, score)) = best else { break };
        best_score = best_score.max(score);
        if score < best_score * if used < ENOUGH_CHARS { 0.1 } else { 0.3 } {
            break;
        }
        next = Some(at);
    }
    chosen.sort_unstable();
    render(analysed, chosen.iter().map(|at| &sentences[*at]))
}

fn term_weights(analysed: &AnalysedTurns, sentences: &[Sentence]) -> FxHashMap<Key, f32> {
    let mut weights = FxHashMap::<Key, f32>::default();
    for (key, weight) in sentences.iter().flat_map(|sentence| &sentence.content.terms) {
        *weights.entry(*key).or_default() += weight * weight;
    }
    weights
        .iter_mut()
        .for_each(|(key, weight)| *weight = weight.ln_1p().powf(1.5) * analysed.idf(*key).sqrt());
    weights
}

/// How much of the topic a sentence holds for its length.
fn coverage(sentence: &Sentence, weights: &FxHashMap<Key, f32>) -> f32 {
    let held: f32 = sentence.content.terms.iter().map(|(key, _)| weights[key]).sum();
    (held / (sentence.statement.text.len() as f32 + 60.0)).powf(0.8)
}

fn is_answer(analysed: &AnalysedTurns, sentence: &Sentence) -> bool {
    analysed.is_assistant_chat && !analysed.is_prompt(sentence)
}

/// What a sentence is worth whatever its subject.
fn merit(analysed: &AnalysedTurns, sentence: &Sentence, last_answer: Option<usize>) -> f32 {
    let text = sentence.statement.text.as_str();
    let is_prompt = analysed.is_prompt(sentence);
    let kind = match sentence.statement.kind {
        _ if !analysed.is_assistant_chat && is_procedural(text) => 0.02,
        _ if !analysed.is_assistant_chat && states_decision(text) && sentence.content.terms.len() > 2 => 4.0,
        Kind::Decision if analysed.is_assistant_chat => 1.8,
        Kind::Outcome if analysed.is_assistant_chat => 2.2,
        Kind::Request | Kind::Rule if is_prompt => 1.4,
        Kind::Question if is_prompt => 1.0,
        Kind::Question => 0.3,
        Kind::Decision | Kind::Outcome | Kind::Request | Kind::Rule | Kind::Open => 1.15,
        Kind::Plain | Kind::Filler => 1.0,
    };
    let first_word = text.split([' ', '\'', '’', ',']).next().unwrap_or_default();
    let leans_on_context =
        ["It", "That", "This", "They", "These", "Those", "He", "She", "Which", "Because", "Or", "If"];
    let is_fragment = !analysed.is_assistant_chat && !text.ends_with(is_full_stop);
    let factors = [
        (sentence.is_in_focus, 3.0),
        (sentence.statement.is_aside, 0.45),
        (text.ends_with(':'), 0.4),
        (text.len() < 30, 0.5),
        (is_fragment, 0.6),
        (!analysed.is_assistant_chat && is_disfluent(text), 0.2),
        (!analysed.is_assistant_chat && text.len() < 60, 0.6),
        (text.chars().count() > MAX_QUOTE_CHARS, 0.4),
        (leans_on_context.contains(&first_word), 0.7),
        (is_prompt && sentence.index_in_turn > 3, 0.4),
        (is_answer(analysed, sentence) && sentence.index_in_turn == 0, 1.5),
        (last_answer == Some(sentence.turn), 1.4),
    ];
    kind * factors.iter().filter(|(applies, _)| *applies).map(|(_, factor)| factor).product::<f32>()
}

fn repeats(sentence: &Sentence, earlier: &Sentence) -> bool {
    let terms = &sentence.content.terms;
    let shared = terms.iter().filter(|term| earlier.content.terms.contains(term)).count();
    let reports_it_done = sentence.statement.kind == Kind::Outcome && earlier.statement.kind != Kind::Outcome;
    shared * 4 >= terms.len() * 3 && !reports_it_done
}

fn speaker<'a>(analysed: &AnalysedTurns<'a>, sentence: &Sentence) -> std::borrow::Cow<'a, str> {
    let turn = &analysed.turns[sentence.turn];
    clip(
        turn.name.as_deref().unwrap_or(if turn.role == Role::User { "User" } else { "Assistant" }),
        MAX_NAME_CHARS,
    )
}

fn render<'a>(analysed: &AnalysedTurns, sentences: impl Iterator<Item = &'a Sentence>) -> String {
    let mut quotes = Vec::new();
    let mut previous = None;
    for sentence in sentences {
        let name = speaker(analysed, sentence);
        let text = with_full_stop(&clip(&sentence.statement.text, MAX_QUOTE_CHARS));
        // With an assistant, a first word in lower case may be a name such as `npm`.
        let text = if analysed.is_assistant_chat { text } else { sentence_case(&text) };
        quotes.push(if previous.as_ref() == Some(&name) { text } else { format!("{name}: {text}") });
        previous = Some(name);
    }
    quotes.join(" ")
}

fn is_full_stop(c: char) -> bool {
    ".?!…。？！؟।".contains(c)
}

/// The sentence with a mark at its end.
pub(super) fn with_full_stop(sentence: &str) -> String {
    let text = sentence.trim_end_matches([':', ',', ';', ' ']);
    if text.trim_end_matches(['"', '”', ')']).ends_with(is_full_stop) {
        text.to_owned()
    } else {
        format!("{text}.")
    }
}
