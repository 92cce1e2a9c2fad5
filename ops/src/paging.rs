//! Reads a page of the audit log or of the ledger.

use sqlx::AssertSqlSafe;
use sqlx::any::AnyRow;

use crate::Result;
use crate::store::{Store, with_timeout};

/// The tables that grow with use, and so have a retention and a cap.
pub(crate) const LOGS: [&str; 2] = ["cortex_audit", "cortex_ledger"];

/// Which entries to read.
#[derive(Default)]
pub struct LogFilter<'f> {
    /// One subject's, or everyone's.
    pub subject: Option<&'f str>,
    /// Of that subject's, one tenant's.
    pub tenant: Option<&'f str>,
    /// Only those before the entry with this id.
    pub before: Option<i64>,
}

impl Store {
    /// Newest first. Each row has its `id` before `columns`.
    pub(crate) async fn page(
        &self,
        table: &str,
        columns: &str,
        filter: LogFilter<'_>,
        most: i64,
    ) -> Result<Vec<AnyRow>> {
        let own = match (filter.subject, filter.tenant) {
            (Some(_), Some(_)) => "AND subject = $4 AND tenant = $5",
            (Some(_), None) => "AND subject = $4",
            (None, _) => "",
        };
        // Without the operator, SQLite would read the whole project by the index on persons, and sort it.
        let project = if own.is_empty() { "project || ''" } else { "project" };
        let select = format!(
            "SELECT id, {columns} FROM {table} WHERE {project} = $1 AND id < $2 {own} ORDER BY id DESC LIMIT $3"
        );
        let select = sqlx::query(AssertSqlSafe(select)).bind(&self.project);
        let select = select.bind(filter.before.unwrap_or(i64::MAX)).bind(most);
        let person = filter.subject.into_iter().chain(filter.subject.and(filter.tenant));
        let select = person.fold(select, |select, part| select.bind(part.replace('\0', "")));
        with_timeout(async { Ok(select.fetch_all(self.pool().await?).await?) }).await
    }
}
