//! A truthful label for turns in which no user or assistant says anything of substance.

use rustc_hash::FxHashMap;

use super::{
    highlights::finished,
    keywords::{MOST_KEYWORDS, distinct},
    lexicon::Lexicon,
    phrases::content,
    titles::{LONGEST_TITLE, listed},
};
use crate::{
    engine::Label,
    model::{Role, Turn},
    text::{clip, head, single_line},
};

const LONGEST_EXCERPT: usize = 140;

pub(super) fn label(turns: &[Turn]) -> Label {
    let count = if turns.len() == 1 { "1 turn".to_owned() } else { format!("{} turns", turns.len()) };
    let excerpt =
        |text: &str| clip(&single_line(head(text.trim_start(), 1_000)), LONGEST_EXCERPT).into_owned();
    let written = || turns.iter().filter(|turn| !turn.text.trim().is_empty());
    let tools = tools_by_use(turns);
    let first = written().find(|turn| turn.role != Role::System).or_else(|| written().next());
    let Some(first) = first else {
        let summary = format!("{count} without text.");
        return Label { title: "Empty conversation".into(), summary, keywords: tools };
    };
    let start = excerpt(first.calls().next().map_or(&first.text, |call| call.arguments));
    let (title, summary) = match first.role {
        _ if !tools.is_empty() => {
            let names = clip(&listed(&tools, true), LONGEST_EXCERPT).into_owned();
            let result = turns.iter().rev().flat_map(Turn::results).find(|result| !result.trim().is_empty());
            let result =
                result.map(|result| format!(" Last result: {}", excerpt(result))).unwrap_or_default();
            (format!("Tool calls: {names}"), format!("{count} of work with {names}.{result}"))
        }
        Role::Tool => ("Tool output".into(), format!("{count} of tool output, starting: {start}")),
        Role::System => ("System instructions".into(), format!("Only instructions, starting: {start}")),
        _ if start.is_empty() => ("Tool call".into(), format!("{count} with a tool call.")),
        _ => (start.clone(), format!("{count} with no clear subject, starting: {start}")),
    };
    let phrases = content(&start, &Lexicon::default()).mentions;
    let phrases = phrases.iter().map(|mention| &start[mention.range.clone()]);
    let keywords = distinct(tools.iter().map(String::as_str).chain(phrases));
    Label { title: clip(&title, LONGEST_TITLE).into_owned(), summary: finished(&summary), keywords }
}

fn tools_by_use(turns: &[Turn]) -> Vec<String> {
    let mut uses = FxHashMap::<&str, usize>::default();
    for turn in turns {
        let answering = turn.name.iter().filter(|_| turn.role == Role::Tool);
        turn.tools.iter().chain(answering).for_each(|name| *uses.entry(name).or_default() += 1);
    }
    let mut ranked: Vec<_> = uses.into_iter().collect();
    ranked.sort_unstable_by_key(|&(name, uses)| (std::cmp::Reverse(uses), name));
    ranked.into_iter().take(MOST_KEYWORDS).map(|(name, _)| name.to_owned()).collect()
}
