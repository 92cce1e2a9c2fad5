//! The tool services, and what they offer now.
//!
//! The gateway does not wait for them at start. A manifest is fetched when a call needs it and it is not fresh, so a
//! service may start late, restart or change. A service that is down keeps its last manifest, and holds up only its
//! own calls.

mod calls;
mod check;
mod input;
mod manifest;
mod rules;
mod service;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use cortex_host_config::claims::DeclaredClaims;
use cortex_host_config::{Document, Place, Problems};
use cortex_host_proto::tool::v1::{DescribeResponse, Tool};
use futures_util::future::join_all;
use tokio::time::Instant;

pub(crate) use self::calls::{MAX_USER_ID, Prepared, Values, new_call_id};
pub(crate) use self::input::check as check_input;
use self::manifest::Manifest;
pub(crate) use self::manifest::Offer;
use self::rules::{RuleSettings, Rules};
use self::service::{Service, ServiceSettings};
use crate::calls::Caller;

/// How old a manifest may be for a call to rely on it.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// How old it may be to refuse a call by. This also bounds how often wrong calls make us ask.
const CERTAIN_FOR: Duration = Duration::from_millis(100);

pub(crate) struct ToolServices {
    services: Vec<(Service, tokio::sync::Mutex<Option<Attempt>>)>,
    reserved: Vec<String>,
    rules: Rules,
    known: Mutex<Known>,
}

struct Known {
    /// Each service's last manifest, unless that was unsound.
    manifests: Vec<Option<Arc<Manifest>>>,
    offer: Arc<Offer>,
    /// The gaps in the rules that have been logged. `None` until the gateway serves.
    logged_gaps: Option<Vec<(Place, String)>>,
}

/// The last time that a service was asked for its manifest.
struct Attempt {
    ended: Instant,
    faults: Vec<String>,
}

impl ToolServices {
    pub(crate) fn configure(
        document: &Document,
        reserved: Vec<String>,
        claims: &DeclaredClaims,
        problems: &mut Problems,
    ) -> Self {
        let entries: Vec<ServiceSettings> = document.section("tool_services", problems);
        let (mut services, mut service_rules) = (Vec::new(), Vec::new());
        for (index, mut settings) in entries.into_iter().enumerate() {
            service_rules.push(RuleSettings { public: settings.public, require: settings.require.take() });
            match Service::new(settings, document) {
                Ok(service) => services.push((service, tokio::sync::Mutex::new(None))),
                Err((key, cause)) => problems.add(place(index).key(key), cause),
            }
        }
        let rules = Rules::read(document, &service_rules, claims, problems);
        let manifests = vec![None; services.len()];
        let offer = Arc::new(Offer::merge(&manifests));
        Self { services, reserved, rules, known: Mutex::new(Known { manifests, offer, logged_gaps: None }) }
    }

    /// Logs the tools that have no rule and the rules that name no tool: now, and whenever a manifest changes.
    pub(crate) fn log_gaps_in_rules(self: &Arc<Self>) {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        known.logged_gaps = Some(Vec::new());
        self.log_new_gaps(&mut known);
        let tools = Arc::clone(self);
        tokio::spawn(async move { tools.recent_offer().await });
    }

    fn log_new_gaps(&self, known: &mut Known) {
        let Some(logged) = &mut known.logged_gaps else { return };
        let gaps = self.rules.gaps(&known.offer);
        for (place, advice) in gaps.iter().filter(|gap| !logged.contains(gap)) {
            tracing::warn!("{place}: {advice}");
        }
        *logged = gaps;
    }

    /// The tools of an offer that exist for this caller.
    pub(crate) fn shown_to<'o>(&self, caller: &Caller, offer: &'o Offer) -> Vec<&'o Tool> {
        let access = self.rules.access(caller);
        offer.tools().filter(|(service, tool)| access.shows(*service, &tool.name)).map(|(_, tool)| tool).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.services.is_empty()
    }

    /// What the services offer after asking each again.
    pub(crate) async fn current_offer(&self) -> Arc<Offer> {
        self.offer_within(Duration::ZERO).await
    }

    /// Likewise for end users, who must not be able to make us ask at any rate they like.
    pub(crate) async fn recent_offer(&self) -> Arc<Offer> {
        self.offer_within(CERTAIN_FOR).await
    }

    async fn offer_within(&self, max_age: Duration) -> Arc<Offer> {
        join_all((0..self.services.len()).map(|service| self.refresh(service, max_age))).await;
        self.offer()
    }

    pub(crate) fn offer(&self) -> Arc<Offer> {
        Arc::clone(&self.known.lock().unwrap_or_else(PoisonError::into_inner).offer)
    }

    /// Asks a service for its manifest unless that was done within `max_age`. Gives what is wrong with the service.
    async fn refresh(&self, index: usize, max_age: Duration) -> Vec<String> {
        let (service, attempt) = &self.services[index];
        let asked = Instant::now();
        // Whoever waits here for a fetch that is under way then uses its outcome.
        let mut attempt = attempt.lock().await;
        let max_age = |last: &Attempt| if last.faults.is_empty() { max_age } else { max_age.min(CERTAIN_FOR) };
        if let Some(last) = attempt.as_ref().filter(|last| last.ended + max_age(last) > asked) {
            return last.faults.clone();
        }
        let faults = match service.describe().await {
            Ok(declared) => self.accept(index, declared).err().unwrap_or_default(),
            Err(status) => vec![format!("Describe failed ({:?}): {}", status.code(), status.message())],
        };
        if !faults.is_empty() && attempt.as_ref().is_none_or(|last| last.faults != faults) {
            tracing::warn!(service = service.address(), cause = faults.join("; "), "a tool service cannot be used");
        }
        *attempt = Some(Attempt { ended: Instant::now(), faults: faults.clone() });
        faults
    }

    fn accept(&self, index: usize, declared: DescribeResponse) -> Result<(), Vec<String>> {
        let lock = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if lock().manifests[index].as_ref().is_some_and(|last| last.declared == declared) {
            return Ok(());
        }
        let checked = Manifest::check(declared, &self.reserved).map(Arc::new);
        let mut known = lock();
        let Known { manifests, offer, .. } = &mut *known;
        manifests[index] = checked.as_ref().ok().cloned();
        let merged = Offer::merge(manifests);
        for (service, conflicts) in merged.conflicts.iter().filter(|conflict| !offer.conflicts.contains(conflict)) {
            let service = self.services[*service].0.address();
            tracing::warn!(service, cause = conflicts.join("; "), "a tool service's manifest conflicts with another's");
        }
        *offer = Arc::new(merged);
        self.log_new_gaps(&mut known);
        checked.map(drop)
    }
}

fn place(service: usize) -> Place {
    Place::section("tool_services").index(service)
}
