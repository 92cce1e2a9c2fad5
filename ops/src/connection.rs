//! Connections to either engine, which run sqlx's `Any` queries.
//!
//! sqlx's own `AnyConnection` does not work behind a transaction pooler such as PgBouncer: it sends a start-up parameter
//! that the pooler refuses, and keeps statements prepared in a session that is not ours. So on PostgreSQL every
//! statement here is unnamed, and runs in a transaction, which keeps its two round trips on one session.

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt, TryFutureExt, TryStreamExt};
use sqlx::any::{AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::pool::{PoolConnection, PoolOptions};
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Any, ConnectOptions, Database, Either, Execute, Executor, Postgres, SqlSafeStr, SqlStr, Sqlite};
use sqlx_core::any::AnyConnectionBackend;
use url::Url;

const MAX_CONNECTIONS: u32 = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// SQLite does not wait for its write lock in a transaction that has read already.
const SQLITE_BEGIN: &str = "BEGIN IMMEDIATE";

/// A statement that waits for a lock holds its connection even when its caller has gone. SQLite waits as long.
const POSTGRES_BEGIN: &str = "BEGIN; SET LOCAL lock_timeout = '5s'";

type Output = Either<AnyQueryResult, AnyRow>;

#[derive(Clone, Debug)]
pub(crate) enum Pool {
    Sqlite(sqlx::Pool<Sqlite>),
    Postgres(sqlx::Pool<Postgres>),
}

#[derive(Debug)]
pub(crate) enum Connection {
    Sqlite(PoolConnection<Sqlite>),
    Postgres(PoolConnection<Postgres>),
}

/// Rolled back if it is dropped before its commit.
pub(crate) struct Transaction(Connection);

impl Pool {
    /// Connects to nothing yet.
    pub(crate) fn sqlite(file: &Path) -> Self {
        let options = SqliteConnectOptions::new().filename(file).disable_statement_logging();
        Self::Sqlite(limits().connect_lazy_with(options))
    }

    /// Connects to nothing yet.
    pub(crate) fn postgres(url: &Url) -> sqlx::Result<Self> {
        let options = PgConnectOptions::from_url(url)?.extra_float_digits(None).disable_statement_logging();
        Ok(Self::Postgres(limits().connect_lazy_with(options)))
    }

    /// Fails at once and with the cause, where `acquire` tries again until its time is up and says only that.
    pub(crate) fn try_connecting(&self) -> BoxFuture<'_, sqlx::Result<()>> {
        Box::pin(async move {
            match self {
                Self::Sqlite(_) => Ok(()),
                Self::Postgres(pool) => sqlx::Connection::close(pool.connect_options().connect().await?).await,
            }
        })
    }

    /// The future is boxed, or every crate that awaits it would compile sqlx's drivers again.
    pub(crate) fn acquire(&self) -> BoxFuture<'_, sqlx::Result<Connection>> {
        match self {
            Self::Sqlite(pool) => pool.acquire().map_ok(Connection::Sqlite).boxed(),
            Self::Postgres(pool) => pool.acquire().map_ok(Connection::Postgres).boxed(),
        }
    }
}

fn limits<Engine: Database>() -> PoolOptions<Engine> {
    PoolOptions::new().max_connections(MAX_CONNECTIONS).acquire_timeout(CONNECT_TIMEOUT)
}

impl Connection {
    pub(crate) async fn begin(mut self) -> sqlx::Result<Transaction> {
        let begin = if let Self::Sqlite(_) = self { SQLITE_BEGIN } else { POSTGRES_BEGIN };
        self.backend().begin(Some(begin.into_sql_str())).await?;
        Ok(Transaction(self))
    }

    fn backend(&mut self) -> &mut dyn AnyConnectionBackend {
        match self {
            Self::Sqlite(connection) => &mut **connection,
            Self::Postgres(connection) => &mut **connection,
        }
    }

    /// Reads the statement to its end, since SQLite commits only then.
    async fn run<'q>(&mut self, mut query: impl Execute<'q, Any>) -> sqlx::Result<Vec<Output>> {
        let arguments = query.take_arguments().map_err(sqlx::Error::Encode)?;
        let (is_sqlite, backend) = (matches!(self, Self::Sqlite(_)), self.backend());
        let needs_transaction = !is_sqlite && !backend.is_in_transaction();
        if needs_transaction {
            backend.begin(Some(POSTGRES_BEGIN.into_sql_str())).await?;
        }
        let outputs = backend.fetch_many(query.sql(), is_sqlite, arguments).try_collect().await;
        match outputs {
            Ok(_) if needs_transaction => backend.commit().await?,
            Err(_) if needs_transaction => backend.start_rollback(),
            _ => {}
        }
        outputs
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let is_in_transaction = self.backend().is_in_transaction();
        match self {
            // Its server may have gone silent, and the pool would wait for it without end.
            Self::Postgres(connection) if is_in_transaction => connection.close_on_drop(),
            Self::Sqlite(_) if is_in_transaction => self.backend().start_rollback(),
            _ => {}
        }
    }
}

impl Transaction {
    pub(crate) async fn commit(mut self) -> sqlx::Result<()> {
        self.0.backend().commit().await
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0
    }
}

/// Implements sqlx's `Executor` from an expression that runs one query.
macro_rules! executor {
    ($executor:ty, |$this:ident, $query:ident| $run:expr) => {
        impl<'c> Executor<'c> for $executor {
            type Database = Any;

            fn fetch_many<'e, 'q: 'e, E>(self, $query: E) -> BoxStream<'e, sqlx::Result<Output>>
            where
                'c: 'e,
                E: 'q + Execute<'q, Any>,
            {
                let $this = self;
                $run.map_ok(|outputs| stream::iter(outputs).map(Ok)).try_flatten_stream().boxed()
            }

            fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
            where
                'c: 'e,
                E: 'q + Execute<'q, Any>,
            {
                self.fetch_all(query).map_ok(|rows| rows.into_iter().next()).boxed()
            }

            fn prepare_with<'e>(self, _: SqlStr, _: &'e [AnyTypeInfo]) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
            where
                'c: 'e,
            {
                async { Err(sqlx::Error::InvalidArgument("the ops store keeps no statement prepared".to_owned())) }
                    .boxed()
            }
        }
    };
}

executor!(&'c mut Connection, |connection, query| connection.run(query));
executor!(&'c Pool, |pool, query| async move { pool.acquire().await?.run(query).await });
