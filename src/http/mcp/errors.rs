//! Rewriting the MCP transport's own errors in recap's format and words.

use axum::{
    body::{Body, to_bytes},
    http::{StatusCode, header},
    response::Response,
};
use rmcp::model::JsonRpcError;

use crate::{
    error::{Code, Error, Result},
    transcript::json,
};

/// Rewrites an error response as a problem. A JSON-RPC error keeps its form, since clients act on its code.
pub(super) async fn reword(response: Response) -> Result<Response> {
    let is_json = response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if response.status().is_success() && !is_json {
        return Ok(response);
    }
    let (mut parts, body) = response.into_parts();
    let mut body = to_bytes(body, usize::MAX).await.map_err(Error::internal)?;
    if !is_json {
        parts.extensions.insert(problem(parts.status, &String::from_utf8_lossy(&body)));
    } else if let Ok(mut answer) = serde_json::from_slice::<JsonRpcError>(&body) {
        answer.error.message = json::in_plain_words(&answer.error.message).into();
        body = serde_json::to_vec(&answer).map_err(Error::internal)?.into();
    }
    Ok(Response::from_parts(parts, Body::from(body)))
}

fn problem(status: StatusCode, message: &str) -> Error {
    let (code, detail) = match status {
        StatusCode::METHOD_NOT_ALLOWED => {
            (Code::MethodNotAllowed, "/mcp takes only POST: it keeps no session and opens no stream")
        }
        StatusCode::NOT_ACCEPTABLE => {
            (Code::NotAcceptable, "send `Accept: application/json, text/event-stream`")
        }
        StatusCode::UNSUPPORTED_MEDIA_TYPE => {
            (Code::UnsupportedMediaType, "send `Content-Type: application/json`")
        }
        StatusCode::PAYLOAD_TOO_LARGE => (Code::TooLarge, message),
        StatusCode::NOT_FOUND => (Code::NotFound, message),
        StatusCode::FORBIDDEN => (Code::Forbidden, message),
        _ if status.is_client_error() => (Code::InvalidRequest, message),
        // The log would get what was said, and that may quote the request.
        _ => (Code::Internal, "the MCP transport failed"),
    };
    Error::new(code, json::in_plain_words(detail))
}
