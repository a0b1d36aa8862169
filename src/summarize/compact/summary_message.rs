//! Writing and parsing the summary message, which stands for everything evicted.

use crate::{engine::pinned, model::ItemId, text::Tokens};

const HEADER: &str = "[Summary of the earlier conversation]\n";
const WHERE_MARK: &str = "\n[Earlier turns are kept whole";
/// The start of the label before each carried text.
const CARRIED_MARK: &str = "\n[Verbatim, ";
const ANSWERED_MARK: &str = "\n[The assistant message that the user last answered, verbatim]\n";
const QUOTE_MARK: &str = "\n[Latest user message, verbatim]\n";

/// The sections of a summary message. The quotes are made by code, never by a model.
#[derive(Clone, Copy, Default)]
pub(super) struct SummaryMessage<'a> {
    pub summary: &'a str,
    /// Where the evicted turns are stored; see [`whereabouts`].
    pub whereabouts: Option<&'a str>,
    /// The carried texts, from [`Label::write`]. They follow from the list, so they are never stored.
    pub carried: Option<&'a str>,
    pub answered: Option<&'a str>,
    pub request: Option<&'a str>,
}

impl SummaryMessage<'_> {
    pub fn write(self) -> String {
        let marked = [
            (WHERE_MARK, self.whereabouts),
            (CARRIED_MARK, self.carried),
            (ANSWERED_MARK, self.answered),
            (QUOTE_MARK, self.request),
        ];
        let marked = marked.into_iter().filter_map(|(mark, text)| Some([mark, text?]));
        [HEADER, self.summary].into_iter().chain(marked.flatten()).collect()
    }
}

/// The label of something carried: where a text was, or that a system message follows the summary message.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Label {
    Opening,
    Later,
    Aside,
    /// One for each carried system message.
    Message {
        is_opening: bool,
    },
}

impl Label {
    const WORDS: [(Self, &str); 5] = [
        (Self::Opening, "from the start of the conversation]\n"),
        (Self::Later, "from later in the conversation]\n"),
        (Self::Aside, "sent with a tool's result]\n"),
        (Self::Message { is_opening: true }, "a system message from the start follows]"),
        (Self::Message { is_opening: false }, "a later system message follows]"),
    ];

    /// Joins the carried texts, each after its label; `None` if nothing is carried.
    pub fn write(carried: &[(Self, String)]) -> Option<String> {
        let words =
            |label: &Self| Self::WORDS.iter().find(|(own, _)| own == label).map_or("", |(_, words)| words);
        let pieces = carried.iter().map(|(label, text)| format!("{}{}", words(label), escape_marks(text)));
        (!carried.is_empty()).then(|| pieces.collect::<Vec<_>>().join(CARRIED_MARK))
    }

    pub fn read(carried: &str) -> impl Iterator<Item = (Self, &str)> {
        let read = |piece| {
            Self::WORDS.iter().find_map(|(label, words)| Some((*label, str::strip_prefix(piece, words)?)))
        };
        carried.split(CARRIED_MARK).filter_map(read)
    }
}

/// Which of recap's tools for reading evicted turns the agent has.
#[derive(Clone, Copy)]
pub(super) struct RecallTools {
    pub search: bool,
    pub expand: bool,
}

impl RecallTools {
    pub const BOTH: Self = Self { search: true, expand: true };

    /// Rewrites a text from [`whereabouts`] so that it names only these tools.
    pub fn named_in(self, whereabouts: &str) -> String {
        let tools = match (self.search, self.expand) {
            (true, true) => " for session_search and session_expand",
            (true, false) => " for session_search",
            (false, true) => " for session_expand",
            (false, false) => " by recap",
        };
        format!("{tools}:{}", whereabouts.split_once(':').map_or("", |(_, rest)| rest))
    }
}

/// The note that the turns up to `last` are in `memory`, and where a result is that was `too_large` for the list.
pub(super) fn whereabouts(memory: &ItemId, last: usize, too_large: Option<(usize, Tokens)>) -> String {
    let cut = too_large.map(|(position, cost)| {
        format!(
            " The latest result, of {cost} tokens, was too large and was cut: it is message_index {position}."
        )
    });
    let id = serde_json::json!(memory);
    let cut = cut.unwrap_or_default();
    RecallTools::BOTH.named_in(&format!(": session_id {id}, up to message_index {last}.{cut}]"))
}

/// Whether the assistant's words can be quoted without posing as the user's.
pub(super) fn is_quotable(answered: &str) -> bool {
    !answered.contains(QUOTE_MARK.trim())
}

/// Escapes the section marks in a summary, so that words from the transcript cannot pose as a section that code
/// writes. The pins stay as they are.
pub(super) fn escape_summary(summary: String) -> String {
    let (_, rest) = pinned::split(&summary);
    let pins = &summary[..summary.len() - rest.len()];
    format!("{pins}{}", escape_marks(rest))
}

fn escape_marks(text: &str) -> String {
    let marks = [WHERE_MARK, CARRIED_MARK, ANSWERED_MARK, QUOTE_MARK].map(str::trim);
    let escaped = |mark: &str| mark.replace('[', "(").replace(']', ")").to_lowercase();
    marks.into_iter().fold(text.to_owned(), |text, mark| text.replace(mark, &escaped(mark)))
}

/// Parses a summary message; `None` if `text` is not one.
pub(super) fn read(text: &str) -> Option<SummaryMessage<'_>> {
    fn split<'a>(text: &'a str, mark: &str) -> (&'a str, Option<&'a str>) {
        text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
    }
    let (text, request) = split(text.strip_prefix(HEADER)?, QUOTE_MARK);
    let (text, answered) = split(text, ANSWERED_MARK);
    let (text, carried) = split(text, CARRIED_MARK);
    let (summary, whereabouts) = split(text, WHERE_MARK);
    Some(SummaryMessage { summary, whereabouts, carried, answered, request })
}
