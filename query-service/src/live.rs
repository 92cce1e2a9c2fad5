//! Keeps the executor in step with the database's schema. A query runs to its end on the executor that it began on.

use std::sync::{Arc, PoisonError, RwLock, Weak};

use cortex_host_config::{Location, Problems};
use cortex_host_proto::query::v1 as wire;
use serde_json::Value as Json;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use crate::admission::Admission;
use crate::claims;
use crate::drift::AcceptedColumns;
use crate::executor::Executor;
use crate::failure::{Failure, Kind, Outcome};
use crate::startup::ServiceSettings;

/// Looking for changes in a large schema is slow, and may take this share of the time at most.
const REST_PER_CHECK: u32 = 50;

pub(crate) struct LiveExecutor {
    settings: ServiceSettings,
    baseline: AcceptedColumns,
    admission: Admission,
    /// As at the start, since a dataset that goes out of service must not change who a user is.
    pub(crate) described_claims: wire::DescribeClaimsResponse,
    executor: RwLock<Arc<Executor>>,
    /// Held for a refresh. It has why the last one failed, so that the cause is logged once.
    refreshing: Mutex<String>,
}

impl LiveExecutor {
    /// `None` if there is any problem: a rule that could not be read must never mean no rule.
    pub(crate) async fn start(mut settings: ServiceSettings, problems: &mut Problems) -> Option<Self> {
        let (database, schema) = settings.connect(problems).await?;
        let executor = settings.build(&settings.datasets, database, &schema, problems).await;
        if !problems.is_empty() {
            return None;
        }
        settings.pin_names(&executor);
        let catalog = &executor.compiler.catalog;
        Some(Self {
            baseline: AcceptedColumns::new(&settings.datasets, &schema),
            admission: Admission::new(settings.database.limits()),
            described_claims: claims::describe(
                &catalog.claims,
                &catalog.claims_of_row_rules(),
                executor.claims_query.is_some(),
            ),
            settings,
            executor: RwLock::new(Arc::new(executor)),
            refreshing: Mutex::default(),
        })
    }

    pub(crate) fn executor(&self) -> Arc<Executor> {
        Arc::clone(&self.executor.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) async fn run(&self, request: &wire::RunQueryRequest) -> Outcome<wire::RunQueryResponse> {
        let payload = &claims::payload(&request.claims_json)?;
        self.admitted(payload, |executor| async move { executor.run(request, payload).await }).await
    }

    /// `None` ends the user's access.
    pub(crate) async fn resolve_claims(&self, claims_json: &str) -> Outcome<Option<Json>> {
        let payload = &claims::payload(claims_json)?;
        self.admitted(payload, |executor| async move { executor.resolve_claims(payload).await }).await
    }

    /// A statement that the database refuses is tried again if the schema turns out to have changed.
    async fn admitted<T, Work: Future<Output = Outcome<T>>>(
        &self,
        payload: &Json,
        work: impl Fn(Arc<Executor>) -> Work,
    ) -> Outcome<T> {
        let user = claims::user_key(&self.described_claims.claims, payload);
        let overloaded = || Failure::new(Kind::Overloaded, "Too many queries are waiting. Try again shortly.");
        let _place = self.admission.enter(user).await.ok_or_else(overloaded)?;
        let executor = self.executor();
        let outcome = work(Arc::clone(&executor)).await;
        if outcome.as_ref().is_err_and(|failure| failure.kind == Kind::Internal) {
            let _ = timeout(executor.query_timeout, Box::pin(self.refresh(&executor))).await;
            let newer = self.executor();
            if !Arc::ptr_eq(&executor, &newer) {
                return work(newer).await;
            }
        }
        outcome
    }

    /// Ends once nothing else holds the service.
    pub(crate) async fn watch(service: Weak<Self>) {
        let Some(interval) = service.upgrade().map(|service| service.settings.database.schema_check_interval.0) else {
            return;
        };
        let mut rest = interval;
        loop {
            sleep(rest).await;
            let Some(service) = service.upgrade() else { return };
            let (executor, start) = (service.executor(), Instant::now());
            let was_busy = executor.database.is_fully_busy();
            // Only a check that neither queued nor found anything shows what checking costs.
            let is_typical = service.refresh(&executor).await && !was_busy;
            rest =
                if is_typical { (start.elapsed() * REST_PER_CHECK).clamp(interval, interval * 30) } else { interval };
        }
    }

    /// Replaces `stale` if the schema has changed. Says whether it is known to be current.
    async fn refresh(&self, stale: &Arc<Executor>) -> bool {
        let mut last_failure = self.refreshing.lock().await;
        if !Arc::ptr_eq(stale, &self.executor()) {
            return false;
        }
        let rebuilt = match stale.database.schema_has_changed().await {
            Ok(false) => Ok(None),
            Ok(true) => self.rebuild().await.map(Some),
            Err(error) => Err(error.to_string()),
        };
        match rebuilt {
            Ok(None) => {
                last_failure.clear();
                return true;
            }
            Ok(Some(executor)) => {
                *self.executor.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(executor);
                tracing::info!("the database's schema has changed, and has been read again");
            }
            Err(cause) if cause == *last_failure => {}
            Err(cause) => {
                tracing::warn!(cause, "the database's schema cannot be checked for changes");
                *last_failure = cause;
            }
        }
        false
    }

    async fn rebuild(&self) -> Result<Executor, String> {
        let mut problems = Problems::default();
        let location = |key| Location::section("database").key(key);
        let outage = |problems: &Problems| problems.under(&location("url")).collect::<Vec<_>>().join("; ");
        let (database, schema) = self.settings.connect(&mut problems).await.ok_or_else(|| outage(&problems))?;
        let datasets = self.baseline.without_dropped_columns(&self.settings.datasets, &schema);
        let mut executor = self.settings.build(&datasets, database, &schema, &mut problems).await;
        if let Some(outage) = Some(outage(&problems)).filter(|outage| !outage.is_empty()) {
            return Err(outage);
        }
        for cause in problems.under(&location("claims_query")) {
            tracing::error!("no user's claims can be brought up to date: {cause}");
        }
        executor.compiler.catalog.disable_faulty(datasets.keys(), &problems);
        Ok(executor)
    }
}
