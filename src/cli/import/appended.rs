//! A hook's import: what was appended to one session's log, and to its subagents' logs.

use std::path::{Path, PathBuf};

pub use super::known_files::key_of;
use super::{
    counts::count,
    destinations::Service,
    known_files::{SavedBookmark, to_remember},
};
use crate::{
    cli::client::Client,
    error::Result,
    import::{
        self, Report,
        formats::{self, ReadOutcome},
    },
    model::{EngineName, SessionId},
    store::FileState,
};

/// What a hook's import has stored.
#[derive(Default)]
pub struct Appended {
    /// The sessions whose logs had changed.
    pub sessions: Vec<SessionId>,
    /// How the session's own log has grown, if it had changed.
    pub growth: Option<Growth>,
    /// The first thing that could not be stored. It does not quote the log.
    pub problem: Option<String>,
}

/// The size of a session's log at the last import, and at this one.
pub struct Growth {
    pub session: SessionId,
    pub bytes_before: usize,
    pub bytes: usize,
}

struct LogFile {
    path: PathBuf,
    key: String,
    state: FileState,
}

/// Stores what is new in `log` and its subagents' logs, and hands the client back for further work. It fails
/// only if the service or the database does.
pub async fn store(log: &Path, client: Client) -> anyhow::Result<(Client, Appended)> {
    let engine = EngineName::Extractive;
    let exclusions = client.connection.store.exclusions();
    let service = Service { client, engine, replace: false, skip_deleted: true, is_live: true, exclusions };
    match store_in(log, &service).await {
        Ok(appended) => Ok((service.client, appended)),
        Err(error) => {
            service.client.close().await;
            Err(error.into())
        }
    }
}

async fn store_in(log: &Path, service: &Service) -> Result<Appended> {
    let mut appended = Appended::default();
    let files = find(log, &mut appended.problem);
    let keys: Vec<_> = files.iter().map(|file| file.key.as_str()).collect();
    let mut known = service.look_up(&keys).await?;
    for LogFile { path, key, state } in files {
        let known = known.remove(&key);
        if known.as_ref().is_some_and(|known| known.state == state) {
            continue;
        }
        let saved = known.as_ref().and_then(SavedBookmark::of);
        if saved.as_ref().is_some_and(|saved| saved.state == state) {
            continue;
        }
        // A file that has changed without growing was edited.
        let saved = saved.filter(|saved| saved.state.bytes < state.bytes);
        let had_gaps = saved.as_ref().is_some_and(|saved| saved.has_gaps);
        let (mut report, outcome) = import::resume(&path, saved.map(|saved| saved.bookmark), service).await?;
        if let Some(file) = to_remember(state, &mut report, &outcome, had_gaps) {
            service.remember(&[(key, file)]).await?;
        }
        appended.problem = appended.problem.or(problem_with(&path, &report, &outcome));
        if let Some(session) = report.stored.first().filter(|_| path == log) {
            let bytes_before = known.map_or(0, |known| known.state.bytes);
            appended.growth = Some(Growth { session: session.clone(), bytes_before, bytes: state.bytes });
        }
        appended.sessions.append(&mut report.stored);
    }
    Ok(appended)
}

/// The log, and the logs in Claude Code's folder of its subagents.
fn find(log: &Path, problem: &mut Option<String>) -> Vec<LogFile> {
    let subagents = Some(log.with_extension("").join("subagents")).filter(|folder| folder.is_dir());
    let mut files = Vec::new();
    for found in formats::find(log).chain(subagents.iter().flat_map(|folder| formats::find(folder))) {
        match found {
            Ok((path, metadata)) if path == log || formats::is_json_lines(&path) => {
                files.push(LogFile {
                    key: key_of(&path),
                    state: formats::file_state(&path, &metadata),
                    path,
                });
            }
            Ok(_) => {}
            Err((path, reason)) => {
                problem.get_or_insert(format!("could not store {}: {reason}", path.display()));
            }
        }
    }
    files
}

fn problem_with(path: &Path, report: &Report, outcome: &ReadOutcome) -> Option<String> {
    let path = path.display();
    match outcome {
        ReadOutcome::Unreadable(cause) => Some(format!("could not store {path}: {cause}")),
        ReadOutcome::NotATranscript { .. } => {
            Some(format!("could not store {path}: not a known transcript format"))
        }
        ReadOutcome::Read { .. } => report.problems.first().map(|first| {
            let line = first.line.map(|line| format!(", from line {line} on")).unwrap_or_default();
            let problems = count(report.problem_count, "problem");
            format!("could not store all of {path}: {problems}{line}; `recap import` on that file says more")
        }),
    }
}
