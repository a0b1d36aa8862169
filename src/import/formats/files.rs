//! Finding transcript files, and telling them apart.

use std::{
    ffi::OsStr,
    fs::Metadata,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use crate::model::Digest;

const JSON_LINES: [&str; 2] = ["jsonl", "ndjson"];
const DOCUMENTS: [&str; 2] = ["json", "traj"];

/// `path` itself if it is a file, or else the files below it that may be transcripts, by name.
pub fn find(path: &Path) -> impl Iterator<Item = Result<(PathBuf, Metadata), (PathBuf, String)>> {
    let failure = |error: walkdir::Error| {
        let reason = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
        (error.path().unwrap_or(path).to_owned(), reason)
    };
    let is_wanted = |entry: &walkdir::DirEntry| {
        let is_json = is_json_lines(entry.path()) || has_ending(entry.path(), DOCUMENTS);
        // macOS puts a binary `._NAME` beside each file in an archive.
        let is_sidecar = entry.file_name().as_encoded_bytes().starts_with(b"._");
        entry.depth() == 0 && !entry.path().is_dir() || is_json && !is_sidecar && entry.path().is_file()
    };
    let entries = WalkDir::new(path).sort_by_file_name().into_iter();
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

pub(super) fn stem(path: &Path) -> String {
    uncompressed(path).file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn is_json_lines(path: &Path) -> bool {
    has_ending(path, JSON_LINES)
}

fn has_ending(path: &Path, endings: [&str; 2]) -> bool {
    let path = uncompressed(path);
    path.extension().is_some_and(|found| endings.iter().any(|ending| found.eq_ignore_ascii_case(ending)))
}

fn uncompressed(path: &Path) -> PathBuf {
    if path.extension() == Some(OsStr::new("zst")) { path.with_extension("") } else { path.to_owned() }
}
