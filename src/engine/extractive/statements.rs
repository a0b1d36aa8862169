//! Splitting a turn's prose into clean sentences, each classified by what it does in the conversation.

pub(super) use super::cues::Kind;
use super::{cues, lexicon, speech};
use crate::{
    events::passages::{Form, blocks, sentences},
    model::Role,
    text::{both_ends, clip},
};

/// How much of a huge turn is read, from its two ends. Its middle is nearly always pasted material.
const MAX_READ_BYTES: usize = 12_000;
const MAX_SENTENCE_CHARS: usize = 400;

/// A cleaned sentence and its kind, such as a request or a decision.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Statement {
    /// One line in the speaker's own words, identifiers untouched.
    pub text: String,
    pub kind: Kind,
    /// Whether it comes from a heading, list item or quotation, and so may not stand on its own.
    pub is_aside: bool,
}

/// The sentences of what the speaker said, in order.
pub(super) fn statements(words: &str, speaker: Role) -> Vec<Statement> {
    let mut found = Vec::new();
    for block in blocks(&both_ends(words, MAX_READ_BYTES))
        .into_iter()
        .filter(|it| it.is_prose() || it.form == Form::Heading)
    {
        for sentence in sentences(&speech::clean_up(&block.text)) {
            let sentence = sentence.trim_start_matches([',', ' ']);
            let text = clip(speech::without_opener(sentence), MAX_SENTENCE_CHARS);
            if text.contains(char::is_alphanumeric) {
                let kind = cues::classify(&text, speaker);
                found.push(Statement {
                    text: capitalized(&text),
                    kind,
                    is_aside: block.form != Form::Sentence,
                });
            }
        }
    }
    found
}

/// Capitalizes the first word if it is an everyday one. Any other word may be a name such as `npm`.
fn capitalized(sentence: &str) -> String {
    let first = sentence.split([' ', '\'', ',']).next().unwrap_or_default();
    let mut text = sentence.to_owned();
    if first.bytes().all(|byte| byte.is_ascii_lowercase())
        && (cues::is_filler_word(first) || lexicon::is_modifier(first))
        && let Some(letter) = text.get_mut(..1)
    {
        letter.make_ascii_uppercase();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(text: &str) -> Vec<String> {
        statements(text, Role::User).into_iter().map(|statement| statement.text).collect()
    }

    #[test]
    fn markdown_gives_its_prose_only() {
        let text = "## Plan\n1. **Move** [the cache](http://a.io/b).\n```\nlet x = 1;\n```\n| a | b |\nKeep `**/*.rs`.";
        assert_eq!(texts(text), ["Plan", "Move the cache.", "Keep `**/*.rs`."]);
    }

    #[test]
    fn sentences_do_not_end_inside_identifiers_or_after_abbreviations() {
        let text = "Ask Dr. Lee about https://a.io/x?Id=7, e.g. today. npm broke in v1.2.";
        assert_eq!(texts(text), ["Ask Dr. Lee about https://a.io/x?Id=7, e.g. today.", "npm broke in v1.2."]);
    }

    #[test]
    fn text_without_spaces_splits_at_its_own_marks() {
        assert_eq!(texts("缓存坏了。怎么修？"), ["缓存坏了。", "怎么修？"]);
    }

    #[test]
    fn a_huge_turn_keeps_both_ends() {
        let found = texts(&format!("Read this log.\n{}Why did it stop?", "größe 12 ok\n".repeat(100_000)));
        assert_eq!((&*found[0], &*found[found.len() - 1]), ("Read this log.", "Why did it stop?"));
        assert!(found.len() < 1_000);
    }
}
