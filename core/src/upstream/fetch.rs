//! Fetches a JSON document from another server, within a limit.

use http::StatusCode;
use http_body_util::{BodyExt, Limited};
use reqwest::RequestBuilder;
use serde_json::value::RawValue;

use super::transport::root_cause;

/// `what` names the document in the message. The URL is left out of it, since it may hold a secret.
pub(crate) async fn json(request: RequestBuilder, what: &str, max_bytes: usize) -> Result<Box<RawValue>, String> {
    fetch(request, what, max_bytes, StatusCode::is_success).await
}

/// Like [`json`], but also accepts an error response that says what is wrong with the request.
pub(crate) async fn json_or_refusal(
    request: RequestBuilder,
    what: &str,
    max_bytes: usize,
) -> Result<Box<RawValue>, String> {
    fetch(request, what, max_bytes, |status| status.is_success() || matches!(status.as_u16(), 400 | 401 | 403)).await
}

async fn fetch(
    request: RequestBuilder,
    what: &str,
    max_bytes: usize,
    will_do: fn(&StatusCode) -> bool,
) -> Result<Box<RawValue>, String> {
    let response = request.header(http::header::ACCEPT, "application/json").send().await;
    let response = response.map_err(|error| format!("cannot fetch {what}: {}", root_cause(&error.without_url())))?;
    if !will_do(&response.status()) {
        return Err(format!("cannot fetch {what}: the answer is {}", response.status()));
    }
    let body = Limited::new(reqwest::Body::from(response), max_bytes).collect().await;
    let body = body.map_err(|error| format!("cannot read {what}: {error}"))?.to_bytes();
    serde_json::from_slice(&body).map_err(|error| format!("cannot read {what} as JSON: {error}"))
}
