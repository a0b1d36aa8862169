//! The proxy: a provider's own request is compacted, sent to the operator's upstream and answered unchanged.
//!
//! No request chooses where it goes. The provider's key only passes through. The conversation is
//! recorded before the last bytes of its answer are handed on, so the next request finds it there.

mod answer;
mod conversations;
mod exchange;
mod protocol;
mod relay;
mod request;
mod session;
mod sse;
mod upstream;

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    extract::{Request, State},
    http::{HeaderValue, request::Parts},
    response::Response,
    routing::{any, post},
};
use moka::sync::Cache;
use tower_http::decompression::RequestDecompressionLayer;

use self::{conversations::Conversations, exchange::Learned, protocol::Protocol, upstream::Upstreams};
use crate::{
    app::App,
    error::{Code, Error, Result},
    http::{api::access, server::Peer},
    model::{Identity, Owner, SessionId},
};

const KEY: &str = "x-recap-key";
const TOKEN_BUDGET: &str = "X-Token-Budget";
const SESSION: &str = "x-recap-session";
const COMPACTED: &str = "x-recap-compacted";
const MOST_SESSIONS: u64 = 100_000;
const IDLE: Duration = Duration::from_secs(24 * 3600);

struct Proxy {
    app: Arc<App>,
    upstreams: Upstreams,
    conversations: Conversations,
    learned: Cache<(Owner, SessionId), Learned>,
}

pub fn routes(app: &Arc<App>) -> anyhow::Result<Router<Arc<App>>> {
    let learned = Cache::builder().max_capacity(MOST_SESSIONS).time_to_idle(IDLE).build();
    let conversations = Conversations::new(app.store.clone(), app.summarizing.redactor.clone());
    let proxy =
        Proxy { app: app.clone(), upstreams: Upstreams::new(&app.settings.proxy)?, conversations, learned };
    let compacting = |protocol| {
        let decompression = RequestDecompressionLayer::new().pass_through_unaccepted(true);
        post(converse).layer((decompression, Extension(protocol))).fallback(pass_through)
    };
    let routes = Router::new()
        .route("/v1/chat/completions", compacting(Protocol::Chat))
        .route("/v1/responses", compacting(Protocol::Responses))
        .route("/v1/messages", compacting(Protocol::Messages))
        .route("/v1/{*path}", any(pass_through));
    Ok(routes.with_state(Arc::new(proxy)))
}

async fn converse(
    State(proxy): State<Arc<Proxy>>,
    Extension(protocol): Extension<Protocol>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Response {
    let mut response =
        exchange::run(&proxy, protocol, peer, request).await.unwrap_or_else(|error| protocol.refusal(error));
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
    /// `Authorization` is the provider's here.
    async fn identify(&self, parts: &Parts) -> Result<Identity> {
        let key = parts.headers.get(KEY).and_then(|key| key.to_str().ok());
        access::identify_by(key, parts, &self.app, &[]).await.map_err(|error| match error.code {
            Code::Unauthorized if key.is_none() => Error::new(
                error.code,
                "this server needs a recap key in `X-Recap-Key`; `recap key create` makes one",
            ),
            _ => error,
        })
    }
}
