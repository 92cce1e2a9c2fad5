//! Reads a page of the audit log or of the ledger.

use sqlx::AssertSqlSafe;
use sqlx::any::AnyRow;

use crate::store::in_time;
use crate::{Ops, Result};

/// Which entries to read.
#[derive(Default)]
pub struct Filter<'f> {
    /// One subject's, or everyone's.
    pub subject: Option<&'f str>,
    /// Only those before the entry with this id.
    pub before: Option<i64>,
}

impl Ops {
    /// Newest first. Each row has its `id` before `columns`.
    pub(crate) async fn page(&self, table: &str, columns: &str, filter: Filter<'_>, most: i64) -> Result<Vec<AnyRow>> {
        let own = if filter.subject.is_some() { "AND subject = $4" } else { "" };
        let select =
            format!("SELECT id, {columns} FROM {table} WHERE project = $1 AND id < $2 {own} ORDER BY id DESC LIMIT $3");
        let select = sqlx::query(AssertSqlSafe(select)).bind(&self.store.project);
        let select = select.bind(filter.before.unwrap_or(i64::MAX)).bind(most);
        let select = filter.subject.into_iter().fold(select, |select, subject| select.bind(subject.replace('\0', "")));
        in_time(async { Ok(select.fetch_all(self.store.pool().await?).await?) }).await
    }
}
