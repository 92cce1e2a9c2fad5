//! Keeps a signed-in person's claims current.
//!
//! Claims last no longer than the token that vouched for them, unless the host can ask again. It has three ways to ask:
//! the sign-in provider's refresh token, a tool service's `ResolveSubject`, and the workers' claims query. Each one that is
//! configured must answer, and must name the same person.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use cortex_host_ops::{AuthStore, Grant, GrantTerms, Person, now};
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::caller::Credential;
use super::provider::Provider;
use super::tenancy::Tenants;
use super::{claims, refresh};
use crate::error::{Error, ErrorKind};
use crate::upstream::Workers;
use crate::upstream::tools::ToolServices;

/// The claims query runs at most this often for one user, however many calls they make.
const QUERY_FRESH_FOR: Duration = Duration::from_secs(1);
const MAX_REMEMBERED: usize = 1000;

pub(crate) struct Revalidator {
    pub(crate) tenants: Arc<Tenants>,
    pub(crate) store: AuthStore,
    pub(crate) tools: Arc<ToolServices>,
    pub(crate) workers: Option<Workers>,
    pub(crate) provider: Option<Arc<Provider>>,
    /// With the resolver `tool_service`, no claims count unless the service confirms them.
    pub(crate) must_ask_tools: bool,
    /// The claims query's answers by the claims that it was given, and when the first was cached.
    pub(crate) queried: Mutex<Option<(Instant, HashMap<String, String>)>>,
}

/// A person with their current claims.
pub(super) struct CurrentUser {
    pub(super) person: Person,
    pub(super) claims: String,
}

impl Revalidator {
    /// Fills in the tenant of someone who has just shown a token.
    pub(super) async fn with_tenant(&self, terms: GrantTerms) -> Result<GrantTerms, Error> {
        self.tools.recent_catalog().await;
        let terms = GrantTerms { is_known: true, ..terms };
        Ok(GrantTerms { person: self.ask(&terms).await?.0.person, ..terms })
    }

    /// The grant must have just been found, or the JWT verified.
    pub(super) async fn current(&self, credential: &Credential) -> Result<CurrentUser, Error> {
        match credential {
            Credential::Jwt(terms, _) => self.current_of_jwt(terms).await,
            Credential::Grant(grant) => self.current_of_grant(grant).await,
        }
    }

    /// Its expiry is ignored here, because the verifier has just checked it with some leeway.
    pub(super) async fn current_of_jwt(&self, terms: &GrantTerms) -> Result<CurrentUser, Error> {
        Ok(self.ask(&GrantTerms { vouched_until: i64::MAX, ..terms.clone() }).await?.0)
    }

    /// Fails if the grant's user has lost their access.
    pub(crate) async fn check_grant(&self, grant: &Grant) -> Result<(), Error> {
        self.current_of_grant(grant).await.map(drop)
    }

    async fn current_of_grant(&self, grant: &Grant) -> Result<CurrentUser, Error> {
        let (current, is_known) = self.ask(&grant.terms).await?;
        if (is_known && !grant.terms.is_known) || current.person != grant.terms.person {
            self.store.update_grant(grant, is_known || grant.terms.is_known, &current.person.tenant).await?;
        }
        Ok(current)
    }

    /// For work that goes on after its request was authenticated.
    pub(super) async fn recheck(&self, credential: &Credential) -> Result<CurrentUser, Error> {
        match credential {
            Credential::Grant(grant) if !self.store.is_live(grant).await? => {
                Err(Error::forbidden("The user's access has been revoked, or has expired."))
            }
            Credential::Jwt(terms, _) if terms.vouched_until <= now() => Err(expired()),
            _ => self.current(credential).await,
        }
    }

    /// How long anything that is made on these terms can last. `None` means that the host can ask again.
    pub(crate) async fn time_left(&self, terms: &GrantTerms) -> Result<Option<Duration>, Error> {
        let can_ask =
            terms.sign_in.is_some() || self.has_subject_resolver() || self.tenants.settled().await?.has_claims_query;
        Ok((!can_ask).then(|| Duration::from_millis(terms.vouched_until.saturating_sub(now()).max(0) as u64)))
    }

    /// The future is boxed, or every crate that awaits it would compile all three sources again.
    fn ask<'a>(&'a self, terms: &'a GrantTerms) -> BoxFuture<'a, Result<(CurrentUser, bool), Error>> {
        Box::pin(self.ask_each_source(terms))
    }

    /// Returns the user, and whether one of the sources knew them.
    async fn ask_each_source(&self, terms: &GrantTerms) -> Result<(CurrentUser, bool), Error> {
        let rules = self.tenants.settled().await?;
        let is_vouched = terms.vouched_until > now();
        let mut answer = None;
        let mut accept = |claims: String| {
            let claims = claims::with_subject_of(&claims, &terms.claims)?;
            if claims::subject(&claims) != terms.person.subject || !rules.tenancy.agree(&terms.claims, &claims) {
                return Err(someone_else());
            }
            Ok(answer.insert(claims).clone())
        };
        // An operator may mint for a user whom the application does not have, such as a nightly job.
        let may_be_unknown = !terms.is_known && !self.must_ask_tools;
        let unless_unknown = |said: Result<String, Error>| match said {
            Err(error) if error.kind == ErrorKind::Forbidden && may_be_unknown => Ok(None),
            said => said.map(Some),
        };
        let mut so_far = None;
        if let Some(sign_in) = &terms.sign_in {
            let provider = self.provider.as_ref().ok_or_else(expired)?;
            so_far = Some(accept(refresh::claims(&self.store, provider, sign_in).await?)?);
        }
        // A service that has never answered is waited for only if nothing else vouches for the user.
        let has_other_source = is_vouched || so_far.is_some() || rules.has_claims_query;
        if self.has_subject_resolver() || (!has_other_source && self.tools.resolves_subjects().await?) {
            let said = unless_unknown(self.tools.resolve_subject(&terms.person.subject, &terms.claims).await)?;
            so_far = said.map(&mut accept).transpose()?;
        }
        if rules.has_claims_query {
            unless_unknown(self.query(so_far.as_ref().unwrap_or(&terms.claims)).await)?.map(accept).transpose()?;
        }
        let Some(claims) = answer else {
            let mut person = terms.person.clone();
            if person.tenant.is_empty() {
                person.tenant = rules.tenancy.tenant_of(&terms.claims);
            }
            return if is_vouched {
                Ok((CurrentUser { person, claims: terms.claims.clone() }, false))
            } else {
                Err(expired())
            };
        };
        let mut person = Person { subject: terms.person.subject.clone(), tenant: rules.tenancy.tenant_of(&claims) };
        // The first answer may have given the tenant that the token lacked.
        if terms.person.has_tenant() && terms.person.tenant != person.tenant {
            return Err(someone_else());
        }
        if !person.has_tenant() && !terms.person.tenant.is_empty() {
            person.tenant.clone_from(&terms.person.tenant);
        }
        Ok((CurrentUser { person, claims }, true))
    }

    fn has_subject_resolver(&self) -> bool {
        self.must_ask_tools || self.tools.catalog().manifests().any(|manifest| manifest.resolves_subjects)
    }

    async fn query(&self, claims: &str) -> Result<String, Error> {
        let remembered = || {
            let mut queried = self.queried.lock().unwrap_or_else(PoisonError::into_inner);
            queried.take_if(|(since, answers)| since.elapsed() > QUERY_FRESH_FOR || answers.len() > MAX_REMEMBERED);
            queried
        };
        if let Some(answer) = remembered().as_ref().and_then(|(_, answers)| answers.get(claims)) {
            return Ok(answer.clone());
        }
        let answer = self.workers.as_ref().ok_or_else(Error::internal)?.resolve_claims(claims).await;
        // Whatever went wrong says nothing about the user.
        let answer = answer.map_err(|status| Error::from(tonic::Status::unavailable(status.message())))?;
        let answer = answer.ok_or_else(|| Error::forbidden("The application no longer has this user."))?;
        remembered()
            .get_or_insert_with(|| (Instant::now(), HashMap::new()))
            .1
            .insert(claims.to_owned(), answer.clone());
        Ok(answer)
    }
}

fn expired() -> Error {
    Error::forbidden("The token that the user signed in with has expired.")
}

fn someone_else() -> Error {
    Error::forbidden("The user's 'sub' or tenant is no longer the one that they signed in with.")
}
