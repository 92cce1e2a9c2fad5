//! Keeps a row that is too wide inside the database. A driver reads each row whole, so by then it would be too late.
//!
//! A text that would not fit is replaced by a marker. The first attempt gives each text an equal share of a narrow row,
//! which is cheap to test. If a marker comes back, the second measures each row as a whole.

use std::collections::BTreeSet;

use super::dialect::{Dialect, Sql, SqlFn, Writer};
use super::expression::balanced;
use super::statement::Width;
use crate::expr::{Expr, Node, Projection, Slot};
use crate::schema::Storage;
use crate::value::Type;

/// The limit on one answer's texts.
pub(super) struct Guard {
    width: Width,
    max_bytes: usize,
    /// What all of them are made from, as often as the row holds it.
    of_row: Vec<Slot>,
}

impl Guard {
    pub(super) fn new(answer: &Projection<'_>, width: Width, dialect: &dyn Dialect) -> Self {
        let texts: Vec<_> =
            answer.row.iter().map(|(_, expr)| long_texts(expr)).filter(|slots| !slots.is_empty()).collect();
        let max_bytes = match width {
            Width::Narrow => dialect.narrow_row_bytes() / texts.len().max(1),
            Width::Wide { max_bytes, .. } => max_bytes,
        };
        Self { width, max_bytes, of_row: texts.into_iter().flatten().collect() }
    }

    /// Writes `value`, which is how the answer's `expr` is selected.
    pub(super) fn write(&self, sql: &mut Writer<'_>, expr: &Expr<'_>, value: &dyn Sql) {
        let own: Vec<_> = long_texts(expr).into_iter().collect();
        if own.is_empty() {
            return value.write(sql);
        }
        let measured = if self.width == Width::Narrow { &own } else { &self.of_row };
        let form = if measured.len() == 1 { "@0" } else { "coalesce(@0, 0)" };
        let size =
            |slot| SqlFn(move |sql| _ = sql.fill(form, &[&SqlFn(|sql| _ = sql.fill(sql.dialect.size(), &[slot]))]));
        let sizes: Vec<_> = measured.iter().map(|slot: &Slot| size(slot as &dyn Sql)).collect();
        let total = SqlFn(|sql| balanced(sql, "(", " + ", &sizes));
        let form = "CASE WHEN @0 > @1 THEN 'too wide @2' ELSE @3 END";
        sql.fill(form, &[&total, &self.max_bytes, &self.width.marker_number(), value]);
    }
}

/// The slots of unbounded length that a text is made from.
fn long_texts(expr: &Expr<'_>) -> BTreeSet<Slot> {
    let is_short = expr.column().is_some_and(|column| {
        use Storage::*;
        column.is_short
            || matches!(column.storage, Uuid | PackedUuid | Address | Enum(_) | Labelled(..) | Integer | Unsigned)
    });
    match expr.node {
        _ if expr.ty != Type::Text || is_short => BTreeSet::new(),
        Node::Cell(cell) => [cell.slot].into(),
        Node::Earlier(slot, _) => [slot].into(),
        _ => expr.operands().into_iter().flat_map(long_texts).collect(),
    }
}
