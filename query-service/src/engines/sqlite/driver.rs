//! The SQLite driver: read-only connections with the `cortex_` functions, interrupted through a progress handler.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::TryStreamExt;
use sqlx::query::Query;
use sqlx::sqlite::{SqliteArguments, SqliteConnectOptions, SqliteConnection, SqliteRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, Row, TypeInfo, ValueRef};
use tokio::sync::Mutex;

use super::{dialect, functions, register, schema};
use crate::answer::{Answer, CellWriter};
use crate::calendar::SECOND;
use crate::database::{Driver, Interruption, MAX_CACHED_STATEMENT, Opened, RunError, driver_error, first_version};
use crate::sql::{Statement, Width};
use crate::value::{Value, nearest_double};

/// How many steps of SQLite's virtual machine pass between two looks at the interrupt flag.
const STEPS_PER_CHECK: i32 = 1000;

/// SQLite recurses over an expression, up to its limit of 1000 levels.
const THREAD_STACK_BYTES: usize = 8 << 20;

/// Rows that a connection's thread may read ahead.
const BUFFERED_ROWS: usize = 32;

/// SQLite works in our own memory. A statement that meets a longer value is run again as a wide one.
const MAX_NARROW_VALUE_BYTES: i32 = 4 << 20;

pub(crate) struct SqliteDriver {
    options: SqliteConnectOptions,
    /// Held for a wide statement, which may read a cell of any size.
    wide_turn: Mutex<()>,
}

impl SqliteDriver {
    pub(crate) async fn open(url: &str, directory: &Path) -> Result<Opened<Self>, String> {
        let options = url.parse::<SqliteConnectOptions>().map_err(|error| error.to_string())?;
        let file = directory.join(options.get_filename());
        if !file.is_file() {
            return Err(format!("there is no database file {}", file.display()));
        }
        let options = options.filename(&file).read_only(true).create_if_missing(false).row_buffer_size(BUFFERED_ROWS);
        let options = options.thread_stack_size(THREAD_STACK_BYTES).disable_statement_logging();
        let driver = Self { options, wide_turn: Mutex::default() };
        let unreadable = |error| format!("cannot read {}: {error}", file.display());
        let mut first = driver.connect().await.map_err(unreadable)?;
        let schema_version = first_version(&driver, &mut first).await.map_err(explain_read_only)?;
        let schema = schema::read(&mut first.0).await.map_err(unreadable)?;
        let _ = first.0.close().await;
        Ok(Opened { driver, dialect: Box::new(dialect::Sqlite), schema, schema_version })
    }
}

/// Opening it as immutable would work, but gives wrong rows once anything writes to it.
fn explain_read_only(cause: String) -> String {
    if !cause.contains("readonly database") && !cause.contains("unable to open") {
        return cause;
    }
    format!(
        "{cause}. A file in WAL mode needs its -wal and -shm files, which a reader must be able to create. Let this user \
         write to the folder, or add ?immutable=true to the URL if nothing ever changes the file"
    )
}

async fn connect(
    options: &SqliteConnectOptions,
    interrupted: &Arc<AtomicBool>,
    max_value_bytes: i32,
) -> Result<SqliteConnection, sqlx::Error> {
    let (mut connection, watched) = (options.connect().await?, Arc::clone(interrupted));
    let mut handle = connection.lock_handle().await?;
    handle.set_progress_handler(STEPS_PER_CHECK, move || !watched.load(Ordering::Relaxed));
    register::all(&mut handle)?;
    register::limit_length(&mut handle, max_value_bytes);
    drop(handle);
    Ok(connection)
}

async fn fetch_rows(
    connection: &mut SqliteConnection,
    statement: &Statement,
    answer: &mut Answer,
) -> Result<(), RunError> {
    let query =
        sqlx::query(AssertSqlSafe(statement.text.as_str())).persistent(statement.text.len() <= MAX_CACHED_STATEMENT);
    let mut rows = statement.parameters.iter().fold(query, bind).fetch(connection);
    while let Some(row) = rows.try_next().await.map_err(classify)? {
        answer.add_row(|index, cell| write(&row, index, cell).map_err(driver_error))?;
        answer.pause().await;
    }
    Ok(())
}

impl Driver for SqliteDriver {
    type Connection = SqliteConnection;
    type Error = sqlx::Error;
    type Handle = Arc<AtomicBool>;

    fn system(&self) -> &'static str {
        "sqlite"
    }

    /// It also tells which file has the name now, since open connections go on reading one that has been replaced.
    fn schema_version(&self) -> Statement {
        let file = std::fs::metadata(self.options.get_filename()).ok();
        #[cfg(unix)]
        let identity = file.map(|file| std::os::unix::fs::MetadataExt::ino(&file));
        #[cfg(not(unix))]
        let identity = file.and_then(|file| file.created().ok());
        let parameters = vec![Value::Text(format!("{identity:?}"))];
        Statement { parameters, ..Statement::of("SELECT ? || schema_version FROM pragma_schema_version") }
    }

    async fn connect(&self) -> Result<(SqliteConnection, Arc<AtomicBool>), Self::Error> {
        let interrupted = Arc::default();
        Ok((connect(&self.options, &interrupted, MAX_NARROW_VALUE_BYTES).await?, interrupted))
    }

    async fn fetch(
        &self,
        connection: &mut SqliteConnection,
        interrupted: &Arc<AtomicBool>,
        statement: &Statement,
        answer: &mut Answer,
    ) -> Result<(), RunError> {
        interrupted.store(false, Ordering::Relaxed);
        if statement.width != Width::Narrow {
            let _turn = self.wide_turn.lock().await;
            let mut own =
                connect(&self.options.clone().row_buffer_size(1), interrupted, i32::MAX).await.map_err(classify)?;
            return fetch_rows(&mut own, statement, answer).await;
        }
        match fetch_rows(connection, statement, answer).await {
            // The value may be a hidden row's, so this must not decide whether the query fails.
            Err(RunError::BadData(cause)) if cause.contains("too big") => answer.note_wide_row(),
            fetched => fetched?,
        }
        Ok(())
    }

    async fn interrupt(&self, interrupted: &Arc<AtomicBool>) -> Result<Interruption, Self::Error> {
        interrupted.store(true, Ordering::Relaxed);
        Ok(Interruption::Sent)
    }
}

fn bind<'q>(
    query: Query<'q, sqlx::Sqlite, SqliteArguments>,
    value: &Value,
) -> Query<'q, sqlx::Sqlite, SqliteArguments> {
    match value {
        Value::Integer(number) | Value::Offset(number) => query.bind(number),
        Value::Decimal(number) => match value.whole() {
            Some(whole) => query.bind(whole),
            None => query.bind(nearest_double(number)),
        },
        Value::Float(number) => query.bind(number),
        Value::Text(text) => query.bind(text),
        Value::Boolean(truth) => query.bind(truth),
        Value::Uuid(uuid) => query.bind(uuid.to_string()),
        Value::Date(moment) | Value::Instant(moment) | Value::LocalDateTime(moment) => query.bind(moment.0),
        Value::Shift(seconds) => query.bind(i64::from(*seconds) * SECOND),
        Value::Seconds(_) => unreachable!("only PostgreSQL's dialect binds arrays"),
    }
}

fn write(row: &SqliteRow, index: usize, cell: CellWriter<'_>) -> Result<(), sqlx::Error> {
    let value = row.try_get_raw(index)?;
    match value.type_info().name() {
        _ if value.is_null() => cell.null(),
        "INTEGER" => cell.integer(row.try_get_unchecked(index)?),
        "REAL" => cell.double(row.try_get_unchecked(index)?),
        _ => cell.text(row.try_get_unchecked(index)?),
    }
    Ok(())
}

/// <https://sqlite.org/rescode.html>. Most faults share one code, so their messages tell them apart.
fn classify(error: sqlx::Error) -> RunError {
    let sqlx::Error::Database(reported) = &error else { return driver_error(error) };
    let primary_code = reported.code().and_then(|code| code.parse::<i32>().ok()).map(|code| code & 0xff);
    let message = reported.message().to_owned();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    match primary_code {
        Some(libsqlite3_sys::SQLITE_INTERRUPT) => RunError::Timeout,
        Some(libsqlite3_sys::SQLITE_BUSY | libsqlite3_sys::SQLITE_CANTOPEN | libsqlite3_sys::SQLITE_IOERR) => {
            RunError::Unreachable(message)
        }
        Some(libsqlite3_sys::SQLITE_TOOBIG) => RunError::BadData(message),
        _ if says(&["integer overflow", functions::OVERFLOW]) => RunError::Overflow,
        _ if says(&["JSON"]) => RunError::BadData(message),
        _ if says(&["too many", "too large", "at most", "Recursion limit"]) => RunError::TooComplex(message),
        _ => RunError::Other(message),
    }
}
