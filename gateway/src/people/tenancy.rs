//! Which claims make up a tenant: those that `[tenancy]` states, or else those that the workers' row rules read.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use cortex_host_config::claims::{ClaimType, DeclaredClaims, top_level_pointer};
use cortex_host_config::{Document, Place, Problems};
use cortex_host_ops::{Error, Ops, Tenancy, TenantClaim};
use cortex_host_proto::query::v1 as wire;
use cortex_host_telemetry::Throttle;
use serde::Deserialize;

use crate::refusal::Refusal;
use crate::workers::Workers;

/// A worker may be given another configuration at any time.
const FRESH_FOR: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(5);

static REFUSALS: Throttle = Throttle::new();

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    claims: Option<Vec<String>>,
}

#[derive(Clone)]
pub(crate) struct Settings {
    stated: Option<Vec<String>>,
    /// The gateway's own.
    declared: DeclaredClaims,
}

pub(crate) struct Tenants {
    settings: Settings,
    workers: Option<Workers>,
    ops: Ops,
    known: Mutex<Known>,
    /// Held while the store is told.
    settling: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Known {
    rules: Option<Arc<Rules>>,
    asked_at: Option<Instant>,
    /// The one that the store has accepted.
    settled: Option<Tenancy>,
}

/// What the configuration and the workers say about claims.
pub(crate) struct Rules {
    pub(crate) tenancy: Tenancy,
    pub(crate) has_claims_query: bool,
}

impl Settings {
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
            problems.add(place(), message);
        }
        if stated.iter().flatten().any(|name| name == "sub" || declared.find(name).is_ok_and(|(_, claim)| claim.list)) {
            problems.add(place(), "a tenant is made of claims that have one value, other than sub");
        }
        Self { stated, declared: declared.clone() }
    }

    fn rules(&self, described: wire::DescribeClaimsResponse) -> Rules {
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
        Rules { tenancy, has_claims_query: described.has_claims_query }
    }
}

impl Tenants {
    pub(crate) fn new(settings: Settings, workers: Option<Workers>, ops: Ops) -> Arc<Self> {
        let rules = workers.is_none().then(|| Arc::new(settings.rules(Default::default())));
        let known = Mutex::new(Known { rules, ..Known::default() });
        Arc::new(Self { settings, workers, ops, known, settling: Default::default() })
    }

    /// It needs no store. While the workers are down, their last word stands.
    pub(crate) async fn rules(self: &Arc<Self>) -> Result<Arc<Rules>, Refusal> {
        let (rules, is_stale) = {
            let mut known = self.known();
            let is_stale = self.workers.is_some() && known.asked_at.is_none_or(|at| at.elapsed() > FRESH_FOR);
            if is_stale {
                known.asked_at = Some(Instant::now());
            }
            (known.rules.clone(), is_stale)
        };
        let Some(rules) = rules else { return self.ask_workers().await };
        if is_stale {
            let tenants = Arc::clone(self);
            tokio::spawn(async move { tenants.ask_workers().await });
        }
        Ok(rules)
    }

    /// The rules, once the store agrees with them. Nothing that belongs to a person may be shown before.
    pub(crate) async fn settled(self: &Arc<Self>) -> Result<Arc<Rules>, Refusal> {
        let rules = self.rules().await?;
        match self.settle(&rules).await {
            Ok(()) => Ok(rules),
            Err(Error::Refused(cause)) => {
                if REFUSALS.pass().is_some() {
                    tracing::error!("nobody can use MCP or the console, because {cause}");
                }
                Err(Refusal::unavailable()
                    .adding("The host's tenancy has changed, and must be stated under [tenancy]."))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Reports a change that has not been stated. It writes nothing, and an outage is no problem.
    pub(crate) async fn check(self: &Arc<Self>, problems: &mut Problems) {
        if self.settings.stated.is_none()
            && let Some(before) = self.ops.tenancy_as_it_stands().await
            && let Ok(rules) = self.rules().await
            && rules.tenancy.names() != before.names()
        {
            problems.add(place(), rules.tenancy.unstated_change(&before));
        }
    }

    async fn settle(self: &Arc<Self>, rules: &Arc<Rules>) -> Result<(), Error> {
        if self.known().settled.as_ref() == Some(&rules.tenancy) {
            return Ok(());
        }
        let (tenants, rules) = (Arc::clone(self), Arc::clone(rules));
        // An upgraded store may take longer than any caller waits, so it goes on without them.
        let settling = tokio::spawn(async move {
            let _turn = tenants.settling.lock().await;
            tenants.ops.settle_tenancy(&rules.tenancy, tenants.settings.stated.is_some()).await?;
            tenants.known().settled = Some(rules.tenancy.clone());
            Ok(())
        });
        let settled = tokio::time::timeout(PATIENCE, settling).await.ok().and_then(Result::ok);
        settled.unwrap_or_else(|| Err(Error::Unavailable("it has yet to record the tenancy".to_owned())))
    }

    async fn ask_workers(&self) -> Result<Arc<Rules>, Refusal> {
        let asking = self.workers.as_ref().ok_or_else(Refusal::internal)?.describe_claims();
        let described = tokio::time::timeout(PATIENCE, asking).await.map_err(|_| Refusal::unavailable())??;
        Ok(Arc::clone(self.known().rules.insert(Arc::new(self.settings.rules(described)))))
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn place() -> Place {
    Place::section("tenancy").key("claims")
}
