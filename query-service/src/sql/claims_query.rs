//! Writes the statement that asks the database for a user's claims.

use super::dialect::SqlFn;
use super::{Dialect, Identifier, Statement, Writer};
use crate::catalog::Template;
use crate::claims::Claims;

/// It answers the named columns as text, and at most two rows.
pub(crate) fn claims_query<'n>(
    query: &Template,
    columns: impl Iterator<Item = &'n str>,
    claims: &Claims<'_>,
    dialect: &dyn Dialect,
) -> Statement {
    let mut sql = Writer::new(dialect, Some(claims));
    let alias = sql.new_alias();
    sql.put("SELECT ");
    for column in columns {
        let column = SqlFn(|sql| _ = sql.fill("@0.@1", &[&alias, &Identifier(column)]));
        sql.fill(dialect.as_claim_text(), &[&column]).put(", ");
    }
    sql.put("1 FROM ").pieces(&query.pieces, alias).put(" AS ").put(alias).put(" LIMIT 2");
    sql.finish()
}
