//! The `compact-identifiers` benchmark: whether a summary keeps the identifiers that the agent goes on to
//! use.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use recap::{
    model::{Role, Turn},
    text::Tokens,
};
use regex::Regex;
use serde_json::{Value, json};

use crate::support::{
    data,
    logs::{json_strings, parse_turn, records},
    server::{Caller, Server},
};

/// How many of the identifiers that an agent goes on to use a summary keeps, beside the newest text
///
/// Cuts a run, gives the first part to /summarize, and counts how many of the identifiers from before the cut
/// that later tool calls use are in the summary. A cut counts if it has such an identifier, and at least
/// 3,000 characters before it.
///
/// In tau-bench, the identifiers are arguments that look like ids. Runs are cut in the middle, and a summary
/// has 300 tokens. In logs, they are file paths. Logs are cut in the middle, and then at 30, 40, 60 and 70%
/// of their turns, and a summary has 1,000 tokens.
///
/// The first part is summarized once whole, and once in ten successive folds. The baseline is as much of the
/// newest text as fits the same tokens. A path counts only if it is written whole; a second line also counts
/// those that are listed under their folder.
///
/// recap was tuned on the data of the published figures.
#[derive(clap::Args)]
pub struct Args {
    /// A JSON list of tau-bench runs (sierra-research/tau-bench)
    #[arg(long)]
    tau_bench: Option<PathBuf>,
    /// Claude Code or Codex logs
    #[arg(long, num_args = 1..)]
    logs: Vec<PathBuf>,
}

const MIN_CHARS_BEFORE: usize = 3000;

/// The messages of a Claude Code log, or the items of a Codex one.
fn log_turns(path: &Path) -> Result<Vec<Turn>> {
    let turns = records(path)?.into_iter().filter_map(|line| match line["type"].as_str()? {
        "user" | "assistant" => parse_turn(&line["message"]),
        "response_item" => parse_turn(&line["payload"]),
        _ => None,
    });
    Ok(turns.filter(|turn| turn.role != Role::System && !turn.text.is_empty()).collect())
}

/// A run's turns before a cut, and the identifiers in them that the calls after the cut use.
struct Case {
    before: Vec<Turn>,
    text: String,
    needed: BTreeSet<String>,
}

impl Case {
    /// Cuts after `percent` of the turns, past any tool results. `named` finds the identifiers in an argument.
    fn cut(turns: &[Turn], percent: usize, named: impl Fn(&str) -> Vec<String>) -> Option<Self> {
        let cut = (turns.len() * percent / 100..turns.len()).find(|at| turns[*at].role != Role::Tool)?;
        let text = turns[..cut].iter().map(|turn| turn.text.as_str()).collect::<Vec<_>>().join("\n");
        let arguments = turns[cut..].iter().flat_map(Turn::calls).flat_map(|call| {
            serde_json::from_str(call.arguments)
                .map_or_else(|_| vec![call.arguments.to_owned()], |json| json_strings(&json))
        });
        let needed: BTreeSet<_> =
            arguments.flat_map(|argument| named(&argument)).filter(|id| text.contains(id)).collect();
        (!needed.is_empty() && text.chars().count() >= MIN_CHARS_BEFORE).then(|| Self {
            before: turns[..cut].to_vec(),
            text,
            needed,
        })
    }
}

/// The end of `text` that fits `budget`.
fn newest(text: &str, budget: Tokens) -> &str {
    let starts: Vec<_> = text.char_indices().map(|(at, _)| at).collect();
    &text[starts
        .get(starts.partition_point(|start| !budget.holds(&text[*start..])))
        .copied()
        .unwrap_or(text.len())..]
}

/// `summary`, and the whole paths that its `under /folder/: a.rs b.rs` stands for.
fn expand_grouped_paths(summary: &str) -> String {
    let groups = summary.split("; ").filter_map(|group| group.strip_prefix("under ")?.split_once(": "));
    let paths =
        groups.flat_map(|(folder, names)| names.split(' ').map(move |name| format!(" {folder}{name}")));
    paths.fold(summary.to_owned(), |all, path| all + &path)
}

async fn report(server: &Server, name: &str, cases: &[Case], max_tokens: Tokens) -> Result<()> {
    let mut kept = [0; 3];
    let mut with_folder = [0; 3];
    for (at, case) in cases.iter().enumerate() {
        let mut summaries = vec![newest(&case.text, max_tokens).to_owned()];
        for folds in [1, 10] {
            let mut summary = Value::Null;
            for fold in 0..folds {
                let turns =
                    &case.before[case.before.len() * fold / folds..case.before.len() * (fold + 1) / folds];
                if !turns.is_empty() {
                    let request =
                        json!({"previous_summary": summary, "turns": turns, "max_tokens": max_tokens});
                    summary = server
                        .post(
                            "/summarize",
                            Caller { user: name, session: &format!("{at}-{folds}") },
                            &request,
                        )
                        .await?["summary"]
                        .take();
                }
            }
            summaries.push(summary.as_str().unwrap_or_default().to_owned());
        }
        for (column, summary) in summaries.iter().enumerate() {
            let count = |text: &str| case.needed.iter().filter(|id| text.contains(*id)).count();
            kept[column] += count(summary);
            with_folder[column] += count(&expand_grouped_paths(summary));
        }
    }
    let needed: usize = cases.iter().map(|case| case.needed.len()).sum();
    let [newest, one, ten] = kept.map(|kept| 100.0 * kept as f64 / needed as f64);
    println!(
        "{name}, {max_tokens} tokens, {} cuts, {needed} needed: newest text {newest:.1}%, recap {one:.1}%, in ten folds {ten:.1}%",
        cases.len()
    );
    let [_, one, ten] = with_folder.map(|kept| 100.0 * kept as f64 / needed as f64);
    println!("  with the paths listed under their folder: recap {one:.1}%, in ten folds {ten:.1}%");
    Ok(())
}

pub async fn run(Args { tau_bench, logs }: Args) -> Result<()> {
    let server = Server::start(&[]).await?;
    if let Some(path) = tau_bench {
        let shape = Regex::new("^[A-Za-z0-9_-]{5,}$")?;
        let is_identifier = |text: &str| {
            shape.is_match(text)
                && (text.contains(|c: char| c.is_ascii_digit()) || !text.contains(char::is_lowercase))
        };
        let named =
            |argument: &str| is_identifier(argument).then(|| argument.to_owned()).into_iter().collect();
        let runs = data::tau_bench(&path)?
            .into_iter()
            .map(|run| run.iter().filter_map(parse_turn).collect::<Vec<_>>());
        report(
            &server,
            "tau-bench",
            &runs.filter_map(|turns| Case::cut(&turns, 50, named)).collect::<Vec<_>>(),
            Tokens(300),
        )
        .await?;
    }
    if !logs.is_empty() {
        let path = Regex::new(r"/?(?:[\w.@-]+/)+[\w@-][\w.@-]*\.[A-Za-z]\w{0,7}\b")?;
        let named =
            |argument: &str| path.find_iter(argument).map(|found| found.as_str().to_owned()).collect();
        let logs = logs.iter().map(|log| log_turns(log)).collect::<Result<Vec<_>>>()?;
        for (name, cuts) in
            [("logs cut at the middle", &[50][..]), ("logs cut at 30, 40, 60 and 70%", &[30, 40, 60, 70])]
        {
            let cases: Vec<_> = logs
                .iter()
                .flat_map(|turns| cuts.iter().filter_map(|percent| Case::cut(turns, *percent, named)))
                .collect();
            report(&server, name, &cases, Tokens(1000)).await?;
        }
    }
    Ok(())
}
