//! The one message that stands for everything evicted.

use crate::{engine::pinned, model::ItemId, text::Tokens};

const HEADER: &str = "[Summary of the earlier conversation]\n";
const WHERE_MARK: &str = "\n[Earlier turns are kept whole";
const ANSWERED_MARK: &str = "\n[The assistant message that the user last answered, verbatim]\n";
const QUOTE_MARK: &str = "\n[Latest user message, verbatim]\n";

/// Code quotes, never a model.
#[derive(Clone, Copy, Default)]
pub(super) struct Pieces<'a> {
    pub summary: &'a str,
    pub whereabouts: Option<&'a str>,
    pub answered: Option<&'a str>,
    pub request: Option<&'a str>,
}

impl Pieces<'_> {
    pub fn write(self) -> String {
        let marked =
            [(WHERE_MARK, self.whereabouts), (ANSWERED_MARK, self.answered), (QUOTE_MARK, self.request)];
        let marked = marked.into_iter().filter_map(|(mark, text)| Some([mark, text?]));
        [HEADER, self.summary].into_iter().chain(marked.flatten()).collect()
    }
}

/// Says that the turns up to `last` are in `memory`, and where a result is that was `too_large` for the list.
pub(super) fn whereabouts(memory: &ItemId, last: usize, too_large: Option<(usize, Tokens)>) -> String {
    let cut = too_large.map(|(place, cost)| {
        format!(
            " The latest result, of {cost} tokens, was too large and was cut: it is message_index {place}."
        )
    });
    let (id, cut) = (serde_json::json!(memory), cut.unwrap_or_default());
    format!(" for session_search and session_expand: session_id {id}, up to message_index {last}.{cut}]")
}

/// Whether it could be quoted without posing as the user's words.
pub(super) fn is_quotable(answered: &str) -> bool {
    !answered.contains(QUOTE_MARK.trim())
}

/// Keeps words from the transcript from posing as one of the pieces that code writes.
pub(super) fn defuse(summary: String) -> String {
    let rest = pinned::split(&summary).1;
    let pins = &summary[..summary.len() - rest.len()];
    let rest = [WHERE_MARK, ANSWERED_MARK, QUOTE_MARK]
        .iter()
        .map(|mark| mark.trim())
        .fold(rest.to_owned(), |rest, mark| {
            rest.replace(mark, &mark.replace('[', "(").replace(']', ")").to_lowercase())
        });
    format!("{pins}{rest}")
}

/// `None` if `text` is no such message.
pub(super) fn read(text: &str) -> Option<Pieces<'_>> {
    fn split<'a>(text: &'a str, mark: &str) -> (&'a str, Option<&'a str>) {
        text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
    }
    let (text, request) = split(text.strip_prefix(HEADER)?, QUOTE_MARK);
    let (text, answered) = split(text, ANSWERED_MARK);
    let (summary, whereabouts) = split(text, WHERE_MARK);
    Some(Pieces { summary, whereabouts, answered, request })
}
