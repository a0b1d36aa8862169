//! The proxy: a provider's own request is compacted, sent to the operator's upstream and answered unchanged.
//!
//! An agent is never worse off for it: what recap cannot compact goes upstream as it came, and soon.
//! No request chooses where it goes. The provider's key only passes through. The conversation is
//! recorded before the last bytes of its answer are handed on, so the next request finds it there.

mod answer;
mod calibration;
mod conversations;
mod epilogue;
mod exchange;
mod fitting;
mod protocol;
mod relay;
mod request;
mod saving;
mod session;
mod skip;
mod sse;
mod upstream;
mod usage_filter;

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    extract::{Request, State},
    http::{HeaderValue, request::Parts},
    response::Response,
    routing::{any, post},
};
use tower_http::decompression::RequestDecompressionLayer;

use self::{
    calibration::Calibrations, conversations::Conversations, exchange::Route, protocol::Protocol,
    upstream::Upstreams,
};
use crate::{
    app::App,
    error::{Code, Error, Result},
    http::{api::access, origins::Origins, peer::Peer},
    model::Identity,
    store::Grant,
};

/// What the proxy knows of a conversation is forgotten after this long without a request.
const IDLE: Duration = Duration::from_secs(24 * 3600);
const KEY: &str = "x-recap-key";
const TOKEN_BUDGET: &str = "X-Token-Budget";
const SESSION: &str = "x-recap-session";
const COMPACTED: &str = "x-recap-compacted";

/// The state that the proxy's handlers share.
struct Proxy {
    app: Arc<App>,
    origins: Origins,
    upstreams: Upstreams,
    conversations: Conversations,
    calibrations: Calibrations,
}

pub(super) fn routes(app: &Arc<App>, origins: Origins) -> anyhow::Result<Router<Arc<App>>> {
    let proxy = Proxy {
        app: app.clone(),
        origins,
        upstreams: Upstreams::new(&app.settings.proxy)?,
        conversations: Conversations::new(app.store.clone(), app.summarizing.redactor.clone()),
        calibrations: Calibrations::default(),
    };
    let compacting = |protocol, only_counts| {
        let decompression = RequestDecompressionLayer::new().pass_through_unaccepted(true);
        post(converse)
            .layer((decompression, Extension(Route { protocol, only_counts })))
            .fallback(pass_through)
    };
    let routes = Router::new()
        .route("/v1/chat/completions", compacting(Protocol::Chat, false))
        .route("/v1/responses", compacting(Protocol::Responses, false))
        .route("/v1/responses/input_tokens", compacting(Protocol::Responses, true))
        .route("/v1/messages", compacting(Protocol::Messages, false))
        .route("/v1/messages/count_tokens", compacting(Protocol::Messages, true))
        .route("/v1/{*path}", any(pass_through));
    Ok(routes.with_state(Arc::new(proxy)))
}

async fn converse(
    State(proxy): State<Arc<Proxy>>,
    Extension(route): Extension<Route>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Response {
    let answered = exchange::run(proxy, route, peer, request).await;
    let mut response = answered.unwrap_or_else(|error| route.protocol.refusal(error));
    response.headers_mut().entry(COMPACTED).or_insert(HeaderValue::from_static("false"));
    response
}

async fn pass_through(
    State(proxy): State<Arc<Proxy>>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Response {
    let (parts, body) = request.into_parts();
    let protocol = Protocol::guess(&parts);
    let passed = async {
        let url = proxy.upstreams.url(protocol, &parts.uri)?;
        proxy.identify(&parts).await?;
        let answer = proxy.upstreams.pass(url, &parts, body, &peer).await?;
        Ok(relay::unread(answer, peer))
    };
    passed.await.unwrap_or_else(|error| protocol.refusal(error))
}

impl Proxy {
    async fn until_stalled(&self) {
        self.app.store.until_stalled(self.app.settings.proxy.database_timeout).await;
    }

    fn is_stalled(&self) -> bool {
        self.app.store.is_stalled(self.app.settings.proxy.database_timeout)
    }

    /// Identifies the caller. recap's key is in `X-Recap-Key`, since `Authorization` is the provider's here.
    async fn identify(&self, parts: &Parts) -> Result<Identity> {
        let settings = &self.app.settings;
        let has = |name| parts.headers.get(name).is_some_and(|value| !value.is_empty());
        let mut grant = self.grant(parts.headers.get(KEY).and_then(|key| key.to_str().ok())).await?;
        if grant.is_none() && settings.is_local() && !has(access::TENANT) && !has(access::USER) {
            // A browser lets any page send a request that needs no header of its own.
            self.origins.check(&parts.headers)?;
            let (tenant, user) = (Some(settings.watch.tenant.clone()), Some(settings.watch.user.clone()));
            grant = Some(Grant { tenant, user, read_only: false });
        }
        access::identity_under(grant, parts, &[])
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
