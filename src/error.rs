//! The one error type, and the one table of the codes that callers see.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidRequest,
    IdentityRequired,
    Unauthorized,
    Forbidden,
    Excluded,
    NotFound,
    MethodNotAllowed,
    NotAcceptable,
    Conflict,
    TooLarge,
    UnsupportedMediaType,
    CannotFit,
    RateLimited,
    BudgetExceeded,
    Internal,
    Overloaded,
    StoreUnavailable,
    SemanticUnavailable,
    LlmFailed,
    LlmTimeout,
}

impl Code {
    pub fn status(self) -> u16 {
        match self {
            Self::InvalidRequest => 400,
            Self::IdentityRequired | Self::Unauthorized => 401,
            Self::Forbidden | Self::Excluded => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::NotAcceptable => 406,
            Self::Conflict => 409,
            Self::TooLarge => 413,
            Self::UnsupportedMediaType => 415,
            Self::CannotFit => 422,
            Self::RateLimited | Self::BudgetExceeded => 429,
            Self::Internal => 500,
            Self::LlmFailed => 502,
            Self::Overloaded | Self::StoreUnavailable | Self::SemanticUnavailable => 503,
            Self::LlmTimeout => 504,
        }
    }
}

/// Why a model call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum UpstreamKind {
    Auth,
    Quota,
    RateLimited,
    Unavailable,
    BadRequest,
    ContextExceeded,
    InputCut,
    Refused,
    Truncated,
    Empty,
    Malformed,
}

/// The model provider's side of a failure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Upstream {
    pub kind: UpstreamKind,
    /// The provider's HTTP status; null if it never answered.
    pub status: Option<u16>,
    /// The provider's own words, verbatim but for credentials.
    pub message: String,
}

/// A failure, as it also appears inside a successful answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Error {
    pub code: Code,
    /// What went wrong and what to do about it.
    pub detail: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream: Option<Box<Upstream>>,
    /// With `cannot_fit`: the smallest budget that would do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub minimum_tokens: Option<usize>,
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

impl Error {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self { code, detail: detail.into(), upstream: None, minimum_tokens: None, retry_after: None }
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, detail)
    }

    pub fn not_found(detail: impl Into<String>) -> Self {
        Self::new(Code::NotFound, detail)
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(Code::Internal, cause.to_string())
    }

    pub fn cannot_fit(minimum_tokens: usize, detail: impl Into<String>) -> Self {
        Self { minimum_tokens: Some(minimum_tokens), ..Self::new(Code::CannotFit, detail) }
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// Whether this is a provider's failure that any other call would meet as well.
    pub fn is_outage(&self) -> bool {
        use UpstreamKind::{Auth, Quota, RateLimited, Unavailable};
        matches!(self.upstream_kind(), Some(Auth | Quota | RateLimited | Unavailable))
    }

    /// This outage as it is shown to other owners. The message of a provider's 5xx is removed, since it may
    /// quote the caller's prompt.
    pub fn for_other_owners(mut self) -> Self {
        let may_quote = |upstream: &&mut Box<Upstream>| {
            upstream.kind == UpstreamKind::Unavailable && upstream.status.is_some()
        };
        if let Some(upstream) = self.upstream.as_mut().filter(may_quote) {
            upstream.message = "(its message was to another owner)".into();
        }
        self
    }

    pub fn upstream_kind(&self) -> Option<UpstreamKind> {
        self.upstream.as_ref().map(|upstream| upstream.kind)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Error {}
