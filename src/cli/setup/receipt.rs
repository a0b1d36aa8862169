//! `setup.json`, beside `settings.env`: what `recap setup` has added, so that `--undo` removes that and no more.

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::{Deserialize, Serialize};

use super::entry::{Created, Entry};
use crate::cli::{config_file::ConfigFile, settings_file};

/// An entry that setup has added to a file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Addition {
    pub file: PathBuf,
    pub entry: Entry,
    created: Created,
}

/// The content of `setup.json`.
pub struct Receipt {
    /// Oldest first.
    pub additions: Vec<Addition>,
    file: ConfigFile,
}

/// What to do to one file.
pub struct Change {
    pub file: PathBuf,
    /// Entries that are in the receipt.
    pub remove: Vec<Entry>,
    pub add: Vec<Entry>,
}

impl Receipt {
    pub fn read() -> anyhow::Result<Self> {
        let path =
            settings_file::path().context("this account has no home folder")?.with_file_name("setup.json");
        let read = || {
            let file = ConfigFile::read(&path)?;
            anyhow::Ok(Self { additions: serde_json::from_str(file.text.as_deref().unwrap_or("[]"))?, file })
        };
        read().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn entries_in(&self, file: &Path) -> impl Iterator<Item = &Entry> {
        self.additions.iter().filter(move |addition| addition.file == file).map(|addition| &addition.entry)
    }

    /// Fails where [`Self::apply`] could not edit the file.
    pub fn check(&self, change: &Change) -> anyhow::Result<()> {
        self.edited(change).map(drop).with_context(|| format!("cannot change {}", change.file.display()))
    }

    /// Makes the change and records it. The file is read again, since a running agent may have written to it
    /// meanwhile.
    pub fn apply(&mut self, change: &Change) -> anyhow::Result<()> {
        let mut apply = || {
            let (file, additions) = self.edited(change)?;
            if file.text != ConfigFile::read(&change.file)?.text {
                file.save()?;
            }
            self.file.text =
                (!additions.is_empty()).then(|| serde_json::to_string_pretty(&additions)).transpose()?;
            self.additions = additions;
            self.file.save()
        };
        apply().with_context(|| format!("cannot change {}", change.file.display()))
    }

    /// The file and the additions after `change`.
    fn edited(&self, change: &Change) -> anyhow::Result<(ConfigFile, Vec<Addition>)> {
        let mut file = ConfigFile::read(&change.file)?;
        let is_gone =
            |addition: &Addition| addition.file == change.file && change.remove.contains(&addition.entry);
        let (gone, mut additions): (Vec<_>, Vec<_>) = self.additions.iter().cloned().partition(is_gone);
        for Addition { entry, created, .. } in gone.iter().rev() {
            entry.remove_from(&mut file, *created)?;
        }
        for entry in &change.add {
            let created = entry.add_to(&mut file)?;
            // The receipt may still list the entry, if the user has removed it since an earlier setup.
            additions.retain(|addition| addition.file != change.file || addition.entry != *entry);
            additions.push(Addition { file: change.file.clone(), entry: entry.clone(), created });
        }
        Ok((file, additions))
    }
}
