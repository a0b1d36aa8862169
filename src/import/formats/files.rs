//! Finding transcript files, and telling them apart.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::Metadata,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use walkdir::{DirEntry, WalkDir};

use crate::{
    model::{Digest, Time},
    store::FileState,
};

const JSON_LINES: [&str; 2] = ["jsonl", "ndjson"];
const DOCUMENTS: [&str; 2] = ["json", "traj"];
/// Where Claude Code keeps large outputs. They are read with the log that names them.
pub(super) const TOOL_RESULTS: &str = "tool-results";

/// Compressions that recap does not read. Such files are still found, so that the user is told.
const UNSUPPORTED_COMPRESSIONS: [&str; 3] = ["gz", "xz", "bz2"];
/// The version of the format readers. Raise it when a reader gets more out of the same file, so that known
/// files are read again.
const READERS_REVISION: &str = "2";

/// A file with its metadata, or a path with the reason why it cannot be read.
type FoundFile = Result<(PathBuf, Metadata), (PathBuf, String)>;

/// `path` itself if it is a file, or else the files below it that may be transcripts, by name.
/// Links are followed, and each file is given once.
pub fn find(path: &Path) -> impl Iterator<Item = FoundFile> {
    // Both hold paths with links resolved: the folders down to the current entry, and all that was visited.
    let mut folders = Vec::<PathBuf>::new();
    let mut visited = HashSet::new();
    let is_new = move |entry: &DirEntry| {
        folders.truncate(entry.depth());
        let real = match folders.last() {
            Some(folder) if !entry.path_is_symlink() => folder.join(entry.file_name()),
            _ => entry.path().canonicalize().unwrap_or_else(|_| entry.path().to_owned()),
        };
        let leads_up = folders.iter().any(|folder| folder.starts_with(&real));
        folders.push(real.clone());
        entry.depth() == 0 || !leads_up && is_wanted(entry) && visited.insert(real)
    };
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_new);
    entries.filter_map(move |entry| match entry {
        Ok(entry) if entry.file_type().is_dir() => None,
        Ok(entry) => Some(match entry.path().metadata() {
            Ok(metadata) => Ok((entry.into_path(), metadata)),
            Err(cause) => Err((entry.into_path(), cause.to_string())),
        }),
        Err(error) => {
            let failed_path = error.path().unwrap_or(path);
            let cause = error.io_error()?;
            let is_link = error.depth() > 0 && failed_path.is_symlink();
            let is_other_file =
                is_link && failed_path.extension().is_some() && !may_be_transcript(failed_path);
            let reason =
                if is_link { format!("cannot follow this link: {cause}") } else { cause.to_string() };
            (!is_other_file).then(|| Err((failed_path.to_owned(), reason)))
        }
    })
}

fn is_wanted(entry: &DirEntry) -> bool {
    let path = entry.path();
    let name = entry.file_name().as_encoded_bytes();
    // Beside its events, a Copilot CLI session keeps copies of the user's files.
    let is_copilots = path.ancestors().nth(2).is_some_and(|folder| folder.ends_with("session-state"))
        && path.with_file_name("events.jsonl").exists();
    // macOS puts a binary `._NAME` beside each file in an archive.
    if name.starts_with(b"._") || name == TOOL_RESULTS.as_bytes() || is_copilots && !is_json_lines(path) {
        return false;
    }
    entry.file_type().is_dir() || entry.file_type().is_file() && may_be_transcript(path)
}

fn may_be_transcript(path: &Path) -> bool {
    is_json(path) || is_zip(path) || is_opencode_database(path) || has_unsupported_compression(path)
}

/// The key under which the file at `location` is remembered as read. Another release may read more out of the
/// same file, and so has other keys.
pub fn key_of(location: &str) -> String {
    Digest::default().text(env!("CARGO_PKG_VERSION")).text(READERS_REVISION).text(location).hex()
}

/// A short digest of the file's path, the same from any working folder and after compression.
pub fn origin_of(path: &Path) -> String {
    let path = without_zst(&path.canonicalize().unwrap_or_else(|_| path.to_owned()));
    Digest::default().text(&path.to_string_lossy()).hex()[..12].to_owned()
}

/// The file's size and modification time. Take them before reading the file, so that what is written
/// meanwhile counts as a change.
pub fn file_state(path: &Path, metadata: &Metadata) -> FileState {
    // A database's latest changes are only in its write-ahead log. Reading may create an empty one.
    let log = is_database(path).then(|| write_ahead_log(path).metadata().ok()).flatten();
    let files = || [metadata].into_iter().chain(log.as_ref().filter(|log| log.len() > 0));
    let age = files().filter_map(|file| file.modified().ok()?.duration_since(UNIX_EPOCH).ok()).max();
    FileState {
        bytes: files().map(|file| file.len() as usize).sum(),
        modified: Time::from_millis(0).after(age.unwrap_or_default()),
    }
}

pub(super) fn write_ahead_log(database: &Path) -> PathBuf {
    let mut path = database.canonicalize().unwrap_or_else(|_| database.to_owned()).into_os_string();
    path.push("-wal");
    path.into()
}

pub(super) fn is_database(path: &Path) -> bool {
    has_extension(path, &["db", "sqlite", "sqlite3"])
}

/// Whether the name is that of an opencode database. Each release channel has one, such as
/// `opencode-beta.db`.
pub(super) fn is_opencode_database(path: &Path) -> bool {
    is_database(path) && stem(path).starts_with("opencode")
}

pub(super) fn has_unsupported_compression(path: &Path) -> bool {
    has_extension(path, &UNSUPPORTED_COMPRESSIONS) && is_json(&path.with_extension(""))
}

fn is_json(path: &Path) -> bool {
    is_json_lines(path) || has_extension(path, &DOCUMENTS)
}

pub(super) fn is_zip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip"))
}

pub(super) fn stem(path: &Path) -> String {
    without_zst(path).file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub fn is_json_lines(path: &Path) -> bool {
    has_extension(path, &JSON_LINES)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let path = without_zst(path);
    path.extension()
        .is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

fn without_zst(path: &Path) -> PathBuf {
    if path.extension() == Some(OsStr::new("zst")) { path.with_extension("") } else { path.to_owned() }
}
