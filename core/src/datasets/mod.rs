//! Datasets: decodes a query, has a worker run it as the caller, and writes its audit entry.

mod fields;
mod manifest;
mod query;
mod request;
mod spelling;

use cortex_host_proto::query::v1 as wire;
use cortex_host_telemetry::record_id;

pub(crate) use self::manifest::dataset_json;
pub use self::request::{MAX_REQUEST_BYTES, QueryRequest, answer_json};
pub use self::spelling::column_type;
use crate::audit::Audit;
use crate::error::Error;
use crate::identity::{Caller, Route};
use crate::upstream::Workers;

/// The datasets that the workers serve. A host with no workers has none.
#[derive(Clone)]
pub struct Datasets {
    pub(crate) workers: Option<Workers>,
    pub(crate) audit: Audit,
}

impl Datasets {
    /// Whether the host has workers.
    pub fn exist(&self) -> bool {
        self.workers.is_some()
    }

    /// Cortex's manifest as JSON. It is the same for all users, so it is only for the holder of the dataset key.
    pub async fn manifest(&self) -> Result<String, Error> {
        Ok(manifest::manifest_json(self.workers()?.list_datasets(Default::default()).await?.datasets))
    }

    /// What the caller may read of each dataset.
    pub async fn list(&self, caller: &Caller) -> Result<Vec<wire::Dataset>, Error> {
        if self.exist() { self.visible(caller, None).await } else { Ok(Vec::new()) }
    }

    /// What the caller may read of one dataset.
    pub async fn describe(&self, caller: &Caller, dataset: &str) -> Result<wire::Dataset, Error> {
        self.visible(caller, Some(dataset)).await?.pop().ok_or_else(Error::internal)
    }

    /// Runs a query. Only an admin in the console gets the answer's `sql`.
    pub async fn query(
        &self,
        caller: &Caller,
        dataset: &str,
        request: &QueryRequest,
    ) -> Result<wire::RunQueryResponse, Error> {
        record_id("cortex.dataset", Some(dataset));
        let mut recording = self.audit.begin(caller, "query", dataset, || request.query_text());
        let shows_sql = caller.is_admin && caller.route == Route::Console;
        let run = async {
            let message = wire::RunQueryRequest {
                historical_offsets: caller.route != Route::Cortex,
                whole_days: caller.route != Route::Cortex,
                include_sql: shows_sql || self.audit.is_enabled(),
                ..request.to_message(dataset, caller.claims_json().to_owned())?
            };
            self.workers()?.run_query(message).await.map_err(|status| request.error_from(status))
        };
        let outcome = run.await;
        recording.set_outcome(&outcome);
        let mut answer = outcome?;
        tracing::Span::current().record("cortex.row_count", i64::from(answer.row_count));
        recording.entry.count = answer.row_count.into();
        recording.entry.statement = if shows_sql { answer.sql.clone() } else { std::mem::take(&mut answer.sql) }.into();
        Ok(answer)
    }

    /// Succeeds if the host has no workers, or if one of them and its database answer.
    pub async fn check_ready(&self) -> Result<(), String> {
        let Some(workers) = &self.workers else { return Ok(()) };
        workers.check_ready().await.map_err(|status| status.message().to_owned())
    }

    async fn visible(&self, caller: &Caller, only: Option<&str>) -> Result<Vec<wire::Dataset>, Error> {
        let claims_json = Some(caller.claims_json().to_owned());
        let request = wire::ListDatasetsRequest { claims_json, dataset: only.map(str::to_owned) };
        Ok(self.workers()?.list_datasets(request).await?.datasets)
    }

    fn workers(&self) -> Result<&Workers, Error> {
        self.workers.as_ref().ok_or_else(|| Error::invalid("This host has no datasets."))
    }
}
