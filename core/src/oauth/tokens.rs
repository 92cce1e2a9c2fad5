//! The token endpoint, and revocation (RFC 7009).

use std::time::Duration;

use cortex_host_ops::{Purpose, TokenPair, ValidSecret};
use serde_json::Value;

use super::client_document;
use super::error::{OAuthCode, OAuthError};
use super::server::{OAuthServer, canonical};
use crate::error::ErrorKind;
use crate::identity::{Authenticator, challenge_of};

/// How a client names and authenticates itself.
pub struct ClientCredentials {
    /// Empty if it gave none.
    pub id: String,
    /// Empty for a public client.
    pub secret: String,
    /// A client that signs an assertion may name itself only there.
    pub assertion: Option<String>,
}

/// The parameters of a request for tokens.
#[derive(Default)]
#[allow(missing_docs, reason = "RFC 6749 defines them")]
pub struct TokenRequest<'r> {
    pub grant_type: Option<&'r str>,
    pub code: Option<&'r str>,
    pub code_verifier: Option<&'r str>,
    pub redirect_uri: Option<&'r str>,
    pub refresh_token: Option<&'r str>,
    pub resource: Option<&'r str>,
}

impl OAuthServer {
    /// Trades a code or a refresh token for new tokens.
    ///
    /// Everything is checked before the secret is spent, so someone who has only stolen a code cannot even spoil it.
    pub async fn exchange(
        &self,
        client: ClientCredentials,
        request: TokenRequest<'_>,
    ) -> Result<TokenPair, OAuthError> {
        let (field, secret, purpose) = match required("grant_type", request.grant_type)? {
            "authorization_code" => ("code", request.code, Purpose::Code),
            "refresh_token" => ("refresh_token", request.refresh_token, Purpose::Refresh),
            _ => {
                return Err(OAuthError::new(
                    OAuthCode::UnsupportedGrantType,
                    "Use authorization_code or refresh_token.",
                ));
            }
        };
        let client_id = self.authenticate_client(client).await?;
        let Authenticator { store, revalidator, .. } = &*self.authenticator;
        let invalid = || {
            OAuthError::new(
                OAuthCode::InvalidGrant,
                format!("The {field} is unknown, expired, used or another client's."),
            )
        };
        let found = store.find(required(field, secret)?, purpose).await?;
        let found = found.filter(|found| found.grant.terms.client_id == client_id).ok_or_else(invalid)?;
        if purpose == Purpose::Code {
            check_binding(&found, &request)?;
        }
        let is_granted = |resource: String| found.grant.terms.audience.split(' ').any(|granted| granted == resource);
        if !request.resource.map(canonical).is_none_or(is_granted) {
            return Err(OAuthError::new(OAuthCode::InvalidTarget, "The user gave access to another resource."));
        }
        // A client whose user has lost access must sign in again, and not go round between 401 and a fresh token.
        revalidator.check_grant(&found.grant).await.map_err(|error| match error.kind {
            ErrorKind::Forbidden => OAuthError::new(OAuthCode::InvalidGrant, error.detail),
            _ => error.into(),
        })?;
        let time_left = revalidator.time_left(&found.grant.terms).await?.unwrap_or(Duration::MAX);
        store
            .exchange(&found, self.access_token_lifetime, time_left.min(self.grant_lifetime))
            .await?
            .ok_or_else(invalid)
    }

    /// Either token ends the whole grant. One that is not the client's gets the same answer, and stays valid.
    pub async fn revoke(&self, client: ClientCredentials, token: Option<&str>) -> Result<(), OAuthError> {
        let client_id = self.authenticate_client(client).await?;
        let store = &self.authenticator.store;
        for purpose in [Purpose::Bearer, Purpose::Refresh] {
            let found = store.find(required("token", token)?, purpose).await?;
            if let Some(found) = found.filter(|found| found.grant.terms.client_id == client_id) {
                store.revoke(&found.grant).await?;
            }
        }
        Ok(())
    }

    /// Returns the client's id, once it has shown its secret if it has one.
    async fn authenticate_client(&self, client: ClientCredentials) -> Result<String, OAuthError> {
        let ClientCredentials { mut id, secret, assertion } = client;
        // A client with an assertion is served as a public one, so the signature is not checked.
        if let Some(assertion) = assertion.filter(|_| id.is_empty()) {
            let claims: Value = jsonwebtoken::dangerous::insecure_decode_claims(assertion).unwrap_or_default();
            claims["sub"].as_str().unwrap_or_default().clone_into(&mut id);
        }
        let store = &self.authenticator.store;
        if client_document::is_url(&id) || store.client(&id).await?.is_some_and(|client| client.accepts(&secret)) {
            return Ok(id);
        }
        Err(OAuthError::new(OAuthCode::InvalidClient, "The client is not registered, or its secret is wrong."))
    }
}

fn check_binding(code: &ValidSecret, request: &TokenRequest<'_>) -> Result<(), OAuthError> {
    let (challenge, redirect_uri) = code.binding.split_once(' ').unwrap_or_default();
    let verifier = required("code_verifier", request.code_verifier)?;
    let fault = if !(43..=128).contains(&verifier.len()) || challenge_of(verifier) != challenge {
        "The code_verifier is not the 43 to 128 characters behind the challenge."
    } else if request.redirect_uri.is_some_and(|uri| uri != redirect_uri) {
        "The code was sent to another redirect_uri."
    } else {
        return Ok(());
    };
    Err(OAuthError::new(OAuthCode::InvalidGrant, fault))
}

fn required<'r>(name: &str, value: Option<&'r str>) -> Result<&'r str, OAuthError> {
    value.ok_or_else(|| OAuthError::new(OAuthCode::InvalidRequest, format!("The form has no {name}.")))
}
