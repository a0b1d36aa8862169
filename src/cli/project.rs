//! Resolving `--project`, a tool's `project` and a hook's folder to a filter on sessions.

use std::io;

use reqwest::Method;

use super::{client::Client, terminal::entries};
use crate::{
    config::expand_home,
    error::Result,
    model::REPOSITORY,
    repository::{self, Repository},
};

/// A project as the user has named it.
#[derive(Clone, Debug)]
pub(super) enum Project {
    /// Every repository of this name.
    Name(String),
    /// The repository that this folder is in. The path is absolute.
    Folder(String),
}

impl Project {
    /// Parses a name or a path. An absolute path need not exist: it may have been removed, or be another
    /// machine's.
    pub fn parse(typed: &str) -> io::Result<Self> {
        if repository::is_absolute(typed) {
            return Ok(Self::Folder(typed.into()));
        } else if !repository::is_path(typed) {
            return Ok(Self::Name(typed.into()));
        }
        let folder = expand_home(typed.into());
        let folder = if folder.is_absolute() { folder } else { folder.canonicalize()? };
        Ok(Self::Folder(folder.to_string_lossy().into_owned()))
    }

    /// The metadata key and value that its sessions have.
    pub async fn metadata(self, client: &Client) -> Result<(&'static str, String)> {
        match self {
            Self::Name(name) => Ok(("project", name)),
            Self::Folder(folder) => Ok((REPOSITORY, stored_repository(client, &folder).await?)),
        }
    }

    /// [`Self::metadata`] as a route's query parameter.
    pub async fn parameter(self, client: &Client) -> Result<(String, String)> {
        let (key, value) = self.metadata(client).await?;
        Ok((format!("metadata.{key}"), value))
    }
}

/// The folder's repository. Outside git, that is the nearest folder at or above it that has sessions.
pub(super) async fn stored_repository(client: &Client, folder: &str) -> Result<String> {
    let repository = Repository::find(folder);
    let candidates = repository.candidates();
    if candidates.len() > 1 {
        for candidate in candidates {
            let newest = [("metadata.repository", &*candidate), ("limit", "1")];
            let listed = client.send(client.request(Method::GET, &["sessions"]).query(&newest)).await?;
            if !entries(&listed["sessions"]).is_empty() {
                return Ok(candidate);
            }
        }
    }
    Ok(repository.path)
}
