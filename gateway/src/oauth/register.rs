//! Dynamic client registration (RFC 7591), and the metadata that it shares with clients' own documents.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::Extension;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use cortex_host_ops::{now, random};
use http::StatusCode;
use http::header::RETRY_AFTER;
use serde::Deserialize;
use serde_json::json;

use super::fault::Fault;
use super::{AUTH_METHODS, GRANT_TYPES, MAX_BODY_BYTES, redirect};
use crate::body;
use crate::portal::Portal;
use crate::refusal::{Refusal, json_response};
use crate::text::is_invisible;

const MAX_REDIRECTS: usize = 10;
const MAX_NAME: usize = 100;

/// At this rate a flood takes over half an hour to push a new client out of the store.
const MAX_PER_WINDOW: u32 = 50;
const WINDOW: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub(super) struct Metadata {
    pub(super) client_id: Option<String>,
    client_name: Option<String>,
    #[serde(default)]
    pub(super) redirect_uris: Vec<String>,
    pub(super) token_endpoint_auth_method: Option<String>,
    #[serde(default)]
    pub(super) token_endpoint_auth_methods_supported: Vec<String>,
    grant_types: Option<Vec<String>>,
}

/// When the window began, and the registrations since.
#[derive(Clone, Default)]
pub(super) struct Rate(Arc<Mutex<Option<(Instant, u32)>>>);

impl Metadata {
    pub(super) fn read(json: &[u8]) -> Result<Self, Fault> {
        let invalid = |description: String| Fault::new("invalid_client_metadata", description);
        let metadata: Self = serde_json::from_slice(json)
            .map_err(|error| invalid(format!("The metadata cannot be read: {:.200}.", error.to_string())))?;
        let uris = &metadata.redirect_uris;
        if !(1..=MAX_REDIRECTS).contains(&uris.len()) || !uris.iter().all(|uri| redirect::is_allowed(uri)) {
            let rule = format!(
                "Give 1 to {MAX_REDIRECTS} redirect_uris of up to 1024 characters with no fragment: each https, http on \
                 loopback, or in an app's own scheme."
            );
            return Err(Fault::new("invalid_redirect_uri", rule));
        }
        if metadata.grant_types.as_ref().is_some_and(|types| !types.iter().any(|name| name == GRANT_TYPES[0])) {
            return Err(invalid(format!("The grant types are {}.", GRANT_TYPES.join(" and "))));
        }
        Ok(metadata)
    }

    pub(super) fn name(&self) -> String {
        let shown =
            self.client_name.as_deref().unwrap_or_default().chars().filter(|character| !is_invisible(*character));
        let name = shown.take(MAX_NAME).collect::<String>();
        Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or("Unnamed client").to_owned()
    }
}

impl Rate {
    fn admits_one(&self) -> bool {
        let mut window = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        window.take_if(|(start, _)| start.elapsed() >= WINDOW);
        let (_, count) = window.get_or_insert((Instant::now(), 0));
        *count = count.saturating_add(1);
        *count <= MAX_PER_WINDOW
    }
}

pub(super) async fn register(
    State(portal): State<Arc<Portal>>,
    Extension(rate): Extension<Rate>,
    body: Body,
) -> Result<Response, Fault> {
    let metadata = Metadata::read(&body::read(body, MAX_BODY_BYTES).await?)?;
    let method = metadata.token_endpoint_auth_method.as_deref().unwrap_or("none");
    if !AUTH_METHODS.contains(&method) {
        let methods = format!("token_endpoint_auth_method is one of {}.", AUTH_METHODS.join(", "));
        return Err(Fault::new("invalid_client_metadata", methods));
    }
    if !rate.admits_one() {
        let refusal = Refusal::invalid("Too many clients are registering.").with_status(StatusCode::TOO_MANY_REQUESTS);
        return Ok(
            ([(RETRY_AFTER, WINDOW.as_secs())], Fault { code: "temporarily_unavailable", refusal }).into_response()
        );
    }
    let (name, secret) = (metadata.name(), (method != "none").then(random::<32>));
    let mut client = json!({
        "client_id": portal.calls.ops.register(&name, &metadata.redirect_uris, secret.as_deref()).await?,
        "client_id_issued_at": now() / 1000,
        "client_name": name,
        "redirect_uris": metadata.redirect_uris,
        "token_endpoint_auth_method": method,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
    });
    if let Some(secret) = secret {
        (client["client_secret"], client["client_secret_expires_at"]) = (secret.into(), 0.into());
    }
    Ok((StatusCode::CREATED, json_response(client.to_string())).into_response())
}
