//! `recap import`: finding log files, and storing the sessions of those that have changed.

pub(super) mod appended;
mod counts;
mod destinations;
mod known_files;
mod postprocess;

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    io::{Write, stdout},
    path::PathBuf,
};

use anyhow::ensure;
use clap::Args;
use counts::{ImportCounts, count};
use destinations::{Estimate, Service};
use indicatif::{ProgressBar, ProgressStyle};
use known_files::{key_of, to_remember};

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
    /// Log files, or folders to search for them [default: those of Claude Code, Codex, Gemini CLI, Cursor,
    /// Copilot CLI, opencode, pi and Qwen Code]
    ///
    /// In a folder, recap reads .json, .jsonl, .ndjson and .traj files (also compressed as .zst), .zip files
    /// and opencode*.db. It follows symbolic links, except to a parent folder, and reads each file once. The
    /// format is detected from the content. Byte-order marks, CRLF and UTF-16 with a byte-order mark are
    /// accepted.
    ///
    /// Each format is listed below with its `metadata.source`, its default location and the variables that
    /// move that location.
    ///
    /// Claude Code (claude-code; ~/.claude/projects; CLAUDE_CONFIG_DIR): Lines are read in file order. A
    /// subagent becomes the session agent-ID. A large output is read from tool-results/ beside the log; if
    /// that file is missing, the preview is kept. The title is the log's custom-title, or else its ai-title,
    /// or else a summary line that refers to the same file.
    ///
    /// Codex (codex; ~/.codex/sessions and archived_sessions; CODEX_HOME): The response items are read. The
    /// commands and patches that a script ran are added to its result, in `<script_events>`. A fork keeps its
    /// own id, and a subagent keeps only its own lines. The files of a reverted thread form one session. The
    /// title comes from session_index.jsonl.
    ///
    /// Copilot CLI (copilot-cli; ~/.copilot/session-state; COPILOT_HOME): Messages, calls and results are
    /// read. A subagent becomes the session SESSION-agent-ID, and is held in memory until the end of the
    /// file.
    ///
    /// Cursor (cursor; ~/.cursor/projects/*/agent-transcripts): Messages and calls are read; Cursor logs no
    /// results. Its `[REDACTED]` marker for hidden thinking is left out. The project is Cursor's name for the
    /// folder, such as home-ann-shop.
    ///
    /// Gemini CLI (gemini-cli; ~/.gemini/tmp/*/chats, and the same under ~/.cache; GEMINI_CLI_HOME): The last
    /// version of each message is kept. Messages that a compression writes again are stored once. The whole
    /// file is held in memory.
    ///
    /// opencode (opencode; ~/.local/share/opencode/opencode*.db; XDG_DATA_HOME, OPENCODE_DB): Messages, calls
    /// and results are read from the database, or from the output of `opencode export ID`. The database is
    /// opened read-only and may be in use. After any change, all of it is read again, one message at a time.
    ///
    /// pi (pi; ~/.pi/agent/sessions; PI_CODING_AGENT_DIR, PI_CODING_AGENT_SESSION_DIR): The entries of every
    /// branch are read in file order.
    ///
    /// Qwen Code (qwen-code; ~/.qwen/projects/*/chats and subagents; QWEN_RUNTIME_DIR, QWEN_HOME): Lines are
    /// read in file order. A subagent becomes the session agent-ID.
    ///
    /// ChatGPT and Claude.ai exports (chatgpt, claude-ai): Give the zip file, which may be inside another
    /// zip, or its conversations.json. The branch that the user last saw is read from each conversation.
    ///
    /// ATIF (atif) and SWE-agent .traj (swe-agent): Each step becomes a turn, after the task in a .traj file.
    /// A subagent that is embedded in an ATIF document becomes a separate session.
    ///
    /// Messages (messages): A JSON list or JSON Lines of messages in any format that the API accepts, or one
    /// or more objects with `turns` or `messages` and an optional `session_id`, `title` and `metadata`.
    ///
    /// A recap export: Its items are restored with their summaries and their original source. See `recap
    /// export --help`.
    ///
    /// In every format, only what a person typed becomes a user turn. Text that the agent's program added is
    /// left out, or becomes a system turn if it reports something, such as an interruption or an API error. A
    /// compaction summary becomes a turn only if a Claude Code or Codex log begins with it. Reasoning is left
    /// out. Turns that were rolled back, rewound or left on another branch are kept, and marked with
    /// `takes_back`. If Copilot CLI, pi or opencode's database records a command's exit code, the result
    /// starts with "Exit code: N".
    ///
    /// A session keeps the id that its log gives it. Without one, the id is the file's name and a digest of
    /// the file's path. The metadata has `source` and, where known, `cwd`, `repository`, `project`, `branch`,
    /// `model`, `parent_session_id` and `subagent`. The branch and model are those that the work ended with.
    /// `origin` identifies the file: if another file has a different conversation with the same id, that
    /// conversation's id gets a suffix.
    ///
    /// Claude Code's titles and recaps, and the agents' readable compaction summaries, are stored as notes
    /// beside the turns. A session keeps its newest 100 notes, of up to 30,000 characters each. Search
    /// matches them, and /drill_tree shows them on the session's root at depth `full`. A recap that no work
    /// has followed becomes the extractive TL;DR.
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Only count sessions, turns and tokens
    #[arg(long)]
    dry_run: bool,

    /// Make each session equal to its file, and remove the stored turns that the file lacks
    ///
    /// This also replaces the title, and reads files that have not changed.
    #[arg(long)]
    replace: bool,

    /// Do not bring back deleted sessions, their subagents or expired turns. This is the default without a
    /// PATH
    #[arg(long)]
    skip_deleted: bool,

    /// The engine that summarizes the new turns; `llm` uses the configured model
    #[arg(long, default_value = "extractive")]
    engine: EngineName,

    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

impl Import {
    /// The options of `recap import` with no arguments.
    pub(super) fn with_default_paths(connection: Connection) -> Self {
        let engine = EngineName::Extractive;
        Self { paths: Vec::new(), dry_run: false, replace: false, skip_deleted: true, engine, connection }
    }
}

pub(super) async fn run(
    Import { paths, dry_run, replace, skip_deleted, engine, connection }: Import,
) -> anyhow::Result<()> {
    let uses_default_paths = paths.is_empty();
    let paths = if uses_default_paths { formats::default_log_paths() } else { paths };
    if paths.is_empty() {
        report_problem(
            "recap",
            "found no folder of a coding agent that recap knows; name a file or folder to import",
        );
    }
    let exclusions = connection.store.exclusions();
    let counts = if dry_run {
        let estimate = Estimate { tokens: 0.into(), exclusions };
        let (counts, _) = import_all(&paths, uses_default_paths, &HashMap::new(), &estimate).await?;
        write!(
            stdout(),
            "Would import {}: about {} tokens.\n{}",
            counts.totals(),
            estimate.tokens.get(),
            counts.omissions()
        )?;
        counts
    } else {
        let client = Client::connect(connection, Needs::Nothing).await?;
        let status = client.status().await?;
        ensure!(
            engine == EngineName::Extractive || status["engine"] == "llm",
            "--engine llm needs a model: set RECAP_LLM_MODEL, for the service if there is one"
        );
        let skip_deleted = skip_deleted || uses_default_paths;
        let service = Service { client, engine, replace, skip_deleted, is_live: false, exclusions };
        let counts = store(&paths, &service, uses_default_paths).await;
        service.client.close().await;
        counts?
    };
    ensure!(counts.problems == 0, "{}, listed above", count(counts.problems, "problem"));
    ensure!(
        uses_default_paths || !counts.found_nothing(),
        "found no conversation; in a folder, recap reads .json, .jsonl, .ndjson, .traj, .zst and .zip files, and opencode.db"
    );
    Ok(())
}

async fn store(
    paths: &[PathBuf],
    service: &Service,
    uses_default_paths: bool,
) -> anyhow::Result<ImportCounts> {
    let client = &service.client;
    let known = if service.replace { HashMap::new() } else { service.known_files().await? };
    let (counts, read) = import_all(paths, uses_default_paths, &known, service).await?;
    service.remember(&read).await?;
    if let Some(local) = &client.local {
        postprocess::summarize(local, service.engine).await?;
    }
    let shows_location = uses_default_paths || client.local.is_some();
    let location = if shows_location {
        format!("Stored in {}.\n", printable(&client.data_location()?))
    } else {
        String::new()
    };
    // The work below goes on even if nobody reads this.
    let _ = write!(stdout(), "Imported {}.\n{}{location}", counts.totals(), counts.omissions());
    if let Some(local) = &client.local {
        postprocess::index(client, local).await?;
        postprocess::embed(local, counts.sessions > 0).await?;
        postprocess::check_summaries(client).await?;
    }
    Ok(counts)
}

/// Imports the files under `paths`. Returns the counts, and what to remember of each file. A changed file is
/// read whole, so that every edit and problem is found.
async fn import_all(
    paths: &[PathBuf],
    uses_default_paths: bool,
    known: &HashMap<String, KnownFile>,
    destination: &impl Destination,
) -> anyhow::Result<(ImportCounts, Vec<(String, KnownFile)>)> {
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let bar = ProgressBar::new(0).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    let mut counts = ImportCounts::default();
    let mut read_files = Vec::new();
    let named: HashSet<_> = paths.iter().filter(|_| !uses_default_paths).collect();
    let mut seen = HashSet::new();
    let mut states = HashMap::new();
    let mut files = Vec::new();
    for found in paths.iter().flat_map(|path| formats::find(path)) {
        match found {
            Ok((path, metadata)) if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) => {
                // A pipe's size and time say nothing.
                let state =
                    metadata.is_file().then(|| (key_of(&path), formats::file_state(&path, &metadata)));
                if state
                    .as_ref()
                    .is_some_and(|(key, state)| known.get(key).is_some_and(|known| known.state == *state))
                {
                    counts.unchanged += 1;
                } else {
                    bar.inc_length(metadata.len());
                    files.push(path.clone());
                }
                states.insert(path, state);
            }
            Ok(_) => {}
            Err((path, reason)) => bar.suspend(|| counts.problem(path.display(), reason)),
        }
    }
    let read = |path| {
        let bar = bar.clone();
        formats::read(path, move |path| Ok(bar.wrap_read(File::open(path)?)))
    };
    let done = |path: PathBuf, mut report: Report, outcome| {
        if let Some((key, state)) = states.remove(&path).flatten() {
            read_files.extend(to_remember(state, &mut report, &outcome, false).map(|file| (key, file)));
        }
        bar.suspend(|| counts.add(path.display(), named.contains(&path), report, outcome));
    };
    import::files(files, read, destination, done).await.map_err(|(path, error)| {
        let stopped = format!("stopped at {}; the same command goes on from there", path.display());
        anyhow::Error::new(error).context(printable(&stopped))
    })?;
    bar.finish_and_clear();
    if !uses_default_paths {
        counts.list_other_files();
    }
    Ok((counts, read_files))
}
