//! Changing one item in one transaction.

use futures_util::future::BoxFuture;
use serde::Serialize;
use sqlx::{AnyConnection, Row};
use tokio::sync::oneshot;

use super::{
    DeleteGuard, Item, ItemKey, Store, Written, changes, items,
    pipeline::{Pipeline, Statement},
    sql::{int, to_json},
};
use crate::{
    error::{Code, Error, Result},
    model::{ItemId, Owner, Period, Time},
};

/// What must still be true for an edit to run. If it no longer holds, a delete has come between and must not
/// be undone.
#[derive(Clone)]
pub enum Precondition {
    /// No condition: for a write that takes no time, or that may bring a deleted session back.
    None,
    /// This very item is still there.
    Item(ItemKey),
    /// The session, its parent and its user have not been deleted since the guard was taken.
    NotDeleted(DeleteGuard),
}

/// A transaction on one item, under its owner's lock. Changes to `item` are saved when the edit ends.
pub struct Edit<'c> {
    pub item: Item,
    pub(super) pipeline: Pipeline<'c>,
    pub(super) owner: Owner,
    pub(super) revision: i64,
    /// The first turn that indexes must read again; 0 also drops the turns indexed before.
    pub(super) turns_from: Option<usize>,
    /// Whether a change counts as a caller's, so that the retention time starts anew.
    pub(super) is_write: bool,
    /// Whether a new item stays even without turns.
    keeps_empty: bool,
}

impl<'c> Edit<'c> {
    pub(super) fn new(item: Item, pipeline: Pipeline<'c>, owner: Owner, revision: i64) -> Self {
        Self { item, pipeline, owner, revision, turns_from: None, is_write: true, keeps_empty: true }
    }

    /// The item is not created unless it gets turns.
    pub fn discard_if_empty(&mut self) {
        self.keeps_empty = false;
    }

    pub fn set_state(&mut self, state: &impl Serialize) {
        self.item.state = Some(to_json(state));
    }

    fn save(&mut self, is_written: bool) {
        let item = &self.item;
        let update = Statement::new(
            "UPDATE summary_items SET title = $2, metadata = $3, turn_count = $4, text_bytes = $5, \
             started_at = $6, ended_at = $7, dated = $8, turns_version = $9, tree_version = $10, \
             summarized_turns = $11, intact_turns = $12, next_node = $13, error = $14, state = $15, \
             vectors_version = $16, written_at = COALESCE($17, written_at), parent_session_id = $18, \
             repository = $19, spend = $20 \
             WHERE item_key = $1",
        )
        .bind(item.key.0)
        .bind(item.title.as_deref())
        .bind(to_json(&item.metadata))
        .bind(int(item.turn_count))
        .bind(int(item.text_bytes))
        .bind(item.period.start.millis())
        .bind(item.period.end.millis())
        .bind(i64::from(item.dated))
        .bind(item.turns_version)
        .bind(item.tree_version)
        .bind(int(item.summarized_turns))
        .bind(int(item.intact_turns))
        .bind(i64::from(item.next_node.0))
        .bind(item.error.as_ref().map(to_json))
        .bind(item.state.as_deref())
        .bind(item.vectors_version)
        .bind(is_written.then(|| Time::now().millis()))
        .bind(item.parent().map(|parent| parent.to_string()))
        .bind(items::repository_column(&item.metadata))
        .bind(item.spend.as_ref().map(to_json));
        self.pipeline.add(update);
        changes::record(&mut self.pipeline, &self.owner, self.revision, item.key, self.turns_from);
    }
}

type Work = Box<dyn for<'e, 'c> FnOnce(&'e mut Edit<'c>) -> BoxFuture<'e, Result<()>> + Send>;

impl Store {
    /// Runs `work` on the item, which is created if need be, all or nothing. It holds the owner's
    /// lock, so parse and summarize beforehand.
    pub async fn edit<T, F>(
        &self,
        owner: &Owner,
        (namespace, id): (&str, &ItemId),
        precondition: Precondition,
        work: F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: for<'e> FnOnce(&'e mut Edit<'_>) -> BoxFuture<'e, Result<T>> + Send + 'static,
    {
        let (sender, value) = oneshot::channel();
        let work: Work = Box::new(move |edit| {
            let work = work(edit);
            Box::pin(async move { work.await.map(|value| drop(sender.send(value))) })
        });
        self.edit_boxed(owner, (namespace, id), precondition, work).await?;
        value.await.map_err(Error::internal)
    }

    /// [`Store::edit`] without its type parameters, so that it is compiled once.
    async fn edit_boxed(
        &self,
        owner: &Owner,
        (namespace, id): (&str, &ItemId),
        precondition: Precondition,
        work: Work,
    ) -> Result<()> {
        let for_write = owner.clone();
        let namespace = namespace.to_owned();
        let id = id.clone();
        let embeds = self.embedding_model.is_some();
        let write = self.writer.write(move |mut pipeline| {
            Box::pin(async move {
                let owner = for_write;
                pipeline.add(changes::raise_revision(&owner));
                pipeline.add(Statement::new(items::SELECT_BY_ID).bind(owner.key()).bind(id.as_str()));
                if let Precondition::NotDeleted(guard) = &precondition {
                    pipeline.add(guard.check());
                }
                let mut rows = pipeline.flush().await?;
                let deletes = rows.pop_if(|_| matches!(precondition, Precondition::NotDeleted(_)));
                let revision = rows[0].try_get(0)?;
                let before = rows.get(1).map(Item::from_row).transpose()?;
                let is_met = match precondition {
                    Precondition::None => true,
                    Precondition::Item(seen) => before.as_ref().is_some_and(|item| item.key == seen),
                    Precondition::NotDeleted(_) => {
                        deletes.map(|row| row.try_get(0)).transpose()? == Some(0_i64)
                    }
                };
                if !is_met {
                    let detail =
                        format!("`{id}` was deleted while it was being summarized; nothing was stored");
                    return Err(Error::new(Code::Conflict, detail));
                }
                let item = match &before {
                    Some(item) if item.namespace != namespace => {
                        let detail = format!("the id `{id}` is taken by an item in `{}`", item.namespace);
                        return Err(Error::new(Code::Conflict, detail));
                    }
                    Some(item) => item.clone(),
                    None => create(pipeline.connection().await?, &owner, &namespace, &id).await?,
                };
                let bytes_before = item.text_bytes;
                let mut edit = Edit::new(item, pipeline, owner, revision);
                work(&mut edit).await?;
                let is_tree_intact = edit.item.intact_turns == edit.item.summarized_turns;
                if embeds && edit.item.tree_version == revision && is_tree_intact {
                    edit.queue_embedding();
                }
                if before.is_none() && !edit.keeps_empty && edit.item.turn_count == 0 {
                    edit.pipeline.add(
                        Statement::new("DELETE FROM summary_items WHERE item_key = $1").bind(edit.item.key.0),
                    );
                    edit.pipeline.add(changes::undo_revision(&edit.owner));
                } else if before.as_ref() == Some(&edit.item) && edit.turns_from.is_none() {
                    edit.pipeline.add(changes::undo_revision(&edit.owner));
                } else {
                    edit.save(
                        before.is_none_or(|before| edit.is_write && !has_same_content(&before, &edit.item)),
                    );
                }
                Ok(edit.item.text_bytes.saturating_sub(bytes_before))
            })
        });
        let added_bytes = write.await?;
        let _ = self.written.send(Written { owner: owner.clone(), added_bytes });
        Ok(())
    }
}

/// Compares what a caller writes, and ignores what recap derives.
fn has_same_content(a: &Item, b: &Item) -> bool {
    a.turn_count == b.turn_count
        && a.turns_version == b.turns_version
        && a.title == b.title
        && a.metadata == b.metadata
}

async fn create(connection: &mut AnyConnection, owner: &Owner, namespace: &str, id: &ItemId) -> Result<Item> {
    let insert = sqlx::query(
        "INSERT INTO summary_items (owner, namespace, item_id, session_id) VALUES ($1, $2, $3, $4) RETURNING *",
    );
    let insert = insert.bind(owner.key()).bind(namespace).bind(id.as_str()).bind(id.session().to_string());
    let now = Time::now();
    let item = Item::from_row(&insert.fetch_one(connection).await?)?;
    Ok(Item { period: Period { start: now, end: now }, ..item })
}
