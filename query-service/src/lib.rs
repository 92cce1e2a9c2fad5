//! The query service: a small compiler from Cortex's query language to one SQL statement, run as the calling user.
//!
//! A catalog is built once, from the database's schema and the configuration. Each query is then bound, planned and
//! rendered without I/O, executed, and encoded as JSON. `docs/architecture.md` has the map.

mod answer;
mod bind;
mod calendar;
mod catalog;
mod claims;
mod database;
mod engine;
mod expr;
mod failure;
mod grpc;
mod names;
mod plan;
mod schema;
mod settings;
mod sql;
mod startup;
mod value;

use std::sync::Arc;

use cortex_host_config::{Document, Keys, Problems};
use cortex_host_proto::query::v1::{RunQueryRequest, RunQueryResponse};
use tonic::Status;
use tonic::service::Routes;

use self::engine::Engine;
pub use self::engine::Explanation;

/// A query service that is connected to its database.
pub struct QueryService {
    engine: Arc<Engine>,
}

impl QueryService {
    /// Reads `[database]`, `[claims]` and `[datasets]`, connects, and checks them against the database.
    ///
    /// Gives `None` if `problems` holds any when it is done: a rule that could not be read must never mean no rule.
    pub async fn open(document: &Document, problems: &mut Problems) -> Option<Self> {
        let engine = startup::start(document, problems).await?;
        problems.is_empty().then(|| Self { engine: Arc::new(engine) })
    }

    /// How many datasets it serves.
    pub fn dataset_count(&self) -> usize {
        self.engine.catalog.datasets.len()
    }

    /// Its gRPC service. A caller must present one of `keys`, if there are any.
    pub fn routes(&self, keys: Option<Keys>) -> Routes {
        grpc::routes(Arc::clone(&self.engine), keys)
    }

    /// Runs one query, as the `RunQuery` call does.
    pub async fn run(&self, request: &RunQueryRequest) -> Result<RunQueryResponse, Status> {
        Ok(self.engine.run(request).await?)
    }

    /// Shows the SQL of one query and the database's plan for it, without running it.
    pub async fn explain(&self, request: &RunQueryRequest) -> Result<Explanation, Status> {
        Ok(self.engine.explain(request).await?)
    }
}
