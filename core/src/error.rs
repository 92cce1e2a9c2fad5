//! The one error type, and how a gRPC status or a failure of the ops store becomes one.

use cortex_host_telemetry::Throttle;
use serde::{Deserialize, Serialize};
use tonic::{Code, Status};

use crate::verdict::Verdict;

/// Why a call gets no answer.
#[derive(Clone, Debug, Deserialize, Serialize, thiserror::Error)]
#[error("{}: {detail}", kind.code())]
pub struct Error {
    /// What code branches on.
    pub kind: ErrorKind,
    /// Whole sentences that the caller may read. An internal cause goes to the log instead.
    pub detail: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum ErrorKind {
    /// The request is wrong.
    Invalid,
    /// The thing does not exist, or is hidden from the caller.
    NotFound,
    /// Someone else changed the thing first.
    Conflict,
    /// The request is past a size limit.
    TooLarge,
    /// The caller is past a limit on rate or concurrency.
    TooMany,
    /// The user may not do this, or their token is not accepted.
    Forbidden,
    /// The request is well formed, but cannot be carried out.
    Unsupported,
    /// A deadline passed.
    Timeout,
    /// A dependency is down, or the host is overloaded.
    Unavailable,
    /// A fault of the host or of a service behind it.
    Internal,
    /// An agent's run ended with no answer.
    NoAnswer(Verdict),
}

impl ErrorKind {
    /// The `kind` in Cortex's error envelope.
    pub fn code(self) -> &'static str {
        match self {
            Self::Invalid | Self::NotFound | Self::Conflict | Self::TooLarge | Self::TooMany => "invalid_request",
            Self::Forbidden => "forbidden",
            Self::Unsupported => "unsupported",
            Self::Timeout => "timeout",
            Self::Unavailable | Self::Internal => "internal",
            Self::NoAnswer(verdict) => verdict.name(),
        }
    }

    /// Whether the same call may succeed later.
    pub fn is_transient(self) -> bool {
        matches!(self, Self::Unavailable | Self::Timeout)
    }
}

impl Error {
    /// An error of any kind.
    pub fn new(kind: ErrorKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: detail.into() }
    }

    /// An [`ErrorKind::Invalid`].
    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, detail)
    }

    /// An [`ErrorKind::NotFound`].
    pub fn not_found(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, detail)
    }

    /// An [`ErrorKind::Forbidden`].
    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(ErrorKind::Forbidden, detail)
    }

    /// An [`ErrorKind::TooLarge`], for a body.
    pub fn body_too_large(max_bytes: usize) -> Self {
        Self::new(ErrorKind::TooLarge, format!("The body is larger than {} KiB.", max_bytes / 1024))
    }

    /// An [`ErrorKind::Unavailable`].
    pub fn unavailable() -> Self {
        Self::new(ErrorKind::Unavailable, "The service is unavailable for now.")
    }

    /// An [`ErrorKind::Internal`]. Log the cause first.
    pub fn internal() -> Self {
        Self::new(ErrorKind::Internal, "Something went wrong inside the host.")
    }

    pub(crate) fn adding(self, sentence: &str) -> Self {
        Self { detail: format!("{} {sentence}", self.detail), ..self }
    }

    /// Cortex's error envelope, which every protocol shows.
    pub fn to_json(&self) -> String {
        serde_json::json!({ "error": { "kind": self.kind.code(), "detail": self.detail } }).to_string()
    }
}

impl From<Status> for Error {
    fn from(failure: Status) -> Self {
        let (code, detail) = (failure.code(), failure.message().to_owned());
        // A status with a source was made on this side, from a connection that broke.
        let is_broken_connection = std::error::Error::source(&failure).is_some();
        match code {
            // Logging each shed call would add to the overload.
            Code::ResourceExhausted => Self::unavailable(),
            _ if is_broken_connection || code == Code::Unavailable => {
                static OUTAGES: Throttle = Throttle::new();
                if let Some(left_out) = OUTAGES.pass() {
                    tracing::warn!(?code, cause = detail, left_out, "a call could not be served");
                }
                Self::unavailable()
            }
            Code::InvalidArgument => Self::invalid(detail),
            Code::PermissionDenied => Self::forbidden(detail),
            Code::FailedPrecondition => Self::new(ErrorKind::Unsupported, detail),
            Code::DeadlineExceeded => Self::new(ErrorKind::Timeout, detail),
            _ => {
                tracing::error!(?code, cause = detail, "a call failed");
                Self::internal()
            }
        }
    }
}

impl From<cortex_host_ops::Error> for Error {
    fn from(error: cortex_host_ops::Error) -> Self {
        if let cortex_host_ops::Error::Refused(detail) = error {
            return Self::invalid(detail);
        }
        static OUTAGES: Throttle = Throttle::new();
        if let Some(left_out) = OUTAGES.pass() {
            tracing::warn!(%error, left_out, "a call could not be served");
        }
        Self::unavailable()
    }
}
