//! From a configuration to an engine, by way of every check that can be made before the first query.

use std::path::PathBuf;
use std::time::Duration;

use cortex_host_config::{Document, Place, Problems};

use crate::answer::Answer;
use crate::catalog::{Catalog, Field};
use crate::claims::DeclaredClaims;
use crate::database::{Database, RunError};
use crate::engine::Engine;
use crate::schema::Schema;
use crate::settings::{AllDatasets, DatabaseSettings};
use crate::sql::probe;

const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CONNECTIONS: usize = 10_000;

/// The configuration as it was read, from which an engine is made anew when the schema changes.
pub(crate) struct Blueprint {
    pub(crate) database: DatabaseSettings,
    pub(crate) datasets: AllDatasets,
    pub(crate) claims: DeclaredClaims,
    directory: PathBuf,
}

impl Blueprint {
    pub(crate) fn read(document: &Document, problems: &mut Problems) -> Self {
        let database = document.section("database", problems);
        let claims = DeclaredClaims::new(document.section("claims", problems), problems);
        let datasets = document.section("datasets", problems);
        Catalog::check_settings(&datasets, &claims, problems);
        Self { database, datasets, claims, directory: document.directory().to_owned() }
    }

    pub(crate) async fn connect(&self, problems: &mut Problems) -> Option<(Database, Schema)> {
        let (settings, place) = (&self.database, |key| Place::section("database").key(key));
        for (key, interval) in [
            ("query_timeout", settings.query_timeout),
            ("queue_timeout", settings.queue_timeout),
            ("schema_check_interval", settings.schema_check_interval),
        ] {
            if let Err(cause) = interval.up_to_hours(24) {
                problems.add(place(key), cause);
                return None;
            }
        }
        if settings.max_connections.get() > MAX_CONNECTIONS {
            problems.add(place("max_connections"), format!("it must be at most {MAX_CONNECTIONS}"));
            return None;
        }
        let schemas: Vec<_> = self.datasets.values().filter_map(|dataset| dataset.schema.clone()).collect();
        let opened = match &settings.url {
            _ if problems.is_unreadable(&place("url")) => return None,
            Some(url) => Database::open(url, settings, &self.directory, &schemas).await,
            None => Err("this key is required, as in \"sqlite://shop.db\" or \"postgres://reader@db/shop\"".to_owned()),
        };
        opened.map_err(|message| problems.add(place("url"), message)).ok()
    }

    /// No dataset that has a problem may be served.
    pub(crate) async fn build(
        &self,
        datasets: &AllDatasets,
        database: Database,
        schema: &Schema,
        problems: &mut Problems,
    ) -> Engine {
        let settings = &self.database;
        let catalog =
            Catalog::build(datasets, self.claims.clone(), &settings.settings, schema, &*database.dialect, problems);
        try_templates(&catalog, &database, problems).await;
        Engine {
            catalog,
            database,
            zone_offsets: settings.zone_offsets,
            query_timeout: settings.query_timeout.0,
            max_answer_bytes: settings.max_answer_bytes.get(),
            has_answered: false.into(),
        }
    }
}

/// Has the database check each scope and each computed column.
async fn try_templates(catalog: &Catalog, database: &Database, problems: &mut Problems) {
    let claims = catalog.claims.samples();
    for (name, dataset) in &catalog.datasets {
        let place = Place::section("datasets").key(name);
        let mut templates: Vec<_> = dataset.rows.scope.iter().map(|scope| (place.key("scope"), scope, None)).collect();
        for (name, column) in &dataset.columns {
            if let Field::Computed(template) = &column.field {
                templates.push((place.key("columns").key(name).key("sql"), template, Some(column.ty)));
            }
        }
        for (place, template, computed) in templates {
            let mut statement = probe(&dataset.rows.table, template, computed, &claims, &*database.dialect);
            statement.policies = catalog.policies([&dataset.rows], &claims);
            let is_under_policies = statement.policies.is_some();
            match database.run(statement, Answer::without_rows(), PROBE_TIMEOUT).await {
                Ok(_) => {}
                // A policy may cast its setting to a type that the made-up claim does not spell.
                Err(RunError::BadData(_)) if is_under_policies => {}
                Err(error @ (RunError::Timeout | RunError::Unreachable(_))) => {
                    return problems
                        .add(Place::section("database").key("url"), format!("cannot check {place}: {error}"));
                }
                Err(error) => problems.add(place, format!("the database refuses this SQL: {error}")),
            }
        }
    }
}
