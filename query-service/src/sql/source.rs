//! Writes each table as a subquery of its visible rows. No other part of a statement names a table.

use super::dialect::{Alias, Sql, SqlFn};
use super::expression::AsColumnType;
use super::{Dialect, Identifier, Statement, Writer};
use crate::catalog::{Column, Field, KeyPair, Rows, Template};
use crate::claims::Claims;
use crate::expr::{Comparison, JoinKey, Source};
use crate::schema::TableName;
use crate::value::Type;

pub(super) fn write_joins(sql: &mut Writer<'_>, sources: &[Source<'_>]) {
    for source in sources {
        if source.on.is_empty() {
            sql.put(source);
        } else {
            sql.put("\nLEFT JOIN ").put(source).put(" ON ").list(" AND ", &source.on);
        }
    }
}

/// A statement that answers no row, and that the database refuses unless the SQL is sound on this table alone.
///
/// `computed` is the type of a computed column, or `None` for a scope. Both are tried as conditions, where an aggregate
/// or a window function is not allowed.
pub(crate) fn probe(
    table: &TableName,
    template: &Template,
    computed: Option<Type>,
    claims: &Claims<'_>,
    dialect: &dyn Dialect,
) -> Statement {
    let mut sql = Writer::new(dialect, Some(claims));
    let alias = sql.new_alias();
    sql.fill("SELECT 1 FROM @0 AS @1 WHERE ", &[table, &alias]);
    match computed {
        Some(ty) => sql.put(Computed(template, ty, alias)).put(" IS NULL"),
        None => sql.template(template, alias),
    };
    sql.put(" LIMIT 0");
    sql.finish()
}

impl Sql for Source<'_> {
    fn write(&self, sql: &mut Writer<'_>) {
        let form = if self.row_number.is_some() { sql.dialect.read_once() } else { "@0" };
        sql.fill(form, &[&SqlFn(|sql| self.write_subquery(sql))]);
        let alias = sql.new_alias();
        sql.put(" AS ").put(alias);
    }
}

impl Source<'_> {
    fn write_subquery(&self, sql: &mut Writer<'_>) {
        let table = sql.new_alias();
        let visible = RowIsVisible { rows: self.rows, leads_to: self.leads_to, table };
        let fields = self.fields.iter().map(|(slot, column)| {
            SqlFn(move |sql| {
                let value = StoredValue(column, table);
                // PostgreSQL may work a selected value out before a scope that it has turned into a join.
                match column.field.can_fail() && visible.is_restricted() {
                    true => sql.fill("CASE WHEN @0 THEN @1 END", &[&visible, &value]),
                    false => sql.put(value),
                }
                .put(" AS ")
                .put(slot);
            })
        });
        sql.put(if self.fields.is_empty() { "(SELECT 1" } else { "(SELECT " }).list(", ", fields);
        if let Some(slot) = self.row_number {
            sql.put(", row_number() OVER () AS ").put(slot);
        }
        sql.put(" FROM ").put(&self.rows.table).put(" AS ").put(table);
        if visible.is_restricted() {
            sql.put(" WHERE ").put(visible);
        }
        if self.fenced {
            let fence = sql.dialect.fence();
            sql.put(" ").put(fence);
        }
        sql.put(")");
    }
}

/// Holds for the rows of `table` that the user may see.
#[derive(Clone, Copy)]
struct RowIsVisible<'c> {
    rows: &'c Rows,
    leads_to: Option<(&'c [KeyPair], &'c Rows)>,
    table: Alias,
}

impl RowIsVisible<'_> {
    fn is_restricted(self) -> bool {
        self.rows.are_restricted() || self.leads_to.is_some()
    }
}

impl Sql for RowIsVisible<'_> {
    fn write(&self, sql: &mut Writer<'_>) {
        let mut separator = "";
        if let Some(scope) = &self.rows.scope {
            sql.template(scope, self.table);
            separator = " AND ";
        }
        let via = self.rows.via.as_ref().map(|reach| (&reach.keys[..], &reach.target));
        for (keys, rows) in via.into_iter().chain(self.leads_to) {
            let target = RowIsVisible { rows, leads_to: None, table: sql.new_alias() };
            let keys = keys.iter().map(|pair| {
                SqlFn(move |sql| {
                    let (referred, referring) =
                        (StoredValue(&pair.remote, target.table), StoredValue(&pair.local, self.table));
                    equate(sql, (&pair.remote, referred), (&pair.local, referring), pair.converted);
                })
            });
            sql.put(separator)
                .fill("EXISTS (SELECT 1 FROM @0 AS @1 WHERE ", &[&rows.table, &target.table])
                .list(" AND ", keys);
            if target.is_restricted() {
                sql.put(" AND ").put(target);
            }
            sql.put(")");
            separator = " AND ";
        }
    }
}

impl Sql for JoinKey<'_> {
    fn write(&self, sql: &mut Writer<'_>) {
        let [referred, referring] = [self.referred, self.referring].map(|cell| (cell.column, cell.slot));
        equate(sql, referred, referring, self.converted);
    }
}

fn equate<T: Sql>(sql: &mut Writer<'_>, left: (&Column, T), right: (&Column, T), converted: bool) {
    match converted {
        true if left.0.ty == Type::Text => {
            let (column, left, right) = (left.0, AsColumnType(left.0, left.1), AsColumnType(right.0, right.1));
            sql.dialect.write_text_comparison(sql, (&left, Some(column)), Comparison::Equal, &right);
        }
        true => _ = sql.put(AsColumnType(left.0, left.1)).put(" = ").put(AsColumnType(right.0, right.1)),
        false => _ = sql.put(left.1).put(" = ").put(right.1),
    }
}

/// A column's value as its table has it.
struct StoredValue<'c>(&'c Column, Alias);

impl Sql for StoredValue<'_> {
    fn write(&self, sql: &mut Writer<'_>) {
        let Self(column, table) = *self;
        match &column.field {
            Field::Stored(name) | Field::Derived(name) => {
                let qualified = SqlFn(|sql| _ = sql.put(table).put(".").put(Identifier(name)));
                sql.fill(sql.dialect.selecting(&column.storage), &[&qualified])
            }
            Field::Computed(template) => sql.put(Computed(template, column.ty, table)),
        };
    }
}

struct Computed<'c>(&'c Template, Type, Alias);

impl Sql for Computed<'_> {
    fn write(&self, sql: &mut Writer<'_>) {
        let Self(template, ty, table) = *self;
        sql.dialect.write_computed(sql, ty, &SqlFn(|sql| _ = sql.template(template, table)));
    }
}
