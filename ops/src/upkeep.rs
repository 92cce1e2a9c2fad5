//! Deletes what has expired, and entries of the audit log and the ledger that are past their limits.

use std::time::Duration;

use sqlx::AssertSqlSafe;

use crate::store::{Store, in_time};
use crate::{Result, now};

const INTERVAL: Duration = Duration::from_secs(60);

/// The most entries that go at once, so that nothing waits long for the write lock.
const STEP: i64 = 10_000;

pub(crate) struct Limits {
    pub(crate) age: Duration,
    pub(crate) entries: u32,
}

/// Says how long to rest before the next time.
pub(crate) async fn run(store: &Store, limits: &Limits) -> Duration {
    match in_time(sweep(store, limits)).await {
        Ok(deleted) if deleted >= STEP as u64 => Duration::ZERO,
        Ok(_) => INTERVAL,
        Err(error) => {
            tracing::warn!(%error, "what has expired could not be deleted");
            INTERVAL
        }
    }
}

async fn sweep(store: &Store, limits: &Limits) -> Result<u64> {
    let pool = store.pool().await?;
    for table in ["cortex_grants", "cortex_secrets", "cortex_clients", "cortex_approvals", "cortex_handovers"] {
        let delete = format!("DELETE FROM {table} WHERE expires_at < $1");
        sqlx::query(AssertSqlSafe(delete)).bind(now()).execute(pool).await?;
    }
    let mut most_deleted = 0;
    for table in ["cortex_audit", "cortex_ledger"] {
        // Ids follow time closely, so the oldest entries are among the first, and neither limit needs an index.
        let delete = format!(
            "DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE project = $1 ORDER BY id LIMIT $2) \
             AND (at < $3 OR id <= (SELECT max(id) FROM {table}) - $4)"
        );
        let delete = sqlx::query(AssertSqlSafe(delete)).bind(&store.project).bind(STEP);
        let delete = delete.bind(now() - limits.age.as_millis() as i64).bind(i64::from(limits.entries));
        most_deleted = delete.execute(pool).await?.rows_affected().max(most_deleted);
    }
    Ok(most_deleted)
}
