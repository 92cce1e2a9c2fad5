//! How MySQL's stored values are read as the language's types.

use crate::schema::Storage;
use crate::value::Type;

// Zero dates, zeros in a date and 30 February can all be stored. Arithmetic leaves only a real date as it was.
macro_rules! on_calendar {
    ($date:expr) => {
        concat!($date, " >= '0001-01-01' AND ", $date, " + INTERVAL 0 DAY = ", $date)
    };
}

macro_rules! when {
    ($test:expr, $value:expr) => {
        concat!("CASE WHEN ", $test, " THEN ", $value, " END")
    };
}

macro_rules! spells_a_date {
    () => {
        concat!(
            "@0 REGEXP '^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]{1,9})?)?\
             ( ?(Z|[+-](0[0-9]|1[0-5])(:?[0-5][0-9])?))?)?$' AND ",
            on_calendar!("CAST(left(@0, 10) AS DATE)")
        )
    };
}

macro_rules! written_clock {
    () => {
        "CAST(regexp_substr(@0, '^.{10}(.[0-9:]+([.][0-9]{1,6})?)?') AS DATETIME(6))"
    };
}

// Holds when a decimal is within half a step of the single, and so is one that the single could have been made from.
macro_rules! if_it_fits {
    ($decimal:literal) => {
        concat!(" WHEN abs(", $decimal, " - @0) < pow(2, floor(log2(abs(@0))) - 24) THEN ", $decimal)
    };
}

pub(super) const ON_CALENDAR: &str = on_calendar!("@0");

/// As a double, 0.1 would become 0.10000000149, and as text a single keeps only six digits.
const SHORTEST_SINGLE: &str = concat!(
    "CASE",
    if_it_fits!("CAST(CAST(@0 AS CHAR) AS DOUBLE)"),
    if_it_fits!("round(CAST(@0 AS DOUBLE), 6 - floor(log10(abs(@0))))"),
    if_it_fits!("round(CAST(@0 AS DOUBLE), 7 - floor(log10(abs(@0))))"),
    " ELSE CAST(@0 AS DOUBLE) END"
);

/// The offset is padded to `+hhmm00`, which as a number is a time.
const WRITTEN_INSTANT: &str = when!(
    spells_a_date!(),
    concat!(
        written_clock!(),
        " - INTERVAL time_to_sec(CAST(rpad(replace(ifnull(regexp_substr(substr(@0, 11), '[+-].*'), ''), ':', ''), 7, '0') \
         AS SIGNED)) SECOND"
    )
);

pub(super) fn reading(storage: &Storage, ty: Type) -> Option<&'static str> {
    use Storage::*;
    Some(match (storage, ty) {
        (Encoded(_), Type::Text) | (Integer, Type::Integer) | (Decimal, Type::Decimal) => "@0",
        (Labelled(..), Type::Text) => "concat(@0)",
        (Unsigned, Type::Text) => "CAST(@0 + 0 AS CHAR)",
        (PackedUuid, Type::Text) => {
            "CAST(lower(insert(insert(insert(insert(hex(@0), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-')) AS CHAR)"
        }
        (Bytes, Type::Text) => when!("CAST(CAST(@0 AS CHAR) AS BINARY) = @0", "CAST(@0 AS CHAR)"),
        (_, Type::Text) => "CAST(@0 AS CHAR)",

        (Unsigned | Year, Type::Integer) => "CAST(@0 AS SIGNED)",
        (Integer | Unsigned | Year, Type::WideInteger | Type::Decimal) => "CAST(@0 AS DECIMAL(65, 0))",
        // Declared decimal places would otherwise round whatever is worked out from it.
        (Double, Type::Float) => "CAST(@0 AS DOUBLE)",
        (Single, Type::Float) => SHORTEST_SINGLE,
        (Decimal | Single | Double, Type::Integer) => {
            when!("@0 = floor(@0) AND abs(@0) < 1e65", "CAST(@0 AS DECIMAL(65, 0))")
        }
        (Integer | Unsigned | Decimal, Type::Boolean) => "(@0 <> 0)",

        (Date, Type::Date) | (Timestamp, Type::Instant | Type::LocalDateTime) => when!(on_calendar!("@0"), "@0"),
        (Timestamp, Type::Date) => when!(on_calendar!("@0"), "CAST(@0 AS DATE)"),
        (Date, Type::Instant | Type::LocalDateTime) => when!(on_calendar!("@0"), "CAST(@0 AS DATETIME)"),

        (Encoded(_) | Labelled(..), Type::Integer) => {
            when!("@0 REGEXP '^-?[0-9]{1,65}$'", "CAST(concat(@0) AS DECIMAL(65, 0))")
        }
        (Encoded(_) | Labelled(..), Type::Decimal) => {
            when!("@0 REGEXP '^-?[0-9]{1,45}([.][0-9]{1,20})?$'", "CAST(concat(@0) AS DECIMAL(65, 20))")
        }
        (Encoded(_) | Labelled(..), Type::Boolean) => {
            when!("lower(@0) IN ('0', '1', 't', 'f', 'true', 'false')", "lower(@0) IN ('1', 't', 'true')")
        }
        (Encoded(_), Type::Date) => when!(spells_a_date!(), "CAST(left(@0, 10) AS DATE)"),
        (Encoded(_), Type::Instant) => WRITTEN_INSTANT,
        (Encoded(_), Type::LocalDateTime) => when!(spells_a_date!(), written_clock!()),
        _ => return None,
    })
}
