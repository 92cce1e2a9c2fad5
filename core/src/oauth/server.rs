//! What the authorization server's endpoints share.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;

use crate::identity::Authenticator;

/// Registers clients, takes people's consent, and issues tokens.
pub struct OAuthServer {
    pub(crate) authenticator: Arc<Authenticator>,
    pub(crate) urls: PublicUrls,
    pub(crate) access_token_lifetime: Duration,
    pub(crate) grant_lifetime: Duration,
    pub(crate) private_client_hosts: Vec<String>,
    /// When the current window began, and the registrations since.
    pub(crate) registrations: Mutex<Option<(Instant, u32)>>,
}

/// The URLs by which clients know the host.
#[derive(Clone, Default)]
pub struct PublicUrls {
    /// The host's origin.
    pub issuer: String,
    /// The MCP servers. Each is a resource of its own (RFC 8707).
    pub resources: Vec<String>,
}

/// A resource as the host writes it. Clients vary the case of its host name, and a slash at its end.
pub(super) fn canonical(resource: &str) -> String {
    url::Url::parse(resource).map(|url| url.as_str().trim_end_matches('/').to_owned()).unwrap_or_default()
}
