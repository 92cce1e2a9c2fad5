//! SQLite, with the `cortex_` functions that every connection is given.
//!
//! Inside a statement a date is an integer: microseconds, as in [`Moment`].

use cortex_host_config::claims::plain_integer;

use super::date_encodings;
use crate::calendar::{DAY, Moment};
use crate::catalog::{Kind, Role};
use crate::claims::ClaimType;
use crate::expr::{Aggregate, Cell, Expr, Operation, Position, Test};
use crate::functions::Function;
use crate::plan::DateRange;
use crate::scale::TimeKind;
use crate::schema::{Affinity, Collation, Storage};
use crate::sql::dialect::{Dialect, Sql, SqlFn, Writer, standard_aggregate, write_test};
use crate::syntax::{Conversion, Exactness, Grammar, Syntax};
use crate::value::{Type, Value};
use crate::zone::{History, ShiftDirection};

#[derive(serde::Deserialize, serde::Serialize)]
pub(crate) struct Sqlite;

impl Grammar for Sqlite {
    /// Backticks, because a name in double quotes that matches no column is silently taken as a string.
    fn syntax(&self) -> Syntax {
        Syntax {
            parser: &sqlparser::dialect::SQLiteDialect {},
            identifier_quote: '`',
            folds_names: false,
            parameter_marks: "?$:@",
            brackets_quote: true,
            backslashes_escape: false,
            hash_comments: false,
            conversion: Conversion::ByAffinity,
        }
    }

    fn exactness(&self, exactness: Exactness) -> Option<&'static str> {
        Some(match exactness {
            // `x IN (…)` compares by the collation of `x` alone: <https://sqlite.org/datatype3.html#collation>.
            Exactness::Text | Exactness::Member => "(@0 COLLATE BINARY)",
            // The cast gives the comparison its affinity, so that it holds for text that looks like a number.
            Exactness::EqualNumber => {
                "(CASE WHEN typeof(@0) = 'text' AND CAST(@0 AS NUMERIC) = @0 AND CAST(CAST(@0 AS INTEGER) AS TEXT) <> @0 \
                 THEN CAST(@0 AS BLOB) ELSE @0 END COLLATE BINARY)"
            }
            Exactness::Integer => {
                "CASE WHEN typeof(@0) <> 'text' THEN @0 WHEN CAST(CAST(@0 AS INTEGER) AS TEXT) = @0 COLLATE BINARY \
                 THEN CAST(@0 AS INTEGER) END"
            }
        })
    }

    fn exact_like(&self) -> Option<[&'static str; 2]> {
        Some(["cortex_like@0", "(char(1) || @0)"])
    }

    fn reading(&self, storage: &Storage, ty: Type) -> Option<&'static str> {
        Some(match (storage, ty) {
            (Storage::Integer, Type::Integer | Type::Decimal) => "@0",
            // A function's result has no collation of its own.
            (Storage::Loose(_, Collation::NoCase), Type::Text) => "(cortex_text(@0) COLLATE NOCASE)",
            (Storage::Loose(_, Collation::RightTrim), Type::Text) => "(cortex_text(@0) COLLATE RTRIM)",
            (_, Type::Text) => "cortex_text(@0)",
            (_, Type::Integer | Type::WideInteger) => "cortex_integer(@0)",
            (_, Type::Decimal | Type::Float) => "cortex_number(@0)",
            (_, Type::Boolean) => "cortex_boolean(@0)",
            (_, Type::Date) => "cortex_date(@0)",
            (_, Type::Instant) => "cortex_instant(@0)",
            (_, Type::LocalDateTime) => "cortex_local(@0)",
        })
    }

    /// The operator's arithmetic is in doubles. PostgreSQL too keeps 15 digits as it turns one into a decimal.
    fn computed(&self, ty: Type) -> (Storage, &'static str) {
        (
            Storage::Loose(Affinity::None, Collation::Binary),
            if ty == Type::Decimal { "cortex_decimal(@0)" } else { "@0" },
        )
    }
}

impl Dialect for Sqlite {
    fn name(&self) -> &'static str {
        "SQLite"
    }

    fn to_json(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    fn max_parameters(&self) -> usize {
        32_766
    }

    /// Numbered parameters take quadratic time to prepare.
    fn placeholder(&self, _value: &Value) -> &'static str {
        "?"
    }

    fn null(&self, _ty: ClaimType) -> &'static str {
        "NULL"
    }

    /// A numeric column would take "007" as 7. It cannot hold such text, so a blob, which equals no cell, stands in.
    fn write_claim(&self, sql: &mut Writer<'_>, claim: &Value, role: Role) {
        let text = match claim {
            Value::Text(text) => text,
            Value::Uuid(_) if role == Role::Ordered(Kind::Number) => return "NULL".write(sql),
            _ if role == Role::Equal(Kind::Text) => {
                sql.fill("(@0 COLLATE BINARY)", &[claim]);
                return;
            }
            _ => return claim.write(sql),
        };
        let looks_numeric =
            text.trim().parse::<f64>().is_ok() && text.contains(|character: char| character.is_ascii_digit());
        match (role, plain_integer(text)) {
            (Role::Ordered(Kind::Number), Some(number)) => sql.put(Value::Integer(number)),
            (Role::Ordered(Kind::Number), None) => sql.put("NULL"),
            (Role::Equal(Kind::Number | Kind::LooseText), None) if looks_numeric => {
                sql.fill("CAST(@0 AS BLOB)", &[claim])
            }
            _ => sql.fill("(@0 COLLATE BINARY)", &[claim]),
        };
    }

    fn as_claim_text(&self) -> &'static str {
        "cortex_text(@0)"
    }

    /// <https://sqlite.org/optoverview.html#flattening>, rule 14.
    fn fence(&self) -> &'static str {
        "LIMIT -1 OFFSET 0"
    }

    fn narrow_row_bytes(&self) -> usize {
        256 << 10
    }

    fn explain(&self) -> (&'static str, usize) {
        ("EXPLAIN QUERY PLAN ", 4)
    }

    fn selecting(&self, storage: &Storage) -> &'static str {
        if matches!(storage, Storage::Loose(_, Collation::Unknown)) { "(@0 COLLATE BINARY)" } else { "@0" }
    }

    /// A reading names its collation, and SQLite applies a named one to the whole expression around it.
    fn write_made_text(&self, sql: &mut Writer<'_>, text: &Expr<'_>, written: &dyn Sql) {
        let mut names_one = false;
        text.walk(&mut |inner| {
            let storage = inner.column().map(|column| &column.storage);
            names_one |= matches!(storage, Some(Storage::Loose(_, Collation::NoCase | Collation::RightTrim)));
        });
        sql.fill(if names_one { "(@0 COLLATE BINARY)" } else { "@0" }, &[written]);
    }

    fn write_indexed_test(&self, sql: &mut Writer<'_>, cell: Cell<'_>, test: &Test) -> bool {
        // Under a fitting affinity, a readable cell is stored as what it reads as.
        let compares_as_read = match (&cell.column.storage, cell.column.ty) {
            (Storage::Loose(Affinity::Numeric, _), ty) if ty.is_number() => true,
            (Storage::Loose(Affinity::Text, _), Type::Text) => true,
            (Storage::Loose(Affinity::Numeric, _), Type::Text) => test.is_lookup(),
            _ => false,
        };
        if !compares_as_read || cell.column.field.can_fail() || test.values().is_empty() {
            return false;
        }
        write_test(sql.put("("), cell.slot, test, |sql, value| value.write(sql));
        sql.put(" AND ").put(cell).put(" IS NOT NULL)");
        true
    }

    /// Cells may spell a date in several ways, so the exact test is on the reading. This one keeps, for each spelling,
    /// a stretch of the index that is sure to hold the range.
    fn write_date_range(&self, sql: &mut Writer<'_>, range: &DateRange<'_>) {
        if range.cell.column.field.can_fail() {
            return;
        }
        // A cell's own offset can put its text up to a day away from its instant.
        let from = range.from.map(|from| Moment(from.0 - DAY));
        let to = range.to.map(|to| Moment(to.0 + 2 * DAY));
        let stretches = date_encodings::stretches(from, to).into_iter().map(|(low, high)| {
            SqlFn(move |sql| _ = sql.fill("(@0 >= @1 AND @0 < @2)", &[&range.cell.slot, &low, &high]))
        });
        sql.put(" AND (").list(" OR ", stretches).put(")");
    }

    /// Any other column may hold a cell that reads as null but is not sorted as one.
    fn sorts_as_stored(&self, cell: Cell<'_>, _descending: bool) -> bool {
        cell.column.storage == Storage::Integer && cell.column.ty.is_number()
    }

    /// SQLite's own arithmetic turns an integer that overflows into a double, and has no decimals.
    fn operation(&self, operation: Operation, ty: Type) -> Option<&'static str> {
        Some(match (operation, ty) {
            (Operation::Call(function), _) => return self.function(function, ty),
            (Operation::Add, Type::Decimal) => "cortex_add(@0, @1)",
            (Operation::Subtract, Type::Decimal) => "cortex_subtract(@0, @1)",
            (Operation::Multiply, Type::Decimal) => "cortex_multiply(@0, @1)",
            (Operation::Divide, Type::Decimal) => "cortex_divide(@0, @1)",
            (Operation::Add, Type::Float) => "cortex_finite(CAST(@0 AS REAL) + @1)",
            (Operation::Subtract, Type::Float) => "cortex_finite(CAST(@0 AS REAL) - @1)",
            (Operation::Multiply, Type::Float) => "cortex_finite(CAST(@0 AS REAL) * @1)",
            (Operation::Divide, _) => "cortex_finite(CAST(@0 AS REAL) / @1)",
            (Operation::Add, _) => "cortex_whole(@0 + @1)",
            (Operation::Subtract, _) => "cortex_whole(@0 - @1)",
            (Operation::Multiply, _) => "cortex_whole(@0 * @1)",
            (Operation::Shift, _) => "(@0 + @1)",
            (Operation::Rezone(..), _) => "@2(@0, @1)",
            (Operation::StartOf(_), _) => "cortex_start_of(@0, '@1')",
            (Operation::PartOf(_), _) => "cortex_part_of(@0, '@1')",
            (Operation::Microseconds(TimeKind::Duration), _) => "cortex_duration(@0)",
            (Operation::Microseconds(_), _) => "cortex_time_of_day(@0)",
            (Operation::Position, _) => return None,
            // Every sum has 19 digits.
            (Operation::Prefix, _) => "((@0 + 5000000000000000000) || @1)",
            (Operation::Unprefix, _) => "substr(@0, 20)",
        })
    }

    fn function(&self, function: Function, ty: Type) -> Option<&'static str> {
        Some(match (function, ty) {
            (Function::Abs, _) => "abs(@0)",
            (Function::Round, _) => "cortex_round(@0, @1)",
            (Function::Lower, _) => "cortex_lower(@0)",
            (Function::Upper, _) => "cortex_upper(@0)",
            (Function::Trim, _) => "trim(@0)",
            (Function::Length, _) => "length(@0)",
        })
    }

    fn zone_arguments(&self, history: &'static History, direction: ShiftDirection) -> [Box<dyn Sql>; 2] {
        let function = match direction {
            ShiftDirection::Local => "cortex_to_local",
            ShiftDirection::Instant => "cortex_to_instant",
        };
        [Box::new(Value::Text(history.name().to_owned())), Box::new(function)]
    }

    fn write_match(&self, sql: &mut Writer<'_>, subject: &Expr<'_>, position: Position, text: &str) {
        let form = match position {
            Position::Anywhere => "cortex_contains(cortex_upper(@0), cortex_upper(@1))",
            Position::Start => "cortex_starts_with(cortex_upper(@0), cortex_upper(@1))",
            Position::KeyEnd => "cortex_ends_with(cortex_upper(@0), cortex_upper(@1))",
        };
        sql.fill(form, &[subject, &Value::Text(text.to_owned())]);
    }

    fn aggregate_form(&self, aggregate: Aggregate, of: Type) -> &'static str {
        match (aggregate, of) {
            (Aggregate::Sum, Type::Float) => "cortex_finite(sum(CAST(@0 AS REAL))@1)",
            (Aggregate::Sum, Type::Decimal) => "cortex_sum(@0)@1",
            (Aggregate::Sum, _) => "cortex_whole(cortex_sum(@0)@1)",
            (Aggregate::Avg, Type::Float) => "cortex_finite(avg(@0)@1)",
            (Aggregate::Avg, _) => "cortex_avg(@0)@1",
            (other, _) => standard_aggregate(other),
        }
    }
}
