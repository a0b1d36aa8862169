//! Finding transcript files, and telling them apart.

use std::{
    ffi::OsStr,
    fs::Metadata,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use walkdir::WalkDir;

use crate::{
    model::{Digest, Time},
    store::FileState,
};

const JSON_LINES: [&str; 2] = ["jsonl", "ndjson"];
const DOCUMENTS: [&str; 2] = ["json", "traj"];
/// Where Claude Code keeps large outputs. They are read with the log that names them.
pub(super) const TOOL_RESULTS: &str = "tool-results";

/// Where this account's coding agents keep their logs, as far as those folders exist.
pub fn usual_folders() -> Vec<PathBuf> {
    let Some(home) = std::env::home_dir() else { return Vec::new() };
    let own = |variable, default| {
        std::env::var_os(variable)
            .filter(|folder| !folder.is_empty())
            .map_or(home.join(default), PathBuf::from)
    };
    let (claude, codex) = (own("CLAUDE_CONFIG_DIR", ".claude"), own("CODEX_HOME", ".codex"));
    let mut folders = vec![claude.join("projects"), codex.join("sessions"), codex.join("archived_sessions")];
    for (projects, logs) in [(".gemini/tmp", "chats"), (".cursor/projects", "agent-transcripts")] {
        let projects = home.join(projects).read_dir().into_iter().flatten().flatten();
        folders.extend(projects.map(|project| project.path().join(logs)));
    }
    folders.retain(|folder| folder.is_dir());
    folders
}

/// `path` itself if it is a file, or else the files below it that may be transcripts, by name.
pub fn find(path: &Path) -> impl Iterator<Item = Result<(PathBuf, Metadata), (PathBuf, String)>> {
    let failure = |error: walkdir::Error| {
        let reason = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
        (error.path().unwrap_or(path).to_owned(), reason)
    };
    let is_wanted = |entry: &walkdir::DirEntry| {
        let is_json =
            is_json_lines(entry.path()) || has_ending(entry.path(), DOCUMENTS) || is_zip(entry.path());
        // macOS puts a binary `._NAME` beside each file in an archive.
        let is_sidecar = entry.file_name().as_encoded_bytes().starts_with(b"._");
        entry.depth() == 0 && !entry.path().is_dir() || is_json && !is_sidecar && entry.path().is_file()
    };
    let entries = WalkDir::new(path).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| entry.depth() == 0 || entry.file_name() != TOOL_RESULTS);
    entries.filter(move |entry| entry.as_ref().map_or(true, is_wanted)).map(move |entry| {
        let path = entry.map_err(failure)?.into_path();
        match path.metadata() {
            Ok(metadata) => Ok((path, metadata)),
            Err(cause) => Err((path, cause.to_string())),
        }
    })
}

/// A short name for the file's place, the same from any folder and after compression.
pub fn origin_of(path: &Path) -> String {
    let path = uncompressed(&path.canonicalize().unwrap_or_else(|_| path.to_owned()));
    Digest::default().text(&path.to_string_lossy()).hex()[..12].to_owned()
}

/// Take it before reading the file, so that what is written meanwhile counts as a change.
pub fn state_of(metadata: &Metadata) -> FileState {
    let age = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    FileState {
        bytes: metadata.len() as usize,
        modified: Time::from_millis(0).after(age.unwrap_or_default()),
    }
}

pub(super) fn is_zip(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("zip"))
}

pub(super) fn stem(path: &Path) -> String {
    uncompressed(path).file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn is_json_lines(path: &Path) -> bool {
    has_ending(path, JSON_LINES)
}

fn has_ending(path: &Path, endings: [&str; 2]) -> bool {
    let path = uncompressed(path);
    path.extension().is_some_and(|found| endings.iter().any(|ending| found.eq_ignore_ascii_case(ending)))
}

fn uncompressed(path: &Path) -> PathBuf {
    if path.extension() == Some(OsStr::new("zst")) { path.with_extension("") } else { path.to_owned() }
}
