//! Authentication: creating API keys, looking up what a key allows, and signing a browser in with one.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use uuid::Uuid;

use crate::{
    error::{Code, Error, Result},
    model::{Digest, TenantId, Time, UserId},
    runtime::cache::Cache,
    store::{Grant, SignIn, Store},
};

/// How long a look-up is cached. A new or revoked key must take effect within a second.
const CACHE_TTL: Duration = Duration::from_millis(400);
const MAX_CACHED_GRANTS: u64 = 10_000;
pub const SIGN_IN_TTL: Duration = Duration::from_secs(14 * 86_400);

/// The hash under which a key or token is stored. Each has 244 random bits, so a fast hash is as safe as a
/// slow one.
fn digest(key: &str) -> String {
    Digest::default().text(key).hex()
}

fn random_secret() -> String {
    format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple())
}

/// A new API key. Only its hash is stored.
pub struct CreatedKey {
    /// The id, which is also part of the key.
    pub id: String,
    pub key: String,
}

/// Creates an API key.
pub async fn create(store: &Store, grant: &Grant) -> Result<CreatedKey> {
    let id = format!("{:08x}", fastrand::u32(..));
    let key = format!("recap_{id}_{}", random_secret());
    store.add_key(id.clone(), digest(&key), grant).await?;
    Ok(CreatedKey { id, key })
}

/// Checks API keys and browser sign-ins against the store.
pub struct Keyring {
    store: Store,
    /// Whether a key has been seen. Once true it stays so, even over a database restored from before the
    /// first key.
    has_keys: AtomicBool,
    has_keys_cache: Cache<bool>,
    grants: Cache<Option<Grant>>,
}

impl Keyring {
    pub fn new(store: Store) -> Self {
        let has_keys_cache = Cache::with_lifetime(1, CACHE_TTL);
        let grants = Cache::with_lifetime(MAX_CACHED_GRANTS, CACHE_TTL);
        Self { store, has_keys: AtomicBool::new(false), has_keys_cache, grants }
    }

    /// Whether any earlier check has found a key. It does not read the database.
    pub fn had_keys(&self) -> bool {
        self.has_keys.load(Ordering::Relaxed)
    }

    pub async fn has_keys(&self) -> Result<bool> {
        if !self.has_keys.load(Ordering::Relaxed) {
            let found = self.has_keys_cache.get_or_load(Digest::default(), self.store.has_keys()).await?;
            self.has_keys.fetch_or(*found, Ordering::Relaxed);
        }
        Ok(self.has_keys.load(Ordering::Relaxed))
    }

    /// What `key` allows. `None` while no key exists, so that none is needed.
    pub async fn grant(&self, key: Option<&str>) -> Result<Option<Grant>> {
        if !self.has_keys().await? {
            return Ok(None);
        }
        let refusal = |detail| Error::new(Code::Unauthorized, detail);
        let missing = "this server needs a key: send `Authorization: Bearer KEY`, or set RECAP_API_KEY for \
                       the `recap` command; `recap key create` makes one";
        let digest = digest(key.ok_or_else(|| refusal(missing))?.trim());
        let grant = self.grants.get_or_load(Digest::default().text(&digest), self.store.grant_of(&digest));
        Arc::unwrap_or_clone(grant.await?)
            .map(Some)
            .ok_or_else(|| refusal("this key is unknown or revoked; `recap key list` shows the keys"))
    }

    /// Creates a token that stands for `key` on the web page, and nowhere else.
    pub async fn sign_in(&self, key: &str, tenant: Option<TenantId>, user: Option<UserId>) -> Result<String> {
        self.grant(Some(key)).await?.ok_or_else(|| Error::invalid("this server needs no key"))?;
        let token = random_secret();
        let sign_in = SignIn { key_digest: digest(key.trim()), tenant, user };
        self.store.add_sign_in(digest(&token), sign_in, Time::now().after(SIGN_IN_TTL)).await?;
        Ok(token)
    }

    /// Looks up a sign-in token. `None` once it has expired or signed out, or its key is revoked.
    pub async fn signed_in(&self, token: &str) -> Result<Option<(Grant, SignIn)>> {
        let Some(sign_in) = self.store.sign_in(&digest(token)).await? else { return Ok(None) };
        Ok(self.store.grant_of(&sign_in.key_digest).await?.map(|grant| (grant, sign_in)))
    }

    pub async fn sign_out(&self, token: &str) -> Result<()> {
        self.store.remove_sign_in(digest(token)).await
    }
}
