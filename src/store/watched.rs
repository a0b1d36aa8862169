//! The files that the watcher and `recap import` have read.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use sqlx::{Row, any::AnyRow};
use utoipa::ToSchema;

use super::{
    Edit, Store,
    pipeline::Statement,
    sql::{Columns, dynamic_query, int, placeholders},
};
use crate::{
    error::Result,
    model::{Owner, Time},
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileState {
    pub bytes: usize,
    pub modified: Time,
}

/// A file as it was when it was last read.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct KnownFile {
    #[serde(flatten)]
    pub state: FileState,
    /// Where `recap hook` goes on reading it, in a form of that command's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bookmark: Option<String>,
}

impl From<FileState> for KnownFile {
    fn from(state: FileState) -> Self {
        Self { state, bookmark: None }
    }
}

/// Who has read a file. Each reader's files are remembered apart.
#[derive(Clone, Copy)]
pub enum FileReader {
    Watcher,
    Importer,
}

impl FileReader {
    fn key_prefix(self) -> &'static str {
        match self {
            Self::Watcher => "",
            Self::Importer => "import:",
        }
    }
}

/// Forgets all of the owner's imported files. An import brings removed turns back, so it must read their file
/// again, whichever it is.
pub(super) fn forget_imports(owner: &Owner) -> Statement {
    Statement::new("DELETE FROM watched_files WHERE owner = $1 AND file_key LIKE 'import:%'")
        .bind(owner.key())
}

impl Edit<'_> {
    pub fn forget_imports(&mut self) {
        self.pipeline.add(forget_imports(&self.owner));
    }
}

impl Store {
    /// Each file as it was when last read, by its key.
    pub async fn known_files(&self, owner: &Owner, reader: FileReader) -> Result<HashMap<String, FileState>> {
        let query = sqlx::query(
            "SELECT file_key, bytes, modified_at FROM watched_files WHERE owner = $1 AND file_key LIKE $2 || '%'",
        );
        let prefix = reader.key_prefix();
        let rows = query.bind(owner.key()).bind(prefix).fetch_all(&self.pool).await?;
        rows.iter().map(|row| read_file(row, prefix)).collect()
    }

    /// Those of the files with these keys that were imported, with their bookmarks.
    pub async fn imported_files(&self, owner: &Owner, keys: &[&str]) -> Result<HashMap<String, KnownFile>> {
        let prefix = FileReader::Importer.key_prefix();
        let mut files = HashMap::new();
        for keys in keys.chunks(100) {
            let query = dynamic_query(format!(
                "SELECT * FROM watched_files WHERE owner = $1 AND file_key IN {}",
                placeholders(2, 1, keys.len())
            ));
            let query =
                keys.iter().fold(query.bind(owner.key()), |query, key| query.bind(format!("{prefix}{key}")));
            for row in query.fetch_all(&self.pool).await? {
                let (key, state) = read_file(&row, prefix)?;
                files.insert(key, KnownFile { state, bookmark: row.try_get("bookmark")? });
            }
        }
        Ok(files)
    }

    pub async fn remember_files(
        &self,
        owner: &Owner,
        reader: FileReader,
        files: HashMap<String, KnownFile>,
    ) -> Result<()> {
        let owner = owner.clone();
        let write = self.writer.write(move |mut pipeline| {
            Box::pin(async move {
                for (key, KnownFile { state, bookmark }) in files {
                    let upsert = Statement::new(
                        "INSERT INTO watched_files (owner, file_key, bytes, modified_at, bookmark) \
                         VALUES ($1, $2, $3, $4, $5) ON CONFLICT (owner, file_key) DO UPDATE SET \
                         bytes = excluded.bytes, modified_at = excluded.modified_at, bookmark = excluded.bookmark",
                    );
                    let upsert = upsert.bind(owner.key()).bind(format!("{}{key}", reader.key_prefix()));
                    pipeline.add(upsert.bind(int(state.bytes)).bind(state.modified.millis()).bind(bookmark));
                    pipeline.flush().await?;
                }
                Ok(())
            })
        });
        write.await
    }
}

/// A row's key without its `prefix`, and its state.
fn read_file(row: &AnyRow, prefix: &str) -> Result<(String, FileState)> {
    let key: &str = row.try_get("file_key")?;
    let modified = Time::from_millis(row.try_get("modified_at")?);
    Ok((key[prefix.len()..].to_owned(), FileState { bytes: row.count("bytes")?, modified }))
}
