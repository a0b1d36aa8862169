//! The proxy's shared state, and how it identifies a caller.

use std::{panic::AssertUnwindSafe, sync::Arc};

use axum::http::request::Parts;
use futures_util::FutureExt;

use super::{
    calibration::Calibrations, conversations::Conversations, headers::KEY, skip::Skip, upstream::Upstreams,
};
use crate::{
    app::App,
    error::{Code, Error, Result},
    http::{api::access, origins::Origins},
    model::Identity,
    store::Grant,
};

/// The state that the proxy's handlers share.
pub(super) struct Proxy {
    pub app: Arc<App>,
    pub origins: Origins,
    pub upstreams: Upstreams,
    pub conversations: Conversations,
    pub calibrations: Calibrations,
}

impl Proxy {
    /// Runs `work`, unless it panics or the database holds it up.
    pub async fn or_skip<T>(&self, work: impl Future<Output = Result<T, Skip>>) -> Result<T, Skip> {
        tokio::select! {
            biased;
            outcome = AssertUnwindSafe(work).catch_unwind() => outcome.unwrap_or(Err(Skip::Error)),
            () = self.until_stalled() => Err(Skip::Database),
        }
    }

    pub async fn until_stalled(&self) {
        self.app.store.until_stalled(self.app.settings.proxy.database_timeout).await;
    }

    pub fn is_stalled(&self) -> bool {
        self.app.store.is_stalled(self.app.settings.proxy.database_timeout)
    }

    /// Identifies the caller. recap's key is in `X-Recap-Key`, since `Authorization` is the provider's here.
    pub async fn identify(&self, parts: &Parts) -> Result<Identity> {
        let settings = &self.app.settings;
        let has = |name| parts.headers.get(name).is_some_and(|value| !value.is_empty());
        let mut grant = self.grant(parts.headers.get(KEY).and_then(|key| key.to_str().ok())).await?;
        if grant.is_none() && settings.is_local() && !has(access::TENANT) && !has(access::USER) {
            // A browser lets any page send a request that needs no header of its own.
            self.origins.check(&parts.headers)?;
            let (tenant, user) = (Some(settings.watch.tenant.clone()), Some(settings.watch.user.clone()));
            grant = Some(Grant { tenant, user, read_only: false });
        }
        access::identify_with_grant(grant, parts, &[])
    }

    /// What `key` allows. `None` on a server without keys. While the database is unavailable, a server that
    /// was last seen without any goes on without them.
    async fn grant(&self, key: Option<&str>) -> Result<Option<Grant>> {
        let keyring = &self.app.keyring;
        let needs_check = key.is_some() || keyring.had_keys();
        let granted = tokio::select! {
            granted = keyring.grant(key) => granted,
            () = self.until_stalled(), if !needs_check => Err(Error::new(Code::StoreUnavailable, "the database does not answer")),
        };
        match granted {
            Err(error) if error.code == Code::Unauthorized && key.is_none() => Err(Error::new(
                error.code,
                "this server needs a recap key in `X-Recap-Key`; `recap key create` makes one",
            )),
            Err(_) if !needs_check && !keyring.had_keys() => Ok(None),
            granted => granted,
        }
    }
}
