//! The PostgreSQL driver: read-only sessions, cancelled from a connection of its own.
//!
//! Behind a transaction pooler a session is not ours. There each statement gets a transaction that holds its settings,
//! nothing stays prepared, and a statement is stopped by closing its connection.

use futures_util::TryStreamExt;
use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, Row};
use tokio::sync::Mutex;
use url::Url;

use super::{errors::classify, policies, schema, values};
use crate::answer::Answer;
use crate::database::{
    Driver, Interruption, MAX_CACHED_STATEMENT, Opened, RunError, SERVER_TIMEOUT_MARGIN, first_version, unconnected,
    unreadable, with_connect_timeout,
};
use crate::settings::DatabaseSettings;
use crate::sql::{Statement, Width};

const OLDEST_VERSION: u32 = 14_00_00;

/// It comes back from the server only if nothing in between has dropped the start-up options.
const MARKER: &str = "cortex_host.direct";

/// PgBouncer's words, and RDS Proxy's.
const REFUSALS_OF_OPTIONS: [&str; 2] = ["unsupported startup parameter", "command-line options"];

/// With this a server notices within a statement that its client has gone. It is refused on Windows.
const WATCH_CLIENT: &str = "SET LOCAL client_connection_check_interval = 200";

pub(crate) struct PostgresDriver {
    options: PgConnectOptions,
    is_behind_a_pooler: bool,
    /// Starts a statement's transaction, where it needs one.
    begin: String,
    canceller: Mutex<Option<PgConnection>>,
}

/// A process id alone could mean another session on another replica behind the same address.
pub(crate) struct Backend {
    pid: i32,
    started: Option<String>,
}

impl PostgresDriver {
    pub(crate) async fn open(url: &Url, settings: &DatabaseSettings) -> Result<Opened<Self>, String> {
        let mut plain = PgConnectOptions::from_url(url).map_err(|error| error.to_string())?;
        if plain.get_application_name().is_none() {
            plain = plain.application_name("cortex-host");
        }
        let plain = plain.disable_statement_logging().extra_float_digits(None);
        let timeout = (settings.query_timeout.0 + SERVER_TIMEOUT_MARGIN).as_millis().to_string();
        // Compiling a large expression just in time can take many seconds, and cannot be cancelled.
        let wanted = [("statement_timeout", timeout.as_str()), ("jit", "off"), ("extra_float_digits", "1")];
        let direct = plain.clone().options(wanted).options([("default_transaction_read_only", "on"), (MARKER, "on")]);

        let connection = if settings.pooler { None } else { connect_directly(&direct).await.map_err(unconnected)? };
        let is_behind_a_pooler = connection.is_none();
        let options = if is_behind_a_pooler { plain.statement_cache_capacity(0) } else { direct };
        let mut connection = match connection {
            Some(connection) => connection,
            None => with_connect_timeout(options.connect()).await.map_err(unconnected)?,
        };
        if connection.server_version_num().is_some_and(|version| version < OLDEST_VERSION) {
            return Err("PostgreSQL 14 or later is needed".to_owned());
        }
        let mut begin = "BEGIN READ ONLY".to_owned();
        if is_behind_a_pooler {
            begin.extend(wanted.map(|(name, value)| format!("; SET LOCAL {name} = {value}")));
            let watching = format!("{begin}; {WATCH_CLIENT}");
            if connection.execute(AssertSqlSafe(watching.as_str())).await.is_ok() {
                begin = watching;
            }
            connection.execute("ROLLBACK").await.map_err(unconnected)?;
        }
        let driver = Self { options, is_behind_a_pooler, begin, canceller: Mutex::new(None) };

        let mut first = (connection, None);
        let schema_version = first_version(&driver, &mut first).await?;
        let (schema, dialect) = schema::read(&mut first.0).await.map_err(unreadable)?;
        let _ = first.0.close().await;
        Ok(Opened { driver, dialect: Box::new(dialect), schema, schema_version })
    }

    async fn fetch_rows(
        &self,
        connection: &mut PgConnection,
        statement: &Statement,
        answer: &mut Answer,
    ) -> Result<(), RunError> {
        if let Some(policies) = &statement.policies {
            policies::enter(connection, policies, !self.is_behind_a_pooler).await?;
        }
        // A kept plan could hold one user's setting, if a policy reads it through a function that is declared immutable.
        let is_kept =
            !self.is_behind_a_pooler && statement.policies.is_none() && statement.text.len() <= MAX_CACHED_STATEMENT;
        let query = sqlx::query(AssertSqlSafe(statement.text.as_str())).persistent(is_kept);
        let mut rows = statement.parameters.iter().fold(query, values::bind).fetch(&mut *connection);
        while let Some(row) = rows.try_next().await.map_err(classify)? {
            answer.add_row(|index, cell| values::write(&row, index, cell))?;
            answer.pause().await;
        }
        drop(rows);
        if statement.width != Width::Narrow {
            connection.shrink_buffers();
        }
        Ok(())
    }
}

/// `None` if a pooler refuses the start-up options, or drops them.
async fn connect_directly(options: &PgConnectOptions) -> Result<Option<PgConnection>, sqlx::Error> {
    let mut connection = match with_connect_timeout(options.connect()).await {
        Err(sqlx::Error::Database(refusal))
            if REFUSALS_OF_OPTIONS.iter().any(|words| refusal.message().contains(words)) =>
        {
            return Ok(None);
        }
        connected => connected?,
    };
    let row = connection.fetch_one(AssertSqlSafe(format!("SELECT current_setting('{MARKER}', true)"))).await?;
    Ok((row.try_get::<Option<&str>, _>(0)? == Some("on")).then_some(connection))
}

impl Driver for PostgresDriver {
    type Connection = PgConnection;
    type Error = sqlx::Error;
    type Handle = Option<Backend>;

    fn system(&self) -> &'static str {
        "postgresql"
    }

    fn schema_version(&self) -> Statement {
        Statement::of(schema::VERSION)
    }

    async fn connect(&self) -> Result<(PgConnection, Option<Backend>), Self::Error> {
        let mut connection = self.options.connect().await?;
        if self.is_behind_a_pooler {
            return Ok((connection, None));
        }
        let row =
            connection.fetch_one("SELECT pid, backend_start::text FROM pg_stat_get_activity(pg_backend_pid())").await?;
        Ok((connection, Some(Backend { pid: row.try_get(0)?, started: row.try_get(1)? })))
    }

    async fn fetch(
        &self,
        connection: &mut PgConnection,
        _: &Option<Backend>,
        statement: &Statement,
        answer: &mut Answer,
    ) -> Result<(), RunError> {
        if !self.is_behind_a_pooler && statement.policies.is_none() {
            return self.fetch_rows(connection, statement, answer).await;
        }
        let fetched = match connection.execute(AssertSqlSafe(self.begin.as_str())).await {
            Ok(_) => self.fetch_rows(connection, statement, answer).await,
            Err(error) => Err(classify(error)),
        };
        // The pool closes the connection after either of these errors, so none goes back inside a transaction.
        if !matches!(fetched, Err(RunError::TooLarge | RunError::Unreachable(_))) {
            connection.execute("ROLLBACK").await.map_err(|error| RunError::Unreachable(error.to_string()))?;
        }
        fetched
    }

    async fn interrupt(&self, backend: &Option<Backend>) -> Result<Interruption, Self::Error> {
        let Some(backend) = backend else { return Ok(Interruption::ByClosing) };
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
            return Ok(Interruption::Sent);
        }
        let mut connection = self.options.connect().await?;
        cancel(&mut connection).await?;
        *kept = Some(connection);
        Ok(Interruption::Sent)
    }
}
