//! Where an import's sessions go.

use std::{cell::Cell, collections::HashMap};

use reqwest::Method;
use serde_json::value::RawValue;

use crate::{
    cli::client::Client,
    error::{Code, Error, Result},
    http::api::archive::ImportedFiles,
    import::Destination,
    model::{EngineName, SessionId},
    repository::Exclusions,
    sessions::{Imported, LogPart},
    store::KnownFile,
    text::Tokens,
    transcript::Message,
};

const MAX_KEYS_IN_URL: usize = 100;

/// The destination that stores sessions through the API.
pub(super) struct Service {
    pub client: Client,
    pub engine: EngineName,
    pub replace: bool,
    pub skip_deleted: bool,
    /// Whether a hook is importing.
    pub is_live: bool,
    pub exclusions: Exclusions,
}

impl Service {
    /// Every file that was imported, without its bookmark.
    pub async fn known_files(&self) -> Result<HashMap<String, KnownFile>> {
        self.list_files(&[]).await
    }

    /// Those of these files that were imported, with their bookmarks.
    pub async fn look_up(&self, keys: &[&str]) -> Result<HashMap<String, KnownFile>> {
        let mut files = HashMap::new();
        for keys in keys.chunks(MAX_KEYS_IN_URL) {
            files.extend(self.list_files(&[("keys", &keys.join(","))]).await?);
        }
        Ok(files)
    }

    async fn list_files(&self, query: &[(&str, &str)]) -> Result<HashMap<String, KnownFile>> {
        let mut known =
            self.client.send(self.client.request(Method::GET, &["import", "files"]).query(query)).await?;
        serde_json::from_value(known["files"].take()).map_err(Error::internal)
    }

    pub async fn remember(&self, files: &[(String, KnownFile)]) -> Result<()> {
        for files in files.chunks(ImportedFiles::MAX_FILES) {
            let files = ImportedFiles { files: files.iter().cloned().collect() };
            self.client.send(self.client.request(Method::POST, &["import", "files"]).json(&files)).await?;
        }
        Ok(())
    }
}

impl Destination for Service {
    fn exclusions(&self) -> &Exclusions {
        &self.exclusions
    }

    async fn store(&self, id: &SessionId, part: LogPart) -> Result<Option<Imported>> {
        let part = LogPart {
            engine: Some(self.engine),
            replace: Some(self.replace),
            skip_deleted: self.skip_deleted.then_some(true),
            is_live: self.is_live.then_some(true),
            ..part
        };
        let request = self.client.request(Method::POST, &["sessions", id.as_str(), "import"]);
        match self.client.send(request.json(&part)).await {
            Err(deleted) if deleted.code == Code::NotFound && self.skip_deleted => Ok(None),
            imported => serde_json::from_value(imported?).map_err(Error::internal),
        }
    }

    async fn restore(&self, record: &RawValue) -> Result<()> {
        let request = self.client.request(Method::POST, &["import"]);
        self.client.send(request.json(&HashMap::from([("record", record)]))).await.map(drop)
    }
}

/// The destination of `--dry-run`. It acts as an empty service, and only counts tokens.
pub(super) struct Estimate {
    pub tokens: Cell<usize>,
    pub exclusions: Exclusions,
}

impl Destination for Estimate {
    fn exclusions(&self) -> &Exclusions {
        &self.exclusions
    }

    async fn store(&self, id: &SessionId, part: LogPart) -> Result<Option<Imported>> {
        let tokens: Tokens = part.turns.iter().map(|turn| Message::FRAMING + Tokens::of(&turn.text)).sum();
        self.tokens.set(self.tokens.get() + tokens.0);
        Ok(Some(Imported { session_id: id.clone(), progress: Default::default() }))
    }

    /// An export brings its summaries with it.
    async fn restore(&self, _: &RawValue) -> Result<()> {
        Ok(())
    }
}
