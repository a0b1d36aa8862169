//! API keys, and the browsers that have signed in with one. Only a digest of each is stored.

use sqlx::{Row, any::AnyRow};

use super::{Store, sql::Columns};
use crate::{
    error::Result,
    model::{TenantId, Time, UserId},
};

/// What a key allows. An id that it leaves open comes from the request's headers.
#[derive(Clone, Debug, Default)]
pub struct Grant {
    pub tenant: Option<TenantId>,
    pub user: Option<UserId>,
    pub read_only: bool,
}

/// A browser's sign-in: its key's digest, and the ids that were typed beside the key.
pub struct SignIn {
    pub key_digest: String,
    pub tenant: Option<TenantId>,
    pub user: Option<UserId>,
}

/// An API key as it is listed, without its secret.
pub struct KeyEntry {
    pub id: String,
    pub grant: Grant,
    pub created_at: Time,
    pub revoked_at: Option<Time>,
}

impl KeyEntry {
    fn from_row(row: &AnyRow) -> Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            grant: Grant {
                tenant: row.word("tenant")?,
                user: row.word("user_id")?,
                read_only: row.count("read_only")? > 0,
            },
            created_at: Time::from_millis(row.try_get("created_at")?),
            revoked_at: row.time("revoked_at")?,
        })
    }
}

impl Store {
    pub async fn add_key(&self, id: String, digest: String, grant: &Grant) -> Result<()> {
        let insert = sqlx::query(
            "INSERT INTO api_keys (id, digest, tenant, user_id, read_only, created_at) VALUES ($1, $2, $3, $4, $5, $6)",
        );
        let insert = insert.bind(id).bind(digest).bind(grant.tenant.as_ref().map(ToString::to_string));
        let insert =
            insert.bind(grant.user.as_ref().map(ToString::to_string)).bind(i64::from(grant.read_only));
        self.execute_write(insert.bind(Time::now().millis())).await.map(drop)
    }

    /// Revokes a key, and says whether there is such a key. Its row stays, so that the server never falls
    /// open again.
    pub async fn revoke_key(&self, id: String) -> Result<bool> {
        let update = sqlx::query("UPDATE api_keys SET revoked_at = COALESCE(revoked_at, $2) WHERE id = $1");
        self.execute_write(update.bind(id).bind(Time::now().millis())).await
    }

    /// All keys, revoked ones too, oldest first.
    pub async fn keys(&self) -> Result<Vec<KeyEntry>> {
        let query = sqlx::query("SELECT * FROM api_keys ORDER BY created_at, id");
        query.fetch_all(&self.pool).await?.iter().map(KeyEntry::from_row).collect()
    }

    pub async fn has_keys(&self) -> Result<bool> {
        Ok(sqlx::query("SELECT id FROM api_keys LIMIT 1").fetch_optional(&self.pool).await?.is_some())
    }

    pub async fn add_sign_in(&self, digest: String, sign_in: SignIn, expires_at: Time) -> Result<()> {
        self.execute_write(
            sqlx::query("DELETE FROM sign_ins WHERE expires_at <= $1").bind(Time::now().millis()),
        )
        .await?;
        let insert = sqlx::query(
            "INSERT INTO sign_ins (digest, key_digest, tenant, user_id, expires_at) VALUES ($1, $2, $3, $4, $5)",
        );
        let insert =
            insert.bind(digest).bind(sign_in.key_digest).bind(sign_in.tenant.map(|id| id.to_string()));
        self.execute_write(insert.bind(sign_in.user.map(|id| id.to_string())).bind(expires_at.millis()))
            .await
            .map(drop)
    }

    pub async fn sign_in(&self, digest: &str) -> Result<Option<SignIn>> {
        let query = sqlx::query("SELECT * FROM sign_ins WHERE digest = $1 AND expires_at > $2");
        let read = |row: AnyRow| {
            Ok(SignIn {
                key_digest: row.try_get("key_digest")?,
                tenant: row.word("tenant")?,
                user: row.word("user_id")?,
            })
        };
        query.bind(digest).bind(Time::now().millis()).fetch_optional(&self.pool).await?.map(read).transpose()
    }

    pub async fn remove_sign_in(&self, digest: String) -> Result<()> {
        self.execute_write(sqlx::query("DELETE FROM sign_ins WHERE digest = $1").bind(digest)).await.map(drop)
    }

    /// What the key with this digest allows; `None` for an unknown or revoked key.
    pub async fn grant_of(&self, digest: &str) -> Result<Option<Grant>> {
        let query = sqlx::query("SELECT * FROM api_keys WHERE digest = $1 AND revoked_at IS NULL");
        let row = query.bind(digest).fetch_optional(&self.pool).await?;
        row.map(|row| Ok(KeyEntry::from_row(&row)?.grant)).transpose()
    }
}
