//! Signing in to the console, through the application's provider or with an end-user token, and signing out.

use std::sync::Arc;
use std::time::Duration;

use cortex_host_ops::{GrantKind, GrantTerms};
use serde_json::Value;
use url::Url;

use super::authenticator::Authenticator;
use super::caller::Caller;
use super::claims::grant_terms;
use super::provider::{Provider, SignInAttempt};
use super::resolver::{MAX_TOKEN_BYTES, Resolver};
use crate::error::Error;

const LABEL: &str = "Console";

/// Starts and ends the console's sessions.
pub struct Sessions {
    pub(crate) authenticator: Arc<Authenticator>,
    pub(crate) lifetime: Duration,
    /// `sign_in.with_token`.
    pub(crate) allows_tokens: bool,
    /// The URLs of the MCP servers.
    pub(crate) mcp_resources: Vec<String>,
}

/// What a browser keeps in its cookie.
pub struct NewSession {
    /// The cookie's value.
    pub secret: String,
    /// The longest that the session can last.
    pub lifetime: Duration,
}

impl Sessions {
    /// Whether people can sign in through an OpenID Connect provider.
    pub fn has_provider(&self) -> bool {
        self.authenticator.provider.is_some()
    }

    /// Whether people can sign in with an end-user token.
    pub fn takes_tokens(&self) -> bool {
        self.resolver().is_some()
    }

    /// Starts a session for the user of an end-user token.
    pub async fn sign_in_with_token(&self, token: &str) -> Result<NewSession, Error> {
        let resolver = self.resolver().ok_or_else(|| Error::forbidden("This host signs nobody in by token."))?;
        if !(1..=MAX_TOKEN_BYTES).contains(&token.len()) {
            return Err(Error::invalid(format!("Give a token of up to {} KiB.", MAX_TOKEN_BYTES / 1024)));
        }
        let claims = resolver.verified_claims(token).await?;
        if self.is_for_mcp_alone(&claims) {
            return Err(Error::forbidden("This token is made out to MCP alone, so it signs nobody in."));
        }
        self.start(grant_terms(&claims, LABEL)?).await
    }

    /// The provider's page, to which the browser is sent.
    pub async fn provider_url(&self, attempt: &SignInAttempt<'_>) -> Result<Url, Error> {
        self.provider()?.start(attempt).await
    }

    /// Starts a session from the provider's authorization code. `issuer` is the response's `iss` (RFC 9207).
    pub async fn sign_in_with_code(
        &self,
        attempt: &SignInAttempt<'_>,
        code: &str,
        issuer: Option<&str>,
    ) -> Result<NewSession, Error> {
        let provider = self.provider()?;
        if issuer.is_some_and(|issuer| issuer != provider.issuer) {
            return Err(Error::forbidden("The code comes from another identity provider."));
        }
        let confirmed = provider.finish(attempt, code).await?;
        let mut terms = grant_terms(&confirmed.claims, LABEL)?;
        if !confirmed.refresh_token.is_empty() {
            terms.sign_in = Some(self.authenticator.store.keep_sign_in(&confirmed).await?);
        }
        self.start(terms).await
    }

    /// Ends the caller's session.
    pub async fn sign_out(&self, caller: &Caller) -> Result<(), Error> {
        Ok(self.authenticator.store.revoke(caller.session()?).await?)
    }

    async fn start(&self, terms: GrantTerms) -> Result<NewSession, Error> {
        if terms.person.subject.is_empty() {
            return Err(Error::forbidden("To sign in, a user needs the claim 'sub'."));
        }
        let Authenticator { revalidator, store, .. } = &*self.authenticator;
        let terms = revalidator.with_tenant(terms).await?;
        let vouched_for = revalidator.time_left(&terms).await?.map_or(self.lifetime, |left| left.min(self.lifetime));
        let secret = store.grant(GrantKind::Session, &terms, vouched_for, "").await?;
        Ok(NewSession { secret, lifetime: self.lifetime })
    }

    /// A client that was given such a token must not turn it into a session, which can mint tokens that last.
    fn is_for_mcp_alone(&self, claims: &str) -> bool {
        let claims: Value = serde_json::from_str(claims).unwrap_or_default();
        let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
        let is_mcp = |url: &str| self.mcp_resources.iter().any(|resource| url.starts_with(resource));
        !audiences.is_empty() && audiences.iter().all(|audience| audience.as_str().is_some_and(is_mcp))
    }

    fn provider(&self) -> Result<&Provider, Error> {
        self.authenticator.provider.as_deref().ok_or_else(|| Error::invalid("This host has no identity provider."))
    }

    fn resolver(&self) -> Option<&Resolver> {
        self.authenticator.resolver.as_deref().filter(|resolver| self.allows_tokens && resolver.verifies())
    }
}
