//! The access tokens that a person mints for themselves, and the OAuth grants that they have given.

use std::sync::Arc;
use std::time::Duration;

use cortex_host_ops::{Grant, GrantKind};

use super::authenticator::Authenticator;
use super::caller::Caller;
use crate::error::Error;

/// Mints, lists and revokes a signed-in person's own tokens.
pub struct Tokens {
    pub(crate) authenticator: Arc<Authenticator>,
    pub(crate) max_lifetime: Duration,
}

/// How long a person's token can last, and why.
#[derive(Clone, Copy)]
pub enum TokenLimit {
    /// `mcp.max_token_lifetime`.
    Configured(Duration),
    /// The token that they signed in with expires then, and the host cannot ask about them again.
    SignInExpires(Duration),
}

impl Tokens {
    /// The longest life of a token that the caller mints now.
    pub async fn limit(&self, caller: &Caller) -> Result<TokenLimit, Error> {
        Ok(match self.authenticator.revalidator.time_left(&caller.session()?.terms).await? {
            Some(left) if left < self.max_lifetime => TokenLimit::SignInExpires(left),
            _ => TokenLimit::Configured(self.max_lifetime),
        })
    }

    /// Returns the new token, which cannot be shown again.
    pub async fn mint(&self, caller: &Caller, label: &str, lifetime: Duration) -> Result<String, Error> {
        if lifetime.is_zero() || lifetime > self.max_lifetime {
            return Err(Error::invalid("Choose one of the lifetimes that are offered."));
        }
        let (TokenLimit::Configured(longest) | TokenLimit::SignInExpires(longest)) = self.limit(caller).await?;
        let terms = caller.delegated_terms(label)?;
        Ok(self.authenticator.store.grant(GrantKind::Token, &terms, lifetime.min(longest), "").await?)
    }

    /// The caller's tokens and OAuth grants, newest first.
    pub async fn list(&self, caller: &Caller) -> Result<Vec<Grant>, Error> {
        caller.session()?;
        Ok(self.authenticator.store.grants_of(&caller.person).await?)
    }

    /// Does nothing unless the prefix is that of one of the caller's own.
    pub async fn revoke(&self, caller: &Caller, prefix: &str) -> Result<(), Error> {
        if let Some(grant) = self.list(caller).await?.iter().find(|grant| grant.prefix == prefix) {
            self.authenticator.store.revoke(grant).await?;
        }
        Ok(())
    }
}
