//! Finding a folder's main worktree in git's own files. See <https://git-scm.com/docs/gitrepository-layout>.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use super::{FolderPath, resolve_links};

const MAX_FILE_BYTES: u64 = 64 << 10;

/// A folder that has a `.git`.
struct Checkout<'a> {
    top: &'a Path,
    git_dir: PathBuf,
}

/// The main worktree of the repository that holds `folder`, whose links must be resolved. A repository at or
/// above a home folder, as is kept for dotfiles, does not claim the folders under it.
pub(super) fn main_worktree(folder: &Path, home: Option<&Path>) -> Option<PathBuf> {
    let above =
        folder.ancestors().skip(1).take_while(|above| !FolderPath::from(*above).is_home_or_above(home));
    let mut checkouts = [folder].into_iter().chain(above).filter_map(Checkout::at);
    let nearest = checkouts.next()?;
    Some(nearest.main_worktree(&mut checkouts))
}

impl<'a> Checkout<'a> {
    fn at(top: &'a Path) -> Option<Self> {
        let git = top.join(".git");
        if git.is_dir() {
            return Some(Self { top, git_dir: resolve_links(&git) });
        } else if top.join("HEAD").is_file() && top.join("objects").is_dir() && top.extension()? == "git" {
            // A bare repository.
            return Some(Self { top, git_dir: top.to_owned() });
        }
        let git_dir = top.join(read_head(&git)?.strip_prefix("gitdir:")?.trim());
        Some(Self { top, git_dir: resolve_links(&git_dir) })
    }

    fn main_worktree(&self, outer: &mut dyn Iterator<Item = Self>) -> PathBuf {
        if let Some(common_dir) = self.common_dir() {
            return worktree_of(common_dir);
        }
        // A submodule is a repository of its own. Its main copy is the one in the superproject's main worktree.
        if let Some(superproject) = outer.next()
            && self.git_dir.starts_with(superproject.git_dir.join("modules"))
            && let Ok(relative_path) = self.top.strip_prefix(superproject.top)
        {
            return superproject.main_worktree(outer).join(relative_path);
        }
        self.top.to_owned()
    }

    /// The git folder that a linked worktree shares with the others; `None` for any other checkout.
    fn common_dir(&self) -> Option<PathBuf> {
        match read_head(&self.git_dir.join("commondir")) {
            Some(common_dir) => Some(resolve_links(&self.git_dir.join(common_dir.trim()))),
            None if self.git_dir.join("HEAD").exists() => None,
            // The worktree was pruned, or its repository is not on this machine.
            None => {
                Some(self.git_dir.parent().filter(|all| all.ends_with("worktrees"))?.parent()?.to_owned())
            }
        }
    }
}

/// The main worktree of a git folder, or that folder itself if the repository is bare.
fn worktree_of(common_dir: PathBuf) -> PathBuf {
    // A submodule names its worktree in `core.worktree`.
    let configured = read_head(&common_dir.join("config")).and_then(|config| {
        let settings = config.lines().filter_map(|line| line.split_once('='));
        let mut worktrees = settings.filter(|(key, _)| key.trim() == "worktree");
        let (_, worktree) = worktrees.next()?;
        Some(resolve_links(&common_dir.join(worktree.trim().trim_matches('"'))))
    });
    // A bare repository is often hidden in the folder that holds its worktrees, as `.bare`.
    let is_hidden = common_dir.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let holder = common_dir.parent().filter(|parent| {
        is_hidden || Checkout::at(parent).is_some_and(|checkout| checkout.git_dir == common_dir)
    });
    configured.or(holder.map(Path::to_owned)).unwrap_or(common_dir)
}

/// Reads the beginning of `file`, if it is a regular file: opening a pipe would block.
fn read_head(file: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    file.is_file().then(|| File::open(file).ok())??.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
