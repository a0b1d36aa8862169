//! What the watcher remembers: the files that it has read.

use std::collections::HashMap;

use sqlx::{Row, any::AnyRow};

use super::{
    Store,
    sql::{Columns, int},
};
use crate::{
    error::Result,
    model::{Owner, Time},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileState {
    pub bytes: usize,
    pub modified: Time,
}

impl Store {
    /// Each file as it was when last read, by its key.
    pub async fn watched_files(&self, owner: &Owner) -> Result<HashMap<String, FileState>> {
        let query = sqlx::query("SELECT file_key, bytes, modified_at FROM watched_files WHERE owner = $1");
        let read = |row: &AnyRow| {
            let modified = Time::from_millis(row.try_get("modified_at")?);
            Ok((row.try_get("file_key")?, FileState { bytes: row.count("bytes")?, modified }))
        };
        query.bind(owner.key()).fetch_all(&self.pool).await?.iter().map(read).collect()
    }

    pub async fn remember_file(&self, owner: &Owner, key: String, state: FileState) -> Result<()> {
        let upsert = sqlx::query(
            "INSERT INTO watched_files (owner, file_key, bytes, modified_at) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (owner, file_key) \
             DO UPDATE SET bytes = excluded.bytes, modified_at = excluded.modified_at",
        );
        let upsert = upsert.bind(owner.key().to_owned()).bind(key).bind(int(state.bytes));
        self.apply(upsert.bind(state.modified.millis())).await.map(drop)
    }
}
