//! Deletes what has expired, and entries of the audit log and the ledger that are past their limits.

use std::sync::Weak;
use std::time::Duration;

use sqlx::AssertSqlSafe;

use crate::paging::LOGS;
use crate::store::{Store, with_timeout};
use crate::{Result, now};

const INTERVAL: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// The most entries that go at once, so that nothing waits long for the write lock.
const STEP: i64 = 10_000;

const OF_PERSON: &str = "project = $1 AND subject = $2 AND tenant = $3";

pub(crate) struct Limits {
    pub(crate) age: Duration,
    pub(crate) entries: u32,
}

/// Ends once nothing else holds the store.
pub(crate) async fn run(store: Weak<Store>, limits: Limits) {
    let mut pause = FIRST_PAUSE;
    loop {
        tokio::time::sleep(pause).await;
        let Some(store) = store.upgrade() else { return };
        if store.exists() {
            pause = INTERVAL;
            if let Err(error) = sweep(&store, &limits).await {
                tracing::warn!(%error, "what has expired could not be deleted");
            }
        }
    }
}

async fn sweep(store: &Store, limits: &Limits) -> Result<()> {
    // A new one is stored just before its session.
    const UNUSED: &str =
        "DELETE FROM cortex_sign_ins WHERE fresh_until < $1 AND id NOT IN (SELECT sign_in FROM cortex_grants)";
    with_timeout(async {
        let pool = store.pool().await?;
        for table in ["cortex_grants", "cortex_secrets", "cortex_clients", "cortex_approvals", "cortex_handovers"] {
            let delete = format!("DELETE FROM {table} WHERE expires_at < $1");
            sqlx::query(AssertSqlSafe(delete)).bind(now()).execute(pool).await?;
        }
        Ok(sqlx::query(UNUSED).bind(now() - INTERVAL.as_millis() as i64).execute(pool).await?)
    })
    .await?;
    for table in LOGS {
        while with_timeout(delete_old(store, table, limits.age)).await? == STEP as u64 {}
        trim(store, table, limits.entries.into()).await?;
    }
    Ok(())
}

/// Ids follow time closely, so the oldest entries are among the first, and their time needs no index.
async fn delete_old(store: &Store, table: &str, age: Duration) -> Result<u64> {
    let delete = format!(
        "DELETE FROM {table} WHERE id IN (SELECT id FROM {table} WHERE project || '' = $1 ORDER BY id LIMIT $2) AND at < $3"
    );
    let delete =
        sqlx::query(AssertSqlSafe(delete)).bind(&store.project).bind(STEP).bind(now() - age.as_millis() as i64);
    Ok(delete.execute(store.pool().await?).await?.rows_affected())
}

/// Takes from whoever has the most, so that nobody can push another's entries out.
async fn trim(store: &Store, table: &str, most: i64) -> Result<()> {
    let select = format!("SELECT subject, tenant, count(*) FROM {table} WHERE project = $1 GROUP BY subject, tenant");
    let select = sqlx::query_as(AssertSqlSafe(select)).bind(&store.project);
    let people: Vec<(String, String, i64)> = select.fetch_all(store.pool().await?).await?;
    let share = fair_share(people.iter().map(|(.., count)| *count).collect(), most);
    for (subject, tenant, _) in people.iter().filter(|(.., count)| *count > share) {
        while with_timeout(trim_some(store, table, [&store.project, subject, tenant], share)).await? {}
    }
    Ok(())
}

/// The most that each may keep. It is at least the one entry that marks the gap.
fn fair_share(mut counts: Vec<i64>, mut room: i64) -> i64 {
    counts.sort_unstable();
    for (count, others) in counts.iter().zip((1..=counts.len() as i64).rev()) {
        if count * others > room {
            return (room / others).max(1);
        }
        room -= count;
    }
    i64::MAX
}

/// Deletes a person's oldest entries, and turns the one after them into a marker. Says whether there were any.
async fn trim_some(store: &Store, table: &str, person: [&str; 3], share: i64) -> Result<bool> {
    let statement = |sql: String| {
        person.into_iter().fold(sqlx::query_scalar::<_, i64>(AssertSqlSafe(sql)), |query, part| query.bind(part))
    };
    let nth = |order, skipped: i64| {
        statement(format!("SELECT id FROM {table} WHERE {OF_PERSON} ORDER BY id {order} LIMIT 1 OFFSET {skipped}"))
    };
    let pool = store.pool().await?;
    if nth("DESC", share).fetch_optional(pool).await?.is_none() {
        return Ok(false);
    }
    let ends = [nth("DESC", share - 1).fetch_optional(pool).await?, nth("ASC", STEP).fetch_optional(pool).await?];
    let Some(last) = ends.into_iter().flatten().min() else { return Ok(false) };
    let marker = match table {
        "cortex_audit" => format!(
            "action = 'trimmed', protocol = '', client = '', target = '', outcome = '', milliseconds = 0, trace_id = '', \
             input = '', statement = '', count = (SELECT sum(CASE WHEN action IN ('trimmed', 'lost') THEN count ELSE 1 END) \
             FROM {table} WHERE {OF_PERSON} AND id <= {last})"
        ),
        _ => r#"agent = '', record = '{"verdict":"trimmed"}'"#.to_owned(),
    };
    let mut transaction = store.begin().await?;
    statement(format!("UPDATE {table} SET {marker} WHERE {OF_PERSON} AND id = {last}"))
        .fetch_all(&mut *transaction)
        .await?;
    statement(format!("DELETE FROM {table} WHERE {OF_PERSON} AND id < {last}")).fetch_all(&mut *transaction).await?;
    transaction.commit().await?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::fair_share;

    #[test]
    fn only_the_largest_give_way() {
        assert_eq!(fair_share(vec![900, 3, 50], 100), 48);
        assert_eq!(fair_share(vec![900, 3, 10], 100), 87);
        assert_eq!(fair_share(vec![2, 2, 2], 2), 1);
        assert_eq!(fair_share(vec![50, 50], 100), i64::MAX);
    }
}
