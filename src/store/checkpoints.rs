//! Checkpoints: an item's stored results, keyed by their kind and a digest of the content they stand for.

use serde::{Serialize, de::DeserializeOwned};
use sqlx::AnyConnection;

use super::{
    Checkpoint, Edit, Item, ItemKey, Store,
    pipeline::Statement,
    sql::{Columns, from_json, to_json},
};
use crate::{
    error::Result,
    model::{Digest, ItemId, Owner},
};

pub(super) async fn read<T: DeserializeOwned>(
    connection: &mut AnyConnection,
    item: ItemKey,
    kind: &str,
    digest: Digest,
) -> Result<Option<T>> {
    let query = sqlx::query_scalar(
        "SELECT payload FROM checkpoints WHERE item_key = $1 AND kind = $2 AND digest = $3",
    );
    let payload: Option<String> =
        query.bind(item.0).bind(kind).bind(digest.hex()).fetch_optional(connection).await?;
    payload.as_deref().map(from_json).transpose()
}

impl Store {
    pub async fn checkpoint<T: DeserializeOwned>(
        &self,
        item: ItemKey,
        kind: &str,
        digest: Digest,
    ) -> Result<Option<T>> {
        read(&mut *self.pool.acquire().await?, item, kind, digest).await
    }

    /// Like [`Store::checkpoint`], but `None` if the payload does not parse, as after masking has changed a
    /// word that it needs. Use it for checkpoints that can be made again.
    pub async fn checkpoint_if_readable<T: DeserializeOwned>(
        &self,
        item: ItemKey,
        kind: &str,
        digest: Digest,
    ) -> Result<Option<T>> {
        let payload = self.checkpoint::<Box<serde_json::value::RawValue>>(item, kind, digest).await?;
        Ok(payload.and_then(|payload| serde_json::from_str(payload.get()).ok()))
    }

    /// [`Store::item`] and [`Store::checkpoint`] in one read.
    pub async fn item_and_checkpoint<T: DeserializeOwned>(
        &self,
        owner: &Owner,
        (namespace, id): (&str, &ItemId),
        (kind, digest): (&str, Digest),
    ) -> Result<(Option<Item>, Option<T>)> {
        let query = sqlx::query(
            "SELECT i.*, c.payload FROM summary_items i LEFT JOIN checkpoints c \
             ON c.item_key = i.item_key AND c.kind = $3 AND c.digest = $4 \
             WHERE i.owner = $1 AND i.item_id = $2 AND i.namespace = $5",
        );
        let query = query.bind(owner.key()).bind(id.as_str()).bind(kind).bind(digest.hex()).bind(namespace);
        let Some(row) = query.fetch_optional(&self.pool).await? else { return Ok((None, None)) };
        Ok((Some(Item::from_row(&row)?), row.json("payload")?))
    }

    pub async fn checkpoint_digests(&self, item: ItemKey, kind: &str) -> Result<Vec<Digest>> {
        let query = sqlx::query_scalar("SELECT digest FROM checkpoints WHERE item_key = $1 AND kind = $2");
        let digests: Vec<String> = query.bind(item.0).bind(kind).fetch_all(&self.pool).await?;
        Ok(digests.iter().filter_map(|digest| Digest::from_hex(digest)).collect())
    }
}

impl Edit<'_> {
    pub async fn checkpoint<T: DeserializeOwned>(&mut self, kind: &str, digest: Digest) -> Result<Option<T>> {
        read(self.pipeline.connection().await?, self.item.key, kind, digest).await
    }

    pub fn save_checkpoint(&mut self, kind: &str, digest: Digest, payload: &impl Serialize) {
        self.put_checkpoint(Checkpoint {
            kind: kind.to_owned(),
            digest: digest.hex(),
            payload: to_json(payload),
        });
    }

    pub fn delete_checkpoint(&mut self, kind: &str, digest: Digest) {
        let delete =
            Statement::new("DELETE FROM checkpoints WHERE item_key = $1 AND kind = $2 AND digest = $3");
        self.pipeline.add(delete.bind(self.item.key.0).bind(kind).bind(digest.hex()));
    }

    pub async fn save_checkpoints(
        &mut self,
        kind: &str,
        payloads: &[(Digest, impl Serialize + Sync)],
    ) -> Result<()> {
        for payloads in payloads.chunks(32) {
            self.pipeline.flush().await?;
            payloads.iter().for_each(|(digest, payload)| self.save_checkpoint(kind, *digest, payload));
        }
        Ok(())
    }

    pub(super) fn put_checkpoint(&mut self, Checkpoint { kind, digest, payload }: Checkpoint) {
        let upsert = Statement::new(
            "INSERT INTO checkpoints (item_key, kind, digest, payload) VALUES ($1, $2, $3, $4) \
             ON CONFLICT (item_key, kind, digest) DO UPDATE SET payload = excluded.payload",
        );
        self.pipeline.add(upsert.bind(self.item.key.0).bind(kind).bind(digest).bind(payload));
    }

    pub async fn restore_checkpoints(&mut self, checkpoints: Vec<Checkpoint>) -> Result<()> {
        for checkpoint in checkpoints {
            self.put_checkpoint(checkpoint);
            self.pipeline.flush().await?;
        }
        Ok(())
    }
}
