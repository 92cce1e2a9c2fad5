//! The query service: a small compiler from Cortex's query language to one SQL statement, run as the calling user.
//!
//! A catalog is built from the database's schema and the configuration. Each query is then bound, planned and
//! rendered without I/O, executed, and encoded as JSON. `docs/architecture.md` has the map.

mod admission;
mod answer;
mod bind;
mod calendar;
mod catalog;
mod claims;
mod claims_query;
mod compiler;
mod database;
mod drift;
mod engines;
mod executor;
mod expr;
mod failure;
mod functions;
mod grpc;
mod init;
mod live;
mod names;
mod plan;
mod recorded;
mod scale;
mod schema;
mod settings;
mod sql;
mod startup;
mod syntax;
mod value;
mod zone;

use std::sync::Arc;

use cortex_host_config::{Document, Keys, Problems};
use cortex_host_proto::query::v1::{RunQueryRequest, RunQueryResponse};
use tonic::Status;
use tonic::service::Routes;

pub use self::executor::Explanation;
pub use self::init::Proposal;
use self::live::LiveExecutor;
pub use self::recorded::{OfflineCompiler, record_schema};
use self::startup::ServiceSettings;

/// A query service that is connected to its database.
#[derive(Clone)]
pub struct QueryService {
    live: Arc<LiveExecutor>,
}

impl QueryService {
    /// Reads `[database]`, `[claims]` and `[datasets]`, connects, and checks them against the database.
    ///
    /// Gives `None` if `problems` holds any when it is done: a rule that could not be read must never mean no rule.
    pub async fn open(document: &Document, problems: &mut Problems) -> Option<Self> {
        Some(Self { live: Arc::new(LiveExecutor::start(ServiceSettings::read(document, problems), problems).await?) })
    }

    /// How many datasets it serves.
    pub fn dataset_count(&self) -> usize {
        self.live.executor().compiler.catalog.datasets.len()
    }

    /// Its gRPC service, which follows changes to the schema. A caller must present one of `keys`, if there are any.
    pub fn into_routes(self, keys: Option<Keys>) -> Routes {
        tokio::spawn(LiveExecutor::watch(Arc::downgrade(&self.live)));
        grpc::routes(self.live, keys)
    }

    /// Succeeds when the database answers. Otherwise it gives the cause, which is for the operator alone.
    pub async fn check_ready(&self) -> Result<(), String> {
        self.live.executor().ping().await
    }

    /// Runs one query, as the `RunQuery` call does.
    pub async fn run(&self, request: &RunQueryRequest) -> Result<RunQueryResponse, Status> {
        Ok(self.live.run(request).await?)
    }

    /// Shows the SQL of one query and the database's plan for it, without running it.
    pub async fn explain(&self, request: &RunQueryRequest) -> Result<Explanation, Status> {
        Ok(self.live.executor().explain(request).await?)
    }
}
