//! CORS and the `Origin` check: which web pages may call the service.

use std::{net::IpAddr, sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, Uri, header},
    middleware::Next,
    response::Response,
};
use reqwest::Url;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use crate::{
    error::{Code, Error, Result},
    http::api::problem::REQUEST_ID,
};

/// The origins that the operator allows.
#[derive(Clone)]
pub(super) enum Origins {
    Any,
    Listed(Arc<[HeaderValue]>),
}

impl Origins {
    pub fn read(origins: &[String]) -> anyhow::Result<Self> {
        let origins: Vec<_> =
            origins.iter().map(|origin| origin.trim()).filter(|origin| !origin.is_empty()).collect();
        let as_browsers_send_it = |origin: &&str| {
            let url =
                origin.parse::<Url>().ok().filter(|url| url.has_host() && matches!(url.path(), "" | "/"));
            let value = url.and_then(|url| HeaderValue::try_from(url.as_str().trim_end_matches('/')).ok());
            value
                .with_context(|| format!("RECAP_CORS_ORIGINS: write `{origin}` like https://app.example.com"))
        };
        match origins[..] {
            ["*"] => Ok(Self::Any),
            _ => origins.iter().map(as_browsers_send_it).collect::<anyhow::Result<_>>().map(Self::Listed),
        }
    }

    /// Fails for a request from a page that is neither this server's, this machine's nor allowed.
    pub fn check(&self, headers: &HeaderMap) -> Result<()> {
        let is_own = |origin: &HeaderValue| {
            let origin = Uri::try_from(origin.as_bytes()).ok().filter(|origin| origin.scheme().is_some());
            let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
            (origin.as_ref().and_then(Uri::authority))
                .is_some_and(|origin| is_loopback(origin.host()) || host.is_some_and(|host| origin == host))
        };
        if let Self::Listed(listed) = self
            && !headers.get_all(header::ORIGIN).iter().all(|origin| listed.contains(origin) || is_own(origin))
        {
            let detail = "a page from this `Origin` may not call; add it to RECAP_CORS_ORIGINS";
            return Err(Error::new(Code::Forbidden, detail));
        }
        Ok(())
    }

    /// The CORS layer. `None` if no origin is allowed.
    pub fn cors(&self) -> Option<CorsLayer> {
        let allowed = match self {
            Self::Any => AllowOrigin::any(),
            Self::Listed(origins) if origins.is_empty() => return None,
            Self::Listed(origins) => AllowOrigin::list(origins.iter().cloned()),
        };
        let layer = CorsLayer::new()
            .allow_origin(allowed)
            .allow_methods(AllowMethods::mirror_request())
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers([HeaderName::from_static(REQUEST_ID), header::RETRY_AFTER])
            .max_age(Duration::from_secs(600));
        Some(layer)
    }
}

/// The middleware that refuses a foreign origin. MCP wants the server to do that, and not to leave it to the
/// browser.
pub(super) async fn refuse_foreign(
    State(origins): State<Origins>,
    request: Request,
    next: Next,
) -> Result<Response> {
    origins.check(request.headers())?;
    Ok(next.run(request).await)
}

pub(super) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}
