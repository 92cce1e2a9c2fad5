//! Reads a request's body, up to a limit.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use http::StatusCode;
use http_body_util::BodyExt;

use super::response::HttpError;
use cortex_host_core::Error;

/// For a body that may hold a tool's input.
pub(crate) const MAX_TOOL_CALL_BYTES: usize = 4 << 20;

const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// How long the rest of an oversized body is thrown away. A client that is still sending would not see the refusal.
const DISCARD_TIME: Duration = Duration::from_secs(2);

pub(crate) async fn read(mut body: Body, limit: usize) -> Result<Vec<u8>, HttpError> {
    let mut bytes = Vec::new();
    let fits = async {
        while bytes.len() as u64 + body.size_hint().lower() <= limit as u64 {
            match body.frame().await {
                Some(Ok(frame)) => bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data)),
                Some(Err(_)) => return Err(Error::invalid("The body broke off before its end.")),
                None => return Ok(true),
            }
        }
        Ok(false)
    };
    let too_slow = |_| HttpError {
        status: StatusCode::REQUEST_TIMEOUT,
        error: Error::invalid("The body took too long to arrive."),
    };
    if tokio::time::timeout(READ_TIMEOUT, fits).await.map_err(too_slow)?? {
        return Ok(bytes);
    }
    tokio::spawn(tokio::time::timeout(DISCARD_TIME, async move { while let Some(Ok(_)) = body.frame().await {} }));
    Err(Error::body_too_large(limit).into())
}
