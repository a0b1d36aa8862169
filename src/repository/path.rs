//! Parsing and comparing folder paths as text. A path may come from another system, so `std::path` cannot
//! read it.

use std::{fmt, path::Path};

/// A normalized path: no `.`, `..` or trailing separator, and on Windows backslashes and a capital drive.
#[derive(Clone)]
pub(super) struct FolderPath {
    /// `/`, `C:\` or `\\`; empty for a relative path.
    root: String,
    names: Vec<String>,
}

impl FolderPath {
    pub fn parse(path: &str) -> Self {
        let verbatim = path.strip_prefix(r"\\?\");
        let share = verbatim.map_or(path.strip_prefix(r"\\"), |path| path.strip_prefix(r"UNC\"));
        let path = verbatim.unwrap_or(path);
        let (root, rest) = match (share, path.as_bytes()) {
            (Some(rest), _) => (r"\\".into(), rest),
            (_, [drive, b':'] | [drive, b':', b'/' | b'\\', ..]) if drive.is_ascii_alphabetic() => {
                (format!(r"{}:\", char::from(drive.to_ascii_uppercase())), &path[2..])
            }
            (_, [b'/', ..]) => ("/".into(), path),
            _ => (String::new(), path),
        };
        let mut names = Vec::new();
        for name in rest.split(['/', '\\']) {
            match name {
                "" | "." => {}
                ".." => drop(names.pop()),
                name => names.push(name.to_owned()),
            }
        }
        Self { root, names }
    }

    pub fn is_absolute(&self) -> bool {
        !self.root.is_empty()
    }

    pub fn name(&self) -> Option<&str> {
        self.names.last().map(String::as_str)
    }

    /// Whether it is `folder` or lies under it. Windows ignores case.
    pub fn is_within(&self, folder: &Self) -> bool {
        let is_same = |(a, b): (&String, &String)| a == b || self.root != "/" && a.eq_ignore_ascii_case(b);
        self.root == folder.root
            && self.names.len() >= folder.names.len()
            && self.names.iter().zip(&folder.names).all(is_same)
    }

    fn prefix(&self, count: usize) -> Self {
        Self { root: self.root.clone(), names: self.names[..count].to_vec() }
    }

    /// The folders above this one, nearest first.
    pub fn parents(self) -> impl Iterator<Item = Self> {
        (0..self.names.len()).rev().map(move |count| self.prefix(count))
    }

    /// Whether this is a home folder or lies above one: this account's `home`, or one where systems usually
    /// keep them.
    pub fn is_home_or_above(&self, home: Option<&Path>) -> bool {
        let names: Vec<_> = self.names.iter().map(String::as_str).collect();
        let is_usual = matches!(names[..], [] | ["root"] | ["home" | "Users"] | ["home" | "Users", _]);
        is_usual
            || home
                .map(Self::from)
                .is_some_and(|home| home.root == self.root && home.names.starts_with(&self.names))
    }

    /// The repository's path and name, if this path lies where agents keep worktrees; or else its own path
    /// and name.
    ///
    /// Worktrees that are kept in a home folder show only their repository's name. Each then stands for
    /// itself, because several repositories may have that name.
    pub fn without_worktree(self) -> (Self, Option<String>) {
        let names: Vec<_> = self.names.iter().map(String::as_str).collect();
        let named = |path: Self, name: &str| Some((path, Some(name.to_owned())));
        let found = (0..names.len()).find_map(|at| match names[at..] {
            ["home" | "Users", _, ".worktrees", ..] | ["root", ".worktrees", ..] => {
                named(self.clone(), self.name()?)
            }
            [name, ".worktrees", _, ..] | [name, ".claude", "worktrees", _, ..] => {
                named(self.prefix(at + 1), name)
            }
            [".codex", "worktrees", _, name, ..] | [".cursor", "worktrees", name, _, ..] => {
                named(self.prefix(at + 4), name)
            }
            [beside, _, ..] => {
                let name = beside.strip_suffix(".worktrees").filter(|name| !name.is_empty())?;
                let mut path = self.prefix(at);
                path.names.push(name.to_owned());
                named(path, name)
            }
            _ => None,
        });
        found.unwrap_or_else(|| (self.clone(), self.name().map(String::from)))
    }
}

impl From<&Path> for FolderPath {
    fn from(path: &Path) -> Self {
        Self::parse(&path.to_string_lossy())
    }
}

impl fmt::Display for FolderPath {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.root.ends_with('\\') { "\\" } else { "/" };
        write!(out, "{}{}", self.root, self.names.join(separator))
    }
}
