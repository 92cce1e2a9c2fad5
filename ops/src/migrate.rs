//! Brings a store up to this release's version. Several gateways may try at once.

use std::time::Duration;

use sqlx::{AssertSqlSafe, Executor};

use crate::connection::Connection;
use crate::engine::Engine;
use crate::{Error, Result};

/// A released one never changes.
const MIGRATIONS: [&str; 3] =
    [include_str!("../migrations/1.sql"), include_str!("../migrations/2.sql"), include_str!("../migrations/3.sql")];

const JOURNAL_ATTEMPTS: usize = 50;

pub(crate) async fn run(mut connection: Connection, engine: &Engine) -> Result<()> {
    if let Engine::Sqlite(_) = engine {
        write_ahead(&mut connection).await?;
    }
    if version(&mut connection, engine).await? == MIGRATIONS.len() {
        return Ok(());
    }
    let mut transaction = connection.begin().await?;
    if let Engine::Postgres = engine {
        transaction.execute("SET LOCAL lock_timeout = 0").await?;
        transaction.execute("DO $$ BEGIN PERFORM pg_advisory_xact_lock(hashtext('cortex_versions')); END $$").await?;
    }
    transaction.execute("CREATE TABLE IF NOT EXISTS cortex_versions (version BIGINT PRIMARY KEY)").await?;
    let done = version(&mut transaction, engine).await?;
    for (migration, version) in MIGRATIONS.iter().zip(1_i64..).skip(done) {
        transaction.execute(AssertSqlSafe(migration.replace("{serial}", engine.serial_key()))).await?;
        sqlx::query("INSERT INTO cortex_versions VALUES ($1)").bind(version).execute(&mut *transaction).await?;
    }
    Ok(transaction.commit().await?)
}

/// Fails if the store is too new, or could not be written. It changes nothing.
pub(crate) async fn check(connection: &mut Connection, engine: &Engine) -> Result<()> {
    const MAY_CREATE: &str = "SELECT count(*) WHERE has_schema_privilege(current_schema(), 'CREATE')";
    let is_current = version(connection, engine).await? == MIGRATIONS.len();
    match engine {
        // SQLite opens a file that it may not write as read-only, and says so only at a write. This one writes nothing.
        Engine::Sqlite(_) => _ = connection.execute("PRAGMA incremental_vacuum(1)").await?,
        Engine::Postgres if is_current => {}
        Engine::Postgres => {
            if sqlx::query_scalar::<_, i64>(MAY_CREATE).fetch_one(connection).await? == 0 {
                return Err(Error::Unavailable("its role may not create tables".to_owned()));
            }
        }
    }
    Ok(())
}

async fn version(connection: &mut Connection, engine: &Engine) -> Result<usize> {
    let tables = match engine {
        Engine::Sqlite(_) => "SELECT count(*) FROM sqlite_schema WHERE name = 'cortex_versions'",
        Engine::Postgres => "SELECT count(to_regclass('cortex_versions'))",
    };
    if sqlx::query_scalar::<_, i64>(tables).fetch_one(&mut *connection).await? == 0 {
        return Ok(0);
    }
    let found: i64 = sqlx::query_scalar("SELECT count(*) FROM cortex_versions").fetch_one(connection).await?;
    usize::try_from(found).ok().filter(|found| *found <= MIGRATIONS.len()).ok_or_else(|| {
        let known = MIGRATIONS.len();
        Error::Unavailable(format!("it has version {found}, and this release knows only {known}; upgrade cortex-host"))
    })
}

/// With this journal, readers never wait. SQLite may refuse the switch at once while another process makes it.
async fn write_ahead(connection: &mut Connection) -> Result<()> {
    const SWITCH: &str = "PRAGMA journal_mode = WAL";
    for _ in 1..JOURNAL_ATTEMPTS {
        match connection.execute(SWITCH).await {
            Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some("5") => {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            outcome => return Ok(outcome.map(drop)?),
        }
    }
    Ok(connection.execute(SWITCH).await.map(drop)?)
}
