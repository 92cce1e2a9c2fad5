//! Values in PostgreSQL's binary format, in both directions.

use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::postgres::types::Oid;
use sqlx::postgres::{PgArgumentBuffer, PgArguments, PgRow, PgTypeInfo};
use sqlx::query::Query;
use sqlx::{Column, Encode, Postgres, Row, ValueRef};

use crate::answer::CellWriter;
use crate::calendar::{DAY, SECOND};
use crate::database::{RunError, driver_error};
use crate::value::Value;

/// The built-in types' fixed identifiers, from `pg_type.dat`.
mod oid {
    pub(super) const BOOL: u32 = 16;
    pub(super) const INT8: u32 = 20;
    pub(super) const INT2: u32 = 21;
    pub(super) const INT4: u32 = 23;
    pub(super) const FLOAT8: u32 = 701;
    pub(super) const PADDED_TEXT: u32 = 1042;
    pub(super) const DATE: u32 = 1082;
    pub(super) const TIMESTAMP: u32 = 1114;
    pub(super) const TIMESTAMPTZ: u32 = 1184;
    pub(super) const INTERVAL: u32 = 1186;
    pub(super) const NUMERIC: u32 = 1700;
    pub(super) const UUID: u32 = 2950;
}

/// PostgreSQL counts from 2000-01-01.
const EPOCH: i64 = 10_957 * DAY;

/// A value of a type for which sqlx would need another date or UUID library.
struct Binary<const N: usize>(u32, [u8; N]);

impl<const N: usize> sqlx::Type<Postgres> for Binary<N> {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(0))
    }
}

impl<const N: usize> Encode<'_, Postgres> for Binary<N> {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        buffer.extend_from_slice(&self.1);
        Ok(IsNull::No)
    }

    fn produces(&self) -> Option<PgTypeInfo> {
        Some(PgTypeInfo::with_oid(Oid(self.0)))
    }
}

pub(super) fn bind<'q>(query: Query<'q, Postgres, PgArguments>, value: &Value) -> Query<'q, Postgres, PgArguments> {
    match value {
        Value::Integer(number) | Value::Offset(number) => query.bind(number),
        Value::Decimal(number) => query.bind(number),
        Value::Float(number) => query.bind(number),
        Value::Text(text) => query.bind(text),
        Value::Boolean(truth) => query.bind(truth),
        Value::Uuid(uuid) => query.bind(Binary(oid::UUID, uuid.into_bytes())),
        Value::Date(day) => query.bind(Binary(oid::DATE, (((day.0 - EPOCH) / DAY) as i32).to_be_bytes())),
        Value::Instant(moment) => query.bind(Binary(oid::TIMESTAMPTZ, (moment.0 - EPOCH).to_be_bytes())),
        Value::LocalDateTime(moment) => query.bind(Binary(oid::TIMESTAMP, (moment.0 - EPOCH).to_be_bytes())),
        Value::Seconds(all) => query.bind(*all),
        // Microseconds, then zero days and zero months.
        Value::Shift(seconds) => {
            query.bind(Binary(oid::INTERVAL, (i128::from(i64::from(*seconds) * SECOND) << 64).to_be_bytes()))
        }
    }
}

pub(super) fn write(row: &PgRow, index: usize, cell: CellWriter<'_>) -> Result<(), RunError> {
    let value = row.try_get_raw(index).map_err(driver_error)?;
    if value.is_null() {
        cell.null();
        return Ok(());
    }
    let bytes = value.as_bytes().unwrap_or_default();
    match row.columns()[index].type_info().oid().map_or(0, |oid| oid.0) {
        oid::BOOL | oid::INT2 | oid::INT4 | oid::INT8 => cell.integer(integer(bytes)),
        oid::FLOAT8 => cell.double(f64::from_bits(integer(bytes) as u64)),
        oid::DATE => cell.integer(integer(bytes).saturating_mul(DAY).saturating_add(EPOCH)),
        oid::TIMESTAMP | oid::TIMESTAMPTZ => cell.integer(integer(bytes).saturating_add(EPOCH)),
        oid::NUMERIC => numeric(bytes, cell),
        // Every other column has been read as text of some kind.
        other => match std::str::from_utf8(bytes) {
            Ok(text) if other == oid::PADDED_TEXT => cell.text(text.trim_end_matches(' ')),
            Ok(text) => cell.text(text),
            Err(_) => cell.null(),
        },
    }
    Ok(())
}

/// A big-endian integer of one to eight bytes.
fn integer(bytes: &[u8]) -> i64 {
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { -1 } else { 0 };
    bytes.iter().fold(sign, |number, byte| number << 8 | i64::from(*byte))
}

/// Writes every digit, which no fixed-size decimal could. The format is `numeric_send`'s: a count of groups, the power
/// of 10,000 of the first, a sign, a scale, then the groups of four digits.
fn numeric(bytes: &[u8], cell: CellWriter<'_>) {
    const POSITIVE: [u8; 2] = [0x00, 0];
    const NEGATIVE: [u8; 2] = [0x40, 0];
    let ([_, weight, sign @ (POSITIVE | NEGATIVE), _, groups @ ..], _) = bytes.as_chunks::<2>() else {
        return cell.null();
    };
    let weight = i64::from(i16::from_be_bytes(*weight));
    let digits_at = |position: i64| {
        let group = usize::try_from(position).ok().and_then(|position| groups.get(position));
        let group = group.map_or(0, |group| u16::from_be_bytes(*group));
        [1000, 100, 10, 1].map(|unit| b'0' + (group / unit % 10) as u8)
    };
    let json = cell.digits();
    if *sign == NEGATIVE {
        json.push(b'-');
    }
    let start = json.len();
    let groups_at = |positions: std::ops::Range<i64>| positions.map(digits_at);
    let mut whole = groups_at(0..weight + 1);
    // Only the first group has zeros that lead.
    json.extend(whole.next().into_iter().flatten().skip_while(|digit| *digit == b'0'));
    whole.for_each(|digits| json.extend_from_slice(&digits));
    if json.len() == start {
        json.push(b'0');
    }
    json.push(b'.');
    groups_at(weight + 1..groups.len() as i64).for_each(|digits| json.extend_from_slice(&digits));
    while json.pop_if(|digit| *digit == b'0').is_some() {}
    json.pop_if(|last| *last == b'.');
}
