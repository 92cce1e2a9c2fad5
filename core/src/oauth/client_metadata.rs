//! A client's metadata, as it registers it or publishes it.

use serde::Deserialize;

use super::error::{OAuthCode, OAuthError};
use super::redirect;
use crate::text::is_invisible;

/// The grant types that the server has.
pub const GRANT_TYPES: [&str; 2] = ["authorization_code", "refresh_token"];

/// The ways in which a client may authenticate at the token endpoint.
pub const AUTH_METHODS: [&str; 3] = ["none", "client_secret_post", "client_secret_basic"];

/// The size limit of a client's metadata.
pub const MAX_METADATA_BYTES: usize = 16 * 1024;

const MAX_REDIRECTS: usize = 10;
const MAX_NAME: usize = 100;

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

impl Metadata {
    pub(super) fn read(json: &[u8]) -> Result<Self, OAuthError> {
        let invalid = |description: String| OAuthError::new(OAuthCode::InvalidClientMetadata, description);
        let metadata: Self = serde_json::from_slice(json)
            .map_err(|error| invalid(format!("The metadata cannot be read: {:.200}.", error.to_string())))?;
        let uris = &metadata.redirect_uris;
        if !(1..=MAX_REDIRECTS).contains(&uris.len()) || !uris.iter().all(|uri| redirect::is_allowed(uri)) {
            let rule = format!(
                "Give 1 to {MAX_REDIRECTS} redirect_uris of up to 1024 characters with no fragment: each https, http on \
                 loopback, or in an app's own scheme."
            );
            return Err(OAuthError::new(OAuthCode::InvalidRedirectUri, rule));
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
