//! Export: writes an owner's data as records. No transaction stays open while it waits for a slow reader.

use serde::Serialize;
use tokio::sync::mpsc;

use super::{ExportedItem, ExportedTurn, FORMAT, ItemRef, Record};
use crate::{
    error::{Code, Error, Result},
    model::Owner,
    store::{ItemKey, JobKind, Page, Store},
};

/// The most text in one record. Even at six bytes an escape, a record stays below the body limit.
const MAX_RECORD_BYTES: usize = 4 << 20;
const MAX_RECORD_TURNS: usize = 5000;

/// Starts an export and returns a channel of its lines. An error comes last, and then there is no `end`
/// record.
pub async fn export(store: Store, owner: Owner) -> Result<mpsc::Receiver<Result<Vec<u8>>>> {
    let items = store.item_keys(&owner).await?;
    let (lines, receiver) = mpsc::channel(1);
    tokio::spawn(async move {
        let exporter = Exporter { store, owner, lines };
        if let Err(error) = exporter.write_all(items).await
            && exporter.lines.send(Err(error.clone())).await.is_ok()
        {
            tracing::warn!(%error, "an export was cut short");
        }
    });
    Ok(receiver)
}

/// Writes one owner's records to a channel.
struct Exporter {
    store: Store,
    owner: Owner,
    lines: mpsc::Sender<Result<Vec<u8>>>,
}

impl Exporter {
    async fn write_all(&self, keys: Vec<ItemKey>) -> Result<()> {
        self.write(Record::RecapExport { format: FORMAT }).await?;
        let mut items = 0;
        for key in keys {
            items += usize::from(self.write_item(key).await?);
        }
        let mut page = Page { limit: 1000, cursor: None };
        loop {
            let calls;
            (calls, page.cursor) = self.store.audit(&self.owner, &page).await?;
            if !calls.is_empty() {
                self.write(Record::Calls(serde_json::json!(calls))).await?;
            }
            if page.cursor.is_none() {
                return self.write(Record::End { items }).await;
            }
        }
    }

    /// Writes an item's records. Returns false if the item was deleted meanwhile.
    async fn write_item(&self, key: ItemKey) -> Result<bool> {
        let Some(mut snapshot) = self.store.snapshot(&(&self.owner).into()).await? else { return Ok(false) };
        let Some(item) = snapshot.item(key).await? else { return Ok(false) };
        let mut nodes = snapshot.nodes_since(key, 0).await?;
        let checkpoints = snapshot.checkpoints(key).await?;
        nodes.sort_by_key(|node| node.number);
        let is_degraded = snapshot.job_kinds(key).await?.contains(&JobKind::Recovery);
        let charges = snapshot.charges(key).await?;
        let of = ItemRef { namespace: item.namespace, item_id: item.id, turn_count: item.turn_count };

        let mut start = 0;
        let mut first = Some(snapshot);
        loop {
            let changed =
                || Error::new(Code::Conflict, "a long session was replaced during the export; export again");
            let mut snapshot = match first.take() {
                Some(first) => first,
                None => self.store.snapshot(&(&self.owner).into()).await?.ok_or_else(changed)?,
            };
            snapshot
                .item(key)
                .await?
                .filter(|now| now.turns_version == item.turns_version)
                .ok_or_else(changed)?;
            let turns = snapshot
                .stored_turns(key, start..of.turn_count.min(start + MAX_RECORD_TURNS), MAX_RECORD_BYTES)
                .await?;
            drop(snapshot);
            let to_exported = |(turn, fingerprint): (_, i64)| ExportedTurn {
                turn,
                fingerprint: format!("{fingerprint:016x}"),
            };
            let count = turns.len();
            self.write(Record::Turns {
                of: of.clone(),
                start,
                turns: turns.into_iter().map(to_exported).collect(),
            })
            .await?;
            start += count;
            if count == 0 || start >= of.turn_count {
                break;
            }
        }
        for (start, nodes) in split_by_size(nodes) {
            self.write(Record::Nodes { of: of.clone(), start, nodes }).await?;
        }
        for (_, checkpoints) in split_by_size(checkpoints) {
            self.write(Record::Checkpoints { of: of.clone(), checkpoints }).await?;
        }
        let exported = ExportedItem {
            of,
            title: item.title,
            metadata: item.metadata,
            period: item.period,
            turns_version: item.turns_version as u32,
            summarized_turns: item.summarized_turns,
            intact_turns: item.intact_turns,
            next_node: item.next_node,
            error: item.error,
            state: item.state,
            is_degraded,
            charges,
        };
        self.write(Record::Item(Box::new(exported))).await.map(|()| true)
    }

    async fn write(&self, record: Record) -> Result<()> {
        let mut line = serde_json::to_vec(&record).map_err(Error::internal)?;
        line.push(b'\n');
        self.lines.send(Ok(line)).await.map_err(|_| Error::internal("the reader has gone"))
    }
}

/// Splits `entries` into chunks that fit a record, each with the index of its first entry.
fn split_by_size<T: Serialize>(entries: Vec<T>) -> Vec<(usize, Vec<T>)> {
    let mut chunks = Vec::<(usize, Vec<T>)>::new();
    let mut bytes = 0;
    for (at, entry) in entries.into_iter().enumerate() {
        let size = serde_json::to_vec(&entry).map_or(0, |json| json.len());
        bytes += size;
        match chunks.last_mut().filter(|_| bytes <= MAX_RECORD_BYTES) {
            Some((_, chunk)) => chunk.push(entry),
            None => {
                bytes = size;
                chunks.push((at, vec![entry]));
            }
        }
    }
    chunks
}
