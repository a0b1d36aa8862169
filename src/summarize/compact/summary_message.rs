//! The one message that stands for everything evicted.

use crate::engine::pinned;

const HEADER: &str = "[Summary of the earlier conversation]\n";
const QUOTE_MARK: &str = "\n[Latest user message, verbatim]\n";

/// Code quotes the user, never a model.
pub(super) fn write(summary: &str, quote: Option<&str>) -> String {
    let quote = quote.map(|quote| format!("{QUOTE_MARK}{quote}")).unwrap_or_default();
    format!("{HEADER}{summary}{quote}")
}

/// Keeps words from the transcript from posing as the user's.
pub(super) fn defuse(summary: String) -> String {
    let rest = pinned::split(&summary).1;
    let pins = &summary[..summary.len() - rest.len()];
    format!("{pins}{}", rest.replace(QUOTE_MARK.trim(), "(latest user message)"))
}

/// The summary and the quote, if `text` is such a message.
pub(super) fn read(text: &str) -> Option<(&str, Option<&str>)> {
    let text = text.strip_prefix(HEADER)?;
    Some(text.split_once(QUOTE_MARK).map_or((text, None), |(summary, quote)| (summary, Some(quote))))
}
