//! OAuth's own error body.

use axum::response::{IntoResponse, Response};
use http::header::WWW_AUTHENTICATE;
use http::{HeaderValue, StatusCode};
use serde_json::json;

use crate::refusal::{Refusal, json_response};

pub(super) struct Fault {
    pub(super) code: &'static str,
    pub(super) refusal: Refusal,
}

impl Fault {
    pub(super) fn new(code: &'static str, description: impl Into<String>) -> Self {
        let status = if code == "invalid_client" { StatusCode::UNAUTHORIZED } else { StatusCode::BAD_REQUEST };
        Self { code, refusal: Refusal::invalid(description).with_status(status) }
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self {
            code: if refusal.status.is_client_error() { "invalid_request" } else { "temporarily_unavailable" },
            refusal,
        }
    }
}

impl From<cortex_host_ops::Error> for Fault {
    fn from(error: cortex_host_ops::Error) -> Self {
        Refusal::from(error).into()
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let body = json!({ "error": self.code, "error_description": self.refusal.detail }).to_string();
        let mut response = (self.refusal.status, json_response(body)).into_response();
        if self.refusal.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"oauth\""));
        }
        response
    }
}
