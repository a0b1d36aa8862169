//! Exclusions (`RECAP_EXCLUDE`): the folders whose sessions are never stored.

use std::{collections::BTreeMap, path::Path};

use sha2::{Digest, Sha256};

use super::{FolderPath, Repository, resolve_links};
use crate::model::REPOSITORY;

/// The folders of `RECAP_EXCLUDE`, each as it was given and with its links resolved.
#[derive(Clone, Default)]
pub struct Exclusions(Vec<FolderPath>);

impl Exclusions {
    pub fn new(folders: &[impl AsRef<Path>]) -> Self {
        let folders = folders.iter().map(AsRef::as_ref).filter(|folder| !folder.as_os_str().is_empty());
        Self(folders.flat_map(|folder| [folder.into(), (&*resolve_links(folder)).into()]).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `folder` or its repository is an excluded folder or lies under one. `folder` may also be an
    /// agent's name for a folder, since some logs have no path.
    pub fn covers(&self, folder: &str) -> bool {
        if self.is_empty() {
            return false;
        }
        let path = FolderPath::parse(folder);
        if !path.is_absolute() {
            return self.0.iter().any(|excluded| is_agent_name_for(folder, &excluded.to_string()));
        }
        let resolved = (&*resolve_links(Path::new(folder))).into();
        let paths = [path, resolved, FolderPath::parse(&Repository::find(folder).path)];
        self.0.iter().any(|excluded| paths.iter().any(|path| path.is_within(excluded)))
    }

    pub fn covers_session(&self, metadata: &BTreeMap<String, String>) -> bool {
        ["cwd", REPOSITORY].iter().filter_map(|key| metadata.get(*key)).any(|folder| self.covers(folder))
    }
}

/// Whether an agent would call `path`, or a folder under it, `name`. Gemini CLI uses the path's hash, and
/// Cursor the path's words with dashes between them. Dashes cannot tell a subfolder from a neighbour with a
/// longer name, so both count.
fn is_agent_name_for(name: &str, path: &str) -> bool {
    let words = |text: &str| {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        words.map(str::to_ascii_lowercase).collect::<Vec<_>>()
    };
    name == hex::encode(Sha256::digest(path)) || words(name).starts_with(&words(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_covered_with_all_under_it_and_under_its_agents_names() {
        let exclusions = Exclusions::new(&["/srv/clients/birch/", r"C:\Work\Private", ""]);
        let hash = hex::encode(Sha256::digest("/srv/clients/birch"));
        for (folder, is_covered) in [
            ("/srv/clients/birch", true),
            ("/srv/clients/birch/api", true),
            ("/srv/clients/alder/../birch", true),
            ("/srv/clients/birch.worktrees/fix", true),
            ("c:/work/private/notes", true),
            ("srv-clients-birch-api", true),
            (&hash, true),
            ("/srv/clients/birchwood", false),
            ("/srv/clients", false),
            ("srv-clients-birchwood", false),
            ("", false),
        ] {
            assert_eq!(exclusions.covers(folder), is_covered, "{folder}");
        }
    }
}
