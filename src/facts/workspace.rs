//! A session's workspace: its folder and repository, and paths relative to them.

use std::collections::BTreeMap;

use crate::{events::paths, model::REPOSITORY, repository::Repository};

/// Where a session ran, as far as its metadata says. The paths are [joined](paths::join).
#[derive(Clone, Default)]
pub struct Workspace {
    folder: Option<String>,
    repository: Option<String>,
    project: Option<String>,
}

impl Workspace {
    pub fn of(metadata: &BTreeMap<String, String>) -> Self {
        let path =
            |key| metadata.get(key).map(|path| paths::join(None, path)).filter(|path| !path.is_empty());
        Self { folder: path("cwd"), repository: path(REPOSITORY), project: metadata.get("project").cloned() }
    }

    pub(super) fn has_folder(&self) -> bool {
        self.folder.is_some()
    }

    pub(super) fn is_on_windows(&self) -> bool {
        self.folder.as_deref().is_some_and(paths::has_drive)
    }

    /// A file's normalized path: relative to the session's folder where it is inside that. Where the folder is
    /// not known, the project's name is taken for the folder's.
    pub(super) fn display_path(&self, path: &str, is_on_windows: bool) -> String {
        let path = self.absolute(path, is_on_windows);
        let rest = match (&self.folder, &self.project) {
            (Some(folder), _) => relative_to(&path, folder),
            (None, Some(project)) if paths::is_absolute(&path) => {
                path.split_once(&format!("/{project}/")).map(|(_, rest)| rest)
            }
            _ => None,
        };
        rest.filter(|rest| !rest.is_empty()).unwrap_or(&path).to_owned()
    }

    pub(super) fn absolute(&self, path: &str, is_on_windows: bool) -> String {
        let path = paths::join(self.folder.as_deref(), path);
        // Git Bash, Cygwin and WSL have their own names for a drive.
        let drive = ["/cygdrive/", "/mnt/", "/"].iter().find_map(|root| {
            let (drive, rest) = path.strip_prefix(root)?.split_once('/')?;
            (is_on_windows && drive.len() == 1).then(|| paths::join(None, &format!("{drive}:/{rest}")))
        });
        drive.unwrap_or(path)
    }

    /// Whether an [absolute](Self::absolute) folder is the session's own.
    pub(super) fn is_own_folder(&self, folder: &str) -> bool {
        folder.is_empty() || self.folder.as_ref().is_some_and(|own| relative_to(folder, own) == Some(""))
    }

    /// Whether an [absolute](Self::absolute) folder is in the session's repository or one of its worktrees, by its path.
    pub(super) fn is_in_repository(&self, folder: &str) -> bool {
        let Some(own) = self.folder.as_ref().filter(|_| !folder.contains('$')) else {
            return !folder.contains('$') && !folder.starts_with("..") && !paths::is_scratch(folder);
        };
        let folder = match folder.strip_prefix('~') {
            Some(rest) => format!(
                "{}{rest}",
                own.splitn(4, '/')
                    .take(if own.starts_with("/root") { 2 } else { 3 })
                    .collect::<Vec<_>>()
                    .join("/")
            ),
            None => folder.to_owned(),
        };
        let is_project = |name: &str| self.project.as_deref() == Some(name);
        let guessed = Repository::guess(&folder);
        let is_agents_worktree =
            folder.contains("/worktrees/") && guessed.name.as_deref().is_some_and(is_project);
        let is_worktree_beside = folder.split('/').any(|name| {
            name.strip_suffix("worktrees")
                .is_some_and(|name| is_project(name.trim_end_matches(['_', '.', '-'])))
        });
        let is_above = relative_to(own, &folder).is_some() && !paths::is_scratch(&folder);
        [own].into_iter().chain(&self.repository).any(|root| relative_to(&folder, root).is_some())
            || is_above
            || is_agents_worktree
            || is_worktree_beside
    }
}

/// The rest of `path` if it is `folder` or inside it. Windows ignores the letters' case.
pub(super) fn relative_to<'p>(path: &'p str, folder: &str) -> Option<&'p str> {
    let (start, rest) = path.split_at_checked(folder.trim_end_matches('/').len())?;
    let folder = folder.trim_end_matches('/');
    let is_same = start == folder || paths::has_drive(folder) && start.eq_ignore_ascii_case(folder);
    rest.strip_prefix('/').or(rest.is_empty().then_some("")).filter(|_| is_same)
}
