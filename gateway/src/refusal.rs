//! Cortex's error envelope, and the one mapping from a gRPC status to it.

use axum::response::{IntoResponse, Response};
use cortex_host_telemetry::Throttle;
use http::{HeaderValue, StatusCode, header};
use tonic::{Code, Status};

/// The header that keeps nginx from holding a stream back.
pub(crate) const UNBUFFERED: (&str, &str) = ("x-accel-buffering", "no");

/// Why a call gets no answer. The detail is fit for the caller to read.
#[derive(Debug, thiserror::Error)]
#[error("{kind}: {detail}")]
pub struct Refusal {
    pub(crate) status: StatusCode,
    pub(crate) kind: &'static str,
    pub(crate) detail: String,
}

impl Refusal {
    pub(crate) fn invalid(detail: impl Into<String>) -> Self {
        Self { status: StatusCode::BAD_REQUEST, kind: "invalid_request", detail: detail.into() }
    }

    pub(crate) fn forbidden(detail: impl Into<String>) -> Self {
        Self { status: StatusCode::FORBIDDEN, kind: "forbidden", detail: detail.into() }
    }

    pub(crate) fn unavailable() -> Self {
        let detail = "The service is unavailable for now.".to_owned();
        Self { status: StatusCode::SERVICE_UNAVAILABLE, kind: "internal", detail }
    }

    /// The cause belongs in the log, never here.
    pub(crate) fn internal() -> Self {
        let detail = "Something went wrong inside the host.".to_owned();
        Self { status: StatusCode::INTERNAL_SERVER_ERROR, kind: "internal", detail }
    }

    pub(crate) fn is_unavailable(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
    }

    /// Whether it invites the caller to try the same again.
    pub(crate) fn is_transient(&self) -> bool {
        self.is_unavailable() || self.status == StatusCode::GATEWAY_TIMEOUT
    }

    pub(crate) fn adding(self, sentence: &str) -> Self {
        Self { detail: format!("{} {sentence}", self.detail), ..self }
    }

    pub(crate) fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    /// The envelope, as it goes on the wire.
    pub fn to_json(&self) -> String {
        serde_json::json!({ "error": { "kind": self.kind, "detail": self.detail } }).to_string()
    }
}

impl From<Status> for Refusal {
    fn from(failure: Status) -> Self {
        let (code, detail) = (failure.code(), failure.message().to_owned());
        // A status with a source was made on this side, from a connection that broke.
        let is_broken_connection = std::error::Error::source(&failure).is_some();
        match code {
            // A line for each would only add to the load.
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
            Code::FailedPrecondition => Self { status: StatusCode::UNPROCESSABLE_ENTITY, kind: "unsupported", detail },
            Code::DeadlineExceeded => Self { status: StatusCode::GATEWAY_TIMEOUT, kind: "timeout", detail },
            _ => {
                tracing::error!(?code, cause = detail, "a call failed");
                Self::internal()
            }
        }
    }
}

impl From<cortex_host_ops::Error> for Refusal {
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

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, json_response(self.to_json())).into_response();
        let advice = match self.status {
            StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, HeaderValue::from_static("1"))),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            _ => None,
        };
        response.headers_mut().extend(advice);
        response
    }
}

/// An answer depends on who asked, so nothing on the way may keep it.
pub(crate) fn json_response(body: impl Into<axum::body::Body>) -> Response {
    let headers = [
        (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ];
    (headers, body.into()).into_response()
}
