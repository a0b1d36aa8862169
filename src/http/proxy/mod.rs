//! The proxy: a provider's own request is compacted, sent to the operator's upstream and answered unchanged.
//!
//! An agent is never worse off for it: what recap cannot compact goes upstream as it came, and soon.
//! No request chooses where it goes. The provider's key only passes through. The conversation is
//! recorded before the last bytes of its answer are handed on, so the next request finds it there.

mod after_answer;
mod answer;
mod calibration;
mod conversations;
mod exchange;
mod fitting;
mod headers;
mod protocol;
mod relay;
mod request;
mod saving;
mod session;
mod skip;
mod sse;
mod state;
mod upstream;
mod usage_filter;

use std::sync::Arc;

use axum::{
    Extension, Router,
    extract::{Request, State},
    http::HeaderValue,
    response::Response,
    routing::{any, post},
};
use tower_http::decompression::RequestDecompressionLayer;

use self::{
    calibration::Calibrations, conversations::Conversations, exchange::Route, headers::COMPACTED,
    protocol::Protocol, state::Proxy, upstream::Upstreams,
};
use crate::{
    app::App,
    http::{origins::Origins, peer::Peer},
};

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
        post(handle_conversation)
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

async fn handle_conversation(
    State(proxy): State<Arc<Proxy>>,
    Extension(route): Extension<Route>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Response {
    let answered = exchange::run(proxy, route, peer, request).await;
    let mut response = answered.unwrap_or_else(|error| route.protocol.error_response(error));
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
        let answer = proxy.upstreams.forward(url, &parts, body, &peer).await?;
        Ok(relay::pass_through(answer, peer))
    };
    passed.await.unwrap_or_else(|error| protocol.error_response(error))
}
