//! Writes the levels of a plan, each a `SELECT` over the one before.

use super::dialect::{MAX_STATEMENT_BYTES, Sql, SqlFn};
use super::expression::AllOf;
use super::statement::Width;
use super::width::Guard;
use super::{Dialect, Statement, Writer, source};
use crate::claims::Claims;
use crate::expr::{Definition, Node, Predicate, SortKey};
use crate::failure::{Failure, Kind, Locate, Outcome, refuse};
use crate::names::quoted;
use crate::plan::{Level, Plan};
use crate::value::Value;

/// The statement answers one row more than the limit, which tells whether the answer is truncated.
pub(crate) fn render(plan: &Plan<'_>, claims: &Claims<'_>, dialect: &dyn Dialect, width: Width) -> Outcome<Statement> {
    let mut sql = Writer::new(dialect, Some(claims));
    let answer = &plan.answer;
    // Left unnamed, a value could take a slot's name in PostgreSQL, and ORDER BY would then mean the value.
    let values = answer.row.iter().zip(1_usize..);
    let guard = &Guard::new(answer, width, dialect);
    let values = values.map(|((_, expr), number)| {
        SqlFn(move |sql| {
            match &expr.node {
                Node::Cell(cell) if sql.dialect.answers_as_stored(*cell) => guard.write(sql, expr, &cell.slot),
                _ => guard.write(sql, expr, expr),
            }
            sql.put(" AS k").put(number);
        })
    });
    sql.put(if answer.row.is_empty() { "SELECT 1" } else { "SELECT " }).list(", ", values);
    // Paging would have SQLite read a wide cell before it is measured.
    if plan.paged.is_empty() || width != Width::Narrow {
        page(&mut sql, plan);
    } else {
        page(sql.put("\nFROM (SELECT ").list(", ", &plan.paged), plan);
        let alias = sql.new_alias();
        order_by(sql.put(") AS ").put(alias), plan);
    }
    let statement = Statement { width, ..sql.finish() };
    if let Some(claim) = statement.unconvertible {
        return Err(Failure::forbidden(format!("The user's claim {} is not an integer.", quoted(claims.name(claim)))));
    }
    if let Some(what) = &statement.unsupported {
        return Err(Failure::new(Kind::Unsupported, format!("{} does not support {what}.", dialect.name())));
    }
    if statement.text.len() > MAX_STATEMENT_BYTES {
        return refuse("The query is too large once it is written as SQL. Nest less, or ask for less at once.")
            .at("query");
    }
    let most = dialect.max_parameters();
    if statement.parameters.len() > most {
        return refuse(format!("The query has more literals than this database takes ({most}). Use fewer."))
            .at("query");
    }
    Ok(statement)
}

fn page(sql: &mut Writer<'_>, plan: &Plan<'_>) {
    from_where(sql, plan, &plan.inner, &plan.filter);
    order_by(sql, plan);
    // The limit is our own number. As a parameter it would make PostgreSQL's reused plans guess at it.
    sql.put("\nLIMIT ").put(plan.answer.limit as usize + 1);
    if plan.answer.offset > 0 {
        sql.put(" OFFSET ").put(Value::Offset(plan.answer.offset));
    }
}

fn order_by(sql: &mut Writer<'_>, plan: &Plan<'_>) {
    if !plan.answer.order.is_empty() {
        let keys = plan.answer.order.iter().map(|key| SqlFn(move |sql| sort_key(sql, key, plan.inner.is_empty())));
        sql.put("\nORDER BY ").list(", ", keys);
    }
}

fn from_where(sql: &mut Writer<'_>, plan: &Plan<'_>, levels: &[Level<'_>], filter: &[Predicate<'_>]) {
    sql.put("\nFROM ");
    match levels.split_last() {
        Some((level, below)) => subquery(sql, plan, level, below),
        None => source::write_joins(sql, &plan.sources),
    }
    if !filter.is_empty() {
        sql.put("\nWHERE ").put(AllOf(filter));
        for range in plan.date_ranges.iter().filter(|_| levels.is_empty()) {
            sql.dialect.write_date_range(sql, range);
        }
    }
}

fn subquery(sql: &mut Writer<'_>, plan: &Plan<'_>, level: &Level<'_>, below: &[Level<'_>]) {
    let defined = (level.definitions.iter())
        .map(|(slot, definition)| SqlFn(move |sql| _ = sql.put(definition).put(" AS ").put(slot)));
    let between = match (level.definitions.is_empty(), level.passed_on.is_empty()) {
        (true, true) => "1",
        (false, false) => ", ",
        _ => "",
    };
    sql.put("(SELECT ").list(", ", defined).put(between).list(", ", &level.passed_on);
    from_where(sql, plan, below, &level.filter);
    let keys = level.definitions.iter().filter(|(_, definition)| matches!(definition, Definition::GroupKey(_))).count();
    if keys > 0 {
        // By position: an expression written twice would have other parameters, and so count as another one.
        sql.put("\nGROUP BY ").list(", ", 1..=keys);
    }
    if level.fenced {
        let fence = sql.dialect.fence();
        sql.put("\n").put(fence);
    }
    let alias = sql.new_alias();
    sql.put(") AS ").put(alias);
}

fn sort_key(sql: &mut Writer<'_>, key: &SortKey<'_>, over_tables: bool) {
    match key.expr.node {
        Node::Cell(cell) if over_tables && sql.dialect.sorts_as_stored(cell, key.descending) => {
            // An ordinary index serves a sort in both directions only when the sort leaves nulls where they are.
            let plain = if key.descending { "@0 DESC" } else { "@0" };
            sql.fill(if cell.nullable { sql.dialect.nulls_last(key.descending) } else { plain }, &[&cell.slot]);
        }
        _ => key.write(sql),
    }
}
