//! From a configuration to an executor, by way of every check that can be made before the first query.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use cortex_host_config::{Document, Location, Problems};
use tokio::sync::Semaphore;

use crate::answer::Answer;
use crate::catalog::{Catalog, Context, Field};
use crate::claims::DeclaredClaims;
use crate::claims_query::ClaimsQuery;
use crate::compiler::Compiler;
use crate::database::{Database, RunError};
use crate::engines;
use crate::executor::Executor;
use crate::schema::Schema;
use crate::settings::{AllDatasets, DatabaseSettings};
use crate::sql::probe;

const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CONNECTIONS: usize = 10_000;
const CONNECTIONS_PER_LARGE_ANSWER: usize = 4;

/// The configuration as it was read, from which an executor is made anew when the schema changes.
pub(crate) struct ServiceSettings {
    pub(crate) database: DatabaseSettings,
    pub(crate) datasets: AllDatasets,
    pub(crate) claims: DeclaredClaims,
    directory: PathBuf,
}

impl ServiceSettings {
    pub(crate) fn read(document: &Document, problems: &mut Problems) -> Self {
        let database = document.section("database", problems);
        let claims = DeclaredClaims::new(document.section("claims", problems), problems);
        let datasets = document.section("datasets", problems);
        Catalog::check_settings(&datasets, &claims, problems);
        Self { database, datasets, claims, directory: document.directory().to_owned() }
    }

    pub(crate) async fn connect(&self, problems: &mut Problems) -> Option<(Database, Schema)> {
        let (settings, location) = (&self.database, |key| Location::section("database").key(key));
        for (key, interval) in [
            ("query_timeout", settings.query_timeout),
            ("queue_timeout", settings.queue_timeout),
            ("schema_check_interval", settings.schema_check_interval),
        ] {
            if let Err(cause) = interval.up_to_hours(24) {
                problems.add(location(key), cause);
                return None;
            }
        }
        if settings.max_connections.get() > MAX_CONNECTIONS {
            problems.add(location("max_connections"), format!("it must be at most {MAX_CONNECTIONS}"));
            return None;
        }
        let schemas: Vec<_> = self.datasets.values().filter_map(|dataset| dataset.schema.clone()).collect();
        let opened = match &settings.url {
            _ if problems.is_unreadable(&location("url")) => return None,
            Some(url) => engines::open(url, settings, &self.directory, &schemas).await,
            None => Err("this key is required, as in \"sqlite://shop.db\" or \"postgres://reader@db/shop\"".to_owned()),
        };
        opened.map_err(|message| problems.add(location("url"), message)).ok()
    }

    /// Keeps the operator's SQL as the first schema resolved it, so that a later one cannot change what its names mean.
    pub(crate) fn pin_names(&mut self, executor: &Executor) {
        for (name, dataset) in &executor.compiler.catalog.datasets {
            let Some(settings) = self.datasets.get_mut(name) else { continue };
            settings.scope = dataset.rows.scope.as_ref().map(|scope| scope.qualified.clone());
            for (name, configured) in &mut settings.columns {
                if let Some(Field::Computed(template)) = dataset.columns.get(name).map(|column| &column.field) {
                    configured.sql = Some(template.qualified.clone());
                }
            }
        }
        self.database.claims_query = executor.claims_query.as_ref().map(|query| query.template.qualified.clone());
    }

    /// No dataset that has a problem may be served.
    pub(crate) async fn build(
        &self,
        datasets: &AllDatasets,
        database: Database,
        schema: &Schema,
        problems: &mut Problems,
    ) -> Executor {
        let settings = &self.database;
        let catalog =
            Catalog::build(datasets, self.claims.clone(), &settings.settings, schema, &*database.dialect, problems);
        try_templates(&catalog, &database, problems).await;
        let mut claims_query = None;
        if let Some(sql) = &settings.claims_query {
            let tried = try_claims_query(sql, &catalog, &database, schema).await;
            claims_query =
                tried.map_err(|cause| problems.add(Location::section("database").key("claims_query"), cause)).ok();
        }
        Executor {
            claims_query,
            compiler: Compiler::new(catalog, Arc::clone(&database.dialect), settings),
            database,
            large_answers: Arc::new(Semaphore::new(
                settings.max_connections.get().div_ceil(CONNECTIONS_PER_LARGE_ANSWER),
            )),
            query_timeout: settings.query_timeout.0,
            has_answered: false.into(),
        }
    }
}

async fn try_claims_query(
    sql: &str,
    catalog: &Catalog,
    database: &Database,
    schema: &Schema,
) -> Result<ClaimsQuery, String> {
    let query = ClaimsQuery::parse(sql, Context { schema, claims: &catalog.claims, dialect: &*database.dialect })?;
    let (statement, answer) = query.statement(catalog, &catalog.claims.samples(), &*database.dialect);
    match database.run(statement, answer, PROBE_TIMEOUT).await {
        // It may cast a claim to a type that the made-up one does not spell.
        Ok(_) | Err(RunError::BadData(_)) => Ok(query),
        Err(error) => Err(format!("the database refuses this SQL: {error}")),
    }
}

/// Has the database check each scope and each computed column.
async fn try_templates(catalog: &Catalog, database: &Database, problems: &mut Problems) {
    let claims = catalog.claims.samples();
    for (name, dataset) in &catalog.datasets {
        let location = Location::section("datasets").key(name);
        let mut templates: Vec<_> =
            dataset.rows.scope.iter().map(|scope| (location.key("scope"), scope, None)).collect();
        for (name, column) in &dataset.columns {
            if let Field::Computed(template) = &column.field {
                templates.push((location.key("columns").key(name).key("sql"), template, Some(column.ty)));
            }
        }
        for (location, template, computed) in templates {
            let mut statement = probe(&dataset.rows.table, template, computed, &claims, &*database.dialect);
            statement.policies = catalog.policies([&dataset.rows], &claims);
            let is_under_policies = statement.policies.is_some();
            match database.run(statement, Answer::without_rows(), PROBE_TIMEOUT).await {
                Ok(_) => {}
                // A policy may cast its setting to a type that the made-up claim does not spell.
                Err(RunError::BadData(_)) if is_under_policies => {}
                Err(error @ (RunError::Timeout | RunError::Unreachable(_))) => {
                    return problems
                        .add(Location::section("database").key("url"), format!("cannot check {location}: {error}"));
                }
                Err(error) => problems.add(location, format!("the database refuses this SQL: {error}")),
            }
        }
    }
}
