//! Which repository a working folder belongs to.
//!
//! A repository is known by a path: that of its main worktree, or of the folder itself where there is no git.
//! Its name is only for display, since unrelated repositories share names. It is found by reading `.git`
//! where the log is imported, and git is never run.

mod exclusions;
mod git;
mod path;
#[cfg(all(test, unix))]
mod tests;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

pub use exclusions::Exclusions;
use path::FolderPath;

use crate::model::REPOSITORY;

/// The longest path that is looked up on disk. No system opens a longer one.
pub const MAX_PATH_BYTES: usize = 4096;

/// The repository of a working folder.
pub struct Repository {
    /// The value of `metadata.repository`.
    pub path: String,
    /// The value of `metadata.project`. A file system's root has none.
    pub name: Option<String>,
    /// Whether git's own files confirm it. If so, it is no part of a folder further up.
    is_git: bool,
}

impl Repository {
    /// Finds the repository of `folder` on this machine's disk. What the disk does not say is
    /// [guessed](Self::guess).
    pub fn find(folder: &str) -> Self {
        Self::find_with_home(folder, home().as_deref())
    }

    fn find_with_home(folder: &str, home: Option<&Path>) -> Self {
        let guessed = Self::guess(folder);
        if !Path::new(folder).is_absolute() || folder.len() > MAX_PATH_BYTES {
            return guessed;
        }
        let in_git = |folder: &Path| git::main_worktree(folder, home);
        let folder = resolve_links(Path::new(folder));
        let guessed_path = resolve_links(Path::new(&guessed.path));
        // The guess is what is left to go by when a worktree has been removed.
        match folder.exists().then(|| in_git(&folder)).flatten().or_else(|| in_git(&guessed_path)) {
            Some(main) => {
                let main = FolderPath::from(&*main);
                let name = main.name().map(|name| name.strip_suffix(".git").unwrap_or(name).to_owned());
                Self { path: main.to_string(), name, is_git: true }
            }
            None => Self { path: FolderPath::from(&*guessed_path).to_string(), ..guessed },
        }
    }

    /// Guesses the repository from the path alone, which may be of any system. It is the folder itself,
    /// unless that lies where agents keep their worktrees.
    pub fn guess(folder: &str) -> Self {
        let (path, name) = FolderPath::parse(folder).without_worktree();
        Self { path: path.to_string(), name, is_git: false }
    }

    /// The paths under which its sessions may be stored, nearest first. Outside git, a folder may be
    /// part of any folder above it, short of a home folder.
    pub fn candidates(&self) -> Vec<String> {
        let home = home();
        let above = FolderPath::parse(&self.path).parents();
        let above = above.take_while(|folder| !self.is_git && !folder.is_home_or_above(home.as_deref()));
        [self.path.clone()].into_iter().chain(above.map(|folder| folder.to_string())).collect()
    }
}

/// Fills in `repository` from the session's `cwd`, unless it is set. Returns whether it did.
pub fn add_repository(metadata: &mut BTreeMap<String, String>, locate: fn(&str) -> Repository) -> bool {
    match metadata.get("cwd") {
        Some(folder) if !folder.is_empty() && !metadata.contains_key(REPOSITORY) => {
            metadata.insert(REPOSITORY.into(), locate(folder).path);
            true
        }
        _ => false,
    }
}

/// Adds what a log says to its stored session's metadata. A worktree that has since been removed no longer
/// leads to its repository, so a mere guess does not replace the stored repository and project.
pub fn merge_metadata(stored: &mut BTreeMap<String, String>, mut logged: BTreeMap<String, String>) {
    if let Some(folder) = logged.get("cwd").filter(|folder| stored.get("cwd") == Some(folder))
        && stored.contains_key(REPOSITORY)
        && logged.get(REPOSITORY) == Some(&Repository::guess(folder).path)
    {
        logged.retain(|key, _| key != REPOSITORY && key != "project");
    }
    stored.extend(logged);
}

/// Whether what was typed for a project is a path, and not a name.
pub fn is_path(project: &str) -> bool {
    project.contains(['/', '\\']) || matches!(project, "." | ".." | "~")
}

/// Whether `path` starts at a root, on any system.
pub fn is_absolute(path: &str) -> bool {
    FolderPath::parse(path).is_absolute()
}

fn home() -> Option<PathBuf> {
    std::env::home_dir().map(|home| resolve_links(&home))
}

/// Follows symbolic links in as much of the path as still exists.
fn resolve_links(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|existing| {
        let mut resolved = existing.canonicalize().ok()?;
        resolved.extend(path.strip_prefix(existing).ok()?);
        Some(resolved)
    });
    resolved.unwrap_or_else(|| path.to_owned())
}
