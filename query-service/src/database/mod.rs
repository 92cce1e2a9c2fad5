//! The application's database: the only part of the service that does I/O.

mod mysql;
mod pool;
mod postgres;
mod sqlite;

use std::path::Path;
use std::time::Duration;

use cortex_host_config::UrlParameters;

use self::pool::{CONNECT_TIMEOUT, Driver, Pool};
pub(crate) use self::sqlite::date_encodings;
use crate::answer::{Answer, TooLarge};
use crate::schema::Schema;
use crate::settings::DatabaseSettings;
use crate::sql::{Dialect, Statement};
use crate::value::Type;
use crate::zone::Zone;

/// Longer statements are not kept prepared: they are rarely repeated, and would hold much memory on each connection.
const MAX_CACHED_STATEMENT: usize = 16 * 1024;

/// The server's own timeout comes this much after ours. It stops a statement whose worker has died.
const SERVER_TIMEOUT_MARGIN: Duration = Duration::from_secs(1);

/// A migration's locks can hold the reading up.
const SCHEMA_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Database {
    pool: AnyPool,
    pub(crate) dialect: Box<dyn Dialect>,
    /// What the driver's `schema_version` answered just before the schema was read.
    schema_version: Vec<u8>,
}

enum AnyPool {
    Sqlite(Pool<sqlite::Sqlite>),
    Postgres(Pool<postgres::Postgres>),
    MySql(Pool<mysql::MySql>),
}

macro_rules! with_pool {
    ($database:expr, $pool:ident => $body:expr) => {
        match &$database.pool {
            AnyPool::Sqlite($pool) => $body,
            AnyPool::Postgres($pool) => $body,
            AnyPool::MySql($pool) => $body,
        }
    };
}

/// What a driver learns from its first connection.
struct Opened<D> {
    driver: D,
    dialect: Box<dyn Dialect>,
    schema: Schema,
    schema_version: Vec<u8>,
}

/// Why a statement gave no answer. Each text is the driver's own, so it is for the operator alone.
#[derive(Debug, thiserror::Error)]
pub(crate) enum RunError {
    #[error("the statement ran past its deadline")]
    Timeout,
    #[error("the answer is too large")]
    TooLarge,
    #[error("a number overflowed")]
    Overflow,
    /// The text may quote a literal or a cell, so it stays out of logs.
    #[error("{0}")]
    BadData(String),
    #[error("{0}")]
    TooComplex(String),
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Other(String),
}

impl RunError {
    /// For telemetry, which must not have the text.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Timeout => "timeout",
            Self::TooLarge => "too_large",
            Self::Overflow => "overflow",
            Self::BadData(_) => "bad_data",
            Self::TooComplex(_) => "too_complex",
            Self::Unreachable(_) => "unreachable",
            Self::Other(_) => "_OTHER",
        }
    }
}

impl From<TooLarge> for RunError {
    fn from(_: TooLarge) -> Self {
        Self::TooLarge
    }
}

impl Database {
    /// Connects and reads the schema. The error never repeats the URL, which may hold a password.
    ///
    /// MySQL's schemas are whole databases, so only the URL's and `other_schemas` are read there.
    pub(crate) async fn open(
        url: &str,
        settings: &DatabaseSettings,
        directory: &Path,
        other_schemas: &[String],
    ) -> Result<(Self, Schema), String> {
        let size = settings.max_connections.get();
        let opening = async {
            match url.split_once(':').map(|(scheme, _)| scheme) {
                Some("sqlite") => sqlite::Sqlite::open(url, directory).await?.pooled(size, AnyPool::Sqlite),
                Some("postgres" | "postgresql") => {
                    let url = UrlParameters::POSTGRES.read(url, directory)?;
                    postgres::Postgres::open(&url, settings).await?.pooled(size, AnyPool::Postgres)
                }
                Some("mysql" | "mariadb") => {
                    let url = UrlParameters::MYSQL.read(url, directory)?;
                    mysql::MySql::open(&url, settings, other_schemas).await?.pooled(size, AnyPool::MySql)
                }
                _ => Err("it must start with sqlite://, postgres:// or mysql://".to_owned()),
            }
        };
        tokio::time::timeout(SCHEMA_TIMEOUT, opening).await.map_err(|_| unreadable("it timed out"))?
    }

    /// The engine's name in OpenTelemetry's conventions.
    pub(crate) fn system(&self) -> &'static str {
        with_pool!(self, pool => pool.driver().system())
    }

    /// Adds the statement's rows to `answer`. Past the timeout, or if this future is dropped, the database stops too.
    pub(crate) async fn run(
        &self,
        statement: Statement,
        answer: Answer,
        timeout: Duration,
    ) -> Result<Answer, RunError> {
        with_pool!(self, pool => pool.run(statement, answer, timeout).await)
    }

    pub(crate) async fn schema_has_changed(&self) -> Result<bool, RunError> {
        let statement = with_pool!(self, pool => pool.driver().schema_version());
        Ok(self.run(statement, version_answer(), SCHEMA_TIMEOUT).await?.finish().rows_json != self.schema_version)
    }

    pub(crate) async fn ping(&self, timeout: Duration) -> Result<(), RunError> {
        with_pool!(self, pool => pool.ping(timeout).await)
    }

    pub(crate) fn is_fully_busy(&self) -> bool {
        with_pool!(self, pool => pool.is_fully_busy())
    }
}

impl<D: Driver> Opened<D> {
    fn pooled(self, size: usize, any: fn(Pool<D>) -> AnyPool) -> Result<(Database, Schema), String> {
        let pool = any(Pool::new(self.driver, size)?);
        Ok((Database { pool, dialect: self.dialect, schema_version: self.schema_version }, self.schema))
    }
}

fn version_answer() -> Answer {
    Answer::new([("", Type::Text)].into_iter(), Zone::default(), u32::MAX, usize::MAX)
}

async fn first_version<D: Driver>(
    driver: &D,
    (connection, handle): &mut (D::Connection, D::Handle),
) -> Result<Vec<u8>, String> {
    let mut answer = version_answer();
    driver.fetch(connection, handle, &driver.schema_version(), &mut answer).await.map_err(unreadable)?;
    Ok(answer.finish().rows_json.into())
}

async fn in_time<T>(connecting: impl Future<Output = Result<T, sqlx::Error>>) -> Result<T, sqlx::Error> {
    let timed_out = |_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into());
    tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.map_err(timed_out)?
}

fn unconnected(error: sqlx::Error) -> String {
    format!("cannot connect: {error}")
}

fn unreadable(cause: impl std::fmt::Display) -> String {
    format!("cannot read the schema: {cause}")
}

/// Sorts an error that did not come from the database itself.
fn driver_error(error: sqlx::Error) -> RunError {
    match error {
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_) | sqlx::Error::WorkerCrashed => {
            RunError::Unreachable(error.to_string())
        }
        _ => RunError::Other(error.to_string()),
    }
}
