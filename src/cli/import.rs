//! `recap import`.

use std::{
    cell::Cell,
    collections::{HashMap, HashSet},
    fmt::Display,
    fs::File,
    path::PathBuf,
};

use anyhow::ensure;
use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::Method;
use serde_json::value::RawValue;

use super::{
    client::{Client, Connection},
    terminal::printable,
};
use crate::{
    error::{Error, Result},
    import::{
        self, Destination, Report,
        formats::{self, Ending},
    },
    model::{EngineName, SessionId},
    summarize::{Imported, LogPart},
    text::Tokens,
    transcript::Message,
};

#[derive(Args, Debug)]
pub struct Import {
    /// Transcript files, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Count sessions, turns and tokens; needs no service
    #[arg(long)]
    dry_run: bool,

    /// Make each session equal to its file, removing the stored turns that the file lacks
    #[arg(long)]
    replace: bool,

    /// What summarizes the new turns
    #[arg(long, default_value = "extractive")]
    engine: EngineName,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

pub(super) async fn run(
    Import { paths, dry_run, replace, engine, connection }: Import,
) -> anyhow::Result<()> {
    let tally = if dry_run {
        let estimate = Estimate::default();
        let tally = import_all(&paths, &estimate).await?;
        println!("Would import {}: about {} tokens.", tally.totals(), estimate.0.get());
        tally
    } else {
        let (client, status) = Client::connect(connection).await?;
        ensure!(
            engine == EngineName::Extractive || status["engine"] == "llm",
            "--engine llm needs a service with a model: start it with RECAP_LLM_MODEL"
        );
        let tally = import_all(&paths, &Service { client, engine, replace }).await?;
        println!("Imported {}.", tally.totals());
        tally
    };
    if tally.other_files + tally.passed_over > 0 {
        let (files, records) = (count(tally.other_files, "file"), count(tally.passed_over, "record"));
        println!("Passed over {files} and {records} that hold no conversation.");
    }
    ensure!(tally.problems == 0, "{}, listed above", count(tally.problems, "problem"));
    ensure!(
        tally.files + tally.unfinished > 0,
        "found no conversation; in a folder, recap reads .json, .jsonl, .ndjson, .traj and .zst files"
    );
    Ok(())
}

async fn import_all(paths: &[PathBuf], destination: &impl Destination) -> anyhow::Result<Tally> {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(0).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    let mut tally = Tally::default();
    let (named, mut seen, mut files) = (paths.iter().collect::<HashSet<_>>(), HashSet::new(), Vec::new());
    for found in paths.iter().flat_map(|path| formats::find(path)) {
        match found {
            Ok((path, metadata)) if seen.insert(path.clone()) => {
                bar.inc_length(metadata.len());
                files.push(path);
            }
            Ok(_) => {}
            Err((path, reason)) => bar.suspend(|| tally.problem(path.display(), reason)),
        }
    }
    let read = |path| {
        let bar = bar.clone();
        formats::read(path, move |path| Ok(bar.wrap_read(File::open(path)?)))
    };
    let done = |path: PathBuf, report, ending| {
        bar.suspend(|| tally.add(path.display(), named.contains(&path), report, ending));
    };
    import::files(files, read, destination, done).await.map_err(|(path, error)| {
        let stopped = format!("stopped at {}; the same command goes on from there", path.display());
        anyhow::Error::new(error).context(printable(&stopped))
    })?;
    bar.finish_and_clear();
    Ok(tally)
}

#[derive(Default)]
struct Tally {
    files: usize,
    sessions: usize,
    turns: usize,
    other_files: usize,
    passed_over: usize,
    unfinished: usize,
    problems: usize,
}

impl Tally {
    fn add(&mut self, path: impl Display, was_named: bool, report: Report, ending: Ending) {
        self.files += usize::from(report.sessions > 0 || report.is_export);
        self.sessions += report.sessions;
        self.turns += report.turns;
        let unlisted = report.problem_count - report.problems.len();
        for problem in report.problems {
            let line = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
            self.problem(format!("{path}{line}"), problem.reason);
        }
        if unlisted > 0 {
            self.problems += unlisted;
            tell(&path, format!("and {}", count(unlisted, "further problem")));
        }
        for (id, instead) in report.renamed {
            tell(&path, format!("session {id} holds another conversation, so this one is {instead}"));
        }
        match ending {
            Ending::Read { passed_over, empty_turns, unfinished } => {
                self.passed_over += passed_over;
                if empty_turns > 0 {
                    tell(&path, format!("left out {} with empty content", count(empty_turns, "turn")));
                }
                if unfinished {
                    self.unfinished += 1;
                    tell(path, "the last line is unfinished, and waits for the next import");
                }
            }
            Ending::NotATranscript if was_named => {
                self.problem(
                    path,
                    "not a known transcript format; a plain message needs `role` and `content`",
                );
            }
            Ending::NotATranscript => self.other_files += 1,
            Ending::Unreadable(cause) => self.problem(path, cause),
        }
    }

    fn problem(&mut self, place: impl Display, reason: impl Display) {
        self.problems += 1;
        tell(place, reason);
    }

    fn totals(&self) -> String {
        let (sessions, turns) = (count(self.sessions, "session"), count(self.turns, "turn"));
        format!("{sessions} with {turns} from {}", count(self.files, "file"))
    }
}

fn tell(place: impl Display, what: impl Display) {
    eprintln!("{}", printable(&format!("{place}: {what}")));
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

struct Service {
    client: Client,
    engine: EngineName,
    replace: bool,
}

impl Destination for Service {
    async fn store(&self, id: &SessionId, part: LogPart) -> Result<Option<Imported>> {
        let part = LogPart { engine: Some(self.engine), replace: Some(self.replace), ..part };
        let request = self.client.request(Method::POST, &["sessions", id.as_str(), "import"]);
        serde_json::from_value(self.client.send(request.json(&part)).await?).map_err(Error::internal)
    }

    async fn restore(&self, record: &RawValue) -> Result<()> {
        let request = self.client.request(Method::POST, &["import"]);
        self.client.send(request.json(&HashMap::from([("record", record)]))).await.map(drop)
    }
}

/// An empty service that only counts tokens.
#[derive(Default)]
struct Estimate(Cell<usize>);

impl Destination for Estimate {
    async fn store(&self, id: &SessionId, part: LogPart) -> Result<Option<Imported>> {
        let tokens: Tokens = part.turns.iter().map(|turn| Message::FRAMING + Tokens::of(&turn.text)).sum();
        self.0.set(self.0.get() + tokens.0);
        Ok(Some(Imported { session_id: id.clone(), progress: Default::default() }))
    }

    /// An export brings its summaries with it.
    async fn restore(&self, _: &RawValue) -> Result<()> {
        Ok(())
    }
}
