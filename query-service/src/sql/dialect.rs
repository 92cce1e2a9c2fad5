//! Everything in which engines' SQL differs.
//!
//! A *form* is static SQL with `@0`, `@1`, … where its arguments go. A form for a value binds as tightly as a
//! function call, so that any form may stand inside any other.

use super::writer::Writer;
use crate::catalog::Column;
use crate::expr::{Cell, Expr, Operation, Position, Reducer, Test};
use crate::plan::DateRange;
use crate::schema::Storage;
use crate::settings::ClaimType;
use crate::value::{Type, Value};

/// What it takes to cut an engine's SQL into tokens.
#[derive(Clone, Copy)]
pub(crate) struct Syntax {
    pub(crate) identifier_quote: char,
    pub(crate) parameter_marks: &'static str,
    /// Whether `[name]` is an identifier.
    pub(crate) brackets_quote: bool,
}

pub(crate) trait Dialect: Send + Sync {
    fn syntax(&self) -> Syntax;

    fn max_parameters(&self) -> usize;

    /// The form of a parameter, given its number.
    fn placeholder(&self, value: &Value) -> &'static str;

    /// What stands for a missing optional claim.
    fn null(&self, ty: ClaimType) -> &'static str;

    /// The form that makes a string claim compare exactly, whatever the column's collation or type.
    fn exact_text(&self, claim: &str, meets_numeric_column: bool) -> &'static str;

    /// What goes before an `IN` whose list holds such a claim, as an entry if `direct`.
    fn exact_membership(&self, direct: bool) -> &'static str;

    /// What ends a subquery so that nothing outside is merged with it or pushed into it.
    fn fence(&self) -> &'static str;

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

    /// The form that keeps text that is made from columns from taking on their collation.
    fn made_text(&self, _text: &Expr<'_>) -> &'static str {
        "@0"
    }

    /// Writes a literal to compare with a reading, which may be of `column`.
    fn write_literal(&self, sql: &mut Writer<'_>, value: &Value, _column: Option<&Column>) {
        sql.put(value);
    }

    /// How a computed column of this type is held, and the form that makes it so.
    fn computed(&self, ty: Type) -> (Storage, &'static str);

    /// Writes a test on the stored value itself, so that an index can serve it.
    ///
    /// Returns false, having written nothing, where that would change the answer. The test is then made on the reading.
    fn write_indexed_test(&self, sql: &mut Writer<'_>, cell: Cell<'_>, test: &Test) -> bool;

    /// Writes a further condition that lets an index narrow a range of dates, for an engine whose tests cannot.
    fn write_date_range(&self, _sql: &mut Writer<'_>, _range: &DateRange<'_>) {}

    /// Whether to sort on the stored value, which an index can serve, instead of the reading.
    fn sorts_as_stored(&self, cell: Cell<'_>) -> bool;

    /// The form of an operation whose result has the type `ty`. A date's unit follows the arguments.
    fn operation(&self, operation: Operation, ty: Type) -> &'static str;

    /// Writes the form of `lower` or `upper` so that the mapping goes beyond ASCII.
    fn write_case_mapping(&self, sql: &mut Writer<'_>, form: &'static str, text: &Expr<'_>) {
        sql.fill(form, &[text]);
    }

    /// Writes a match that ignores case and has no wildcards.
    fn write_match(&self, sql: &mut Writer<'_>, subject: &Expr<'_>, position: Position, text: &str);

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
