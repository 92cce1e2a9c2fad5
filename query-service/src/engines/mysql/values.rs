//! Values in MySQL's binary protocol, in both directions.

use jiff::civil::DateTime;
use sqlx::mysql::{MySqlArguments, MySqlRow};
use sqlx::query::Query;
use sqlx::{Column, MySql, Row, TypeInfo, ValueRef};

use super::dialect::fits_a_decimal;
use crate::answer::CellWriter;
use crate::calendar::Moment;
use crate::value::{Value, nearest_double};

pub(super) fn bind<'q>(query: Query<'q, MySql, MySqlArguments>, value: &Value) -> Query<'q, MySql, MySqlArguments> {
    match value {
        Value::Integer(number) | Value::Offset(number) => query.bind(number),
        Value::Decimal(number) if fits_a_decimal(number) => query.bind(number.to_plain_string()),
        Value::Decimal(number) => query.bind(nearest_double(number)),
        Value::Float(number) => query.bind(number),
        Value::Text(text) => query.bind(text),
        Value::Boolean(truth) => query.bind(i64::from(*truth)),
        Value::Uuid(uuid) => query.bind(uuid.to_string()),
        Value::Date(day) => query.bind(day.nearest_clock().date().to_string()),
        Value::Instant(moment) | Value::LocalDateTime(moment) => query.bind(moment.nearest_clock().to_string()),
        Value::Shift(seconds) => query.bind(i64::from(*seconds)),
        Value::Seconds(_) => unreachable!("only PostgreSQL's dialect binds arrays"),
    }
}

pub(super) fn write(row: &MySqlRow, index: usize, cell: CellWriter<'_>) -> Result<(), sqlx::Error> {
    let bytes = || row.try_get_unchecked::<&[u8], _>(index);
    match row.columns()[index].type_info().name() {
        _ if row.try_get_raw(index)?.is_null() => cell.null(),
        "BIGINT" | "INT" | "MEDIUMINT" | "SMALLINT" | "TINYINT" | "BOOLEAN" => {
            cell.integer(row.try_get_unchecked(index)?)
        }
        "DOUBLE" | "FLOAT" => cell.double(row.try_get_unchecked(index)?),
        "DECIMAL" => decimal(row.try_get_unchecked(index)?, cell),
        "DATE" | "DATETIME" | "TIMESTAMP" => match clock(bytes()?) {
            Some(clock) => cell.integer(Moment::of(clock).0),
            None => cell.null(),
        },
        name if name.ends_with("UNSIGNED") || name == "YEAR" => {
            let number: u64 = row.try_get_unchecked(index)?;
            match number.try_into() {
                Ok(signed) => cell.integer(signed),
                Err(_) => decimal(&number.to_string(), cell),
            }
        }
        _ => match std::str::from_utf8(bytes()?) {
            Ok(text) => cell.text(text),
            Err(_) => cell.null(),
        },
    }
    Ok(())
}

/// Drops the zeros that pad it at either end.
fn decimal(text: &str, cell: CellWriter<'_>) {
    let (whole, fraction) = text.trim_start_matches('-').split_once('.').unwrap_or((text.trim_start_matches('-'), ""));
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let is_negative = text.starts_with('-') && !(whole.is_empty() && fraction.is_empty());
    let parts = [
        if is_negative { "-" } else { "" },
        if whole.is_empty() { "0" } else { whole },
        if fraction.is_empty() { "" } else { "." },
        fraction,
    ];
    cell.digits().extend(parts.into_iter().flat_map(str::bytes));
}

/// A length, then the fields from the year to the microsecond, of which the last are left out if they are zero.
fn clock(bytes: &[u8]) -> Option<DateTime> {
    let mut all = [0; 12];
    all.get_mut(..bytes.len())?.copy_from_slice(bytes);
    let [_, year_low, year_high, month, day, hour, minute, second, microsecond @ ..] = all;
    let [month, day, hour, minute, second] = [month, day, hour, minute, second].map(u8::cast_signed);
    let nanosecond = i32::from_le_bytes(microsecond).checked_mul(1000)?;
    DateTime::new(i16::from_le_bytes([year_low, year_high]), month, day, hour, minute, second, nanosecond).ok()
}
