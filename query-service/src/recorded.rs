//! Compiles queries against a recorded schema, so that each engine's SQL can be tested with no server.

use std::sync::Arc;

use cortex_host_config::{Document, Problems};
use cortex_host_proto::query::v1::RunQueryRequest;
use serde::{Deserialize, Serialize};
use tonic::Status;

use crate::catalog::Catalog;
use crate::compiler::Compiler;
use crate::schema::Schema;
use crate::sql::{Dialect, Width};
use crate::startup::ServiceSettings;
use crate::{claims, engines};

#[derive(Deserialize, Serialize)]
struct Recording {
    engine: String,
    dialect: serde_json::Value,
    schema: Schema,
}

/// The compiler with no database behind it.
pub struct OfflineCompiler(Compiler);

/// All that the compiler learns from the database in `[database]`, as JSON. Its form may change in any release.
pub async fn record_schema(document: &Document, problems: &mut Problems) -> Option<String> {
    let (database, schema) = ServiceSettings::read(document, problems).connect(problems).await?;
    let recording =
        Recording { engine: database.dialect.name().to_owned(), dialect: database.dialect.to_json(), schema };
    serde_json::to_string(&recording).ok()
}

impl OfflineCompiler {
    /// `None` if `recording` is not from [`record_schema`], or if the configuration has problems.
    pub fn new(recording: &str, document: &Document, problems: &mut Problems) -> Option<Self> {
        let Recording { engine, dialect, schema } = serde_json::from_str(recording).ok()?;
        let dialect: Arc<dyn Dialect> = engines::recorded_dialect(&engine, dialect)?.into();
        let ServiceSettings { database, datasets, claims, .. } = ServiceSettings::read(document, problems);
        let catalog = Catalog::build(&datasets, claims, &database.settings, &schema, &*dialect, problems);
        problems.is_empty().then(|| Self(Compiler::new(catalog, dialect, &database)))
    }

    /// A query's SQL, and its parameters as text for people to read.
    pub fn compile(&self, request: &RunQueryRequest) -> Result<(String, Vec<String>), Status> {
        let (statement, _) = self.0.compile(request, &claims::payload(&request.claims_json)?, Width::Narrow)?;
        Ok((statement.text, statement.parameters.iter().map(ToString::to_string).collect()))
    }
}
