//! Splitting a text into the words that clustering uses.

use crate::text::{
    languages::Language,
    terms::{Kind, analyse},
};

/// A word of a text, with its search term.
pub(super) struct Word<'t> {
    pub term: String,
    /// A byte offset into the text.
    pub start: usize,
    pub spelled: &'t str,
    pub role: WordRole,
    /// Only spaces are between it and the word before.
    pub is_adjacent: bool,
}

/// What a word may contribute to a cluster's name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WordRole {
    Content,
    /// A stop word such as "the", which may appear within a phrase.
    Filler,
    /// A word with a capital in the middle of a sentence.
    Capitalized,
}

/// The words that may show a text's subject. Ids, figures and addresses do not, and nor do the names in
/// `ann_lee_42`.
pub(super) fn words(text: &str) -> Vec<Word<'_>> {
    let mut words = Vec::<Word>::new();
    let language = Language::of(text);
    // German gives every noun a capital.
    let has_capital_nouns =
        language.is_some_and(|language| language.is_stop_word("und") && language.is_stop_word("nicht"));
    let is_id = |run: &str| {
        run.is_ascii() && (run.contains(char::is_numeric) || run.contains("://") || run.contains('@'))
    };
    for run in text.split_whitespace().filter(|run| !is_id(run)) {
        let offset = run.as_ptr().addr() - text.as_ptr().addr();
        analyse(run, |term| {
            if !matches!(term.kind, Kind::Word | Kind::StopWord | Kind::Pair) {
                return;
            }
            let start = offset + term.range.start;
            let spelled = &run[term.range];
            let is_filler = term.kind == Kind::StopWord
                || spelled.len() <= 2
                || language.is_some_and(|it| it.is_stop_word(spelled));
            let before = text[..start].trim_end_matches([' ', '"', '“', '*', '(']);
            let opens_sentence = before.is_empty() || before.ends_with(['.', '!', '?', ':', '\n', '-']);
            let role = match spelled.starts_with(char::is_uppercase) && !opens_sentence && !has_capital_nouns
            {
                _ if is_filler => WordRole::Filler,
                true => WordRole::Capitalized,
                false => WordRole::Content,
            };
            let gap = |last: &Word| text.get(last.start + last.spelled.len()..start).unwrap_or_default();
            let is_adjacent = words.last().is_some_and(|last| gap(last).bytes().all(|byte| byte == b' '));
            words.push(Word { term: term.text.to_owned(), start, spelled, role, is_adjacent });
        });
    }
    words
}
