//! Errors as `application/problem+json`, and the request id that ties one to the log.

use std::time::Instant;

use axum::{
    Json,
    extract::{MatchedPath, Request},
    http::{HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use tracing::Instrument;
use utoipa::ToSchema;

use crate::{
    error::{Code, Error},
    runtime::metrics::METRICS,
};

pub(super) const PROBLEM_JSON: &str = "application/problem+json";
pub const REQUEST_ID: &str = "x-request-id";

#[derive(Serialize, ToSchema)]
#[schema(example = json!({
    "status": 400, "title": "Bad Request", "code": "invalid_request",
    "detail": "`query` is blank: say what to look for", "request_id": "5f0c2d9e8b7a4c31",
}))]
pub(super) struct Problem {
    status: u16,
    title: &'static str,
    #[serde(flatten)]
    error: Error,
    /// Also in the `X-Request-Id` header and in the server's log.
    request_id: String,
    #[serde(flatten)]
    #[schema(ignore)]
    addendum: Option<ProblemFields>,
}

/// Further fields for a problem's body, in its response's extensions.
#[derive(Clone, Serialize, ToSchema)]
pub struct ProblemFields(pub serde_json::Value);

/// Turns an error into a response without a body. [`trace`] writes that, since it knows the request id.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.code.status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, axum::Extension(self)).into_response()
    }
}

/// The middleware that gives a request its id, logs and counts it, and writes an error's body. It logs the
/// route's pattern, never the path or query: those hold ids and search words.
pub async fn trace(request: Request, next: Next) -> Response {
    let is_plain = |id: &&str| {
        (1..=128).contains(&id.len()) && id.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.:".contains(&b))
    };
    let sent = request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok()).filter(is_plain);
    let request_id = sent.map_or_else(|| format!("{:016x}", fastrand::u64(..)), String::from);
    let method = request.method().clone();
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map_or("unknown", MatchedPath::as_str);
    let span = tracing::info_span!("request", id = %request_id);
    let started = Instant::now();
    let mut response = next.run(request).instrument(span.clone()).await;

    let status = response.status();
    let error = response.extensions_mut().remove::<Error>();
    METRICS.request(method.as_str(), route, status.as_u16(), started.elapsed());
    span.in_scope(|| match &error {
        // Unlike those of a 4xx, these details never quote the request.
        Some(error) if status.is_server_error() => {
            tracing::error!(%method, route, status = status.as_u16(), elapsed = ?started.elapsed(), detail = error.detail);
        }
        _ => tracing::info!(%method, route, status = status.as_u16(), elapsed = ?started.elapsed()),
    });
    if let Some(error) = error {
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(PROBLEM_JSON));
        headers.remove(header::CONTENT_LENGTH);
        if let Some(wait) = error.retry_after {
            headers.insert(header::RETRY_AFTER, (wait.as_secs_f64().ceil().max(1.0) as u64).into());
        }
        if error.code == Code::Unauthorized {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        let title = status.canonical_reason().unwrap_or("Error");
        let addendum = response.extensions_mut().remove();
        let problem =
            Problem { status: status.as_u16(), title, error, request_id: request_id.clone(), addendum };
        *response.body_mut() = Json(problem).into_response().into_body();
    }
    // An upstream's own id stays.
    if let Ok(id) = HeaderValue::try_from(request_id) {
        response.headers_mut().entry(REQUEST_ID).or_insert(id);
    }
    response
}
