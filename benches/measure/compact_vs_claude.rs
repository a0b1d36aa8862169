//! The `compact-vs-claude` benchmark: recap's summary beside Claude Code's own, of the same messages and in
//! the same tokens.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use recap::{
    model::{Role, Turn},
    text::Tokens,
};
use regex::Regex;
use serde_json::json;

use crate::support::{
    logs::{json_strings, parse_turn, records},
    server::{Caller, Server},
};

/// The files, symbols and requests that a summary keeps, beside Claude Code's own at its compactions
///
/// At each place where Claude Code compacted, it sends all the messages before that place to /summarize, with
/// the size of Claude Code's summary as `max_tokens`. The baseline is Claude Code's summary.
///
/// File names and camel-case symbols count if they occur before that place and the next 40 calls use them, up
/// to the next compaction. A request is a typed message of 30-400 bytes. It is kept if four of its words in
/// five are in the summary, which favours quoting over paraphrase.
///
/// recap was tuned on the data of the published figures.
#[derive(clap::Args)]
pub struct Args {
    /// Claude Code logs
    #[arg(required = true)]
    logs: Vec<PathBuf>,
}

const NEXT_CALLS: usize = 40;

/// The messages between two compactions.
#[derive(Default)]
struct Stretch {
    turns: Vec<Turn>,
    /// The words of each request that the user typed.
    typed: Vec<Vec<String>>,
}

fn words(text: &str) -> Vec<String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// The matches of `shape` in the next calls' arguments that also occur in `before`.
fn used_next(shape: &Regex, before: &str, after: &[Turn]) -> BTreeSet<String> {
    let calls = after.iter().flat_map(Turn::calls).take(NEXT_CALLS);
    let arguments =
        calls.flat_map(|call| json_strings(&serde_json::from_str(call.arguments).unwrap_or_default()));
    let arguments = arguments.collect::<Vec<_>>().join("\n");
    let found: BTreeSet<_> = shape.find_iter(&arguments).map(|found| found.as_str().to_owned()).collect();
    found.into_iter().filter(|name| before.contains(name)).collect()
}

pub async fn run(Args { logs }: Args) -> Result<()> {
    let server = Server::start(&[]).await?;
    let file = Regex::new(r"\b[\w-]+\.(?:go|rs|py|tsx?|jsx?|json|md|toml|ya?ml|sh|css|html|sql)\b")?;
    let symbol = Regex::new(r"\b[A-Za-z][a-z0-9]+(?:[A-Z][a-z0-9]+)+\b")?;
    // For files, symbols and requests: how many there are, and how many recap and Claude Code keep.
    let mut counts = [[0; 3]; 3];
    let mut compactions = 0;
    for log in &logs {
        let mut stretches = vec![Stretch::default()];
        let mut summaries = Vec::new();
        for record in records(log)?.iter().filter(|record| record["isSidechain"] != true) {
            let (Some(turn), Some(Stretch { turns, typed })) =
                (parse_turn(&record["message"]), stretches.last_mut())
            else {
                continue;
            };
            if record["isCompactSummary"] == true {
                summaries.push(turn.text);
                stretches.push(Stretch::default());
            } else if !turn.text.is_empty() {
                let prose = turn.prose();
                let is_typed =
                    turn.role == Role::User && record["isMeta"] != true && !prose.starts_with(['<', '[']);
                typed.extend((is_typed && (30..=400).contains(&prose.len())).then(|| words(prose)));
                turns.push(turn);
            }
        }
        for (at, theirs) in summaries.iter().enumerate() {
            let before: Vec<_> = stretches[..=at].iter().flat_map(|stretch| &stretch.turns).collect();
            if before.is_empty() {
                continue;
            }
            compactions += 1;
            let request = json!({"turns": before, "max_tokens": Tokens::of(theirs)});
            let answer = server
                .post("/summarize", Caller { user: "local", session: &compactions.to_string() }, &request)
                .await?;
            let both = [answer["summary"].as_str().unwrap_or_default(), theirs];
            let text = before.iter().map(|turn| turn.text.as_str()).collect::<Vec<_>>().join("\n");
            let mut count = |what: usize, is_kept: [bool; 2]| {
                let [all, ours, theirs] = counts[what];
                counts[what] = [all + 1, ours + usize::from(is_kept[0]), theirs + usize::from(is_kept[1])];
            };
            for (what, shape) in [&file, &symbol].into_iter().enumerate() {
                for name in used_next(shape, &text, &stretches[at + 1].turns) {
                    count(what, both.map(|summary| summary.contains(&name)));
                }
            }
            let vocabularies = both.map(|summary| BTreeSet::from_iter(words(summary)));
            for asked in stretches[..=at].iter().flat_map(|stretch| &stretch.typed) {
                let kept =
                    |known: &BTreeSet<String>| asked.iter().filter(|word| known.contains(*word)).count();
                count(2, vocabularies.each_ref().map(|known| kept(known) * 5 >= asked.len() * 4));
            }
        }
    }
    for (what, [all, ours, theirs]) in ["files", "symbols", "requests"].into_iter().zip(counts) {
        let [ours, theirs] = [ours, theirs].map(|kept| 100.0 * kept as f64 / all as f64);
        println!("{compactions} compactions, {all} {what}: recap {ours:.1}%, Claude Code {theirs:.1}%");
    }
    Ok(())
}
