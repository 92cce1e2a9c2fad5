//! Writes operands, conditions and the definitions of slots.

use super::dialect::{Sql, SqlFn, Writer};
use crate::catalog::Column;
use crate::expr::{Aggregate, Cell, Comparison, Definition, Expr, Node, Operation, Predicate, SortKey, Test};
use crate::functions::Function;
use crate::value::Type;

/// Longer lists are split in halves: SQLite limits both an expression's depth and a function's arguments to 1000.
const LONGEST_RUN: usize = 16;

/// A raw value, read as its column's type.
pub(super) struct AsColumnType<'a, T>(pub(super) &'a Column, pub(super) T);

/// Conditions that must all hold. There is at least one.
pub(super) struct AllOf<'a, 'c>(pub(super) &'a [Predicate<'c>]);

impl<T: Sql> Sql for AsColumnType<'_, T> {
    fn write(&self, sql: &mut Writer<'_>) {
        // The catalog refuses a column that has no reading.
        let form = sql.dialect.reading(&self.0.storage, self.0.ty).unwrap_or("NULL");
        sql.fill(form, &[&self.1]);
    }
}

impl Sql for Cell<'_> {
    fn write(&self, sql: &mut Writer<'_>) {
        sql.put(AsColumnType(self.column, self.slot));
    }
}

impl Sql for Expr<'_> {
    fn write(&self, sql: &mut Writer<'_>) {
        match self.node {
            Node::Apply(..) | Node::Coalesce(_) | Node::Cases(..) if self.ty == Type::Text => {
                sql.dialect.write_made_text(sql, self, &SqlFn(|sql| self.write_node(sql)));
            }
            _ => self.write_node(sql),
        }
    }
}

impl Expr<'_> {
    fn write_node(&self, sql: &mut Writer<'_>) {
        let form = if self.ty == Type::Text { sql.dialect.text_alternative() } else { "@0" };
        let alternative = |expr| Alternative(form, expr);
        match &self.node {
            Node::Cell(cell) => cell.write(sql),
            Node::Earlier(slot, _) => slot.write(sql),
            Node::Literal(value) => value.write(sql),
            Node::Apply(operation, arguments) => apply(sql, *operation, arguments, self.ty),
            Node::Coalesce(arguments) => {
                balanced(sql, "coalesce(", ", ", &arguments.iter().map(alternative).collect::<Vec<_>>())
            }
            Node::Cases(branches, otherwise) => {
                sql.put("CASE");
                for (when, then) in branches {
                    sql.put(" WHEN ").put(when).put(" THEN ").put(alternative(then));
                }
                if let Some(otherwise) = otherwise {
                    sql.put(" ELSE ").put(alternative(otherwise));
                }
                sql.put(" END");
            }
        }
    }
}

/// One of the values of a `coalesce` or a `case`, in a form.
struct Alternative<'a, 'c>(&'static str, &'a Expr<'c>);

impl Sql for Alternative<'_, '_> {
    fn write(&self, sql: &mut Writer<'_>) {
        sql.fill(self.0, &[self.1]);
    }
}

fn apply(sql: &mut Writer<'_>, operation: Operation, arguments: &[Expr<'_>], ty: Type) {
    let Some(form) = sql.dialect.operation(operation, ty) else { return sql.unsupported(operation.described()) };
    match (operation, arguments) {
        (Operation::Call(Function::Lower | Function::Upper), [text]) => sql.dialect.write_case_mapping(sql, form, text),
        (Operation::StartOf(unit) | Operation::PartOf(unit), [date]) => _ = sql.fill(form, &[date, &unit.sql_name()]),
        (Operation::Rezone(history, direction), [date]) => {
            let [first, second] = sql.dialect.zone_arguments(history, direction);
            sql.fill(form, &[date, &*first, &*second]);
        }
        (Operation::Position, [text, labels @ ..]) => {
            _ = sql.fill(form, &[text, &SqlFn(|sql| _ = sql.list(", ", labels))])
        }
        _ => _ = sql.fill(form, &arguments.iter().map(|argument| argument as &dyn Sql).collect::<Vec<_>>()),
    }
}

pub(super) fn balanced<T: Sql>(sql: &mut Writer<'_>, opening: &'static str, separator: &'static str, parts: &[T]) {
    match parts {
        [only] => sql.put(only),
        _ if parts.len() <= LONGEST_RUN => sql.put(opening).list(separator, parts).put(")"),
        _ => {
            let halves = parts.chunks(parts.len().div_ceil(2));
            let halves = halves.map(|half| SqlFn(move |sql| balanced(sql, opening, separator, half)));
            sql.put(opening).list(separator, halves).put(")")
        }
    };
}

impl Sql for AllOf<'_, '_> {
    fn write(&self, sql: &mut Writer<'_>) {
        match self.0.len() {
            ..=LONGEST_RUN => _ = sql.list(" AND ", self.0),
            _ => balanced(sql, "(", " AND ", self.0),
        }
    }
}

impl Sql for Predicate<'_> {
    fn write(&self, sql: &mut Writer<'_>) {
        match self {
            Self::All(parts) => balanced(sql, "(", " AND ", parts),
            Self::Any(parts) => balanced(sql, "(", " OR ", parts),
            Self::Compare(left, comparison, right) if left.ty == Type::Text => {
                sql.dialect.write_text_comparison(
                    sql,
                    (left, left.made_from().or(right.made_from())),
                    *comparison,
                    right,
                );
            }
            Self::Compare(left, comparison, right) => _ = sql.put(left).put(comparison).put(right),
            Self::Test(subject, Test::Match { position, text, negated }) => {
                sql.put(if *negated { "NOT " } else { "" });
                sql.dialect.write_match(sql, subject, *position, text);
            }
            Self::Test(subject, test) => {
                let indexed =
                    matches!(subject.node, Node::Cell(cell) if sql.dialect.write_indexed_test(sql, cell, test));
                if !indexed {
                    sql.dialect.write_read_test(sql, subject, test);
                }
            }
        }
    }
}

impl Sql for Comparison {
    fn write(&self, sql: &mut Writer<'_>) {
        sql.put(match self {
            Self::Equal => " = ",
            Self::NotEqual => " <> ",
            Self::Greater => " > ",
            Self::AtLeast => " >= ",
            Self::Less => " < ",
            Self::AtMost => " <= ",
        });
    }
}

impl Sql for SortKey<'_> {
    fn write(&self, sql: &mut Writer<'_>) {
        sql.fill(sql.dialect.nulls_last(self.descending), &[&self.expr]);
    }
}

impl Sql for Definition<'_> {
    fn write(&self, sql: &mut Writer<'_>) {
        match self {
            Self::GroupKey(expr) => expr.write(sql),
            Self::Aggregate { aggregate, of, filter } => {
                let (form, value) = aggregate_form(sql, *aggregate, of.as_ref());
                if filter.is_empty() {
                    sql.fill(form, &[value, &""]);
                } else if sql.dialect.has_aggregate_filter() {
                    sql.fill(form, &[value, &SqlFn(|sql| _ = sql.fill(" FILTER (WHERE @0)", &[&AllOf(filter)]))]);
                } else {
                    let value = if of.is_some() { value } else { &"1" };
                    sql.fill(
                        form,
                        &[&SqlFn(|sql| _ = sql.fill("CASE WHEN @0 THEN @1 END", &[&AllOf(filter), value])), &""],
                    );
                }
            }
            Self::Window { aggregate: aggregate @ (Aggregate::Min | Aggregate::Max), of: Some(of), partition }
                if sql.dialect.rescans_for_extremes() =>
            {
                let order = [SortKey { expr: of.clone(), descending: *aggregate == Aggregate::Max }];
                over(sql.fill("first_value(@0)", &[of]), partition, &order);
            }
            Self::Window { aggregate, of, partition } => {
                let (form, value) = aggregate_form(sql, *aggregate, of.as_ref());
                sql.fill(form, &[value, &SqlFn(|sql| over(sql, partition, &[]))]);
            }
            Self::RowNumber { partition } => over(sql.put("row_number()"), partition, &[]),
            Self::Rank { partition, order } => over(sql.put("rank()"), partition, order),
        }
    }
}

/// An aggregate's form, and what it reduces.
fn aggregate_form<'e>(sql: &Writer<'_>, aggregate: Aggregate, of: Option<&'e Expr<'_>>) -> (&'static str, &'e dyn Sql) {
    (sql.dialect.aggregate_form(aggregate, of.map_or(Type::Integer, |of| of.ty)), of.map_or(&"*" as &dyn Sql, |of| of))
}

fn over(sql: &mut Writer<'_>, partition: &[Expr<'_>], order: &[SortKey<'_>]) {
    sql.put(" OVER (");
    if !partition.is_empty() {
        sql.put("PARTITION BY ").list(", ", partition).put(if order.is_empty() { "" } else { " " });
    }
    if !order.is_empty() {
        sql.put("ORDER BY ").list(", ", order);
    }
    sql.put(")");
}
