//! Keeps each tool service's manifest fresh, and finds the service that offers something.
//!
//! Nothing waits for the services at start. A manifest is fetched when a call needs it and it is not fresh, so a
//! service may start late, restart or change. A service that is down keeps its last manifest, and holds up only its
//! own calls.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use cortex_host_config::{Document, Location, Problems};
use cortex_host_proto::tool::v1::DescribeResponse;
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::catalog::{ServiceManifest, ToolCatalog};
use super::cortex::CortexSource;
use super::source::{SourceKind, SourceSettings, ToolSource};
use crate::error::Error;

/// How old a manifest may be when a call relies on it.
const MAX_AGE_TO_CALL: Duration = Duration::from_secs(1);

/// How old it may be when a call is refused because of it. This also bounds how often wrong calls cause a fetch.
pub(super) const MAX_AGE_TO_REFUSE: Duration = Duration::from_millis(100);

/// How long a call to all services waits for one whose last manifest had no part in it.
const UNINVOLVED_SERVICE_TIMEOUT: Duration = Duration::from_millis(200);

pub(crate) struct ToolServices {
    services: Vec<Service>,
    reserved_names: Vec<String>,
    /// Each service's last manifest, unless that broke a rule.
    manifests: Mutex<Vec<Option<Arc<ServiceManifest>>>>,
    catalog: watch::Sender<Arc<ToolCatalog>>,
}

struct Service {
    source: Box<dyn ToolSource>,
    last_fetch: tokio::sync::Mutex<Option<Fetch>>,
}

struct Fetch {
    ended: Instant,
    faults: Vec<String>,
}

fn connect(settings: &SourceSettings, document: &Document) -> Result<Box<dyn ToolSource>, (&'static str, String)> {
    Ok(match settings.kind {
        SourceKind::Cortex => Box::new(CortexSource::new(settings, document)?),
    })
}

impl ToolServices {
    pub(crate) fn configure(
        entries: &[SourceSettings],
        reserved_names: Vec<String>,
        document: &Document,
        problems: &mut Problems,
    ) -> Self {
        let sources = entries.iter().enumerate().filter_map(|(index, entry)| {
            connect(entry, document).map_err(|(key, cause)| problems.add(location(index).key(key), cause)).ok()
        });
        Self::new(sources.collect(), reserved_names)
    }

    pub(crate) fn new(sources: Vec<Box<dyn ToolSource>>, reserved_names: Vec<String>) -> Self {
        let manifests = vec![None; sources.len()];
        Self {
            services: sources.into_iter().map(|source| Service { source, last_fetch: Default::default() }).collect(),
            reserved_names,
            catalog: watch::Sender::new(Arc::new(ToolCatalog::merge(&manifests))),
            manifests: Mutex::new(manifests),
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.services.len()
    }

    pub(super) fn source(&self, index: usize) -> &dyn ToolSource {
        &*self.services[index].source
    }

    /// The catalog from the last fetches.
    pub(crate) fn catalog(&self) -> Arc<ToolCatalog> {
        Arc::clone(&self.catalog.borrow())
    }

    pub(crate) fn watch_catalog(&self) -> watch::Receiver<Arc<ToolCatalog>> {
        self.catalog.subscribe()
    }

    /// The catalog after asking each service again.
    pub(crate) async fn current_catalog(&self) -> Arc<ToolCatalog> {
        self.catalog_within(Duration::ZERO).await
    }

    /// A recent catalog, for end users, who must not be able to cause fetches at any rate they like.
    pub(crate) async fn recent_catalog(&self) -> Arc<ToolCatalog> {
        self.catalog_within(MAX_AGE_TO_REFUSE).await
    }

    /// Fetches a manifest again before a call is refused because of it. Says whether the catalog has changed.
    pub(crate) async fn has_changed(&self, index: usize) -> bool {
        let before = self.catalog();
        self.refresh(index, MAX_AGE_TO_REFUSE).await;
        !Arc::ptr_eq(&before, &self.catalog())
    }

    /// The one service whose manifest `has` something, with its position. `None` means that no service has it.
    ///
    /// A service that `has` rejects by its position is treated like one that lacks it, even while it is down.
    pub(crate) async fn find_service(
        &self,
        has: impl Fn(usize, &ServiceManifest) -> bool,
    ) -> Result<Option<(usize, Arc<ServiceManifest>)>, Error> {
        let find = || self.catalog().accepted.iter().find(|(index, manifest)| has(*index, manifest)).cloned();
        let mut is_up = true;
        if let Some((index, _)) = find() {
            is_up = self.refresh(index, MAX_AGE_TO_CALL).await.is_empty();
        }
        if find().is_none() {
            // The search ends with the first service that has it, so that a frozen one holds nobody up.
            let mut fetches: FuturesUnordered<_> =
                (0..self.count()).map(|index| self.refresh(index, MAX_AGE_TO_REFUSE)).collect();
            while fetches.next().await.is_some() && find().is_none() {}
            is_up = true;
        }
        match find() {
            Some(found) if is_up => Ok(Some(found)),
            None if self.catalog().is_complete => Ok(None),
            _ => Err(Error::unavailable()),
        }
    }

    /// One service's manifest if it `has` something, for a call that goes to every service that has it.
    pub(super) async fn manifest_with(
        &self,
        index: usize,
        has: impl Fn(&DescribeResponse) -> bool,
    ) -> Result<Option<Arc<ServiceManifest>>, Error> {
        let lacked_it = self.catalog().manifest_of(index).is_some_and(|manifest| !has(&manifest.declared));
        let limit = if lacked_it { UNINVOLVED_SERVICE_TIMEOUT } else { Duration::MAX };
        let is_up = timeout(limit, self.refresh(index, MAX_AGE_TO_CALL)).await.is_ok_and(|faults| faults.is_empty());
        match self.catalog().manifest_of(index) {
            Some(manifest) if !has(&manifest.declared) => Ok(None),
            Some(manifest) if is_up => Ok(Some(manifest)),
            _ => Err(Error::unavailable()),
        }
    }

    async fn catalog_within(&self, max_age: Duration) -> Arc<ToolCatalog> {
        join_all((0..self.count()).map(|index| self.refresh(index, max_age))).await;
        self.catalog()
    }

    /// Fetches a service's manifest unless that was done within `max_age`. Returns what is wrong with the service.
    pub(super) async fn refresh(&self, index: usize, max_age: Duration) -> Vec<String> {
        let Service { source, last_fetch } = &self.services[index];
        let asked = Instant::now();
        // Whoever waits here for a fetch that is under way then uses its outcome.
        let mut last_fetch = last_fetch.lock().await;
        let max_age = |last: &Fetch| if last.faults.is_empty() { max_age } else { max_age.min(MAX_AGE_TO_REFUSE) };
        if let Some(last) = last_fetch.as_ref().filter(|last| last.ended + max_age(last) > asked) {
            return last.faults.clone();
        }
        let faults = match source.describe().await {
            Ok(declared) => self.accept(index, declared).err().unwrap_or_default(),
            Err(status) => vec![format!("Describe failed ({:?}): {}", status.code(), status.message())],
        };
        if !faults.is_empty() && last_fetch.as_ref().is_none_or(|last| last.faults != faults) {
            tracing::warn!(service = source.label(), cause = faults.join("; "), "a tool service cannot be used");
        }
        *last_fetch = Some(Fetch { ended: Instant::now(), faults: faults.clone() });
        faults
    }

    fn accept(&self, index: usize, declared: DescribeResponse) -> Result<(), Vec<String>> {
        let lock = || self.manifests.lock().unwrap_or_else(PoisonError::into_inner);
        if lock()[index].as_ref().is_some_and(|last| last.declared == declared) {
            return Ok(());
        }
        let checked = ServiceManifest::check(declared, &self.reserved_names).map(Arc::new);
        let mut manifests = lock();
        manifests[index] = checked.as_ref().ok().cloned();
        let merged = Arc::new(ToolCatalog::merge(&manifests));
        let before = self.catalog.send_replace(Arc::clone(&merged));
        for (index, conflicts) in merged.conflicts.iter().filter(|conflict| !before.conflicts.contains(conflict)) {
            let service = self.source(*index).label();
            tracing::warn!(service, cause = conflicts.join("; "), "a tool service's manifest conflicts with another's");
        }
        checked.map(drop)
    }
}

/// Where a service's entry is in the configuration.
pub(crate) fn location(index: usize) -> Location {
    Location::section("tool_services").index(index)
}
