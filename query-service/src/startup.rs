//! From a configuration to an engine, by way of every check that can be made before the first query.

use std::time::Duration;

use cortex_host_config::{Document, Place, Problems};
use indexmap::IndexMap;

use crate::answer::Answer;
use crate::catalog::{Catalog, Field};
use crate::claims::DeclaredClaims;
use crate::database::Database;
use crate::engine::Engine;
use crate::schema::Schema;
use crate::settings::{DatabaseSettings, DatasetSettings, ZoneOffsets};
use crate::sql::probe;

const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_QUERY_TIMEOUT: Duration = Duration::from_secs(24 * 3600);
const MAX_CONNECTIONS: usize = 10_000;

/// `None` if it got no further than the problems that it reports. An engine that comes with problems must not serve.
pub(crate) async fn start(document: &Document, problems: &mut Problems) -> Option<Engine> {
    let settings: DatabaseSettings = document.section("database", problems);
    let claims = DeclaredClaims::new(document.section("claims", problems), problems);
    let datasets: IndexMap<String, DatasetSettings> = document.section("datasets", problems);
    Catalog::check_settings(&datasets, &claims, problems);

    let (database, schema) = open(&settings, document, problems).await?;
    let catalog = Catalog::build(&datasets, claims, &schema, &*database.dialect, problems);
    try_templates(&catalog, &database, problems).await;
    let ZoneOffsets::Current = settings.zone_offsets;
    Some(Engine {
        catalog,
        database,
        query_timeout: settings.query_timeout.0,
        max_answer_bytes: settings.max_answer_bytes.get(),
    })
}

async fn open(settings: &DatabaseSettings, document: &Document, problems: &mut Problems) -> Option<(Database, Schema)> {
    let place = |key| Place::section("database").key(key);
    if !(Duration::from_millis(1)..=MAX_QUERY_TIMEOUT).contains(&settings.query_timeout.0) {
        problems.add(place("query_timeout"), "it must be from 1ms to 24h");
        return None;
    }
    if settings.max_connections.get() > MAX_CONNECTIONS {
        problems.add(place("max_connections"), format!("it must be at most {MAX_CONNECTIONS}"));
        return None;
    }
    let opened = match &settings.url {
        _ if problems.is_unreadable(&place("url")) => return None,
        Some(url) => Database::open(url, settings, document.directory()).await,
        None => Err("this key is required, as in \"sqlite://shop.db\" or \"postgres://reader@db/shop\"".to_owned()),
    };
    opened.map_err(|message| problems.add(place("url"), message)).ok()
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
            let statement = probe(&dataset.rows.table, template, computed, &claims, &*database.dialect);
            if let Err(error) = database.run(statement, Answer::without_rows(), PROBE_TIMEOUT).await {
                problems.add(place, format!("the database refuses this SQL: {error}"));
            }
        }
    }
}
