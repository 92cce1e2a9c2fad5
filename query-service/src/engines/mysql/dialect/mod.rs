//! MySQL 8 and MariaDB. Sessions run in UTC, with the `sql_mode` and the exact collation that the driver sets.

mod readings;
mod text;

use std::sync::Arc;

use bigdecimal::BigDecimal;

use cortex_host_config::claims::plain_integer;

use crate::catalog::{Column, Kind, Role};
use crate::claims::ClaimType;
use crate::expr::{Aggregate, Cell, Comparison, Expr, Operation, Position, Test, Unit};
use crate::functions::Function;
use crate::schema::{Encoding, Storage};
use crate::sql::dialect::{Dialect, Identifier, Sql, Writer, like_pattern, standard_aggregate, write_test};
use crate::syntax::{Conversion, Exactness, Grammar, Syntax};
use crate::value::{Type, Value};
use crate::zone::{History, ShiftDirection};

const MAX_DIGITS: i64 = 65;
const MAX_PLACES: i64 = 30;

const PACK_UUID: &str = "unhex(replace(@0, '-', ''))";

// It equals no integer. A null would equal another null under `<=>`, and a double would make long integers inexact.
macro_rules! no_such_number {
    () => {
        "0.000000000000000000000000000001"
    };
}

macro_rules! plain_integer_or {
    ($otherwise:expr) => {
        concat!(
            "CASE WHEN CAST(CAST(concat(@0) AS DECIMAL(30, 0)) AS BINARY) = CAST(CONVERT(@0 USING utf8mb4) AS BINARY) \
             THEN CAST(concat(@0) AS DECIMAL(30, 0)) ELSE ",
            $otherwise,
            " END"
        )
    };
}

#[derive(serde::Deserialize, serde::Serialize)]
pub(crate) struct MySql {
    pub(crate) is_mariadb: bool,
    /// The encoding of computed columns: the database's own, in `utf8mb4`.
    pub(crate) default_encoding: Arc<Encoding>,
}

impl MySql {
    /// It compares code points, and counts the spaces at the end.
    pub(crate) fn exact_collation_of(is_mariadb: bool) -> &'static str {
        if is_mariadb { "utf8mb4_nopad_bin" } else { "utf8mb4_0900_bin" }
    }

    fn exact_collation(&self) -> &'static str {
        Self::exact_collation_of(self.is_mariadb)
    }
}

/// Any other literal is sent as a double, because MySQL would silently clip it.
pub(crate) fn fits_a_decimal(number: &BigDecimal) -> bool {
    let places = number.fractional_digit_count();
    places <= MAX_PLACES && number.digits() as i64 - places.min(0) <= MAX_DIGITS
}

impl Grammar for MySql {
    fn syntax(&self) -> Syntax {
        Syntax {
            parser: &sqlparser::dialect::MySqlDialect {},
            identifier_quote: '`',
            folds_names: false,
            parameter_marks: "?@",
            brackets_quote: false,
            backslashes_escape: true,
            hash_comments: true,
            conversion: Conversion::Always,
        }
    }

    fn exactness(&self, exactness: Exactness) -> Option<&'static str> {
        match exactness {
            Exactness::Text if self.is_mariadb => Some("(CONVERT(@0 USING utf8mb4) COLLATE utf8mb4_nopad_bin)"),
            Exactness::Text => Some("(CONVERT(@0 USING utf8mb4) COLLATE utf8mb4_0900_bin)"),
            Exactness::EqualNumber => Some(plain_integer_or!(no_such_number!())),
            Exactness::Integer => Some(plain_integer_or!("NULL")),
            Exactness::Member => None,
        }
    }

    fn reading(&self, storage: &Storage, ty: Type) -> Option<&'static str> {
        readings::reading(storage, ty)
    }

    /// A cast to an integer would wrap a large unsigned one round, and one to a decimal would fix its places.
    fn computed(&self, ty: Type) -> (Storage, &'static str) {
        match ty {
            Type::Integer | Type::WideInteger => (Storage::Integer, "CAST(@0 AS DECIMAL(65, 0))"),
            Type::Decimal => (Storage::Decimal, "(@0 + 0.0)"),
            Type::Float => (Storage::Double, "@0"),
            Type::Text => {
                (Storage::Encoded(Arc::clone(&self.default_encoding)), "(CONVERT(@0 USING utf8mb4) COLLATE @1)")
            }
            Type::Boolean => (Storage::Integer, "(@0 <> 0)"),
            Type::Date => (Storage::Date, "CAST(@0 AS DATE)"),
            Type::Instant | Type::LocalDateTime => (Storage::Timestamp, "CAST(@0 AS DATETIME(6))"),
        }
    }
}

impl Dialect for MySql {
    fn name(&self) -> &'static str {
        if self.is_mariadb { "MariaDB" } else { "MySQL" }
    }

    fn to_json(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    fn max_parameters(&self) -> usize {
        65_535
    }

    /// MySQL would give a bare parameter the type of whatever stands beside it.
    fn placeholder(&self, value: &Value) -> &'static str {
        match value {
            Value::Integer(_) | Value::Boolean(_) | Value::Shift(_) => "CAST(? AS SIGNED)",
            Value::Decimal(number) if fits_a_decimal(number) => "CAST(? AS DECIMAL(65, @1))",
            Value::Decimal(_) | Value::Float(_) => "CAST(? AS DOUBLE)",
            Value::Text(_) => "CAST(? AS CHAR)",
            Value::Uuid(_) | Value::Offset(_) | Value::Seconds(_) => "?",
            Value::Date(_) => "CAST(? AS DATE)",
            Value::Instant(_) | Value::LocalDateTime(_) => "CAST(? AS DATETIME(6))",
        }
    }

    fn null(&self, _ty: ClaimType) -> &'static str {
        "NULL"
    }

    fn empty_set(&self) -> &'static str {
        "SELECT @0 FROM DUAL WHERE 1 = 0"
    }

    /// Text that meets a number is read as far as it looks like one, so "7x" would equal 7, and "x" would equal 0.
    fn write_claim(&self, sql: &mut Writer<'_>, claim: &Value, role: Role) {
        use Kind::*;
        let exact = |sql: &mut Writer<'_>, text| self.write_unicode(sql, &Value::Text(text), None);
        let number = if let Value::Text(text) = claim { plain_integer(text) } else { None };
        match (claim, role) {
            (_, Role::Equal(Number) | Role::Ordered(Number)) if let Some(number) = number => {
                Value::Integer(number).write(sql)
            }
            (Value::Text(_) | Value::Uuid(_), Role::Equal(Number)) => no_such_number!().write(sql),
            (Value::Text(_) | Value::Uuid(_), Role::Ordered(Number)) => "NULL".write(sql),
            (Value::Uuid(_), Role::Equal(PackedUuid) | Role::Ordered(PackedUuid)) => _ = sql.fill(PACK_UUID, &[claim]),
            (Value::Text(text), _) => exact(sql, text.clone()),
            // MySQL's JSON keeps numbers and strings apart. MariaDB's is text.
            (_, Role::Equal(Json)) if !self.is_mariadb => claim.write(sql),
            // As text, a small integer is exact against both text and numbers. A large one is so only as what it meets.
            (Value::Integer(number), Role::Equal(Unknown)) if number.unsigned_abs() >= 1 << 53 => "NULL".write(sql),
            (Value::Integer(number), Role::Equal(Text | Json | Unknown)) => exact(sql, number.to_string()),
            (Value::Boolean(truth), Role::Equal(Text | Unknown)) => exact(sql, u8::from(*truth).to_string()),
            _ => claim.write(sql),
        }
    }

    fn as_claim_text(&self) -> &'static str {
        "CAST(@0 AS CHAR)"
    }

    /// A subquery with a limit is neither merged nor given conditions from outside.
    fn fence(&self) -> &'static str {
        "LIMIT 9223372036854775807"
    }

    fn explain(&self) -> (&'static str, usize) {
        (if self.is_mariadb { "EXPLAIN FORMAT=JSON " } else { "EXPLAIN FORMAT=TREE " }, 1)
    }

    fn text_alternative(&self) -> &'static str {
        text::AS_UNICODE
    }

    fn write_made_text(&self, sql: &mut Writer<'_>, text: &Expr<'_>, written: &dyn Sql) {
        self.write_unicode(sql, written, text.made_from());
    }

    fn write_text_comparison(
        &self,
        sql: &mut Writer<'_>,
        (left, column): (&dyn Sql, Option<&Column>),
        comparison: Comparison,
        right: &dyn Sql,
    ) {
        self.write_unicode(sql, left, column);
        sql.put(comparison).fill(text::AS_UNICODE, &[right]);
    }

    fn write_read_test(&self, sql: &mut Writer<'_>, subject: &Expr<'_>, test: &Test) {
        match subject.ty {
            Type::Text => self.write_text_test(sql, subject, test),
            _ => write_test(sql, subject, test, |sql, value| value.write(sql)),
        }
    }

    fn write_computed(&self, sql: &mut Writer<'_>, ty: Type, template: &dyn Sql) {
        sql.fill(self.computed(ty).1, &[template, &Identifier(&self.default_encoding.collation)]);
    }

    fn write_indexed_test(&self, sql: &mut Writer<'_>, cell: Cell<'_>, test: &Test) -> bool {
        let test_stored = |sql: &mut Writer<'_>| write_test(sql, cell.slot, test, |sql, value| value.write(sql));
        match (&cell.column.storage, cell.column.ty, test) {
            (Storage::Integer | Storage::Unsigned, ty, _) if ty.is_number() => test_stored(sql),
            (Storage::Uuid, Type::Text, _) if test.is_lookup() => test_stored(sql),
            (Storage::PackedUuid, Type::Text, _) if test.is_lookup() => {
                write_test(sql, cell.slot, test, |sql, value| _ = sql.fill(PACK_UUID, &[value]));
            }
            (Storage::Labelled(..), Type::Text, _) if test.is_lookup() => {
                // An enum would take a number that is none of its labels for a position.
                let is_numeric =
                    |value: &Value| matches!(value, Value::Text(text) if text.trim().parse::<f64>().is_ok());
                return !test.values().iter().any(is_numeric)
                    && text::write_in_own_collation(sql, cell.slot, cell.column, test);
            }
            (
                Storage::Integer | Storage::Unsigned,
                Type::Boolean,
                Test::Compare(Comparison::Equal, Value::Boolean(truth)),
            ) => {
                sql.put(cell.slot).put(if *truth { " <> 0" } else { " = 0" });
            }
            (_, _, Test::Null { .. }) => return false,
            (Storage::Date, Type::Date, _) | (Storage::Timestamp, Type::Instant | Type::LocalDateTime, _) => {
                test_stored(sql.put("("));
                sql.put(" AND ").fill(readings::ON_CALENDAR, &[&cell.slot]).put(")");
            }
            _ => return false,
        }
        true
    }

    /// A zero date is the lowest, so only newest first leaves it last, among the nulls.
    fn sorts_as_stored(&self, cell: Cell<'_>, descending: bool) -> bool {
        match (&cell.column.storage, cell.column.ty) {
            (Storage::Integer | Storage::Unsigned, ty) => ty.is_number(),
            (Storage::Decimal, Type::Decimal) | (Storage::Double, Type::Float) | (Storage::Encoded(_), Type::Text) => {
                true
            }
            (Storage::Date, Type::Date) | (Storage::Timestamp, Type::Instant | Type::LocalDateTime) => descending,
            _ => false,
        }
    }

    fn nulls_last(&self, descending: bool) -> &'static str {
        if descending { "@0 DESC" } else { "@0 IS NULL, @0" }
    }

    fn operation(&self, operation: Operation, ty: Type) -> Option<&'static str> {
        Some(match (operation, ty) {
            (Operation::Call(function), _) => return self.function(function, ty),
            (Operation::Add, _) => "(@0 + @1)",
            (Operation::Subtract, _) => "(@0 - @1)",
            (Operation::Multiply, _) => "(@0 * @1)",
            (Operation::Divide, _) => "(@0 / @1)",
            (Operation::Shift, _) => "(@0 + INTERVAL @1 SECOND)",
            // The server's own zone tables are often empty. `History` explains the years.
            (Operation::Rezone(..), _) => {
                "(@0 + INTERVAL elt(1 + interval(to_seconds(CASE WHEN @0 < '2100-01-01' THEN @0 ELSE @0 - INTERVAL year(@0) - \
                 elt(1 + weekday(date_format(@0, '%Y-03-01')), 2094,2095,2090,2096,2097,2098,2099) YEAR END) - \
                 to_seconds('1970-01-01'), @1), @2) SECOND)"
            }
            (Operation::StartOf(Unit::Day), _) => "CAST(@0 AS DATE)",
            // That day is a Monday.
            (Operation::StartOf(_), _) => "(DATE '0001-01-01' + INTERVAL timestampdiff(@1, DATE '0001-01-01', @0) @1)",
            (Operation::PartOf(Unit::Week), _) => "weekofyear(@0)",
            (Operation::PartOf(Unit::DayOfWeek), _) => "(weekday(@0) + 1)",
            (Operation::PartOf(_), _) => "extract(@1 FROM @0)",
            // A cast to a time would clip a literal at 838 hours.
            (Operation::Microseconds(_), _) => {
                "CAST(if(left(@0, 1) = '-', -1000000, 1000000) * (3600 * abs(CAST(substring_index(@0, ':', 1) AS SIGNED)) + \
                 60 * CAST(substring_index(substring_index(@0, ':', 2), ':', -1) AS SIGNED) + \
                 CAST(substring_index(@0, ':', -1) AS DECIMAL(8, 6))) AS SIGNED)"
            }
            // The labels are known only as `utf8mb3` has them. A text that is none of them is the blank of a bad insert.
            (Operation::Position, _) => "if(@0 IS NULL, NULL, field(CAST(CONVERT(@0 USING utf8mb3) AS BINARY), @1))",
            // Every sum has 23 digits.
            (Operation::Prefix, _) => "concat(@0 + 50000000000000000000000, CONVERT(@1 USING utf8mb4))",
            (Operation::Unprefix, _) => "substr(@0, 24)",
        })
    }

    fn function(&self, function: Function, ty: Type) -> Option<&'static str> {
        Some(match (function, ty) {
            (Function::Abs, _) => "abs(@0)",
            // A double would round halves to even. One that is too large for a decimal has no fraction.
            (Function::Round, Type::Float) => {
                "CASE WHEN abs(@0) < 1e30 THEN CAST(round(CAST(@0 AS DECIMAL(65, 30)), @1) AS DOUBLE) ELSE @0 END"
            }
            (Function::Round, _) => "round(@0, @1)",
            // This is the newest table of cases that both servers have.
            (Function::Lower, _) => "lower(CONVERT(@0 USING utf8mb4) COLLATE utf8mb4_unicode_520_ci)",
            (Function::Upper, _) => "upper(CONVERT(@0 USING utf8mb4) COLLATE utf8mb4_unicode_520_ci)",
            (Function::Trim, _) => "trim(@0)",
            (Function::Length, _) => "char_length(@0)",
        })
    }

    fn zone_arguments(&self, history: &'static History, direction: ShiftDirection) -> [Box<dyn Sql>; 2] {
        let steps = history.steps(direction);
        [Box::new(&steps.starts[..]), Box::new(&steps.shifts[..])]
    }

    fn write_match(&self, sql: &mut Writer<'_>, subject: &Expr<'_>, position: Position, text: &str) {
        let form = "(upper(CONVERT(@0 USING utf8mb4) COLLATE utf8mb4_unicode_520_ci) COLLATE utf8mb4_bin LIKE \
                    upper(CONVERT(@1 USING utf8mb4) COLLATE utf8mb4_unicode_520_ci) COLLATE utf8mb4_bin)";
        sql.fill(form, &[subject, &like_pattern(position, text)]);
    }

    fn has_aggregate_filter(&self) -> bool {
        false
    }

    fn rescans_for_extremes(&self) -> bool {
        self.is_mariadb
    }

    /// A sum of doubles that overflows is silently 0 or clipped, while a product fails. Scaling by 2^32 changes no digit.
    fn aggregate_form(&self, aggregate: Aggregate, of: Type) -> &'static str {
        match (aggregate, of) {
            (Aggregate::Sum, Type::Float) => "(sum(@0 / 4294967296e0)@1 * 4294967296e0)",
            (Aggregate::Avg, Type::Float) => "(avg(@0 / 4294967296e0)@1 * 4294967296e0)",
            (Aggregate::Avg, _) => "CAST(avg(@0)@1 AS DOUBLE)",
            (other, _) => standard_aggregate(other),
        }
    }
}
