//! Makes a [`Caller`] from each kind of credential.

use std::sync::Arc;

use cortex_host_ops::{AuthStore, Grant, GrantTerms, Person, Purpose};

use super::admins::Admins;
use super::caller::{Approver, Caller, Credential, Route};
use super::claims::{self, grant_terms};
use super::provider::Provider;
use super::resolver::Resolver;
use super::revalidation::{CurrentUser, Revalidator};
use crate::error::Error;

/// Authenticates callers on every route.
pub struct Authenticator {
    pub(crate) resolver: Option<Arc<Resolver>>,
    pub(crate) provider: Option<Arc<Provider>>,
    pub(crate) admins: Admins,
    pub(crate) revalidator: Revalidator,
    pub(crate) store: AuthStore,
    /// Without the audit log, nothing needs the tenant of a caller on Cortex's routes.
    pub(crate) is_auditing: bool,
}

impl Authenticator {
    /// The end user of a query on Cortex's route. The dataset key must have been checked.
    pub async fn dataset_caller(&self, token: Option<&str>, dataset: &str) -> Result<Caller, Error> {
        let claims = self.resolver.as_ref().ok_or_else(Error::internal)?.claims(token, dataset).await?;
        Ok(self.cortex_caller(claims).await)
    }

    /// The end user of a call on Cortex's server routes. The server key must have been checked.
    ///
    /// A token that does not verify gives no claims, and is not refused: it may be of a kind that only the tool knows.
    pub async fn server_caller(&self, token: Option<&str>) -> Caller {
        let Some((resolver, token)) = self.resolver.as_ref().zip(token) else { return self.cortex_caller(None).await };
        let verified = resolver.verified_claims(token).await;
        let is_resolver_down = verified.as_ref().is_err_and(|error| error.kind.is_transient());
        Caller { is_resolver_down, ..self.cortex_caller(verified.ok()).await }
    }

    /// The holder of an access token or a JWT, at the MCP server whose URL is `resource`.
    pub async fn bearer_caller(&self, token: &str, resource: &str) -> Result<Caller, Error> {
        if !Grant::is_secret(token) {
            return self.jwt_caller(token, resource).await;
        }
        let Some(found) = self.store.find(token, Purpose::Bearer).await? else {
            return Err(Error::forbidden("The access token is unknown, or has expired or been revoked."));
        };
        let Grant { terms, prefix, .. } = &found.grant;
        if !terms.audience.is_empty() && !terms.audience.split(' ').any(|named| named == resource) {
            return Err(Error::forbidden("The access token is meant for another resource."));
        }
        let client = format!("{} ({prefix})", terms.label);
        self.signed_in(Credential::Grant(found.grant), Route::Mcp, Some(client)).await
    }

    /// The person whose session cookie has this value. `None` if there is no such session.
    pub async fn session_caller(&self, secret: &str) -> Result<Option<Caller>, Error> {
        let Some(found) = self.store.find(secret, Purpose::Session).await? else { return Ok(None) };
        self.signed_in(Credential::Grant(found.grant), Route::Console, None).await.map(Some)
    }

    /// The caller with current claims, for work that has waited or gone on. It fails if their access has ended.
    pub(crate) async fn recheck(&self, caller: &Caller) -> Result<Caller, Error> {
        let Some(credential) = &caller.credential else { return Ok(caller.clone()) };
        let CurrentUser { person, claims } = self.revalidator.recheck(credential).await?;
        Ok(Caller { person, is_admin: self.admins.include(&claims), claims: Some(claims), ..caller.clone() })
    }

    async fn jwt_caller(&self, token: &str, resource: &str) -> Result<Caller, Error> {
        let mut verified = None;
        if let Some(provider) = &self.provider {
            verified = provider.verify_for(token, resource).await;
        }
        if let (None, Some(resolver)) = (&verified, &self.resolver) {
            verified = resolver.verify_for(token, resource).await;
        }
        let payload = verified.unwrap_or_else(|| Err(Error::forbidden("The token is not one of this host's.")))?;
        let terms = GrantTerms { is_known: true, ..grant_terms(&payload, "")? };
        let user = self.revalidator.current_of_jwt(&terms).await?;
        let Person { subject, tenant } = &user.person;
        let approver = Approver(format!("jwt {tenant} {}", if subject.is_empty() { token } else { subject }));
        Ok(self.caller(user, Credential::Jwt(terms, approver), Route::Mcp, Some("JWT".to_owned())))
    }

    async fn signed_in(&self, credential: Credential, route: Route, client: Option<String>) -> Result<Caller, Error> {
        Ok(self.caller(self.revalidator.current(&credential).await?, credential, route, client))
    }

    fn caller(&self, user: CurrentUser, credential: Credential, route: Route, client: Option<String>) -> Caller {
        Caller {
            route,
            is_admin: self.admins.include(&user.claims),
            person: user.person,
            claims: Some(user.claims),
            client,
            credential: Some(Arc::new(credential)),
            is_resolver_down: false,
        }
    }

    /// The tenant stays unknown until a worker has said which claims make it up.
    async fn cortex_caller(&self, claims: Option<String>) -> Caller {
        let mut person =
            Person { subject: claims.as_deref().map(claims::subject).unwrap_or_default(), ..Person::default() };
        if let Some(claims) = claims.as_deref().filter(|_| self.is_auditing && !person.subject.is_empty())
            && let Ok(rules) = self.revalidator.tenants.rules().await
        {
            person.tenant = rules.tenancy.tenant_of(claims);
        }
        Caller {
            route: Route::Cortex,
            person,
            claims,
            client: None,
            is_admin: false,
            credential: None,
            is_resolver_down: false,
        }
    }
}
