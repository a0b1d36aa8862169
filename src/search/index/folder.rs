//! One tantivy index's files, reader and writer. Everything here blocks.

use std::{path::Path, sync::Arc};

use tantivy::{
    FutureResult, Index, IndexReader, IndexWriter, ReloadPolicy, Searcher, SegmentMeta,
    indexer::{IndexWriterOptions, UserOperation},
};

use super::schema::{ANALYSER, Analyser, CommitPayload, FORMAT, LAYOUT};
use crate::{
    error::{Error, Result},
    runtime::private,
    store::Revisions,
};

const WRITER_MEMORY: usize = 64 << 20;
/// The most text that waits for the writer. tantivy bounds its queue by documents, and a turn can be
/// megabytes.
const MAX_QUEUED_BYTES: usize = 64 << 20;

pub struct IndexFolder {
    index: Index,
    reader: IndexReader,
    writer: Option<IndexWriter>,
    queued_bytes: usize,
    has_uncommitted: bool,
    /// The revisions that the documents reflect; `None` for a new index.
    pub revisions: Option<Revisions>,
    /// See [`CommitPayload::sketch_model`].
    pub sketch_model: Option<Arc<str>>,
}

impl IndexFolder {
    /// Opens an index; `None` if it is missing, damaged or of another format.
    pub fn open(path: &Path) -> Option<Self> {
        let index = Index::open_in_dir(path).ok()?;
        let payload: CommitPayload = serde_json::from_str(&index.load_metas().ok()?.payload?).ok()?;
        let is_usable = payload.format == FORMAT
            && index.schema() == LAYOUT.schema
            && index.validate_checksum().ok()?.is_empty();
        is_usable.then(|| Self::from_index(index, Some(payload)).ok())?
    }

    /// Creates an empty index, and removes whatever was at `path`.
    pub fn create(path: &Path) -> Result<Self> {
        let fresh = || {
            if path.exists() {
                std::fs::remove_dir_all(path)?;
            }
            private::create_folder(path)
        };
        fresh().map_err(|cause| Error::internal(format!("cannot create the search index: {cause}")))?;
        Self::from_index(Index::create_in_dir(path, LAYOUT.schema.clone())?, None)
    }

    fn from_index(index: Index, payload: Option<CommitPayload>) -> Result<Self> {
        let (revisions, sketch_model) =
            payload.map_or((None, None), |payload| (Some(payload.revisions), payload.sketch_model));
        index.tokenizers().register(ANALYSER, Analyser::default());
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        Ok(Self {
            index,
            reader,
            writer: None,
            queued_bytes: 0,
            has_uncommitted: false,
            revisions,
            sketch_model,
        })
    }

    fn writer(&mut self) -> Result<&mut IndexWriter> {
        let writer = self.writer.take().map_or_else(|| self.new_writer(), Ok)?;
        Ok(self.writer.insert(writer))
    }

    fn new_writer(&self) -> Result<IndexWriter> {
        let options =
            IndexWriterOptions::builder().memory_budget_per_thread(WRITER_MEMORY).num_merge_threads(1);
        let writer = self.index.writer_with_options(options.build())?;
        // A commit that was cut off leaves files under the names that its repetition needs.
        writer.garbage_collect_files().wait()?;
        Ok(writer)
    }

    pub fn apply(&mut self, operations: Vec<UserOperation>, bytes: usize) -> Result<()> {
        // One by one, so that tantivy can end a segment between any two documents.
        for operation in operations {
            self.has_uncommitted = true;
            self.writer()?.run([operation])?;
        }
        self.queued_bytes += bytes;
        if self.queued_bytes > MAX_QUEUED_BYTES {
            // Waits for the queue to drain, and publishes nothing.
            self.writer()?.prepare_commit()?;
            self.queued_bytes = 0;
        }
        Ok(())
    }

    /// Commits, and gives a searcher that sees the result. A write that changed no document costs no commit:
    /// after a restart it is only read again.
    pub fn commit(&mut self, revisions: Revisions, sketch_model: Option<Arc<str>>) -> Result<Searcher> {
        if self.has_uncommitted || self.revisions.is_none() {
            let mut commit = self.writer()?.prepare_commit()?;
            commit.set_payload(
                &serde_json::to_string(&CommitPayload {
                    format: FORMAT,
                    revisions: revisions.clone(),
                    sketch_model: sketch_model.clone(),
                })
                .map_err(Error::internal)?,
            );
            commit.commit()?;
            (self.has_uncommitted, self.queued_bytes, self.sketch_model) = (false, 0, sketch_model);
            self.reader.reload()?;
        }
        self.revisions = Some(revisions);
        Ok(self.reader.searcher())
    }

    /// Starts to rewrite the segments that have deleted documents, whose words stay until then.
    pub fn start_purge(&mut self) -> Result<Option<FutureResult<Option<SegmentMeta>>>> {
        let mut segments = self.index.searchable_segment_metas()?;
        segments.retain(SegmentMeta::has_deletes);
        let ids: Vec<_> = segments.iter().map(SegmentMeta::id).collect();
        if ids.is_empty() { Ok(None) } else { Ok(Some(self.writer()?.merge(&ids))) }
    }

    /// Deletes the files that the purge has replaced. It waits for other merges too, since each holds on to
    /// its segments' files.
    pub fn finish_purge(&mut self) -> Result<()> {
        self.close_writer()?;
        self.reader.reload()?;
        self.writer()?.garbage_collect_files().wait()?;
        Ok(())
    }

    /// Ends the writer's threads, after its merges.
    pub fn close_writer(&mut self) -> Result<()> {
        Ok(self.writer.take().map_or(Ok(()), IndexWriter::wait_merging_threads)?)
    }
}
