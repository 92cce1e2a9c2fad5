//! Everything in which engines' SQL differs.
//!
//! A *form* is static SQL with `@0`, `@1`, … where its arguments go. A form for a value binds as tightly as a
//! function call, so that any form may stand inside any other.

use super::expression::write_test;
use super::writer::{Sql, Writer};
use crate::catalog::{Column, Exactness, Role};
use crate::claims::ClaimType;
use crate::expr::{Cell, Comparison, Expr, Operation, Position, Reducer, Test};
use crate::plan::DateRange;
use crate::schema::Storage;
use crate::value::{Type, Value};
use crate::zone::{History, Towards};

/// What it takes to read an engine's SQL.
#[derive(Clone, Copy)]
pub(crate) struct Syntax {
    pub(crate) grammar: &'static dyn sqlparser::dialect::Dialect,
    pub(crate) identifier_quote: char,
    /// Whether a name without quotes is in lower case, and one with quotes exact. Otherwise case is ignored.
    pub(crate) folds_names: bool,
    pub(crate) parameter_marks: &'static str,
    /// Whether `[name]` is an identifier.
    pub(crate) brackets_quote: bool,
    /// Whether a backslash escapes in every string.
    pub(crate) backslashes_escape: bool,
    /// Whether `#` starts a comment, and `--` only before a space.
    pub(crate) hash_comments: bool,
    pub(crate) conversion: Conversion,
}

/// When text that meets a number is taken for one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Conversion {
    Never,
    /// In arithmetic, and against a numeric column if it looks like one.
    ByAffinity,
    /// So `'abc' = 0` holds.
    Always,
}

pub(crate) trait Dialect: Send + Sync {
    fn syntax(&self) -> Syntax;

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

    /// The form that makes an operand in the operator's SQL exact, or `None` if it is so already.
    fn exactness(&self, exactness: Exactness) -> Option<&'static str>;

    /// For an engine whose `LIKE` always ignores case: the form of a function that does not, given a row of the text and
    /// the pattern. The pattern starts with its escape character, and the second form makes that U+0001.
    fn exact_like(&self) -> Option<[&'static str; 2]> {
        None
    }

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

    /// The form that reads a stored value as a type, or `None` if the engine cannot.
    ///
    /// It never fails: a value that is not of the type is null.
    fn reading(&self, storage: &Storage, ty: Type) -> Option<&'static str>;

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

    /// How a computed column of this type is held, and the form that makes it so.
    fn computed(&self, ty: Type) -> (Storage, &'static str);

    /// Writes a computed column's SQL in the form that [`Self::computed`] gives.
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
    fn operation(&self, operation: Operation, ty: Type) -> &'static str;

    /// What follows the date in the form of [`Operation::Rezone`].
    fn zone_arguments(&self, history: &'static History, towards: Towards) -> [Box<dyn Sql>; 2];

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
    fn reduction(&self, reducer: Reducer, of: Type) -> &'static str;
}

/// The aggregates of standard SQL.
pub(super) fn standard_reduction(reducer: Reducer) -> &'static str {
    match reducer {
        Reducer::Count => "count(@0)@1",
        Reducer::CountDistinct => "count(DISTINCT @0)@1",
        Reducer::Sum => "sum(@0)@1",
        Reducer::Avg => "avg(@0)@1",
        Reducer::Min => "min(@0)@1",
        Reducer::Max => "max(@0)@1",
    }
}

/// A pattern for `LIKE` in which the text's own wildcards are escaped.
pub(super) fn like_pattern(position: Position, text: &str) -> Value {
    let text = text.replace('\\', "\\\\").replace('%', "\\%").replace('_', "\\_");
    Value::Text(match position {
        Position::Anywhere => format!("%{text}%"),
        Position::Start => format!("{text}%"),
        Position::End => format!("%{text}"),
    })
}
