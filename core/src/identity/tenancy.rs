//! Which claims make up a tenant: those that `[tenancy]` states, or else those that the workers' row rules read.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use cortex_host_config::claims::{ClaimType, DeclaredClaims, top_level_pointer};
use cortex_host_config::{Document, Location, Problems};
use cortex_host_ops::{AuthStore, Error as StoreError, Person, Tenancy, TenantClaim};
use cortex_host_proto::query::v1 as wire;
use cortex_host_telemetry::Throttle;
use serde::Deserialize;
use tokio::time::Instant;

use crate::error::Error;
use crate::json::Quoted;
use crate::upstream::Workers;

/// A worker may be given another configuration at any time.
const FRESH_FOR: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);

static REFUSALS: Throttle = Throttle::new();

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    claims: Option<Vec<String>>,
}

#[derive(Clone)]
pub(crate) struct TenancySettings {
    stated: Option<Vec<String>>,
    /// The claims that the gateway's own configuration declares.
    declared: DeclaredClaims,
}

pub(crate) struct Tenants {
    settings: TenancySettings,
    workers: Option<Workers>,
    store: AuthStore,
    state: Mutex<State>,
    /// Held while the tenancy is recorded in the ops store.
    settling: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    rules: Option<Arc<ClaimRules>>,
    asked_at: Option<Instant>,
    /// The tenancy that the ops store has accepted.
    settled: Option<Tenancy>,
}

/// What the configuration and the workers say about claims.
pub(crate) struct ClaimRules {
    pub(crate) tenancy: Tenancy,
    pub(crate) has_claims_query: bool,
}

impl TenancySettings {
    /// With no datasets there are no row rules to go by.
    pub(crate) fn read(
        document: &Document,
        declared: &DeclaredClaims,
        must_be_stated: bool,
        problems: &mut Problems,
    ) -> Self {
        let Section { claims: stated } = document.section("tenancy", problems);
        if stated.is_none() && must_be_stated {
            let message = "people can sign in, and there are no row rules to tell their tenant by; add [tenancy] with \
                           claims = [\"tenant_id\"], or with claims = [] if a sub is one person everywhere";
            problems.add(location(), message);
        }
        if stated.iter().flatten().any(|name| name == "sub" || declared.find(name).is_ok_and(|(_, claim)| claim.list)) {
            problems.add(location(), "a tenant is made of claims that have one value, other than sub");
        }
        Self { stated, declared: declared.clone() }
    }

    fn rules(&self, described: wire::DescribeClaimsResponse) -> ClaimRules {
        let implied =
            || described.claims.iter().filter(|claim| claim.implies_tenant).map(|claim| claim.name.clone()).collect();
        let claim = |name: String| {
            let of_workers = described.claims.iter().find(|claim| claim.name == name);
            let (pointer, is_uuid) = match (of_workers, self.declared.find(&name)) {
                (Some(claim), _) => (claim.pointer.clone(), claim.r#type() == wire::ClaimType::Uuid),
                (None, Ok((_, claim))) => (claim.pointer.clone(), claim.ty == ClaimType::Uuid),
                (None, Err(_)) => (top_level_pointer(&name), false),
            };
            TenantClaim { name, pointer, is_uuid }
        };
        let tenancy = Tenancy::new(self.stated.clone().unwrap_or_else(implied).into_iter().map(claim).collect());
        ClaimRules { tenancy, has_claims_query: described.has_claims_query }
    }
}

impl Tenants {
    pub(crate) fn new(settings: TenancySettings, workers: Option<Workers>, store: AuthStore) -> Arc<Self> {
        let rules = workers.is_none().then(|| Arc::new(settings.rules(Default::default())));
        let state = Mutex::new(State { rules, ..State::default() });
        Arc::new(Self { settings, workers, store, state, settling: Default::default() })
    }

    /// It needs no store. While the workers are down, their last answer is used.
    pub(crate) async fn rules(self: &Arc<Self>) -> Result<Arc<ClaimRules>, Error> {
        let (rules, is_stale) = {
            let mut state = self.state();
            let is_stale = self.workers.is_some() && state.asked_at.is_none_or(|at| at.elapsed() > FRESH_FOR);
            if is_stale {
                state.asked_at = Some(Instant::now());
            }
            (state.rules.clone(), is_stale)
        };
        let Some(rules) = rules else { return self.ask_workers().await };
        if is_stale {
            let tenants = Arc::clone(self);
            tokio::spawn(async move { tenants.ask_workers().await });
        }
        Ok(rules)
    }

    /// The rules, once the store agrees with them. Nothing that belongs to a person may be shown before.
    pub(crate) async fn settled(self: &Arc<Self>) -> Result<Arc<ClaimRules>, Error> {
        let rules = self.rules().await?;
        match self.settle(&rules).await {
            Ok(()) => Ok(rules),
            Err(StoreError::Refused(cause)) => {
                if REFUSALS.pass().is_some() {
                    tracing::error!("nobody can use MCP or the console, because {cause}");
                }
                Err(Error::unavailable().adding("The host's tenancy has changed, and must be stated under [tenancy]."))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Reports a change that has not been stated. It writes nothing, and an outage is no problem.
    pub(crate) async fn check(self: &Arc<Self>, problems: &mut Problems) {
        if self.settings.stated.is_none()
            && let Some(before) = self.store.tenancy_without_migrating().await
            && let Ok(rules) = self.rules().await
            && rules.tenancy.names() != before.names()
        {
            problems.add(location(), rules.tenancy.unstated_change(&before));
        }
    }

    /// Reads `sub (tenant)`. A bare `sub` is taken to be of the tenant of `beside`.
    pub(crate) async fn parse_person(self: &Arc<Self>, text: &str, beside: &Person) -> Result<Person, Error> {
        let tenancy = &self.settled().await?.tenancy;
        match text.strip_suffix(')').and_then(|text| text.rsplit_once(" (")).filter(|_| !tenancy.names().is_empty()) {
            Some((subject, tenant)) => {
                Ok(Person { subject: subject.to_owned(), tenant: tenancy.parse(tenant).map_err(Error::invalid)? })
            }
            None if beside.has_tenant() => Ok(Person { subject: text.to_owned(), tenant: beside.tenant.clone() }),
            None => Err(Error::invalid(format!("Say which tenant {} is of, in parentheses after it.", Quoted(text)))),
        }
    }

    async fn settle(self: &Arc<Self>, rules: &Arc<ClaimRules>) -> Result<(), StoreError> {
        if self.state().settled.as_ref() == Some(&rules.tenancy) {
            return Ok(());
        }
        let (tenants, rules) = (Arc::clone(self), Arc::clone(rules));
        // An upgraded store may take longer than any caller waits, so it goes on without them.
        let settling = tokio::spawn(async move {
            let _turn = tenants.settling.lock().await;
            tenants.store.settle_tenancy(&rules.tenancy, tenants.settings.stated.is_some()).await?;
            tenants.state().settled = Some(rules.tenancy.clone());
            Ok(())
        });
        let settled = tokio::time::timeout(TIMEOUT, settling).await.ok().and_then(Result::ok);
        settled.unwrap_or_else(|| Err(StoreError::Unavailable("it has yet to record the tenancy".to_owned())))
    }

    async fn ask_workers(&self) -> Result<Arc<ClaimRules>, Error> {
        let asking = self.workers.as_ref().ok_or_else(Error::internal)?.describe_claims();
        let described = tokio::time::timeout(TIMEOUT, asking).await.map_err(|_| Error::unavailable())??;
        Ok(Arc::clone(self.state().rules.insert(Arc::new(self.settings.rules(described)))))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn location() -> Location {
    Location::section("tenancy").key("claims")
}
