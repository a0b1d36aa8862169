//! What a request must pass before any route sees it.

use std::{net::IpAddr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    extract::{Request, State},
    http::{HeaderName, HeaderValue, header, uri::Authority},
    middleware::Next,
    response::Response,
};
use reqwest::Url;
use tokio::sync::Semaphore;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use crate::{
    api::{body::Allowance, problem::REQUEST_ID},
    app::App,
    error::{Code, Error, Result},
};

/// An overloaded server is still alive, and its operator needs the figures most then.
const NEVER_SHED: &[&str] = &["/healthz", "/metrics"];

pub(super) struct Gate {
    app: Arc<App>,
    requests: Semaphore,
    body_bytes: Arc<Semaphore>,
}

impl Gate {
    pub fn new(app: Arc<App>) -> Arc<Self> {
        let requests = Semaphore::new(app.settings.max_requests as usize);
        let body_bytes = Arc::new(Semaphore::new((app.settings.body_budget_mb as usize) << 20));
        Arc::new(Self { app, requests, body_bytes })
    }
}

pub(super) async fn admit(
    State(gate): State<Arc<Gate>>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let settings = &gate.app.settings;
    // A web page could otherwise reach a loopback server through a name of its own that it points here.
    if !settings.trust_headers && has_foreign_host(&request) && !gate.app.keyring.has_keys().await? {
        let detail = "this server trusts identity headers, so it answers only to `Host` localhost or 127.0.0.1; \
                      make a key with `recap key create`, or set RECAP_TRUST_HEADERS=true behind a gateway";
        return Err(Error::new(Code::Forbidden, detail));
    }
    let place = gate.requests.try_acquire();
    if place.is_err() && !NEVER_SHED.contains(&request.uri().path()) {
        let refusal = Error::new(Code::Overloaded, "too many requests are under way; try again shortly");
        return Err(refusal.retry_after(Duration::from_secs(1)));
    }
    let held_until_answered = Allowance::new(gate.body_bytes.clone(), settings.client_timeout);
    request.extensions_mut().insert(held_until_answered.clone());
    Ok(next.run(request).await)
}

fn has_foreign_host(request: &Request) -> bool {
    let is_loopback = |host: &str| {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
    };
    let host = request.headers().get(header::HOST).map(|host| Authority::try_from(host.as_bytes()));
    host.is_some_and(|host| !host.is_ok_and(|host| is_loopback(host.host())))
}

/// `None` if no origin is allowed.
pub(super) fn cors(origins: &[String]) -> anyhow::Result<Option<CorsLayer>> {
    let origins: Vec<_> =
        origins.iter().map(|origin| origin.trim()).filter(|origin| !origin.is_empty()).collect();
    let as_browsers_send_it = |origin: &&str| {
        let url = origin.parse::<Url>().ok().filter(|url| url.has_host() && matches!(url.path(), "" | "/"));
        let value = url.and_then(|url| HeaderValue::try_from(url.as_str().trim_end_matches('/')).ok());
        value.with_context(|| format!("RECAP_CORS_ORIGINS: write `{origin}` like https://app.example.com"))
    };
    let allowed = match origins[..] {
        [] => return Ok(None),
        ["*"] => AllowOrigin::any(),
        _ => AllowOrigin::list(origins.iter().map(as_browsers_send_it).collect::<anyhow::Result<Vec<_>>>()?),
    };
    let layer = CorsLayer::new()
        .allow_origin(allowed)
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([HeaderName::from_static(REQUEST_ID), header::RETRY_AFTER])
        .max_age(Duration::from_secs(600));
    Ok(Some(layer))
}
