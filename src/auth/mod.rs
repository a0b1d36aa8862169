//! Making API keys, and telling what one allows.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use moka::future::Cache;
use uuid::Uuid;

use crate::{
    error::{Code, Error, Result},
    model::Digest,
    store::{Grant, Store},
};

/// A change of keys must apply within a second.
const REMEMBERED_FOR: Duration = Duration::from_millis(400);
const MOST_REMEMBERED: u64 = 10_000;

/// A key has 244 random bits, so a fast hash is as safe as a slow one.
fn digest(key: &str) -> String {
    Digest::default().text(key).hex()
}

/// Gives the key's id, which is part of it, and the key.
pub async fn create(store: &Store, grant: &Grant) -> Result<(String, String)> {
    let id = format!("{:08x}", fastrand::u32(..));
    let key = format!("recap_{id}_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
    store.add_key(id.clone(), digest(&key), grant).await?;
    Ok((id, key))
}

pub struct Keyring {
    store: Store,
    /// Once true it stays so, even over a database restored from before the first key.
    has_keys: AtomicBool,
    last_look: Cache<(), bool>,
    grants: Cache<String, Option<Grant>>,
}

impl Keyring {
    pub fn new(store: Store) -> Self {
        let last_look = Cache::builder().time_to_live(REMEMBERED_FOR).build();
        let grants = Cache::builder().time_to_live(REMEMBERED_FOR).max_capacity(MOST_REMEMBERED).build();
        Self { store, has_keys: AtomicBool::new(false), last_look, grants }
    }

    pub async fn has_keys(&self) -> Result<bool> {
        if !self.has_keys.load(Ordering::Relaxed) {
            let found =
                self.last_look.try_get_with((), self.store.has_keys()).await.map_err(Arc::unwrap_or_clone)?;
            self.has_keys.fetch_or(found, Ordering::Relaxed);
        }
        Ok(self.has_keys.load(Ordering::Relaxed))
    }

    /// `None` while no key exists, so that none is needed.
    pub async fn grant(&self, key: Option<&str>) -> Result<Option<Grant>> {
        if !self.has_keys().await? {
            return Ok(None);
        }
        let refusal = |detail| Error::new(Code::Unauthorized, detail);
        let missing = "this server needs a key: send `Authorization: Bearer KEY`, or set RECAP_API_KEY for \
                       the `recap` command; `recap key create` makes one";
        let digest = digest(key.ok_or_else(|| refusal(missing))?.trim());
        let grant = self.grants.try_get_with_by_ref(&digest, self.store.grant_of(&digest)).await;
        let grant = grant.map_err(Arc::unwrap_or_clone)?;
        grant
            .map(Some)
            .ok_or_else(|| refusal("this key is unknown or revoked; `recap key list` shows the keys"))
    }
}
