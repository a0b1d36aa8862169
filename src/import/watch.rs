//! The watcher (`--watch`), which keeps folders of transcripts imported. It polls, which also works on
//! network and container mounts.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use serde_json::value::RawValue;

use crate::{
    config::WatchSettings,
    error::{Code, Result},
    import::{
        self, Destination,
        formats::{self, ReadOutcome},
    },
    model::{EngineName, Owner, SessionId, Time},
    repository::Exclusions,
    runtime::cpu,
    sessions::{Imported, LogPart, Sessions},
    store::{FileReader, FileState, Store},
};

/// A conversation that ended longer ago gets the extractive engine, so that old logs spend no tokens.
const MAX_RECENT_AGE: Duration = Duration::from_secs(24 * 60 * 60);

/// Imports the changed files of some folders at an interval, for one owner.
pub struct Watcher {
    folders: Vec<PathBuf>,
    interval: Duration,
    owner: Owner,
    store: Store,
    sessions: Arc<Sessions>,
}

impl Watcher {
    pub fn new(settings: &WatchSettings, store: Store, sessions: Arc<Sessions>) -> Self {
        let WatchSettings { folders, interval, tenant, user } = settings.clone();
        Self { folders, interval, owner: Owner::new(tenant, user), store, sessions }
    }

    pub async fn run(self) {
        let mut unreadable = HashSet::new();
        while !self.folders.is_empty() {
            match self.poll().await {
                Ok(failures) => {
                    for (path, reason) in failures.iter().filter(|(path, _)| !unreadable.contains(*path)) {
                        tracing::warn!(?path, reason, "cannot read a watched path");
                    }
                    unreadable = failures.into_keys().collect();
                }
                Err(error) => {
                    tracing::warn!(code = ?error.code, "cannot import watched files; trying again later")
                }
            }
            tokio::time::sleep(self.interval).await;
        }
    }

    /// Imports the files that have changed. Returns the paths that could not be read, each with the reason.
    async fn poll(&self) -> Result<HashMap<PathBuf, String>> {
        let folders = self.folders.clone();
        let known = self.store.known_files(&self.owner, FileReader::Watcher).await?;
        let (changed, mut failures) = cpu::blocking(move || Ok(changed_files(&folders, &known))).await?;
        for ChangedFile { path, key, state } in changed {
            let reading = formats::read(path.clone(), |path| File::open(path));
            let destination = LocalDestination { watcher: self, modified: state.modified };
            let (report, outcome) = import::file(&path, reading, &destination).await?;
            if let Some(first) = report.problems.first() {
                let problems = report.problem_count;
                let line = first.line;
                tracing::warn!(
                    ?path,
                    line,
                    problems,
                    "a watched file has faults; `recap import` on it lists them"
                );
            }
            match outcome {
                ReadOutcome::Unreadable(cause) => {
                    failures.insert(path, cause.to_string());
                    continue;
                }
                ReadOutcome::NotATranscript { reason, may_be_log: true } => {
                    tracing::warn!(?path, reason, "passed over a watched file");
                }
                _ => {}
            }
            tracing::debug!(?path, report.sessions, report.turns, "read a watched file");
            self.store.remember_files(&self.owner, FileReader::Watcher, [(key, state.into())].into()).await?;
        }
        Ok(failures)
    }
}

struct ChangedFile {
    path: PathBuf,
    /// The key under which the store remembers the file.
    key: String,
    state: FileState,
}

fn changed_files(
    folders: &[PathBuf],
    known: &HashMap<String, FileState>,
) -> (Vec<ChangedFile>, HashMap<PathBuf, String>) {
    let mut changed = Vec::new();
    let mut failures = HashMap::new();
    for folder in folders.iter().map(|folder| folder.canonicalize().unwrap_or_else(|_| folder.clone())) {
        for found in formats::find(&folder) {
            match found {
                Ok((path, metadata)) => {
                    let key = formats::key_of(&path.to_string_lossy());
                    let state = formats::file_state(&path, &metadata);
                    if known.get(&key) != Some(&state) {
                        changed.push(ChangedFile { path, key, state });
                    }
                }
                Err((path, reason)) => drop(failures.insert(path, reason)),
            }
        }
    }
    (changed, failures)
}

/// Stores a watched file's sessions in this process. It writes as the routes do, so redaction applies.
struct LocalDestination<'w> {
    watcher: &'w Watcher,
    modified: Time,
}

impl Destination for LocalDestination<'_> {
    fn exclusions(&self) -> &Exclusions {
        &self.watcher.sessions.exclusions
    }

    /// Skips an export: it would bring deleted sessions back, and old summaries over new ones.
    async fn restore(&self, _: &RawValue) -> Result<()> {
        Ok(())
    }

    async fn store(&self, id: &SessionId, part: LogPart) -> Result<Option<Imported>> {
        let ended = part.turns.iter().filter_map(|turn| turn.timestamp).max();
        let is_history = Time::now().since(ended.unwrap_or(self.modified)) > MAX_RECENT_AGE;
        let part = LogPart {
            engine: is_history.then_some(EngineName::Extractive),
            skip_deleted: Some(true),
            ..part
        };
        match self.watcher.sessions.import(&self.watcher.owner, id.clone(), part).await {
            Err(deleted) if deleted.code == Code::NotFound => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}
