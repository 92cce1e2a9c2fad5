//! Who a person is, and what their claims are by now.
//!
//! Claims last no longer than what vouched for them, unless the host can ask again. It has three ways to ask: the
//! sign-in provider's refresh token, a tool service's `ResolveSubject`, and the workers' claims query. Each that there is
//! must answer, and must name the same person.

mod refresh;
mod tenancy;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use cortex_host_ops::{Grant, Ops, Person, Terms, now};
use http::StatusCode;

pub(crate) use self::tenancy::{Settings as TenancySettings, Tenants};
use crate::identity::{self, Provider};
use crate::refusal::Refusal;
use crate::tools::ToolServices;
use crate::workers::Workers;

/// The claims query runs at most this often for one user, however many calls they make.
const QUERY_FRESH_FOR: Duration = Duration::from_secs(1);
const MAX_REMEMBERED: usize = 1000;

pub(crate) struct People {
    pub(crate) tenants: Arc<Tenants>,
    pub(crate) ops: Ops,
    pub(crate) tools: Arc<ToolServices>,
    pub(crate) workers: Option<Workers>,
    pub(crate) provider: Option<Arc<Provider>>,
    /// With the resolver `tool_service`, nobody's claims stand without its word.
    pub(crate) must_ask_tools: bool,
    /// The claims query's answers since some time, by what it was asked.
    pub(crate) queried: Mutex<Option<(Instant, HashMap<String, String>)>>,
}

/// What a person's access rests on.
pub(crate) enum Basis {
    Grant(Grant),
    /// A JWT that is made out to MCP.
    Jwt(Terms),
}

/// A person with their claims as they are now.
pub(crate) struct Current {
    pub(crate) person: Person,
    pub(crate) claims: String,
}

impl People {
    /// The person on Cortex's routes, whose token vouches for itself. The tenant stays unknown until a worker answers.
    pub(crate) async fn of_token(&self, claims: &str) -> Person {
        let subject = identity::subject(claims);
        let rules = if subject.is_empty() || !self.ops.audits() { None } else { self.tenants.rules().await.ok() };
        Person { subject, tenant: rules.map(|rules| rules.tenancy.tenant_of(claims)).unwrap_or_default() }
    }

    /// The terms for someone who has just shown a token with these claims.
    pub(crate) async fn terms_of(&self, terms: Terms) -> Result<Terms, Refusal> {
        self.tools.recent_offer().await;
        let terms = Terms { is_known: true, ..terms };
        Ok(Terms { person: self.ask(&terms).await?.0.person, ..terms })
    }

    /// The grant must have just been found, or the JWT verified.
    pub(crate) async fn current(&self, basis: &Basis) -> Result<Current, Refusal> {
        match basis {
            // Its time has just been checked, with some leeway.
            Basis::Jwt(terms) => Ok(self.ask(&Terms { vouched_until: i64::MAX, ..terms.clone() }).await?.0),
            Basis::Grant(grant) => {
                let (current, is_known) = self.ask(&grant.terms).await?;
                if (is_known && !grant.terms.is_known) || current.person != grant.terms.person {
                    self.ops.update_grant(grant, is_known || grant.terms.is_known, &current.person.tenant).await?;
                }
                Ok(current)
            }
        }
    }

    /// For work that goes on after its request was let in.
    pub(crate) async fn still_current(&self, basis: &Basis) -> Result<Current, Refusal> {
        match basis {
            Basis::Grant(grant) if !self.ops.is_live(grant).await? => {
                Err(Refusal::forbidden("The user's access has been revoked, or has expired."))
            }
            Basis::Jwt(terms) if terms.vouched_until <= now() => Err(expired()),
            _ => self.current(basis).await,
        }
    }

    /// How long anything that is made on these terms can last. `None` means that the host can ask again.
    pub(crate) async fn time_left(&self, terms: &Terms) -> Result<Option<Duration>, Refusal> {
        let can_ask =
            terms.sign_in.is_some() || self.is_known_to_ask_tools() || self.tenants.settled().await?.has_claims_query;
        Ok((!can_ask).then(|| Duration::from_millis(terms.vouched_until.saturating_sub(now()).max(0) as u64)))
    }

    /// Also says whether anything was asked, and knew the user.
    async fn ask(&self, terms: &Terms) -> Result<(Current, bool), Refusal> {
        let (rules, is_vouched) = (self.tenants.settled().await?, terms.vouched_until > now());
        let mut answer = None;
        let mut accept = |claims: String| {
            let claims = identity::with_subject_of(&claims, &terms.claims)?;
            if identity::subject(&claims) != terms.person.subject || !rules.tenancy.agree(&terms.claims, &claims) {
                return Err(someone_else());
            }
            Ok(answer.insert(claims).clone())
        };
        // An operator may mint for a user whom the application does not have, such as a nightly job.
        let may_be_unknown = !terms.is_known && !self.must_ask_tools;
        let unless_unknown = |said: Result<String, Refusal>| match said {
            Err(refusal) if refusal.status == StatusCode::FORBIDDEN && may_be_unknown => Ok(None),
            said => said.map(Some),
        };
        let mut so_far = None;
        if let Some(sign_in) = &terms.sign_in {
            let provider = self.provider.as_ref().ok_or_else(expired)?;
            so_far = Some(accept(refresh::claims(&self.ops, provider, sign_in).await?)?);
        }
        // A service that has never answered is waited for only if nothing else vouches for the user.
        let has_other_word = is_vouched || so_far.is_some() || rules.has_claims_query;
        if self.is_known_to_ask_tools() || (!has_other_word && self.tools.resolves_subjects().await?) {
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
                Ok((Current { person, claims: terms.claims.clone() }, false))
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
        Ok((Current { person, claims }, true))
    }

    fn is_known_to_ask_tools(&self) -> bool {
        self.must_ask_tools || self.tools.offer().manifests().any(|manifest| manifest.resolves_subjects)
    }

    async fn query(&self, claims: &str) -> Result<String, Refusal> {
        let remembered = || {
            let mut queried = self.queried.lock().unwrap_or_else(PoisonError::into_inner);
            queried.take_if(|(since, answers)| since.elapsed() > QUERY_FRESH_FOR || answers.len() > MAX_REMEMBERED);
            queried
        };
        if let Some(answer) = remembered().as_ref().and_then(|(_, answers)| answers.get(claims)) {
            return Ok(answer.clone());
        }
        let answer = self.workers.as_ref().ok_or_else(Refusal::internal)?.resolve_claims(claims).await;
        // Whatever went wrong says nothing about the user.
        let answer = answer.map_err(|status| Refusal::from(tonic::Status::unavailable(status.message())))?;
        let answer = answer.ok_or_else(|| Refusal::forbidden("The application no longer has this user."))?;
        remembered()
            .get_or_insert_with(|| (Instant::now(), HashMap::new()))
            .1
            .insert(claims.to_owned(), answer.clone());
        Ok(answer)
    }
}

fn expired() -> Refusal {
    Refusal::forbidden("The token that the user signed in with has expired.")
}

fn someone_else() -> Refusal {
    Refusal::forbidden("The user's 'sub' or tenant is no longer the one that they signed in with.")
}
