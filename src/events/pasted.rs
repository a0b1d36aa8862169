//! Separating a user's own words from what they quote or paste, by the shape of its lines.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;

use super::{EventKind, pattern};
use crate::model::Role;

/// Fewer lines of code or output are part of what the user says.
const MIN_PASTED_LINES: usize = 3;
/// How many lines of prose a paste may have in a row: a log has the odd sentence in it.
const MAX_GAP_LINES: usize = 1;

/// The event for the `texts` of one message, if there are any.
pub(super) fn user_event<'a>(texts: &[&'a str]) -> Option<EventKind<'a>> {
    let first = *texts.iter().find(|text| !text.is_empty())?;
    let own = texts.iter().map(|text| own_words(text)).filter(|words| !words.is_empty());
    let own = own.reduce(|all, words| format!("{all}\n{words}").into());
    Some(own.map_or(EventKind::Pasted(first), |words| EventKind::Said(Role::User, words)))
}

fn own_words(text: &str) -> Cow<'_, str> {
    if !text.contains('\n') && !text.starts_with('>') {
        return text.into();
    }
    let lines: Vec<_> = text.lines().collect();
    let mut is_own = vec![true; lines.len()];
    let mut in_fence = false;
    let mut output = Vec::new();
    let mut gap = 0;
    let end_paste = |output: &mut Vec<usize>, is_own: &mut [bool]| {
        if output.len() >= MIN_PASTED_LINES {
            is_own[output[0]..=output[output.len() - 1]].fill(false);
        }
        output.clear();
    };
    for (at, line) in lines.iter().enumerate() {
        let is_fence = line.trim_start().starts_with("```") && line.matches("```").count() == 1;
        is_own[at] = !(in_fence || is_fence || line.trim_start().starts_with('>'));
        in_fence ^= line.matches("```").count() % 2 == 1;
        if is_own[at] && is_output(line) {
            output.push(at);
            gap = 0;
        } else if !line.trim().is_empty() {
            // After an empty line, words are the user's again.
            gap += if at > 0 && lines[at - 1].trim().is_empty() { MAX_GAP_LINES + 1 } else { 1 };
            if gap > MAX_GAP_LINES {
                end_paste(&mut output, &mut is_own);
            }
        }
    }
    end_paste(&mut output, &mut is_own);
    if is_own.iter().all(|is_own| *is_own) {
        return text.into();
    }
    let own: Vec<_> =
        lines.into_iter().zip(is_own).filter_map(|(line, is_own)| is_own.then_some(line)).collect();
    own.join("\n").trim().to_owned().into()
}

/// Whether a program wrote the line: it opens as logs, prompts and stack frames do, or is mostly not words.
fn is_output(line: &str) -> bool {
    static OPENING: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r#"^\s*(?:[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}[ T][0-9]|[0-9]{2}:[0-9]{2}:[0-9]{2}|\[[^\]]{3,}\][ :]|[$❯⏺⎿] |(?:===|---) |(?:TRACE|DEBUG|INFO|WARN|WARNING|ERROR|FATAL|FAIL|PASS)\b|(?:error|warning|fatal|panic|hint|remote)(?:\[\S+\])?: |Traceback |File "|at \S+ ?\(|[A-Za-z.]+(?:Error|Exception): |\S+\.[a-z]+:[0-9]+:)"#,
        )
    });
    static LIST_ITEM: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\s*(?:[-*•]|#+|[0-9]{1,2}[.)]) "));
    let is_word = |word: &&str| {
        let bare = word.trim_matches(|c: char| ",.;:!?()\"'*`".contains(c));
        !bare.is_empty() && bare.chars().all(|c| c.is_alphabetic() || !c.is_ascii() || "'-".contains(c))
    };
    let words = || line.split_whitespace().take(40);
    let is_indented = line.starts_with("    ") || line.starts_with('\t');
    let is_unlike_prose =
        words().next().is_some() && (is_indented || words().filter(is_word).count() * 2 < words().count());
    OPENING.is_match(line) || is_unlike_prose && !LIST_ITEM.is_match(line)
}
