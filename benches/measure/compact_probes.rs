//! The `compact-probes` benchmark: whether a summary answers what an agent must know after a compaction.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result};
use recap::text::Tokens;
use serde_json::{Value, json};

use crate::support::{
    data::{entries, text},
    logs::{parse_turn, records},
    references::{import_records, log_of, pattern},
    server::{Caller, Server},
};

/// How many probes a summary answers at Claude Code's compactions, beside Claude Code's own summary
///
/// Each reference names a place where Claude Code compacted: `cut` counts from 0 among the log's compactions
/// with at least 40 messages before and 20 after. Its probes are things that the agent must know to carry on,
/// such as the task, what it was doing and what comes next. A probe is answered if the text matches its
/// pattern. The probes are model-labelled.
///
/// Three texts are tested. The first is from /summarize, given the messages from the previous compaction's
/// summary on, with the size of Claude Code's summary as `max_tokens`. The second is the hook's reminder of
/// 1,500 tokens, from the log up to that place. The baseline is Claude Code's own summary.
///
/// recap was tuned on the data of the published figures.
#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines: a `session_id`, its `cut` and its `probes`
    references: PathBuf,
    /// Folders with `logs/`
    #[arg(required = true)]
    sets: Vec<PathBuf>,
}

/// A compaction counts if it has so many messages before it, and half as many after.
const MIN_MESSAGES: usize = 40;
/// The size of the reminder that the hook gives an agent after a compaction.
const REMINDER_TOKENS: usize = 1500;

fn is_message(record: &&Value) -> bool {
    record["message"].is_object() && record["isSidechain"] != true
}

pub async fn run(Args { references, sets }: Args) -> Result<()> {
    let server = Server::start(&["--embed-model=off", "--summarize-after=never"]).await?;
    // By kind: the probes, and those that the summary, the reminder and Claude Code's summary answer.
    let mut counts = BTreeMap::<String, [usize; 4]>::new();
    for (user, reference) in records(&references)?.iter().enumerate().map(|(at, it)| (at.to_string(), it)) {
        let log = records(&log_of(reference, &sets)?)?;
        let messages = |records: &[Value]| records.iter().filter(is_message).count();
        let compactions: Vec<_> = (0..log.len()).filter(|at| log[*at]["isCompactSummary"] == true).collect();
        let mut cuts = compactions.iter().filter(|at| {
            messages(&log[..**at]) >= MIN_MESSAGES && messages(&log[**at + 1..]) >= MIN_MESSAGES / 2
        });
        let cut = *cuts.nth(reference["cut"].as_u64().unwrap_or(0) as usize).context("no such compaction")?;
        let start = compactions.iter().rfind(|at| **at < cut).map_or(0, |at| *at);

        let theirs = parse_turn(&log[cut]["message"]).context("an unreadable summary")?.text;
        let turns: Vec<_> = log[start..cut]
            .iter()
            .filter(is_message)
            .filter_map(|record| parse_turn(&record["message"]))
            .collect();
        let request = json!({"turns": turns, "max_tokens": Tokens::of(&theirs)});
        let summary = server.post("/summarize", Caller::user(&format!("{user}-fold")), &request).await?;
        let session = import_records(&server, &user, &log[..cut]).await?;
        let reminder = server
            .get(&format!("/briefing?session_id={session}&max_tokens={REMINDER_TOKENS}"), &user)
            .await?;

        let texts = [text(&summary["summary"]), text(&reminder["text"]), &theirs];
        eprintln!("=== {session}, cut {}\n{}\n--- reminder\n{}", reference["cut"], texts[0], texts[1]);
        for probe in entries(&reference["probes"]) {
            let answer = pattern(&probe["answer"])?;
            let answers = texts.map(|text| answer.is_match(text));
            for kind in [text(&probe["kind"]), "all"] {
                let counts = counts.entry(kind.into()).or_default();
                counts
                    .iter_mut()
                    .zip([true].iter().chain(&answers))
                    .for_each(|(count, it)| *count += usize::from(*it));
            }
            if answers.contains(&false) {
                eprintln!("missed {answers:?}: {}", probe["question"]);
            }
        }
    }
    for (kind, [probes, summary, reminder, theirs]) in counts {
        println!(
            "{kind}, {probes} probes: recap {summary}, in {REMINDER_TOKENS} tokens {reminder}, Claude Code {theirs}"
        );
    }
    Ok(())
}
