//! Bringing an index up to the database. This one rule gives read-your-writes, recovery after a
//! crash, and replicas: an index that cannot show where in this database's history it stands is
//! built again.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, Mutex},
    time::Instant,
};

use tantivy::indexer::UserOperation;

use super::{
    catalog::{Catalog, CatalogEntry, ItemVectors, TreeShape},
    folder::IndexFolder,
    schema::{DeleteGroup, node_document, stats_document, turn_document},
    stats::ItemStats,
    view::View,
};
use crate::{
    error::Result,
    model::{NodeNumber, Owner},
    runtime::cpu,
    store::{ChangedItem, ItemKey, ListedItem, Revisions, Snapshot},
    text::abridged,
};

const BATCH_BYTES: usize = 2 << 20;
const BATCH_TURNS: usize = 2000;
const BATCH_ITEMS: usize = 500;

/// When the items of an index are read from the database.
#[derive(Clone, Copy, PartialEq)]
pub enum Loading {
    /// All items are read when the index opens: for a service, which keeps them in memory for many searches.
    AtOnce,
    /// Only the items that a query needs are read: for a command, which searches once.
    AsNeeded,
}

pub type SharedFolder = Arc<Mutex<IndexFolder>>;

pub async fn with_folder<T: Send + 'static>(
    folder: &SharedFolder,
    work: impl FnOnce(&mut IndexFolder) -> Result<T> + Send + 'static,
) -> Result<T> {
    let folder = folder.clone();
    // A folder whose lock is poisoned has failed, and is about to be dropped.
    cpu::blocking(move || work(&mut folder.lock().unwrap_or_else(|poisoned| poisoned.into_inner()))).await
}

/// An index that is open, and its latest view.
#[derive(Clone)]
pub struct OpenIndex {
    pub folder: SharedFolder,
    pub view: Arc<View>,
}

/// Brings the index at `path` up to `snapshot`, opening or rebuilding it if need be. `snapshot_at` is from
/// just before `snapshot` began.
pub async fn catch_up(
    path: &Path,
    open: Option<OpenIndex>,
    rebuild: bool,
    loading: Loading,
    snapshot: &mut Snapshot,
    snapshot_at: Instant,
) -> Result<OpenIndex> {
    let (mut folder, mut earlier) = open.map(|open| (open.folder, open.view)).unzip();
    if folder.is_none() && !rebuild {
        let path = path.to_owned();
        folder = cpu::blocking(move || Ok(IndexFolder::open(&path)))
            .await
            .ok()
            .flatten()
            .map(|folder| Arc::new(Mutex::new(folder)));
    }
    let indexed = match folder.as_ref().and_then(|folder| folder.lock().ok()?.revisions.clone()) {
        Some(indexed) if !rebuild && snapshot.descends_from(&indexed).await? => Some(indexed),
        _ => None,
    };
    let folder = match (folder, &indexed) {
        (Some(folder), Some(_)) => folder,
        (unusable, _) => {
            if let Some(unusable) = unusable {
                let _ = with_folder(&unusable, IndexFolder::close_writer).await;
            }
            earlier = None;
            let path = path.to_owned();
            Arc::new(Mutex::new(cpu::blocking(move || IndexFolder::create(&path)).await?))
        }
    };

    let model = snapshot.embedding_model.clone();
    let has_stale_sketches = indexed.is_some()
        && model.is_some()
        && folder.lock().is_ok_and(|folder| folder.sketch_model != model);
    let is_partial = loading == Loading::AsNeeded && indexed.is_some() && !has_stale_sketches;
    let indexed = indexed.unwrap_or_default();
    let earlier = earlier.filter(|view| !is_partial && !view.catalog.is_partial());
    let mut catalog = earlier.as_ref().map_or_else(Catalog::default, |view| view.catalog.clone());
    let nothing = Revisions::default();
    let changed_owners =
        snapshot.writers_since(if earlier.is_some() || is_partial { &indexed } else { &nothing });
    let mut feed = DocumentFeed { folder: &folder, snapshot, since: 0, operations: Vec::new(), bytes: 0 };
    for owner in changed_owners {
        feed.since = indexed.of(&owner);
        match is_partial {
            true => feed.index_changed_items(&owner).await?,
            false => feed.index_owner(&owner, &mut catalog, earlier.as_deref()).await?,
        }
    }
    for entry in catalog.entries.iter().flatten().filter(|_| has_stale_sketches) {
        feed.operations.push(UserOperation::Delete(DeleteGroup::Stats(entry.listed.item.key).term()));
        feed.operations.push(UserOperation::Add(stats_document(entry.listed.item.key, &encode_stats(entry))));
    }
    feed.flush().await?;

    let revisions = snapshot.revisions.clone();
    let commit = move |folder: &mut IndexFolder| {
        let checksum = revisions.checksum();
        let searcher = folder.commit(revisions, model)?;
        let catalog =
            if is_partial { Catalog::partial(|take| ItemStats::read_all(&searcher, take))? } else { catalog };
        View::new(checksum, snapshot_at, searcher, catalog, earlier.as_deref())
    };
    Ok(OpenIndex { view: Arc::new(with_folder(&folder, commit).await?), folder })
}

fn encode_stats(entry: &CatalogEntry) -> Vec<u8> {
    entry.stats.encode(&entry.vectors.node_vectors.sketches())
}

/// Carries documents from the database to the index writer, in batches.
struct DocumentFeed<'a> {
    folder: &'a SharedFolder,
    snapshot: &'a mut Snapshot,
    /// The revision that the index holds of the owner in hand; 0 if it has nothing of theirs.
    since: i64,
    operations: Vec<UserOperation>,
    bytes: usize,
}

impl DocumentFeed<'_> {
    /// Applies the owner's changes to the index and to `catalog`. Without an `earlier` view, it also loads
    /// the items that have not changed.
    async fn index_owner(
        &mut self,
        owner: &Owner,
        catalog: &mut Catalog,
        earlier: Option<&View>,
    ) -> Result<()> {
        let in_memory = earlier.map_or(0, |_| self.since);
        let user = self.snapshot.owners.label(owner);
        let mut trees = self.snapshot.trees_since(owner, in_memory).await?;
        let mut vectors_by_item: HashMap<_, _> = HashMap::new();
        let keep =
            |item, vectors: &[_]| drop(vectors_by_item.insert(item, Arc::new(ItemVectors::of(vectors))));
        self.snapshot.vectors_since(owner, in_memory, keep).await?;
        if in_memory < self.since {
            for ChangedItem { key, now, .. } in self.snapshot.changed_since(owner, 0).await? {
                let tree = Arc::new(TreeShape::of(trees.remove(&key).unwrap_or_default()));
                let vectors = vectors_by_item.remove(&key).unwrap_or_default();
                catalog.set(key, now.map(|listed| CatalogEntry::new(user.clone(), listed, tree, vectors)));
            }
        }
        for ChangedItem { key, now, turns_from } in self.snapshot.changed_since(owner, self.since).await? {
            let Some(listed) = now else {
                self.delete_item(key);
                catalog.set(key, None);
                continue;
            };
            let known = catalog.find(key);
            let tree = trees.remove(&key).map(|nodes| Arc::new(TreeShape::of(nodes)));
            // A new tree may have taken all of the item's vectors with its old nodes.
            let kept_vectors = known.filter(|_| tree.is_none()).map(|known| known.vectors.clone());
            let tree = tree.or_else(|| Some(known?.tree.clone())).unwrap_or_default();
            let vectors = vectors_by_item.remove(&key).or(kept_vectors).unwrap_or_default();
            let entry = CatalogEntry::new(user.clone(), listed, tree, vectors);
            self.index_item(
                &entry,
                earlier.and_then(|view| view.catalog.find(key)).map(AsRef::as_ref),
                turns_from,
            )
            .await?;
            catalog.set(key, Some(entry));
        }
        Ok(())
    }

    /// Applies the owner's changes to the index alone, reading nothing of the items that have not changed.
    async fn index_changed_items(&mut self, owner: &Owner) -> Result<()> {
        for changed in self.snapshot.changed_since(owner, self.since).await?.chunks(BATCH_ITEMS) {
            changed.iter().filter(|item| item.now.is_none()).for_each(|item| self.delete_item(item.key));
            let turns_from: HashMap<_, _> = changed.iter().map(|item| (item.key, item.turns_from)).collect();
            for item in self.snapshot.searchable_items(&Vec::from_iter(turns_from.keys().copied())).await? {
                let entry = CatalogEntry::of(item, &self.snapshot.owners);
                self.index_item(&entry, None, turns_from[&entry.listed.item.key]).await?;
            }
        }
        Ok(())
    }

    async fn index_item(
        &mut self,
        now: &CatalogEntry,
        before: Option<&CatalogEntry>,
        turns_from: Option<usize>,
    ) -> Result<()> {
        if let Some(from) = turns_from {
            self.index_turns(&now.listed, from).await?;
        }
        self.index_nodes(now, before).await?;
        let key = now.listed.item.key;
        let stats = encode_stats(now);
        if before.is_none_or(|before| encode_stats(before) != stats) {
            self.delete(DeleteGroup::Stats(key));
            self.operations.push(UserOperation::Add(stats_document(key, &stats)));
        }
        Ok(())
    }

    fn delete_item(&mut self, key: ItemKey) {
        [DeleteGroup::Turns(key), DeleteGroup::Nodes(key), DeleteGroup::Stats(key)]
            .into_iter()
            .for_each(|group| self.delete(group));
    }

    fn delete(&mut self, group: DeleteGroup) {
        if self.since > 0 {
            self.operations.push(UserOperation::Delete(group.term()));
        }
    }

    async fn index_turns(&mut self, ListedItem { item, .. }: &ListedItem, from: usize) -> Result<()> {
        if from == 0 {
            self.delete(DeleteGroup::Turns(item.key));
        }
        let mut position = from;
        while position < item.turn_count {
            let turns = self.snapshot.abridged_turns(item.key, position..item.turn_count).await?;
            if turns.is_empty() {
                break;
            }
            for turn in turns {
                self.bytes += turn.text.len();
                self.operations.push(UserOperation::Add(turn_document(item.key, position, &turn)));
                position += 1;
            }
            if self.bytes >= BATCH_BYTES || self.operations.len() >= BATCH_TURNS {
                self.flush().await?;
            }
        }
        Ok(())
    }

    /// Indexes the item's nodes. With the item as it was `before`, only what differs is written.
    async fn index_nodes(&mut self, now: &CatalogEntry, before: Option<&CatalogEntry>) -> Result<()> {
        let item = &now.listed.item;
        let root = |listed: &ListedItem| {
            [&listed.title, &listed.tldr].map(|text| abridged(text.as_deref().unwrap_or_default())).join("\n")
        };
        let mut written = Vec::new();
        // Only a session that came from a file has notes, which count for its root.
        let is_imported = item.metadata.contains_key("origin");
        if is_imported || before.is_none_or(|before| root(&before.listed) != root(&now.listed)) {
            written.push((NodeNumber::ROOT, root(&now.listed)));
        }
        if is_imported {
            let notes = self.snapshot.agent_notes(item.key).await?;
            written.push((NodeNumber::ROOT, notes.iter().flat_map(|note| [&note.text, "\n"]).collect()));
        }
        let since = if before.is_some() { self.since } else { 0 };
        if item.tree_version > since {
            let below_root = self
                .snapshot
                .nodes_since(item.key, since)
                .await?
                .into_iter()
                .filter(|node| node.parent.is_some());
            written.extend(below_root.map(|node| (node.number, node.label.words())));
        }
        match before {
            Some(before) => {
                let was_there =
                    |number: &NodeNumber| *number == NodeNumber::ROOT || before.tree.node(*number).is_some();
                let gone = before
                    .tree
                    .nodes
                    .iter()
                    .map(|node| node.number)
                    .filter(|number| now.tree.node(*number).is_none());
                let outdated: Vec<_> =
                    written.iter().map(|(number, _)| *number).filter(was_there).chain(gone).collect();
                outdated.into_iter().for_each(|number| self.delete(DeleteGroup::Node(item.key, number)));
            }
            None => self.delete(DeleteGroup::Nodes(item.key)),
        }
        let documents = written.iter().filter(|(_, words)| !words.trim().is_empty());
        self.operations.extend(
            documents.map(|(number, words)| UserOperation::Add(node_document(item.key, *number, words))),
        );
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        let operations = std::mem::take(&mut self.operations);
        let bytes = std::mem::take(&mut self.bytes);
        with_folder(self.folder, move |folder| folder.apply(operations, bytes)).await
    }
}
