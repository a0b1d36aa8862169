//! Printing a session's card and facts to a terminal.

use std::io::{self, Write};

use serde_json::Value;

use super::terminal::{ASIDE, HEADING, entries, line};
use crate::text::clip;

const MAX_SHOWN: usize = 10;
const MAX_LINE_CHARS: usize = 140;

type FormatFact<'a> = &'a dyn Fn(&Value) -> String;

const CARD: [(&str, &str); 3] = [("Asked", "asked"), ("Outcome", "outcome"), ("Open", "open")];

pub(super) fn has_card(card: &Value) -> bool {
    CARD.iter().any(|(_, field)| !entries(&card[field]).is_empty())
}

pub(super) fn write_card(out: &mut impl Write, card: &Value) -> io::Result<()> {
    for (heading, field) in CARD.iter().filter(|(_, field)| !entries(&card[field]).is_empty()) {
        writeln!(out, "{HEADING}{heading}{HEADING:#}")?;
        for entry in entries(&card[field]) {
            let turn = entry["message_index"].as_u64().map_or("note".into(), |turn| format!("#{turn}"));
            writeln!(out, "  {ASIDE}{turn:>5}{ASIDE:#}  {}", line(&entry["text"]))?;
        }
    }
    writeln!(out)
}

pub(super) fn write(out: &mut impl Write, facts: &Value) -> io::Result<()> {
    let verdict = |passed: &Value, [yes, no]: [&'static str; 2]| {
        passed.as_bool().map_or("no verdict", |passed| if passed { yes } else { no })
    };
    let lists: [(&str, &str, FormatFact); 7] = [
        ("Requests", "requests", &|fact| line(&fact["text"])),
        ("Files changed", "files_changed", &|fact| line(&fact["path"])),
        ("Checks", "checks", &|fact| {
            format!("{}: {}", verdict(&fact["passed"], ["passed", "failed"]), line(&fact["command"]))
        }),
        ("Commits", "commits", &|fact| format!("{} {}", line(&fact["sha"]), line(&fact["subject"]))),
        ("Actions", "actions", &|fact| {
            format!(
                "{}: {} {}",
                verdict(&fact["ok"], ["done", "failed"]),
                line(&fact["tool"]),
                line(&fact["arguments"])
            )
        }),
        ("Errors", "errors", &|fact| format!("{}: {}", line(&fact["tool"]), line(&fact["text"]))),
        ("Links", "links", &|fact| line(&fact["url"])),
    ];
    for (heading, field, words) in lists {
        let all = entries(&facts[field]);
        let (earlier, shown) = all.split_at(all.len().saturating_sub(MAX_SHOWN));
        let note = if earlier.is_empty() {
            String::new()
        } else {
            format!("  the last {MAX_SHOWN} of {}; --json has all", all.len())
        };
        if !shown.is_empty() {
            writeln!(out, "{HEADING}{heading}{HEADING:#}{ASIDE}{note}{ASIDE:#}")?;
        }
        shown.iter().try_for_each(|fact| write_fact(out, fact, &words(fact)))?;
    }
    let ending = &facts["ending"];
    if !ending.is_null() {
        writeln!(out, "{HEADING}Ending{HEADING:#}")?;
        write_fact(out, ending, &format!("{}: {}", line(&ending["state"]), line(&ending["text"])))?;
    }
    writeln!(out)
}

fn write_fact(out: &mut impl Write, fact: &Value, words: &str) -> io::Result<()> {
    writeln!(
        out,
        "  {ASIDE}{:>5}{ASIDE:#}  {}",
        format!("#{}", fact["message_index"]),
        clip(words, MAX_LINE_CHARS)
    )
}
