//! Skipping compaction: the reasons why a request goes upstream as it came.

use axum::{http::HeaderValue, response::Response};

use crate::{
    error::{Code, Error},
    runtime::metrics::METRICS,
};

/// The reason in the `X-Recap-Skipped` header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Skip {
    /// The database is away, locked or full.
    Database,
    /// What no compaction can remove is over the budget.
    TooLarge,
    /// recap's own model has failed, or is taking too long.
    Model,
    /// The provider holds the history, and the request has only its end.
    ProviderHistory,
    /// The body is no list of messages.
    UnknownShape,
    /// The request names a folder of `RECAP_EXCLUDE` as its own.
    Excluded,
    /// A bug, or a delete that came between.
    Error,
}

impl From<Error> for Skip {
    fn from(error: Error) -> Self {
        match error.code {
            Code::StoreUnavailable => Self::Database,
            Code::CannotFit => Self::TooLarge,
            Code::InvalidRequest | Code::TooLarge => Self::UnknownShape,
            Code::Internal | Code::Conflict => Self::Error,
            _ => Self::Model,
        }
    }
}

impl Skip {
    fn as_str(self) -> &'static str {
        match self {
            Self::Database => "database",
            Self::TooLarge => "too-large",
            Self::Model => "model",
            Self::ProviderHistory => "provider-history",
            Self::UnknownShape => "unknown-shape",
            Self::Excluded => "excluded",
            Self::Error => "error",
        }
    }

    /// Tells the client, the log and the metrics.
    pub fn report(self, response: &mut Response) {
        let reason = self.as_str();
        response.headers_mut().insert("x-recap-skipped", HeaderValue::from_static(reason));
        METRICS.proxy_skip(reason);
        if self != Self::Excluded {
            tracing::warn!(reason, "the proxy skipped a request, which went upstream as it came");
        }
    }
}
