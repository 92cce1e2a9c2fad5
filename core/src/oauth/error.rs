//! OAuth's error codes.

use crate::error::{Error, ErrorKind};

/// An error of the token, revocation or registration endpoint.
#[derive(Debug)]
pub struct OAuthError {
    /// Its `error`.
    pub code: OAuthCode,
    /// Its detail is the `error_description`.
    pub error: Error,
}

/// The codes of RFC 6749, 7591 and 8707.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the RFCs define them")]
pub enum OAuthCode {
    InvalidRequest,
    InvalidClient,
    InvalidGrant,
    InvalidTarget,
    InvalidRedirectUri,
    InvalidClientMetadata,
    UnsupportedGrantType,
    TemporarilyUnavailable,
}

impl OAuthError {
    pub(super) fn new(code: OAuthCode, description: impl Into<String>) -> Self {
        Self { code, error: Error::invalid(description) }
    }
}

impl From<Error> for OAuthError {
    fn from(error: Error) -> Self {
        let is_ours = error.kind.is_transient() || matches!(error.kind, ErrorKind::Internal | ErrorKind::TooMany);
        Self { code: if is_ours { OAuthCode::TemporarilyUnavailable } else { OAuthCode::InvalidRequest }, error }
    }
}

impl From<cortex_host_ops::Error> for OAuthError {
    fn from(error: cortex_host_ops::Error) -> Self {
        Error::from(error).into()
    }
}
