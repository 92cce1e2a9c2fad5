//! Everything in which engines' SQL differs. A [`Dialect`] and the [`Writer`] call each other, so they share a module.
//!
//! [`crate::syntax`] says what a *form* is.

mod writer;

pub(crate) use self::writer::{Alias, Identifier, MAX_STATEMENT_BYTES, Sql, SqlFn, Writer};
use crate::catalog::{Column, Role};
use crate::claims::ClaimType;
use crate::expr::{Aggregate, Cell, Comparison, Expr, Operation, Position, Test};
use crate::functions::Function;
use crate::plan::DateRange;
use crate::schema::Storage;
use crate::syntax::Grammar;
use crate::value::{Type, Value};
use crate::zone::{History, ShiftDirection};

pub(crate) trait Dialect: Grammar {
    /// The engine's name, for messages and for recorded schemas.
    fn name(&self) -> &'static str;

    /// What it learnt from the server, for recorded schemas.
    fn to_json(&self) -> serde_json::Value;

    fn max_parameters(&self) -> usize;

    /// The form of a parameter, given its number and its decimal places.
    fn placeholder(&self, value: &Value) -> &'static str;

    /// What stands for a missing optional claim.
    fn null(&self, ty: ClaimType) -> &'static str;

    /// The form of a subquery with no rows, given a null of the right type.
    fn empty_set(&self) -> &'static str {
        "SELECT @0 WHERE 1 = 0"
    }

    /// Writes a claim so that it compares exactly, whatever the collation or the type of what it meets.
    fn write_claim(&self, sql: &mut Writer<'_>, claim: &Value, role: Role);

    /// The form that gives any value as text, and an array as JSON.
    fn as_claim_text(&self) -> &'static str;

    /// What ends a subquery so that nothing outside is merged with it or pushed into it.
    fn fence(&self) -> &'static str;

    /// The form of a subquery that numbers its rows, so that each keeps its number however often it is read.
    fn read_once(&self) -> &'static str {
        "@0"
    }

    /// The form that gives the bytes in a stored value's text, without reading it where the engine can.
    fn size(&self) -> &'static str {
        "octet_length(@0)"
    }

    /// The most bytes of text in a row that is not fetched as a wide one. A driver may hold several rows at once.
    fn narrow_row_bytes(&self) -> usize {
        2 << 20
    }

    /// What goes before a statement to get its plan, and how many columns that answers. The last is the text.
    fn explain(&self) -> (&'static str, usize);

    /// The form that selects a stored value from its table.
    fn selecting(&self, _storage: &Storage) -> &'static str {
        "@0"
    }

    /// The form of one of the values of a `coalesce` or a `case` that gives text.
    fn text_alternative(&self) -> &'static str {
        "@0"
    }

    /// Writes `written`, which makes `text`, with the collation that such text has.
    fn write_made_text(&self, sql: &mut Writer<'_>, _text: &Expr<'_>, written: &dyn Sql) {
        written.write(sql);
    }

    /// Compares two strings, of which the left is made from `column`. Their collations may differ.
    fn write_text_comparison(
        &self,
        sql: &mut Writer<'_>,
        (left, _column): (&dyn Sql, Option<&Column>),
        comparison: Comparison,
        right: &dyn Sql,
    ) {
        sql.fill("@0@1@2", &[left, &comparison, right]);
    }

    /// Writes a test that is no match, on the operand's reading.
    fn write_read_test(&self, sql: &mut Writer<'_>, subject: &Expr<'_>, test: &Test) {
        write_test(sql, subject, test, |sql, value| value.write(sql));
    }

    /// Writes a computed column's SQL in the form that [`Grammar::computed`] gives.
    fn write_computed(&self, sql: &mut Writer<'_>, ty: Type, template: &dyn Sql) {
        sql.fill(self.computed(ty).1, &[template]);
    }

    /// Writes a test on the stored value itself, so that an index can serve it.
    ///
    /// Returns false, having written nothing, where that would change the answer. The test is then made on the reading.
    fn write_indexed_test(&self, sql: &mut Writer<'_>, cell: Cell<'_>, test: &Test) -> bool;

    /// Writes a further condition that lets an index narrow a range of dates, for an engine whose tests cannot.
    fn write_date_range(&self, _sql: &mut Writer<'_>, _range: &DateRange<'_>) {}

    /// Whether the driver turns the stored value into its reading, which spares the database that work.
    fn answers_as_stored(&self, _cell: Cell<'_>) -> bool {
        false
    }

    /// Whether to sort on the stored value, which an index can serve, instead of the reading.
    fn sorts_as_stored(&self, cell: Cell<'_>, descending: bool) -> bool;

    /// The form of a sort key that puts nulls last.
    fn nulls_last(&self, descending: bool) -> &'static str {
        if descending { "@0 DESC NULLS LAST" } else { "@0 NULLS LAST" }
    }

    /// The form of an operation whose result has the type `ty`. A date's unit follows the arguments.
    ///
    /// `None` means that the engine cannot keep the operation's meaning. The query is then refused as unsupported.
    fn operation(&self, operation: Operation, ty: Type) -> Option<&'static str>;

    /// The form of a scalar function, or `None` if the engine does not support it.
    fn function(&self, function: Function, ty: Type) -> Option<&'static str>;

    /// What follows the date in the form of [`Operation::Rezone`].
    fn zone_arguments(&self, history: &'static History, direction: ShiftDirection) -> [Box<dyn Sql>; 2];

    /// Writes the form of `lower` or `upper` so that the mapping goes beyond ASCII.
    fn write_case_mapping(&self, sql: &mut Writer<'_>, form: &'static str, text: &Expr<'_>) {
        sql.fill(form, &[text]);
    }

    /// Writes a match that ignores case and has no wildcards.
    fn write_match(&self, sql: &mut Writer<'_>, subject: &Expr<'_>, position: Position, text: &str);

    /// Without `FILTER`, an aggregate is given null for the rows that its filter leaves out.
    fn has_aggregate_filter(&self) -> bool {
        true
    }

    /// Whether `min` and `max` over a partition read it again for each row. Sorting it once is then asked for instead.
    fn rescans_for_extremes(&self) -> bool {
        false
    }

    /// The form of an aggregate over `@0`, of type `of`. Its `FILTER` or `OVER` clause is `@1`.
    fn aggregate_form(&self, aggregate: Aggregate, of: Type) -> &'static str;
}

/// The aggregates of standard SQL.
pub(crate) fn standard_aggregate(aggregate: Aggregate) -> &'static str {
    match aggregate {
        Aggregate::Count => "count(@0)@1",
        Aggregate::CountDistinct => "count(DISTINCT @0)@1",
        Aggregate::Sum => "sum(@0)@1",
        Aggregate::Avg => "avg(@0)@1",
        Aggregate::Min => "min(@0)@1",
        Aggregate::Max => "max(@0)@1",
    }
}

/// A pattern for `LIKE` in which the text's own wildcards are escaped.
pub(crate) fn like_pattern(position: Position, text: &str) -> Value {
    let text = text.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_");
    Value::Text(match position {
        Position::Anywhere => format!("%{text}%"),
        Position::Start => format!("{text}%"),
        Position::KeyEnd => format!("%{text}"),
    })
}

/// Writes a comparison, a list test or a null test, with each literal as `literal` writes it.
pub(crate) fn write_test(
    sql: &mut Writer<'_>,
    subject: impl Sql,
    test: &Test,
    literal: impl Fn(&mut Writer<'_>, &Value),
) {
    let literal = &literal;
    let values = test.values().iter().map(|value| SqlFn(move |sql| literal(sql, value)));
    sql.put(subject);
    match test {
        Test::Compare(comparison, _) => sql.put(comparison).list("", values),
        Test::In { negated, .. } => sql.put(if *negated { " NOT IN (" } else { " IN (" }).list(", ", values).put(")"),
        Test::Null { negated } => sql.put(if *negated { " IS NOT NULL" } else { " IS NULL" }),
        Test::Match { .. } => unreachable!("a dialect writes its own matches"),
    };
}
