//! The only SQL: one store over SQLite and PostgreSQL.
//!
//! Every read and write of conversation data starts from an [`Owner`](crate::model::Owner);
//! an [`ItemKey`] is only ever learned that way. A write is acknowledged after its commit, and
//! never waits for a model.

mod abridged;
mod aliases;
mod archive;
mod changes;
mod charges;
mod checkpoints;
mod clean_pages;
mod connect;
mod conversation_ends;
mod delete_guard;
mod edit;
mod erase;
mod facts;
mod items;
mod job_lists;
mod jobs;
mod keys;
mod masking;
pub mod migrations;
mod namespaces;
mod nodes;
mod notes;
mod pipeline;
mod planning;
mod readiness;
mod short_ids;
mod snapshot;
mod sql;
mod tombstones;
mod turns;
pub mod upgrade;
mod usage;
mod vectors;
mod watched;
mod writer;

use std::sync::Arc;

pub use aliases::Aliases;
pub use archive::Checkpoint;
pub use changes::{RevisionChecksum, Revisions};
pub use charges::PricedCharge;
pub use conversation_ends::{ConversationEnd, StoredEnd};
pub use delete_guard::DeleteGuard;
pub use edit::{Edit, Precondition};
pub use items::{Item, ItemFilter, ItemKey, ListedItem, Metadata, Status, Totals, no_such_item, parent_in};
pub use job_lists::{JobEntry, JobFilter, TitledJob};
pub use jobs::{Job, JobKind, JobOrder, JobState, Lane};
pub use keys::{Grant, KeyEntry, SignIn};
pub use masking::{Masker, Redacted};
pub use namespaces::Namespaces;
pub use nodes::{Heading, MAX_SHOWN_CHARS};
pub use snapshot::{ChangedItem, SearchableItem, Snapshot};
pub use sql::Page;
use sqlx::AnyPool;
use tokio::sync::broadcast;
pub use turns::{MAX_TURNS, NewTurn};
pub use usage::{AuditEntry, DayUsage};
pub use vectors::{NodeVectors, UnembeddedNode};
pub use watched::{FileReader, FileState, KnownFile};

use crate::{error::Result, model::Owner};

/// A handle to the database. Clones share its connections and its writer.
#[derive(Clone)]
pub struct Store {
    pub namespaces: Namespaces,
    /// If set, every saved tree is queued to be embedded, and only this model's vectors are read.
    pub embedding_model: Option<Arc<str>>,
    pool: AnyPool,
    writer: Arc<writer::Writer>,
    readiness: Arc<readiness::Readiness>,
    written: broadcast::Sender<Written>,
    guard_counts: delete_guard::GuardCounts,
}

/// A notice that this process has changed an owner's data.
#[derive(Clone)]
pub struct Written {
    pub owner: Owner,
    /// By how much the text of its turns has grown.
    pub added_bytes: usize,
}

impl Store {
    /// Subscribes to a notice for each change that this process makes.
    pub fn watch_writes(&self) -> broadcast::Receiver<Written> {
        self.written.subscribe()
    }

    /// Runs one writing statement, and says whether it found a row.
    async fn execute_write(&self, statement: sql::Query<'static>) -> Result<bool> {
        let write = self.writer.write(|mut pipeline| {
            Box::pin(async move { Ok(statement.execute(pipeline.connection().await?).await?) })
        });
        Ok(write.await?.rows_affected() > 0)
    }

    pub async fn close(&self) {
        self.pool.close().await;
        self.writer.close().await;
    }
}
