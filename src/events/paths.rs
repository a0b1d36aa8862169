//! Joining and normalizing the paths in tool calls. They may be of any system, so `std::path` cannot read them.

use crate::text::head;

/// The limit on a joined path. Each changed path repeats its folder, so a script of many `cd`s must not grow
/// that without limit.
pub(super) const MAX_PATH_CHARS: usize = 1000;
const MAX_NAME_CHARS: usize = 90;
const SCRATCH: [&str; 4] = ["/tmp/", "/var/tmp/", "/var/folders/", "/dev/shm/"];

/// Resolves `path` against `folder`, and normalizes it: forward slashes, a capital drive, and no `.` or
/// needless `..`.
pub fn join(folder: Option<&str>, path: &str) -> String {
    let whole = match folder.filter(|folder| !folder.is_empty() && !is_absolute(path)) {
        Some(folder) => format!("{folder}/{path}"),
        None => path.to_owned(),
    };
    let whole = head(whole.trim_start_matches(r"\\?\"), MAX_PATH_CHARS).replace('\\', "/");
    let mut names = Vec::new();
    for name in whole.split('/') {
        match name {
            "" | "." => {}
            ".." if names.last().is_some_and(|last| *last != "..") => drop(names.pop()),
            name => names.push(name),
        }
    }
    let mut joined = format!("{}{}", if whole.starts_with('/') { "/" } else { "" }, names.join("/"));
    if has_drive(&joined) {
        joined[..1].make_ascii_uppercase();
    }
    joined
}

/// Whether `path` is absolute, or starts with a variable that may be.
pub fn is_absolute(path: &str) -> bool {
    path.starts_with(['/', '\\', '~', '$']) || has_drive(path)
}

pub fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [drive, b':', ..] if drive.is_ascii_alphabetic())
}

/// Whether a [joined](join) path is in a folder for temporary files.
pub fn is_scratch(path: &str) -> bool {
    let path = format!("{}/", path.trim_start_matches("/private"));
    SCRATCH.iter().any(|folder| path.starts_with(folder)) || path.contains("/AppData/Local/Temp/")
}

/// The path without its folder.
pub fn file_name(path: &str) -> &str {
    head(path.rsplit(['/', '\\', '\n']).next().unwrap_or_default(), MAX_NAME_CHARS)
}
