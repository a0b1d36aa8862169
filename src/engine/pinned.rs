//! Pinned text, which a rolling summary carries verbatim in a block at its start that no engine sees.

const OPEN: &str = "<pinned>\n";
const CLOSE: &str = "\n</pinned>";

/// The `<pinned>` block, or an empty string if nothing is pinned.
pub fn block(pinned: &[String]) -> String {
    if pinned.is_empty() { String::new() } else { format!("{OPEN}{}{CLOSE}", pinned.join("\n")) }
}

/// What an earlier summary has pinned, and the rest of it.
pub fn split(summary: &str) -> (Option<&str>, &str) {
    match summary.strip_prefix(OPEN).and_then(|rest| rest.rsplit_once(CLOSE)) {
        Some((pinned, rest)) => (Some(pinned), rest.trim_start()),
        None => (None, summary),
    }
}

/// Breaks any `pinned` tag in `narrative`, so that words from the transcript cannot pose as the block's edges.
pub(super) fn escape_tags(narrative: &str) -> String {
    narrative.replace("pinned>", "pinned)")
}
