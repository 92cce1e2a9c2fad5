//! The token endpoint, and revocation (RFC 7009).

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cortex_host_ops::{Credential, Purpose};
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::fault::Fault;
use super::{MAX_BODY_BYTES, canonical, challenge_of, document};
use crate::calls::Protocol;
use crate::form::Form;
use crate::portal::Portal;
use crate::refusal::json_response;

/// Everything is checked before the secret is spent, so one who has only stolen a code cannot even spoil it.
pub(super) async fn token(
    State(portal): State<Arc<Portal>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Fault> {
    let form = Form::of_body(body, MAX_BODY_BYTES).await?;
    let (field, purpose) = match required(&form, "grant_type")? {
        "authorization_code" => ("code", Purpose::Code),
        "refresh_token" => ("refresh_token", Purpose::Refresh),
        _ => return Err(Fault::new("unsupported_grant_type", "Use authorization_code or refresh_token.")),
    };
    let (client_id, ops) = (client_id(&portal, &headers, &form).await?, &portal.calls.ops);
    let invalid = || Fault::new("invalid_grant", format!("The {field} is unknown, expired, used or another client's."));
    let found = ops.find(required(&form, field)?, purpose).await?;
    let found = found.filter(|found| found.grant.terms.client_id == client_id).ok_or_else(invalid)?;
    if purpose == Purpose::Code {
        check_binding(&found, &form)?;
    }
    let is_granted = |resource: String| found.grant.terms.audience.split(' ').any(|granted| granted == resource);
    if !form.get("resource").map(canonical).is_none_or(is_granted) {
        return Err(Fault::new("invalid_target", "The user gave access to another resource."));
    }
    // A client whose user has lost access must sign in again, and not go round between 401 and a fresh token.
    portal.holder(&found.grant, Protocol::Mcp).await.map_err(|refusal| match refusal.status {
        StatusCode::FORBIDDEN => Fault::new("invalid_grant", refusal.detail),
        _ => refusal.into(),
    })?;
    let lifetime = portal.calls.people.time_left(&found.grant.terms).await?.unwrap_or(Duration::MAX);
    let tokens =
        ops.exchange(&found, portal.settings.access_token_lifetime, lifetime.min(portal.settings.grant_lifetime));
    let tokens = tokens.await?.ok_or_else(invalid)?;
    let answer = json!({
        "access_token": tokens.access,
        "token_type": "Bearer",
        "expires_in": tokens.lifetime.as_secs(),
        "refresh_token": tokens.refresh,
    });
    Ok(json_response(answer.to_string()))
}

/// Either token ends the whole grant. One that is not the client's gets the same answer, and stays.
pub(super) async fn revoke(
    State(portal): State<Arc<Portal>>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode, Fault> {
    let form = Form::of_body(body, MAX_BODY_BYTES).await?;
    let (client_id, ops) = (client_id(&portal, &headers, &form).await?, &portal.calls.ops);
    for purpose in [Purpose::Bearer, Purpose::Refresh] {
        let found = ops.find(required(&form, "token")?, purpose).await?;
        if let Some(found) = found.filter(|found| found.grant.terms.client_id == client_id) {
            ops.revoke(&found.grant).await?;
        }
    }
    Ok(StatusCode::OK)
}

fn check_binding(code: &Credential, form: &Form) -> Result<(), Fault> {
    let (challenge, redirect_uri) = code.binding.split_once(' ').unwrap_or_default();
    let verifier = required(form, "code_verifier")?;
    if !(43..=128).contains(&verifier.len()) || challenge_of(verifier) != challenge {
        return Err(Fault::new(
            "invalid_grant",
            "The code_verifier is not the 43 to 128 characters behind the challenge.",
        ));
    }
    if form.get("redirect_uri").is_some_and(|uri| uri != redirect_uri) {
        return Err(Fault::new("invalid_grant", "The code was sent to another redirect_uri."));
    }
    Ok(())
}

/// The id of the client, which has shown its secret if it has one.
async fn client_id(portal: &Portal, headers: &HeaderMap, form: &Form) -> Result<String, Fault> {
    let basic = || {
        let (scheme, encoded) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let decoded = STANDARD.decode(encoded.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("Basic"))?;
        let (id, secret) = str::from_utf8(&decoded).ok()?.split_once(':')?;
        Some([id, secret].map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned()))
    };
    let [mut id, secret] =
        basic().unwrap_or_else(|| ["client_id", "client_secret"].map(|name| form.text(name).to_owned()));
    // A client that signs an assertion may name itself only there. It is served as a public one, so the name is not checked.
    if id.is_empty() {
        let assertion = jsonwebtoken::dangerous::insecure_decode_claims::<Value>(form.text("client_assertion"));
        assertion.unwrap_or_default()["sub"].as_str().unwrap_or_default().clone_into(&mut id);
    }
    match document::is_url(&id) || portal.calls.ops.client(&id).await?.is_some_and(|client| client.accepts(&secret)) {
        true => Ok(id),
        false => Err(Fault::new("invalid_client", "The client is not registered, or its secret is wrong.")),
    }
}

fn required<'f>(form: &'f Form, name: &str) -> Result<&'f str, Fault> {
    form.get(name).ok_or_else(|| Fault::new("invalid_request", format!("The form has no {name}.")))
}
