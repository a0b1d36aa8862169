//! The checks before any route: the `Host` header, and the limits on requests and on memory for bodies.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    http::{header, uri::Authority},
    middleware::Next,
    response::Response,
};
use tokio::sync::Semaphore;

use crate::{
    app::App,
    error::{Code, Error, Result},
    http::{api::body::BodyBudget, origins::is_loopback},
};

/// The routes that are answered under any load. An overloaded server is still alive, and its operator needs
/// the figures most then.
const NEVER_SHED: &[&str] = &["/healthz", "/metrics"];

/// The limits on requests in progress, and on the bytes of their bodies.
pub(super) struct RequestLimiter {
    app: Arc<App>,
    requests: Semaphore,
    body_bytes: Arc<Semaphore>,
}

impl RequestLimiter {
    pub fn new(app: Arc<App>) -> Arc<Self> {
        let requests = Semaphore::new(app.settings.max_requests as usize);
        let body_bytes = Arc::new(Semaphore::new((app.settings.body_budget_mb as usize) << 20));
        Arc::new(Self { app, requests, body_bytes })
    }
}

pub(super) async fn admit(
    State(limiter): State<Arc<RequestLimiter>>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let settings = &limiter.app.settings;
    // A web page could otherwise reach a loopback server through a name of its own that it points here.
    if !settings.trust_headers && has_foreign_host(&request) && !limiter.app.keyring.has_keys().await? {
        let detail = "this server trusts identity headers, so it answers only to `Host` localhost or 127.0.0.1; \
                      make a key with `recap key create`, or set RECAP_TRUST_HEADERS=true behind a gateway";
        return Err(Error::new(Code::Forbidden, detail));
    }
    let permit = limiter.requests.try_acquire();
    if permit.is_err() && !NEVER_SHED.contains(&request.uri().path()) {
        let refusal = Error::new(Code::Overloaded, "too many requests are under way; try again shortly");
        return Err(refusal.retry_after(Duration::from_secs(1)));
    }
    let held_until_answered = BodyBudget::new(limiter.body_bytes.clone(), settings.client_timeout);
    request.extensions_mut().insert(held_until_answered.clone());
    let is_probe = request.uri().path() == "/readyz";
    let response = next.run(request).await;
    if !is_probe
        && response.extensions().get::<Error>().is_some_and(|error| error.code == Code::StoreUnavailable)
    {
        limiter.app.store.invalidate_readiness();
    }
    Ok(response)
}

fn has_foreign_host(request: &Request) -> bool {
    let host = request.headers().get(header::HOST).map(|host| Authority::try_from(host.as_bytes()));
    host.is_some_and(|host| !host.is_ok_and(|host| is_loopback(host.host())))
}
