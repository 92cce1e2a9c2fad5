//! The application's database: the only part of the service that does I/O.

mod pool;
mod postgres;
mod sqlite;

use std::path::Path;
use std::time::Duration;

use self::pool::Pool;
pub(crate) use self::sqlite::date_encodings;
use crate::answer::{Answer, TooLarge};
use crate::schema::Schema;
use crate::settings::DatabaseSettings;
use crate::sql::{Dialect, Statement};

/// Longer statements are not kept prepared: they are rarely repeated, and would hold much memory on each connection.
const MAX_CACHED_STATEMENT: usize = 16 * 1024;

pub(crate) struct Database {
    pool: AnyPool,
    pub(crate) dialect: Box<dyn Dialect>,
}

enum AnyPool {
    Sqlite(Pool<sqlite::Sqlite>),
    Postgres(Pool<postgres::Postgres>),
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

impl From<TooLarge> for RunError {
    fn from(_: TooLarge) -> Self {
        Self::TooLarge
    }
}

impl Database {
    /// Connects and reads the schema. The error never repeats the URL, which may hold a password.
    pub(crate) async fn open(
        url: &str,
        settings: &DatabaseSettings,
        directory: &Path,
    ) -> Result<(Self, Schema), String> {
        let size = settings.max_connections.get();
        match url.split_once(':').map(|(scheme, _)| scheme) {
            Some("sqlite") => {
                let (driver, schema) = sqlite::Sqlite::open(url, directory).await?;
                let pool = AnyPool::Sqlite(Pool::new(driver, size)?);
                Ok((Self { pool, dialect: Box::new(crate::sql::Sqlite) }, schema))
            }
            Some("postgres" | "postgresql") => {
                let (driver, dialect, schema) = postgres::Postgres::open(url, settings.query_timeout.0).await?;
                Ok((Self { pool: AnyPool::Postgres(Pool::new(driver, size)?), dialect: Box::new(dialect) }, schema))
            }
            _ => Err("it must start with sqlite:// or postgres://".to_owned()),
        }
    }

    /// The engine's name in OpenTelemetry's conventions.
    pub(crate) fn system(&self) -> &'static str {
        match self.pool {
            AnyPool::Sqlite(_) => "sqlite",
            AnyPool::Postgres(_) => "postgresql",
        }
    }

    /// Adds the statement's rows to `answer`. Past the timeout, or if this future is dropped, the database stops too.
    pub(crate) async fn run(
        &self,
        statement: Statement,
        answer: Answer,
        timeout: Duration,
    ) -> Result<Answer, RunError> {
        match &self.pool {
            AnyPool::Sqlite(pool) => pool.run(statement, answer, timeout).await,
            AnyPool::Postgres(pool) => pool.run(statement, answer, timeout).await,
        }
    }

    pub(crate) fn is_fully_busy(&self) -> bool {
        match &self.pool {
            AnyPool::Sqlite(pool) => pool.is_fully_busy(),
            AnyPool::Postgres(pool) => pool.is_fully_busy(),
        }
    }
}

/// Sorts an error that did not come from the database itself.
fn driver_error(error: sqlx::Error) -> RunError {
    match error {
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::WorkerCrashed => {
            RunError::Unreachable(error.to_string())
        }
        _ => RunError::Other(error.to_string()),
    }
}
