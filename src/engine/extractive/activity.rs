//! The fallback label, for turns in which no user or assistant says anything of substance.

use super::{
    highlights::with_full_stop,
    keywords::distinct,
    titles::{MAX_TITLE_CHARS, join_list},
};
use crate::{
    engine::Label,
    model::{Role, Turn},
    text::{clip, head, single_line},
};

const MAX_EXCERPT_CHARS: usize = 140;

pub(super) fn label(turns: &[Turn]) -> Label {
    let count = if turns.len() == 1 { "1 turn".to_owned() } else { format!("{} turns", turns.len()) };
    let excerpt =
        |text: &str| clip(&single_line(head(text.trim_start(), 1_000)), MAX_EXCERPT_CHARS).into_owned();
    let written = || turns.iter().filter(|turn| !turn.text.trim().is_empty());
    let keywords = distinct(turns.iter().flat_map(|turn| &turn.tools).map(String::as_str));
    let first = written().find(|turn| turn.role != Role::System).or_else(|| written().next());
    let (title, summary) = match first.map(|first| (first.role, excerpt(&first.text))) {
        None => ("Empty conversation".into(), format!("{count} without text")),
        _ if !keywords.is_empty() => {
            let names = clip(&join_list(&keywords, true), MAX_EXCERPT_CHARS).into_owned();
            let result = turns.iter().rev().flat_map(Turn::results).find(|result| !result.trim().is_empty());
            let result = result.map(|result| format!(" Last result: {}", excerpt(result)));
            (
                format!("Tool calls: {names}"),
                format!("{count} of work with {names}.{}", result.unwrap_or_default()),
            )
        }
        Some((Role::Tool, start)) => {
            ("Tool output".into(), format!("{count} of tool output, starting: {start}"))
        }
        Some((Role::System, start)) => {
            ("System instructions".into(), format!("Only instructions, starting: {start}"))
        }
        Some((_, start)) => (start.clone(), format!("{count} with no clear subject, starting: {start}")),
    };
    Label { title: clip(&title, MAX_TITLE_CHARS).into_owned(), summary: with_full_stop(&summary), keywords }
}
