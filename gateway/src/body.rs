//! Reads a request's body, up to a limit.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use http::StatusCode;
use http_body_util::BodyExt;

use crate::refusal::Refusal;

const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// How long the rest of an oversized body is thrown away. A client that is still sending would not see the refusal.
const DISCARD_TIME: Duration = Duration::from_secs(2);

pub(crate) async fn read(mut body: Body, limit: usize) -> Result<Vec<u8>, Refusal> {
    let mut bytes = Vec::new();
    let fits = async {
        while bytes.len() as u64 + body.size_hint().lower() <= limit as u64 {
            match body.frame().await {
                Some(Ok(frame)) => bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data)),
                Some(Err(_)) => return Err(Refusal::invalid("The body broke off before its end.")),
                None => return Ok(true),
            }
        }
        Ok(false)
    };
    let too_slow = |_| Refusal::invalid("The body took too long to arrive.").with_status(StatusCode::REQUEST_TIMEOUT);
    if tokio::time::timeout(READ_TIMEOUT, fits).await.map_err(too_slow)?? {
        return Ok(bytes);
    }
    tokio::spawn(tokio::time::timeout(DISCARD_TIME, async move { while let Some(Ok(_)) = body.frame().await {} }));
    Err(too_large(limit))
}

pub(crate) fn too_large(limit: usize) -> Refusal {
    Refusal::invalid(format!("The body is larger than {} KiB.", limit / 1024))
        .with_status(StatusCode::PAYLOAD_TOO_LARGE)
}
