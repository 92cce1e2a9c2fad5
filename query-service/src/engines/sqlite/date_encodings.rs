//! The ways in which a SQLite cell holds a date: ISO 8601 text, a Julian day, or Unix seconds or milliseconds.
//!
//! A number's size tells which it is, so a numeric date within four months of 1970-01-01 can be misread.

use std::ops::Range;

use crate::calendar::{DAY, Moment, SECOND};
use crate::value::Value;

/// The years 1 to 9999.
const JULIAN_DAYS: Range<f64> = 1_721_425.5..5_373_484.5;
const JULIAN_DAY_OF_1970: f64 = 2_440_587.5;

/// The years 1653 to 2286.
const UNIX_SECONDS: Range<f64> = -1e10..1e10;

const MILLISECOND: i64 = SECOND / 1000;

pub(super) fn from_number(number: f64) -> Moment {
    Moment(if JULIAN_DAYS.contains(&number) {
        // A Julian day in a double is good to the millisecond only.
        ((number - JULIAN_DAY_OF_1970) * (DAY / MILLISECOND) as f64).round() as i64 * MILLISECOND
    } else if UNIX_SECONDS.contains(&number) {
        (number * SECOND as f64).round() as i64
    } else {
        (number.round() as i64).saturating_mul(MILLISECOND)
    })
}

/// For each encoding, the stored values from the day of `from` up to the day of `to`. An absent end is open.
pub(crate) fn stretches(from: Option<Moment>, to: Option<Moment>) -> [(Value, Value); 4] {
    let day = |end: Option<Moment>, open: &str| {
        Value::Text(end.and_then(Moment::clock).map_or_else(|| open.to_owned(), |clock| clock.date().to_string()))
    };
    let numbers = |unit: i64, zero: f64, within: Range<f64>| {
        let end = |end: Option<Moment>, open: f64| {
            Value::Float(end.map_or(open, |end| (end.0 as f64 / unit as f64 + zero).clamp(within.start, within.end)))
        };
        (end(from, within.start), end(to, within.end))
    };
    [
        // Neither open end looks like a number, which the column's affinity would convert.
        (day(from, "0000-"), day(to, ":")),
        numbers(DAY, JULIAN_DAY_OF_1970, JULIAN_DAYS),
        numbers(SECOND, 0.0, UNIX_SECONDS),
        numbers(MILLISECOND, 0.0, -1e15..1e15),
    ]
}
