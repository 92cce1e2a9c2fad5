//! Dynamic client registration (RFC 7591).

use std::sync::PoisonError;
use std::time::Duration;

use cortex_host_ops::{now, random};
use tokio::time::Instant;

use super::client_metadata::{AUTH_METHODS, Metadata};
use super::error::{OAuthCode, OAuthError};
use super::server::OAuthServer;
use crate::error::{Error, ErrorKind};

/// At this rate a flood takes over half an hour to push a new client out of the store.
const MAX_PER_WINDOW: u32 = 50;

/// The time over which registrations are counted.
pub const REGISTRATION_WINDOW: Duration = Duration::from_secs(10);

/// A client that has just been registered.
#[allow(missing_docs, reason = "RFC 7591 defines them")]
pub struct Registration {
    pub client_id: String,
    pub client_id_issued_at: i64,
    pub client_secret: Option<String>,
    pub client_name: String,
    pub redirect_uris: Vec<String>,
    pub token_endpoint_auth_method: String,
}

impl OAuthServer {
    /// Registers the client whose metadata is this JSON.
    pub async fn register(&self, metadata: &[u8]) -> Result<Registration, OAuthError> {
        let metadata = Metadata::read(metadata)?;
        let method = metadata.token_endpoint_auth_method.as_deref().unwrap_or("none");
        if !AUTH_METHODS.contains(&method) {
            let methods = format!("token_endpoint_auth_method is one of {}.", AUTH_METHODS.join(", "));
            return Err(OAuthError::new(OAuthCode::InvalidClientMetadata, methods));
        }
        if !self.admit_registration() {
            return Err(Error::new(ErrorKind::TooMany, "Too many clients are registering.").into());
        }
        let client_name = metadata.name();
        let client_secret = (method != "none").then(random::<32>);
        let store = &self.authenticator.store;
        Ok(Registration {
            client_id: store.register_client(&client_name, &metadata.redirect_uris, client_secret.as_deref()).await?,
            client_id_issued_at: now() / 1000,
            client_secret,
            client_name,
            token_endpoint_auth_method: method.to_owned(),
            redirect_uris: metadata.redirect_uris,
        })
    }

    fn admit_registration(&self) -> bool {
        let mut window = self.registrations.lock().unwrap_or_else(PoisonError::into_inner);
        window.take_if(|(start, _)| start.elapsed() >= REGISTRATION_WINDOW);
        let (_, count) = window.get_or_insert((Instant::now(), 0));
        *count = count.saturating_add(1);
        *count <= MAX_PER_WINDOW
    }
}
