//! The driver for MySQL and MariaDB: read-only sessions whose settings do not depend on the server's, and `KILL QUERY`.

use futures_util::TryStreamExt;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection, MySqlDatabaseError};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Executor, Row};
use tokio::sync::Mutex;
use url::Url;

use super::{dialect, schema, values};
use crate::answer::Answer;
use crate::database::{
    Driver, Interruption, MAX_CACHED_STATEMENT, Opened, RunError, SERVER_TIMEOUT_MARGIN, driver_error, first_version,
    unconnected, unreadable, with_connect_timeout,
};
use crate::settings::DatabaseSettings;
use crate::sql::{Statement, Width};
use crate::value::Value;

/// Quotients get as many places as in PostgreSQL. Sorts look at 8 KiB of a text, and need the room for that.
const SESSION: &str = "
    SET SESSION TRANSACTION READ ONLY;
    SET autocommit = 1, time_zone = '+00:00', sql_mode = 'NO_UNSIGNED_SUBTRACTION,PIPES_AS_CONCAT', sql_auto_is_null = 0,
        sql_select_limit = 18446744073709551615, div_precision_increment = 20, max_sort_length = 8192,
        sort_buffer_size = CAST(greatest(@@sort_buffer_size, 2097152) AS UNSIGNED)";

/// Its cache of subqueries takes 'a' and 'A' for one key, and so shows one user another's rows. The conditions that it
/// pushes into subqueries can lose rows.
const MARIADB_FAULTS: &str = "optimizer_switch = 'subquery_cache=off,condition_pushdown_for_derived=off'";

/// A connection's id alone could mean another session on another replica behind the same address.
const IDENTIFY: &str = "SELECT connection_id(), concat_ws(' ', @@hostname, @@port, @@server_id)";

const SCHEMA_VERSION: &str = "
    SELECT CAST(sum(crc32(concat_ws('/', CAST(table_name AS BINARY), column_name, column_type, is_nullable, collation_name,
        extra, privileges, column_comment))) AS CHAR)
    FROM information_schema.columns WHERE table_schema = ?
    UNION ALL
    SELECT CAST(sum(crc32(concat_ws('/', CAST(table_name AS BINARY), constraint_name, column_name, referenced_table_name,
        referenced_column_name))) AS CHAR)
    FROM information_schema.key_column_usage WHERE table_schema = ?";

pub(crate) struct MySqlDriver {
    options: MySqlConnectOptions,
    is_mariadb: bool,
    /// Sets the collation and the server's own timeout.
    session: String,
    schemas: Vec<String>,
    canceller: Mutex<Option<(MySqlConnection, Session)>>,
}

pub(crate) struct Session {
    id: u64,
    server: String,
}

impl MySqlDriver {
    pub(crate) async fn open(
        url: &Url,
        settings: &DatabaseSettings,
        other_schemas: &[String],
    ) -> Result<Opened<Self>, String> {
        let options = MySqlConnectOptions::from_url(url).map_err(|error| error.to_string())?;
        let options = options.set_names(false).timezone(None).pipes_as_concat(false).no_engine_substitution(false);
        let options = options.disable_statement_logging();
        let own = options.get_database().ok_or("name a database, as in \"mysql://reader@db/shop\"")?.to_owned();
        let mut schemas = [&[own], other_schemas].concat();
        schemas.sort();
        schemas.dedup();

        let mut connection = with_connect_timeout(options.connect()).await.map_err(unconnected)?;
        let version: String =
            sqlx::query_scalar("SELECT version()").fetch_one(&mut connection).await.map_err(unreadable)?;
        let is_mariadb = version.contains("MariaDB");
        let numbers: Vec<u32> = version.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
        if numbers[..] < *if is_mariadb { &[10, 6, 0] } else { &[8, 0, 17] }.as_slice() {
            return Err(format!(
                "the server is {version}, and MySQL 8.0.17 or MariaDB 10.6 is the oldest that will do"
            ));
        }
        let (collation, timeout) =
            (dialect::MySql::exact_collation_of(is_mariadb), settings.query_timeout.0 + SERVER_TIMEOUT_MARGIN);
        let session = match is_mariadb {
            true => {
                format!(
                    "{SESSION}, NAMES utf8mb4 COLLATE {collation}, {MARIADB_FAULTS}, max_statement_time = {}",
                    timeout.as_secs_f64()
                )
            }
            false => {
                format!("{SESSION}, NAMES utf8mb4 COLLATE {collation}, max_execution_time = {}", timeout.as_millis())
            }
        };
        let driver = Self { options, is_mariadb, session, schemas, canceller: Mutex::new(None) };

        let mut first = driver.prepare(connection).await.map_err(unconnected)?;
        let schema_version = first_version(&driver, &mut first).await?;
        let (schema, default_encoding) =
            schema::read(&mut first.0, &driver.schemas, is_mariadb).await.map_err(unreadable)?;
        let _ = first.0.close().await;
        Ok(Opened {
            driver,
            dialect: Box::new(dialect::MySql { is_mariadb, default_encoding }),
            schema,
            schema_version,
        })
    }

    async fn prepare(&self, mut connection: MySqlConnection) -> Result<(MySqlConnection, Session), sqlx::Error> {
        let row = connection.fetch_one(AssertSqlSafe(format!("{}; {IDENTIFY}", self.session))).await?;
        Ok((connection, Session { id: row.try_get_unchecked(0)?, server: row.try_get_unchecked(1)? }))
    }
}

impl Driver for MySqlDriver {
    type Connection = MySqlConnection;
    type Error = sqlx::Error;
    type Handle = Session;

    fn system(&self) -> &'static str {
        if self.is_mariadb { "mariadb" } else { "mysql" }
    }

    fn schema_version(&self) -> Statement {
        let parameters = self.schemas.iter().flat_map(|name| [name, name]).cloned().map(Value::Text).collect();
        Statement { parameters, ..Statement::of(vec![SCHEMA_VERSION; self.schemas.len()].join(" UNION ALL ")) }
    }

    async fn connect(&self) -> Result<(MySqlConnection, Session), Self::Error> {
        self.prepare(self.options.connect().await?).await
    }

    async fn fetch(
        &self,
        connection: &mut MySqlConnection,
        _: &Session,
        statement: &Statement,
        answer: &mut Answer,
    ) -> Result<(), RunError> {
        let query = sqlx::query(AssertSqlSafe(statement.text.as_str()))
            .persistent(statement.text.len() <= MAX_CACHED_STATEMENT);
        let mut rows = statement.parameters.iter().fold(query, values::bind).fetch(&mut *connection);
        while let Some(row) = rows.try_next().await.map_err(classify)? {
            answer.add_row(|index, cell| values::write(&row, index, cell).map_err(driver_error))?;
            answer.pause().await;
        }
        drop(rows);
        if statement.width != Width::Narrow {
            connection.shrink_buffers();
        }
        Ok(())
    }

    async fn interrupt(&self, session: &Session) -> Result<Interruption, Self::Error> {
        let kill = || AssertSqlSafe(format!("KILL QUERY {}", session.id));
        let mut kept = self.canceller.lock().await;
        if let Some((mut connection, own)) = kept.take().filter(|(_, own)| own.server == session.server)
            && connection.execute(kill()).await.is_ok()
        {
            *kept = Some((connection, own));
            return Ok(Interruption::Sent);
        }
        let (mut connection, own) = self.connect().await?;
        if own.server != session.server {
            return Ok(Interruption::ByClosing);
        }
        connection.execute(kill()).await?;
        *kept = Some((connection, own));
        Ok(Interruption::Sent)
    }
}

/// <https://dev.mysql.com/doc/mysql-errors/8.4/en/server-error-reference.html>, which MariaDB shares below 1900.
fn classify(error: sqlx::Error) -> RunError {
    let reported = error.as_database_error().and_then(|reported| reported.try_downcast_ref::<MySqlDatabaseError>());
    let Some(reported) = reported else { return driver_error(error) };
    let message = reported.message().to_owned();
    match (reported.number(), reported.code().and_then(|state| state.get(..2)).unwrap_or_default()) {
        (1317 | 1969 | 3024, _) => RunError::Timeout,
        (1690, _) => RunError::Overflow,
        // 45 is an error raised by a function in a rule or a view, with whatever text it likes.
        (_, "21" | "22" | "45") | (1366 | 1525 | 3854, _) => RunError::BadData(message),
        // Sort memory, keys, tables, columns, a row's size, a packet's size, parameters, the stack and nesting.
        (1038 | 1070 | 1116 | 1117 | 1118 | 1153 | 1390 | 1436 | 1473, _) => RunError::TooComplex(message),
        // The connection was killed, or closed as idle.
        (_, "08") | (1927 | 3169 | 4031, _) => RunError::Unreachable(message),
        _ => RunError::Other(message),
    }
}
