//! The database engines. Each is one folder, with a dialect, a driver and a reader for its schema.

mod mysql;
mod postgres;
mod sqlite;

use std::path::Path;

use cortex_host_config::UrlParameters;
use futures_util::future::BoxFuture;
use serde_json::{Value, from_value};

use crate::database::{Database, SCHEMA_TIMEOUT, unreadable};
use crate::schema::Schema;
use crate::settings::DatabaseSettings;
use crate::sql::Dialect;

/// Connects and reads the schema. The error never repeats the URL, which may hold a password.
///
/// MySQL's schemas are whole databases, so only the URL's and `other_schemas` are read there.
/// The future is boxed, or every crate that awaits it would compile the drivers again.
pub(crate) fn open<'a>(
    url: &'a str,
    settings: &'a DatabaseSettings,
    directory: &'a Path,
    other_schemas: &'a [String],
) -> BoxFuture<'a, Result<(Database, Schema), String>> {
    let size = settings.max_connections.get();
    let opening = async move {
        match url.split_once(':').map(|(scheme, _)| scheme) {
            Some("sqlite") => sqlite::SqliteDriver::open(url, directory).await?.pooled(size),
            Some("postgres" | "postgresql") => {
                postgres::PostgresDriver::open(&UrlParameters::POSTGRES.read(url, directory)?, settings)
                    .await?
                    .pooled(size)
            }
            Some("mysql" | "mariadb") => {
                mysql::MySqlDriver::open(&UrlParameters::MYSQL.read(url, directory)?, settings, other_schemas)
                    .await?
                    .pooled(size)
            }
            _ => Err("it must start with sqlite://, postgres:// or mysql://".to_owned()),
        }
    };
    Box::pin(async { tokio::time::timeout(SCHEMA_TIMEOUT, opening).await.map_err(|_| unreadable("it timed out"))? })
}

/// The dialect that had this [`Dialect::name`] and [`Dialect::to_json`].
pub(crate) fn recorded_dialect(name: &str, state: Value) -> Option<Box<dyn Dialect>> {
    Some(match name {
        "SQLite" => Box::new(from_value::<sqlite::Sqlite>(state).ok()?),
        "PostgreSQL" => Box::new(from_value::<postgres::Postgres>(state).ok()?),
        "MySQL" | "MariaDB" => Box::new(from_value::<mysql::MySql>(state).ok()?),
        _ => return None,
    })
}
