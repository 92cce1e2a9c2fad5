//! The PostgreSQL driver: read-only sessions, and cancelling from a connection of its own.

mod schema;
mod values;

use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection};
use tokio::sync::Mutex;

use super::pool::{CONNECT_TIMEOUT, Driver};
use super::{MAX_CACHED_STATEMENT, RunError, driver_error};
use crate::answer::Answer;
use crate::schema::Schema;
use crate::sql::{self, Statement};

/// The server's own timeout comes this much after ours. It stops a statement whose worker has died.
const SERVER_TIMEOUT_MARGIN: Duration = Duration::from_secs(1);

const OLDEST_VERSION: u32 = 14_00_00;

pub(super) struct Postgres {
    options: PgConnectOptions,
    canceller: Mutex<Option<PgConnection>>,
}

/// A process id alone could mean another session on another replica behind the same address.
pub(super) struct Backend {
    pid: i32,
    started: Option<String>,
}

impl Postgres {
    pub(super) async fn open(url: &str, query_timeout: Duration) -> Result<(Self, sql::Postgres, Schema), String> {
        let mut options = url.parse::<PgConnectOptions>().map_err(|error| error.to_string())?;
        if options.get_application_name().is_none() {
            options = options.application_name("cortex-host");
        }
        // Compiling a large expression just in time can take many seconds, and cannot be cancelled.
        let options =
            options.disable_statement_logging().options([("default_transaction_read_only", "on"), ("jit", "off")]);
        let mut connection = tokio::time::timeout(CONNECT_TIMEOUT, options.connect())
            .await
            .map_err(|_| "cannot connect: it timed out".to_owned())?
            .map_err(|error| format!("cannot connect: {error}"))?;
        if connection.server_version_num().is_some_and(|version| version < OLDEST_VERSION) {
            return Err("PostgreSQL 14 or later is needed".to_owned());
        }
        let unreadable = |error| format!("cannot read the schema: {error}");
        let dialect = schema::dialect(&mut connection).await.map_err(unreadable)?;
        let schema = schema::read(&mut connection).await.map_err(unreadable)?;
        let _ = connection.close().await;
        let options = options.options([("statement_timeout", (query_timeout + SERVER_TIMEOUT_MARGIN).as_millis())]);
        Ok((Self { options, canceller: Mutex::new(None) }, dialect, schema))
    }
}

impl Driver for Postgres {
    type Connection = PgConnection;
    type Handle = Backend;

    async fn connect(&self) -> Result<(PgConnection, Backend), sqlx::Error> {
        let mut connection = self.options.connect().await?;
        let identify = "SELECT pid, backend_start::text FROM pg_stat_get_activity(pg_backend_pid())";
        let (pid, started) = sqlx::query_as(identify).persistent(false).fetch_one(&mut connection).await?;
        Ok((connection, Backend { pid, started }))
    }

    async fn fetch(
        connection: &mut PgConnection,
        _: &Backend,
        statement: &Statement,
        answer: &mut Answer,
    ) -> Result<(), RunError> {
        let query = sqlx::query(AssertSqlSafe(statement.text.as_str()))
            .persistent(statement.text.len() <= MAX_CACHED_STATEMENT);
        let mut rows = statement.parameters.iter().fold(query, values::bind).fetch(connection);
        while let Some(row) = rows.try_next().await.map_err(classify)? {
            answer.add_row(|index, cell| values::write(&row, index, cell))?;
        }
        Ok(())
    }

    async fn interrupt(&self, backend: &Backend) -> Result<(), sqlx::Error> {
        let cancel = async |connection: &mut PgConnection| {
            sqlx::query("SELECT pg_cancel_backend(pid) FROM pg_stat_get_activity($1) WHERE backend_start::text IS NOT DISTINCT FROM $2")
                .bind(backend.pid)
                .bind(&backend.started)
                .execute(connection)
                .await
        };
        let mut kept = self.canceller.lock().await;
        if let Some(mut connection) = kept.take()
            && cancel(&mut connection).await.is_ok()
        {
            *kept = Some(connection);
            return Ok(());
        }
        let mut connection = self.options.connect().await?;
        cancel(&mut connection).await?;
        *kept = Some(connection);
        Ok(())
    }
}

/// <https://www.postgresql.org/docs/current/errcodes-appendix.html>
fn classify(error: sqlx::Error) -> RunError {
    let sqlx::Error::Database(reported) = &error else { return driver_error(error) };
    let (code, message) = (reported.code().unwrap_or_default(), reported.message().to_owned());
    match (&*code, code.get(..2).unwrap_or_default()) {
        ("57014", _) => RunError::Timeout,
        ("22003" | "22008", _) => RunError::Overflow,
        // P0 is an error raised by a function in a rule or a view, with whatever text it likes.
        (_, "22" | "21" | "P0") | ("42P21" | "42P22", _) => RunError::BadData(message),
        (_, "54") => RunError::TooComplex(message),
        // A replica cancels a statement that conflicts with recovery with 40001.
        (_, "08" | "53" | "57") | ("40001", _) => RunError::Unreachable(message),
        _ => RunError::Other(message),
    }
}
