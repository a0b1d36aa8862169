//! `recap import`.

pub(super) mod appended;
mod chores;
mod destinations;
mod known_files;
mod tally;

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{Write, stdout},
    path::PathBuf,
};

use anyhow::ensure;
use clap::Args;
use destinations::{Estimate, Service};
use indicatif::{ProgressBar, ProgressStyle};
use known_files::{key_of, to_remember};
use tally::{ImportCounts, count};

use super::{
    client::{Client, Connection, Needs},
    terminal::{printable, report_problem},
};
use crate::{
    import::{self, Destination, Report, formats},
    model::EngineName,
    store::KnownFile,
};

#[derive(Args, Debug)]
pub struct Import {
    /// Transcript files, or folders to search for them [default: those of Claude Code, Codex, Gemini CLI, Cursor, Copilot CLI, opencode, pi and Qwen Code]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Only count sessions, turns and tokens
    #[arg(long)]
    dry_run: bool,

    /// Make each session equal to its file, removing the stored turns that the file lacks. Reads unchanged files too
    #[arg(long)]
    replace: bool,

    /// Do not bring deleted sessions back, as is the case without a PATH
    #[arg(long)]
    skip_deleted: bool,

    /// What summarizes the new turns
    #[arg(long, default_value = "extractive")]
    engine: EngineName,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

impl Import {
    /// As `recap import` with no arguments.
    pub(super) fn routine(connection: Connection) -> Self {
        let engine = EngineName::Extractive;
        Self { paths: Vec::new(), dry_run: false, replace: false, skip_deleted: true, engine, connection }
    }
}

pub(super) async fn run(
    Import { paths, dry_run, replace, skip_deleted, engine, connection }: Import,
) -> anyhow::Result<()> {
    let is_routine = paths.is_empty();
    let paths = if is_routine { formats::usual_places() } else { paths };
    if paths.is_empty() {
        report_problem(
            "recap",
            "found no folder of a coding agent that recap knows; name a file or folder to import",
        );
    }
    let exclusions = connection.store.exclusions();
    let tally = if dry_run {
        let estimate = Estimate { tokens: 0.into(), exclusions };
        let (tally, _) = import_all(&paths, is_routine, &HashMap::new(), &estimate).await?;
        write!(
            stdout(),
            "Would import {}: about {} tokens.\n{}",
            tally.totals(),
            estimate.tokens.get(),
            tally.omissions()
        )?;
        tally
    } else {
        let client = Client::connect(connection, Needs::Nothing).await?;
        let status = client.status().await?;
        ensure!(
            engine == EngineName::Extractive || status["engine"] == "llm",
            "--engine llm needs a model: set RECAP_LLM_MODEL, for the service if there is one"
        );
        let skip_deleted = skip_deleted || is_routine;
        let service = Service { client, engine, replace, skip_deleted, is_live: false, exclusions };
        let tally = store(&paths, &service, is_routine).await;
        service.client.close().await;
        tally?
    };
    ensure!(tally.problems == 0, "{}, listed above", count(tally.problems, "problem"));
    ensure!(
        is_routine || !tally.found_nothing(),
        "found no conversation; in a folder, recap reads .json, .jsonl, .ndjson, .traj, .zst and .zip files, and opencode.db"
    );
    Ok(())
}

async fn store(paths: &[PathBuf], service: &Service, is_routine: bool) -> anyhow::Result<ImportCounts> {
    let client = &service.client;
    let known = if service.replace { HashMap::new() } else { service.known_files().await? };
    let (tally, read) = import_all(paths, is_routine, &known, service).await?;
    service.remember(&read).await?;
    if let Some(local) = &client.local {
        chores::summarize(local, service.engine).await?;
    }
    let is_unasked = is_routine || client.local.is_some();
    let place =
        if is_unasked { format!("Stored in {}.\n", printable(&client.place()?)) } else { String::new() };
    // The work below goes on even if nobody reads this.
    let _ = write!(stdout(), "Imported {}.\n{}{place}", tally.totals(), tally.omissions());
    if let Some(local) = &client.local {
        chores::index(client, local).await?;
        chores::embed(local, tally.sessions > 0).await?;
        chores::check(client).await?;
    }
    Ok(tally)
}

/// Also gives what to remember of the files. A changed file is read whole, so that every edit and problem is found.
async fn import_all(
    paths: &[PathBuf],
    is_routine: bool,
    known: &HashMap<String, KnownFile>,
    destination: &impl Destination,
) -> anyhow::Result<(ImportCounts, Vec<(String, KnownFile)>)> {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(0).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    let (mut tally, mut settled) = (ImportCounts::default(), Vec::new());
    let named: HashSet<_> = paths.iter().filter(|_| !is_routine).collect();
    let (mut seen, mut states, mut files) = (HashSet::new(), HashMap::new(), Vec::new());
    for found in paths.iter().flat_map(|path| formats::find(path)) {
        match found {
            Ok((path, metadata)) if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) => {
                // A pipe's size and time say nothing.
                let state = metadata.is_file().then(|| (key_of(&path), formats::state_of(&path, &metadata)));
                if state
                    .as_ref()
                    .is_some_and(|(key, state)| known.get(key).is_some_and(|known| known.state == *state))
                {
                    tally.unchanged += 1;
                } else {
                    bar.inc_length(metadata.len());
                    files.push(path.clone());
                }
                states.insert(path, state);
            }
            Ok(_) => {}
            Err((path, reason)) => bar.suspend(|| tally.problem(path.display(), reason)),
        }
    }
    let read = |path| {
        let bar = bar.clone();
        formats::read(path, move |path| Ok(bar.wrap_read(File::open(path)?)))
    };
    let done = |path: PathBuf, mut report: Report, ending| {
        if let Some((key, state)) = states.remove(&path).flatten() {
            settled.extend(to_remember(state, &mut report, &ending, false).map(|file| (key, file)));
        }
        bar.suspend(|| tally.add(path.display(), named.contains(&path), report, ending));
    };
    import::files(files, read, destination, done).await.map_err(|(path, error)| {
        let stopped = format!("stopped at {}; the same command goes on from there", path.display());
        anyhow::Error::new(error).context(printable(&stopped))
    })?;
    bar.finish_and_clear();
    if !is_routine {
        tally.name_other_files();
    }
    Ok((tally, settled))
}
