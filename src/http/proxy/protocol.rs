//! The three provider APIs that the proxy speaks, and the error format of each.

use axum::{
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::{error::Error, http::api::problem::ProblemFields};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Protocol {
    Chat,
    Responses,
    /// Anthropic's Messages API.
    Messages,
}

impl Protocol {
    /// Guesses the API of a request that is only passed through. Both providers have `/v1/models`.
    pub fn guess(request: &Parts) -> Self {
        let is_anthropics = request.headers.contains_key("anthropic-version")
            || request.uri.path().starts_with("/v1/messages");
        if is_anthropics { Self::Messages } else { Self::Chat }
    }

    /// recap's usual problem, with the fields that the provider's SDK reads.
    pub fn error_response(self, error: Error) -> Response {
        let status = error.code.status();
        let kind = match status {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        let cause =
            error.upstream.as_ref().map(|upstream| format!(" ({})", upstream.message)).unwrap_or_default();
        let message = format!("recap: {}{cause}", error.detail);
        let code = error.code;
        let fields = match self {
            Self::Messages => json!({"type": "error", "error": {"type": kind, "message": message}}),
            Self::Chat | Self::Responses => {
                json!({"error": {"message": message, "type": kind, "param": null, "code": code}})
            }
        };
        (StatusCode::from_u16(status).unwrap_or_default(), axum::Extension(ProblemFields(fields)), error)
            .into_response()
    }
}
