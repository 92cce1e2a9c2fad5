//! PostgreSQL 14 and later. Sessions run in UTC, so the two kinds of timestamp convert without a shift.

use crate::calendar::Moment;
use crate::catalog::Role;
use crate::claims::ClaimType;
use crate::expr::{Aggregate, Cell, Comparison, Expr, Operation, Position, Test};
use crate::functions::Function;
use crate::scale::TimeKind;
use crate::schema::Storage;
use crate::sql::dialect::{Dialect, Identifier, Sql, SqlFn, Writer, like_pattern, standard_aggregate, write_test};
use crate::syntax::{Conversion, Exactness, Grammar, Syntax};
use crate::value::{Type, Value};
use crate::zone::{History, ShiftDirection};

// NaN is above infinity here, so these bounds leave it out too.
macro_rules! finite {
    () => {
        "@0 > '-Infinity' AND @0 < 'Infinity'"
    };
}

macro_rules! on_calendar {
    () => {
        "@0 >= '0001-01-01' AND @0 < '10000-01-01'"
    };
}

// A cast from text fails on a bad value, and before version 16 only jsonpath can test a date without failing.
macro_rules! spells_a_date {
    () => {
        "@0::text COLLATE \"C\" ~ '^(?!0000)[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?\
         ( ?(Z|[+-](0[0-9]|1[0-5])(:?[0-5][0-9])?))?)?$' \
         AND jsonb_path_exists(to_jsonb(left(@0::text, 10)), '$.datetime(\"YYYY-MM-DD\")', '{}', true)"
    };
}

macro_rules! when {
    ($test:expr, $value:literal) => {
        concat!("CASE WHEN ", $test, " THEN ", $value, " END")
    };
}

#[derive(serde::Deserialize, serde::Serialize)]
pub(crate) struct Postgres {
    /// A collation under which letters beyond ASCII have a case.
    pub(crate) case_collation: String,
    /// Whether some column's collation makes different strings equal.
    pub(crate) has_inexact_collations: bool,
}

impl Grammar for Postgres {
    fn syntax(&self) -> Syntax {
        Syntax {
            parser: &sqlparser::dialect::PostgreSqlDialect {},
            identifier_quote: '"',
            folds_names: true,
            parameter_marks: "$",
            brackets_quote: false,
            backslashes_escape: false,
            hash_comments: false,
            conversion: Conversion::Never,
        }
    }

    /// A list takes on the type of `char(n)`, which ignores spaces at the end.
    fn exactness(&self, exactness: Exactness) -> Option<&'static str> {
        match (exactness, self.has_inexact_collations) {
            (Exactness::Member | Exactness::Text, true) => Some("(@0::text COLLATE \"default\")"),
            (Exactness::Member, false) => Some("@0::text"),
            _ => None,
        }
    }

    fn reading(&self, storage: &Storage, ty: Type) -> Option<&'static str> {
        use Storage::*;
        Some(match (storage, ty) {
            (Text | CaselessText(_), Type::Text) | (Integer, Type::Integer) | (Boolean, Type::Boolean) => "@0",
            (Address, Type::Text) => "abbrev(@0)",
            (_, Type::Text) => "@0::text",

            (BoundedDecimal, Type::Decimal) => "nullif(@0, 'NaN')",
            (Decimal, Type::Decimal) | (Double, Type::Float) => when!(finite!(), "@0"),
            // By way of text, 0.1 stays 0.1 instead of becoming 0.10000000149.
            (Single, Type::Float) => when!(finite!(), "@0::text::float8"),
            (Integer | Money, Type::Decimal) => "@0::numeric",
            (Decimal | BoundedDecimal | Single | Double, Type::Integer) => {
                when!(concat!(finite!(), " AND @0 = trunc(@0)"), "trunc(@0::text::numeric)")
            }
            (Boolean, Type::Integer) => "@0::int4",
            (Integer | Decimal | BoundedDecimal, Type::Boolean) => "(@0 <> 0)",

            (Date, Type::Date)
            | (Timestamp, Type::Instant | Type::LocalDateTime)
            | (TimestampWithZone, Type::Instant) => {
                when!(on_calendar!(), "@0")
            }
            (Timestamp | TimestampWithZone, Type::Date) => when!(on_calendar!(), "@0::date"),
            (Date | TimestampWithZone, Type::Instant | Type::LocalDateTime) => when!(on_calendar!(), "@0::timestamp"),

            (Text | PaddedText, Type::Integer) => {
                when!("@0::text COLLATE \"C\" ~ '^-?[0-9]{1,100}$'", "@0::text::numeric")
            }
            (Text | PaddedText, Type::Decimal) => {
                when!("@0::text COLLATE \"C\" ~ '^-?[0-9]{1,100}([.][0-9]{1,100})?$'", "@0::text::numeric")
            }
            (Text | PaddedText, Type::Boolean) => {
                when!("lower(@0::text COLLATE \"C\") IN ('0', '1', 't', 'f', 'true', 'false')", "@0::text::bool")
            }
            (Text | PaddedText, Type::Date) => when!(spells_a_date!(), "left(@0::text, 10)::date"),
            (Text | PaddedText, Type::Instant) => when!(spells_a_date!(), "@0::text::timestamptz"),
            (Text | PaddedText, Type::LocalDateTime) => when!(spells_a_date!(), "@0::text::timestamp"),
            _ => return None,
        })
    }

    fn computed(&self, ty: Type) -> (Storage, &'static str) {
        match ty {
            Type::Integer | Type::WideInteger => (Storage::Integer, "@0::int8"),
            Type::Decimal => (Storage::Decimal, "@0::numeric"),
            Type::Float => (Storage::Double, "@0::float8"),
            Type::Text => (Storage::Text, "@0::text"),
            Type::Boolean => (Storage::Boolean, "@0::bool"),
            Type::Date => (Storage::Date, "@0::date"),
            Type::Instant => (Storage::TimestampWithZone, "@0::timestamptz"),
            Type::LocalDateTime => (Storage::Timestamp, "@0::timestamp"),
        }
    }
}

impl Dialect for Postgres {
    fn name(&self) -> &'static str {
        "PostgreSQL"
    }

    fn to_json(&self) -> serde_json::Value {
        serde_json::json!(self)
    }

    fn max_parameters(&self) -> usize {
        65_535
    }

    /// sqlx reuses a prepared statement by its text alone, so the text must say each parameter's type.
    fn placeholder(&self, value: &Value) -> &'static str {
        match value {
            Value::Integer(_) | Value::Offset(_) => "$@0::int8",
            Value::Decimal(_) => "$@0::numeric",
            Value::Float(_) => "$@0::float8",
            Value::Text(_) => "$@0::text",
            Value::Boolean(_) => "$@0::bool",
            Value::Uuid(_) => "$@0::uuid",
            Value::Date(_) => "$@0::date",
            Value::Instant(_) => "$@0::timestamptz",
            Value::LocalDateTime(_) => "$@0::timestamp",
            Value::Shift(_) => "$@0::interval",
            Value::Seconds(_) => "$@0::int8[]",
        }
    }

    fn null(&self, ty: ClaimType) -> &'static str {
        match ty {
            ClaimType::String => "NULL::text",
            ClaimType::Integer => "NULL::int8",
            ClaimType::Boolean => "NULL::bool",
            ClaimType::Uuid => "NULL::uuid",
        }
    }

    /// The default collation is always exact. Naming it costs the index of a column that has another, so it is named
    /// only where it may matter. `citext` needs nothing: against `text` it compares as `text`.
    fn write_claim(&self, sql: &mut Writer<'_>, claim: &Value, _role: Role) {
        let may_matter = self.has_inexact_collations && matches!(claim, Value::Text(_));
        sql.fill(if may_matter { "(@0 COLLATE \"default\")" } else { "@0" }, &[claim]);
    }

    fn as_claim_text(&self) -> &'static str {
        "(to_jsonb(@0) #>> '{}')"
    }

    fn fence(&self) -> &'static str {
        "OFFSET 0"
    }

    /// A nested loop would scan the table again, perhaps in another order.
    fn read_once(&self) -> &'static str {
        "(WITH numbered AS MATERIALIZED @0 SELECT * FROM numbered)"
    }

    fn size(&self) -> &'static str {
        "octet_length(@0::text)::int8"
    }

    fn explain(&self) -> (&'static str, usize) {
        ("EXPLAIN ", 1)
    }

    /// Against plain text, a `citext` group key would compare exactly, and before its groups are formed.
    fn write_read_test(&self, sql: &mut Writer<'_>, subject: &Expr<'_>, test: &Test) {
        write_test(sql, subject, test, |sql, value| match subject.column().map(|column| &column.storage) {
            Some(storage @ Storage::CaselessText(named)) if named.name.is_some() => as_stored(sql, value, storage),
            _ => value.write(sql),
        });
    }

    fn write_indexed_test(&self, sql: &mut Writer<'_>, cell: Cell<'_>, test: &Test) -> bool {
        let storage = &cell.column.storage;
        let all = |accepts: &dyn Fn(&Value) -> bool| test.values().iter().all(accepts);
        let is_equality = test.is_lookup() || matches!(test, Test::Null { .. });
        let readable = match (storage, cell.column.ty) {
            (Storage::BoundedDecimal, Type::Decimal) => Some("@0 <> 'NaN'"),
            (Storage::Decimal, Type::Decimal) | (Storage::Double, Type::Float) => Some(finite!()),
            (Storage::Single, Type::Float) if all(&is_a_single) => Some(finite!()),
            (Storage::Date, Type::Date)
            | (Storage::Timestamp | Storage::TimestampWithZone, Type::Instant | Type::LocalDateTime) => {
                // A bound on the calendar already keeps out what lies beyond that end of it.
                let is_bounded = all(&|value| value.moment().is_some_and(Moment::is_readable));
                Some(match test {
                    Test::Compare(Comparison::Greater | Comparison::AtLeast, _) if is_bounded => "@0 < '10000-01-01'",
                    Test::Compare(Comparison::Less | Comparison::AtMost, _) if is_bounded => "@0 >= '0001-01-01'",
                    _ => on_calendar!(),
                })
            }
            (Storage::Decimal | Storage::BoundedDecimal, Type::Integer) if test.is_lookup() => None,
            (Storage::Integer, Type::Decimal) if all(&|value| matches!(value, Value::Integer(_))) => None,
            (Storage::Uuid | Storage::PaddedText, Type::Text) => None,
            (Storage::CaselessText(named), Type::Text) if named.name.is_some() => None,
            // An enum has its own order, and a cast fails on a label that it lacks.
            (Storage::Enum(named), Type::Text)
                if is_equality
                    && named.name.is_some()
                    && all(&|value| matches!(value, Value::Text(text) if named.labels.contains(text))) =>
            {
                None
            }
            _ => return false,
        };
        // A domain over an enum has no operators until it is cast to the enum.
        let subject = SqlFn(|sql| match storage {
            Storage::Enum(named) => _ = sql.put(cell.slot).put("::").list("", &named.name),
            _ => cell.slot.write(sql),
        });
        let test_stored =
            |sql: &mut Writer<'_>| write_test(sql, &subject, test, |sql, value| as_stored(sql, value, storage));
        match readable.filter(|_| !test.is_lookup()) {
            None => test_stored(sql),
            Some(readable) => {
                test_stored(sql.put("("));
                let is_null = matches!(test, Test::Null { negated: false });
                sql.put(if is_null { " OR NOT (" } else { " AND (" }).fill(readable, &[&cell.slot]).put("))");
            }
        }
        true
    }

    fn answers_as_stored(&self, cell: Cell<'_>) -> bool {
        matches!(
            (&cell.column.storage, cell.column.ty),
            (Storage::Decimal | Storage::BoundedDecimal, Type::Decimal)
                | (Storage::Double, Type::Float)
                | (Storage::PaddedText, Type::Text)
                | (Storage::Date, Type::Date)
                | (Storage::Timestamp | Storage::TimestampWithZone, Type::Instant | Type::LocalDateTime)
        )
    }

    /// An infinite date, though answered as null, keeps its place: putting it last would cost the index.
    fn sorts_as_stored(&self, cell: Cell<'_>, _descending: bool) -> bool {
        matches!(
            (&cell.column.storage, cell.column.ty),
            (Storage::Integer, Type::Integer | Type::Decimal)
                | (Storage::Boolean, Type::Boolean)
                | (Storage::Text | Storage::PaddedText | Storage::CaselessText(_) | Storage::Uuid, Type::Text)
                | (Storage::Date, Type::Date)
                | (Storage::Timestamp | Storage::TimestampWithZone, Type::Instant | Type::LocalDateTime)
        )
    }

    fn operation(&self, operation: Operation, ty: Type) -> Option<&'static str> {
        Some(match (operation, ty) {
            (Operation::Call(function), _) => return self.function(function, ty),
            (Operation::Add, Type::Integer) => "(@0::int8 + @1)",
            (Operation::Add, _) => "(@0 + @1)",
            (Operation::Subtract, Type::Integer) => "(@0::int8 - @1)",
            (Operation::Subtract, _) => "(@0 - @1)",
            (Operation::Multiply, Type::Integer) => "(@0::int8 * @1)",
            (Operation::Multiply, _) => "(@0 * @1)",
            (Operation::Divide, Type::Float) => "(@0 / nullif(@1, 0))",
            // A quotient keeps its operands' decimal places. Without these, a large one would have none.
            (Operation::Divide, _) => "((@0 + 0.00000000000000000000) / nullif(@1, 0))",
            (Operation::Shift, _) => "(@0::timestamp + @1)",
            // The server's own zone data may be older than ours, or lack the name. `History` explains the years.
            (Operation::Rezone(..), _) => {
                "(@0::timestamp + interval '1 second' * (@2)[1 + width_bucket(floor(date_part('epoch', \
                 CASE WHEN @0 < '2100-01-01' THEN @0::timestamp ELSE @0::timestamp - interval '1 year' * (date_part('year', @0) - \
                 (ARRAY[2094,2095,2090,2096,2097,2098,2099])[date_part('isodow', date_trunc('year', @0::timestamp) + interval '2 months')::int4]) END))::int8, @1)])"
            }
            (Operation::StartOf(_), _) => "date_trunc('@1', @0::timestamp)::date",
            (Operation::PartOf(_), _) => "date_part('@1', @0::timestamp)::int4",
            // A year has 360 days when intervals are compared, and 365.25 in their epoch.
            (Operation::Microseconds(TimeKind::Duration), _) => {
                "CASE WHEN isfinite(@0::interval) THEN trunc(1000000 * (extract(epoch FROM @0::interval) - \
                 453600 * extract(year FROM @0::interval))) ELSE 1e22 * sign(extract(epoch FROM @0::interval)) END"
            }
            (Operation::Microseconds(TimeKind::TimeOfDay), _) => "trunc(1000000 * extract(epoch FROM @0::time))",
            (Operation::Microseconds(TimeKind::TimeOfDayWithOffset), _) => {
                "trunc(1000000 * extract(epoch FROM @0::timetz))"
            }
            (Operation::Position, _) => "array_position(ARRAY[@1]::text[], @0)",
            // Every sum has 23 digits.
            (Operation::Prefix, _) => "(((@0 + 5e22)::text || @1) COLLATE \"C\")",
            (Operation::Unprefix, _) => "(substr(@0, 24) COLLATE \"default\")",
        })
    }

    fn function(&self, function: Function, ty: Type) -> Option<&'static str> {
        Some(match (function, ty) {
            (Function::Abs, Type::Integer) => "abs(@0::int8)",
            (Function::Abs, _) => "abs(@0)",
            // A double would round halves to even, and its direct cast keeps only 15 digits.
            (Function::Round, Type::Float) => "round(@0::text::numeric, @1::int4)::float8",
            (Function::Round, _) => "round(@0, @1::int4)",
            (Function::Lower, _) => "lower(@0::text COLLATE @1)",
            (Function::Upper, _) => "upper(@0::text COLLATE @1)",
            (Function::Trim, _) => "btrim(@0::text)",
            (Function::Length, _) => "length(@0::text)",
        })
    }

    fn zone_arguments(&self, history: &'static History, direction: ShiftDirection) -> [Box<dyn Sql>; 2] {
        let steps = history.steps(direction);
        [Box::new(Value::Seconds(&steps.starts)), Box::new(Value::Seconds(&steps.shifts))]
    }

    fn write_case_mapping(&self, sql: &mut Writer<'_>, form: &'static str, text: &Expr<'_>) {
        sql.put("(").fill(form, &[text, &Identifier(&self.case_collation)]).put(" COLLATE \"default\")");
    }

    fn write_match(&self, sql: &mut Writer<'_>, subject: &Expr<'_>, position: Position, text: &str) {
        // Upper case, because both of Greek's small sigmas have the same capital.
        let form = "(upper(@0::text COLLATE @2) LIKE upper(@1 COLLATE @2))";
        sql.fill(form, &[subject, &like_pattern(position, text), &Identifier(&self.case_collation)]);
    }

    fn aggregate_form(&self, aggregate: Aggregate, _of: Type) -> &'static str {
        match aggregate {
            Aggregate::Avg => "(avg(@0)@1)::float8",
            other => standard_aggregate(other),
        }
    }
}

/// Whether the number is what some single-precision value reads as.
fn is_a_single(value: &Value) -> bool {
    matches!(value, Value::Float(number) if (*number as f32).to_string().parse() == Ok(*number))
}

/// Writes a literal in the column's own type.
fn as_stored(sql: &mut Writer<'_>, value: &Value, storage: &Storage) {
    match (storage, value) {
        (Storage::Timestamp, Value::Instant(moment)) => Value::LocalDateTime(*moment).write(sql),
        (Storage::Uuid, Value::Text(text)) => text.parse().map_or_else(|_| value.clone(), Value::Uuid).write(sql),
        (Storage::Single, _) => _ = sql.put(value).put("::float4"),
        (Storage::PaddedText, _) => _ = sql.put(value).put("::bpchar"),
        (Storage::Enum(named) | Storage::CaselessText(named), _) => _ = sql.put(value).put("::").list("", &named.name),
        _ => value.write(sql),
    }
}
