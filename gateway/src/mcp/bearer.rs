//! Reads a request's bearer token, and writes the challenge that tells a client where to get one.

use axum::response::{IntoResponse, Response};
use cortex_host_core::identity::Caller;
use cortex_host_core::{Error, ErrorKind, Host};
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue};

use crate::http::address::Address;
use crate::http::headers::sole_token;
use crate::http::response::HttpError;
use crate::paths::RESOURCE_METADATA;

pub(super) async fn authenticate(host: &Host, headers: &HeaderMap, resource: &str) -> Result<Caller, Error> {
    let token = sole_token(headers, AUTHORIZATION)?.and_then(|header| header.split_once(' '));
    let token = token.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer")).map(|(_, token)| token.trim());
    let token = token.ok_or_else(|| Error::forbidden("Sign in, or send an access token as the bearer."))?;
    host.authenticator.bearer_caller(token, resource).await
}

/// An outage is not answered with 401, which would make the client throw a good token away.
pub(super) fn challenge(error: Error, address: &Address, path: &str, headers: &HeaderMap) -> Response {
    if error.kind != ErrorKind::Forbidden {
        return HttpError::from(error).into_response();
    }
    let invalid = if headers.contains_key(AUTHORIZATION) { "error=\"invalid_token\", " } else { "" };
    let challenge = format!("Bearer {invalid}resource_metadata=\"{}{path}\"", address.of(RESOURCE_METADATA));
    let mut response = HttpError::unauthorized(error.detail).into_response();
    if let Ok(challenge) = HeaderValue::try_from(challenge) {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}
