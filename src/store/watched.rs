//! The files that the watcher and `recap import` have read.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use sqlx::{Row, any::AnyRow};
use utoipa::ToSchema;

use super::{
    Edit, Store,
    pipeline::Statement,
    sql::{Columns, int},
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

/// Each has its own memory.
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

/// An import brings removed turns back, so it must read their file again, whichever it is.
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
        let read = |row: &AnyRow| {
            let (key, modified): (&str, _) =
                (row.try_get("file_key")?, Time::from_millis(row.try_get("modified_at")?));
            Ok((key[prefix.len()..].to_owned(), FileState { bytes: row.count("bytes")?, modified }))
        };
        query.bind(owner.key()).bind(prefix).fetch_all(&self.pool).await?.iter().map(read).collect()
    }

    pub async fn remember_files(
        &self,
        owner: &Owner,
        reader: FileReader,
        files: HashMap<String, FileState>,
    ) -> Result<()> {
        let owner = owner.clone();
        let write = self.writer.write(move |mut pipeline| {
            Box::pin(async move {
                for (key, state) in files {
                    let upsert = Statement::new(
                        "INSERT INTO watched_files (owner, file_key, bytes, modified_at) VALUES ($1, $2, $3, $4) \
                         ON CONFLICT (owner, file_key) \
                         DO UPDATE SET bytes = excluded.bytes, modified_at = excluded.modified_at",
                    );
                    let upsert = upsert.bind(owner.key()).bind(format!("{}{key}", reader.key_prefix()));
                    pipeline.add(upsert.bind(int(state.bytes)).bind(state.modified.millis()));
                    pipeline.flush().await?;
                }
                Ok(())
            })
        });
        write.await
    }
}
