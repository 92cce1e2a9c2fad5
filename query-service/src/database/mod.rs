//! The application's database, whatever its engine: a connection pool, timeouts, and the kinds of failure.

mod pool;

use std::sync::Arc;
use std::time::Duration;

use self::pool::{AnyPool, CONNECT_TIMEOUT, Pool};
pub(crate) use self::pool::{Driver, Interruption};
use crate::answer::{Answer, TooLarge};
use crate::schema::Schema;
use crate::sql::{Dialect, Statement};
use crate::value::Type;
use crate::zone::Zone;

/// Longer statements are not kept prepared: they are rarely repeated, and would hold much memory on each connection.
pub(crate) const MAX_CACHED_STATEMENT: usize = 16 * 1024;

/// The server's own timeout comes this much after ours. It stops a statement whose worker has died.
pub(crate) const SERVER_TIMEOUT_MARGIN: Duration = Duration::from_secs(1);

/// A migration's locks can hold the reading up.
pub(crate) const SCHEMA_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Database {
    pool: Box<dyn AnyPool>,
    pub(crate) dialect: Arc<dyn Dialect>,
    /// What the driver's `schema_version` answered just before the schema was read.
    schema_version: Vec<u8>,
}

/// What a driver learns from its first connection.
pub(crate) struct Opened<D> {
    pub(crate) driver: D,
    pub(crate) dialect: Box<dyn Dialect>,
    pub(crate) schema: Schema,
    pub(crate) schema_version: Vec<u8>,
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
    /// The engine's name in OpenTelemetry's conventions.
    pub(crate) fn system(&self) -> &'static str {
        self.pool.system()
    }

    /// Adds the statement's rows to `answer`. Past the timeout, or if this future is dropped, the database stops too.
    pub(crate) async fn run(
        &self,
        statement: Statement,
        answer: Answer,
        timeout: Duration,
    ) -> Result<Answer, RunError> {
        self.pool.run(statement, answer, timeout).await
    }

    pub(crate) async fn schema_has_changed(&self) -> Result<bool, RunError> {
        let statement = self.pool.schema_version();
        Ok(self.run(statement, version_answer(), SCHEMA_TIMEOUT).await?.finish().rows_json != self.schema_version)
    }

    pub(crate) async fn ping(&self, timeout: Duration) -> Result<(), RunError> {
        self.pool.ping(timeout).await
    }

    pub(crate) fn is_fully_busy(&self) -> bool {
        self.pool.is_fully_busy()
    }
}

impl<D: Driver> Opened<D> {
    pub(crate) fn pooled(self, size: usize) -> Result<(Database, Schema), String> {
        let pool = Box::new(Pool::new(self.driver, size)?);
        Ok((Database { pool, dialect: self.dialect.into(), schema_version: self.schema_version }, self.schema))
    }
}

fn version_answer() -> Answer {
    Answer::new([("", Type::Text)].into_iter(), Zone::default(), u32::MAX, usize::MAX)
}

pub(crate) async fn first_version<D: Driver>(
    driver: &D,
    (connection, handle): &mut (D::Connection, D::Handle),
) -> Result<Vec<u8>, String> {
    let mut answer = version_answer();
    driver.fetch(connection, handle, &driver.schema_version(), &mut answer).await.map_err(unreadable)?;
    Ok(answer.finish().rows_json.into())
}

pub(crate) async fn with_connect_timeout<T>(
    connecting: impl Future<Output = Result<T, sqlx::Error>>,
) -> Result<T, sqlx::Error> {
    let timed_out = |_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into());
    tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.map_err(timed_out)?
}

pub(crate) fn unconnected(error: sqlx::Error) -> String {
    format!("cannot connect: {error}")
}

pub(crate) fn unreadable(cause: impl std::fmt::Display) -> String {
    format!("cannot read the schema: {cause}")
}

/// Sorts an error that did not come from the database itself.
pub(crate) fn driver_error(error: sqlx::Error) -> RunError {
    match error {
        sqlx::Error::Io(_) | sqlx::Error::Tls(_) | sqlx::Error::Protocol(_) | sqlx::Error::WorkerCrashed => {
            RunError::Unreachable(error.to_string())
        }
        _ => RunError::Other(error.to_string()),
    }
}
