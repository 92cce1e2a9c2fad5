//! Whose token a request has, and the challenge that tells a client where to get one.

use axum::response::{IntoResponse, Response};
use cortex_host_ops::{Grant, Person, Purpose};
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, StatusCode};

use crate::calls::{Caller, Protocol};
use crate::identity::sole_token;
use crate::oauth::RESOURCE_METADATA;
use crate::portal::{Address, Portal};
use crate::refusal::Refusal;

pub(super) struct Bearer {
    pub(super) caller: Caller,
    /// Stays the same when the client refreshes its token, and so tells whose a question is.
    pub(super) owner: String,
}

pub(super) async fn authenticate(portal: &Portal, headers: &HeaderMap, resource: &str) -> Result<Bearer, Refusal> {
    let token = sole_token(headers, AUTHORIZATION)?.and_then(|header| header.split_once(' '));
    let token = token.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer")).map(|(_, token)| token.trim());
    let token = token.ok_or_else(|| Refusal::forbidden("Sign in, or send an access token as the bearer."))?;
    if !Grant::is_secret(token) {
        let caller = portal.bearer_of_jwt(token, resource).await?;
        let Person { subject, tenant } = &caller.person;
        let owner = format!("jwt {tenant} {}", if subject.is_empty() { token } else { subject });
        return Ok(Bearer { caller, owner });
    }
    let Some(found) = portal.calls.ops.find(token, Purpose::Bearer).await? else {
        return Err(Refusal::forbidden("The access token is unknown, or has expired or been revoked."));
    };
    let audience = &found.grant.terms.audience;
    if !audience.is_empty() && !audience.split(' ').any(|named| named == resource) {
        return Err(Refusal::forbidden("The access token is meant for another resource."));
    }
    Ok(Bearer { caller: portal.holder(&found.grant, Protocol::Mcp).await?, owner: found.grant.prefix })
}

/// An outage is not answered with 401, which would make the client throw a good token away.
pub(super) fn challenge(refusal: Refusal, address: &Address, path: &str, headers: &HeaderMap) -> Response {
    if refusal.status != StatusCode::FORBIDDEN {
        return refusal.into_response();
    }
    let error = if headers.contains_key(AUTHORIZATION) { "error=\"invalid_token\", " } else { "" };
    let challenge = format!("Bearer {error}resource_metadata=\"{}{path}\"", address.of(RESOURCE_METADATA));
    let mut response = refusal.with_status(StatusCode::UNAUTHORIZED).into_response();
    if let Ok(challenge) = HeaderValue::try_from(challenge) {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}
