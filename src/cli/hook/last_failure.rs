//! The last failure to store that no user has seen yet, as a file in the data folder.
//!
//! If that folder cannot be written, the next hook fails for the same reason and says so itself.

use std::{fs, path::PathBuf};

use crate::config::StoreSettings;

const FILE: &str = "hook-failure.txt";

fn path(store: &StoreSettings) -> Option<PathBuf> {
    Some(store.data_path().ok()?.join(FILE))
}

pub(super) fn save(store: &StoreSettings, failure: &str) {
    let Ok(folder) = store.data_dir() else { return };
    // The file is renamed into place, since another hook may read it at any moment.
    let unfinished = folder.join(format!("{FILE}.{}", std::process::id()));
    if fs::write(&unfinished, failure).and_then(|()| fs::rename(&unfinished, folder.join(FILE))).is_err() {
        let _ = fs::remove_file(unfinished);
    }
}

pub fn peek(store: &StoreSettings) -> Option<String> {
    fs::read_to_string(path(store)?).ok()
}

pub(super) fn take(store: &StoreSettings) -> Option<String> {
    let failure = peek(store)?;
    let _ = fs::remove_file(path(store)?);
    Some(failure)
}

/// Forgets `failure`, which the user is being shown. A different saved failure stays.
pub(super) fn clear(store: &StoreSettings, failure: &str) {
    if let Some(path) = path(store).filter(|path| fs::read_to_string(path).is_ok_and(|it| it == failure)) {
        let _ = fs::remove_file(path);
    }
}
