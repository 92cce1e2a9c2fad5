//! The rules of the OAuth 2.1 authorization server that issues MCP's tokens.

mod authorization;
mod client_document;
mod client_metadata;
mod error;
mod redirect;
mod registration;
mod server;
mod tokens;

pub use cortex_host_ops::TokenPair;

pub use self::authorization::{Authorization, AuthorizationError, AuthorizationRequest};
pub use self::client_metadata::{AUTH_METHODS, GRANT_TYPES, MAX_METADATA_BYTES};
pub use self::error::{OAuthCode, OAuthError};
pub use self::registration::{REGISTRATION_WINDOW, Registration};
pub use self::server::{OAuthServer, PublicUrls};
pub use self::tokens::{ClientCredentials, TokenRequest};
