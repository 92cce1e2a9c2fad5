//! The functions that make SQLite answer as the query language says. None may panic: SQLite calls them from C.

use std::ffi::CStr;

use bigdecimal::{BigDecimal, RoundingMode};
use jiff::civil::Date;

use super::cell::Cell;
use super::date_encodings;
use super::decimal::{FixedPoint, RunningSum};
use crate::calendar::{DAY, DateText, Moment};
use crate::expr::Unit;
use crate::scale::TimeKind;
use crate::value::nearest_double;
use crate::zone::{History, Zone};

pub(super) const OVERFLOW: &str = "number overflow";

/// `None` is null. A function of one argument gets null for its second.
pub(super) type Scalar = for<'a> fn(Cell<'a>, Cell<'a>) -> Option<Cell<'a>>;

/// Each function's name, its number of arguments, and its body.
pub(super) static SCALARS: &[(&CStr, i32, Scalar)] = &[
    // These read a stored value as a type. They never fail.
    (c"cortex_text", 1, |cell, _| read_text(cell)),
    (c"cortex_integer", 1, |cell, _| read_integer(&cell)),
    (c"cortex_number", 1, |cell, _| read_number(&cell)),
    (c"cortex_decimal", 1, |cell, _| to_fifteen_digits(read_number(&cell)?)),
    (c"cortex_boolean", 1, |cell, _| read_boolean(&cell).map(Cell::from)),
    (c"cortex_instant", 1, |cell, _| moment(read_date(&cell)?.instant())),
    (c"cortex_local", 1, |cell, _| moment(read_date(&cell)?.clock)),
    (c"cortex_date", 1, |cell, _| moment(read_date(&cell)?.clock.midnight())),
    // These work on values that have been read.
    (c"cortex_whole", 1, |cell, _| Some(if matches!(cell, Cell::Real(_)) { Cell::Overflow } else { cell })),
    (c"cortex_finite", 1, |cell, _| Some(cell)),
    (c"cortex_add", 2, |a, b| arithmetic(&a, &b, |a, b| a.plus(b).map(FixedPoint::into_cell), |a, b| a + b)),
    (c"cortex_subtract", 2, |a, b| arithmetic(&a, &b, |a, b| a.minus(b).map(FixedPoint::into_cell), |a, b| a - b)),
    (c"cortex_multiply", 2, |a, b| arithmetic(&a, &b, |a, b| a.times(b).map(FixedPoint::into_cell), |a, b| a * b)),
    (c"cortex_divide", 2, |a, b| {
        arithmetic(&a, &b, FixedPoint::over, |a, b| a / b).filter(|_| b.double() != Some(0.0))
    }),
    (c"cortex_round", 2, |number, digits| round(number, digits.integer()?)),
    (c"cortex_lower", 1, |text, _| Some(map_case(text.text()?, char::to_lowercase))),
    (c"cortex_upper", 1, |text, _| Some(map_case(text.text()?, char::to_uppercase))),
    (c"cortex_duration", 1, |text, _| read_duration(text.text()?).map(Cell::Integer)),
    (c"cortex_time_of_day", 1, |text, _| read_time_of_day(text.text()?).map(Cell::Integer)),
    (c"cortex_like", 2, |text, pattern| Some(is_like(read_text(text)?.text()?, pattern.text()?).into())),
    (c"cortex_contains", 2, |text, part| Some(text.text()?.contains(part.text()?).into())),
    (c"cortex_starts_with", 2, |text, part| Some(text.text()?.starts_with(part.text()?).into())),
    (c"cortex_ends_with", 2, |text, part| Some(text.text()?.ends_with(part.text()?).into())),
    (c"cortex_to_local", 2, |date, name| moment(zone(&name)?.local_of(Moment(date.integer()?)))),
    (c"cortex_to_instant", 2, |date, name| Some(Cell::Integer(zone(&name)?.instant_of(Moment(date.integer()?)).0))),
    (c"cortex_start_of", 2, |date, name| moment(start_of(Moment(date.integer()?), unit(&name)?)?)),
    (c"cortex_part_of", 2, |date, name| part_of(Moment(date.integer()?), unit(&name)?)),
];

pub(super) type Finalizer = fn(RunningSum) -> Cell<'static>;

/// Aggregates that are window functions too.
pub(super) static TOTALS: [(&CStr, Finalizer); 2] =
    [(c"cortex_sum", RunningSum::sum), (c"cortex_avg", RunningSum::mean)];

impl Cell<'_> {
    pub(super) fn double(&self) -> Option<f64> {
        match *self {
            Self::Integer(number) => Some(number as f64),
            Self::Real(number) => Some(number),
            _ => None,
        }
    }

    fn integer(&self) -> Option<i64> {
        if let Self::Integer(number) = self { Some(*number) } else { None }
    }

    fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

impl From<bool> for Cell<'_> {
    fn from(truth: bool) -> Self {
        Self::Integer(truth.into())
    }
}

fn read_text(cell: Cell<'_>) -> Option<Cell<'_>> {
    match cell {
        Cell::Integer(number) => Some(Cell::Text(number.to_string().into())),
        Cell::Real(number) => Some(Cell::Text(number.to_string().into())),
        other => Some(other),
    }
}

fn read_number(cell: &Cell<'_>) -> Option<Cell<'static>> {
    let number = match cell {
        Cell::Integer(number) => return Some(Cell::Integer(*number)),
        Cell::Text(text) => match text.parse() {
            Ok(whole) => return Some(Cell::Integer(whole)),
            Err(_) => text.parse().ok()?,
        },
        other => other.double()?,
    };
    number.is_finite().then_some(Cell::Real(number))
}

fn read_integer(cell: &Cell<'_>) -> Option<Cell<'static>> {
    match read_number(cell)? {
        Cell::Real(number) => {
            (number.fract() == 0.0 && number.abs() < i64::MAX as f64).then_some(Cell::Integer(number as i64))
        }
        whole => Some(whole),
    }
}

fn read_boolean(cell: &Cell<'_>) -> Option<bool> {
    let Some(text) = cell.text() else { return cell.double().map(|number| number != 0.0) };
    let is_any = |spellings: [&str; 3]| spellings.iter().any(|spelling| text.eq_ignore_ascii_case(spelling));
    if is_any(["1", "t", "true"]) { Some(true) } else { is_any(["0", "f", "false"]).then_some(false) }
}

fn read_date(cell: &Cell<'_>) -> Option<DateText> {
    match cell.text() {
        Some(text) => DateText::parse(text.as_bytes()),
        None => Some(DateText { clock: date_encodings::from_number(cell.double()?), has_time: true, offset: None }),
    }
}

/// A bare number is seconds.
fn read_duration(text: &str) -> Option<i64> {
    TimeKind::Duration.microseconds(text).or_else(|| TimeKind::Duration.microseconds(&format!("{text} seconds")))
}

/// Rails puts a date before the time.
fn read_time_of_day(text: &str) -> Option<i64> {
    let dated = || DateText::parse(text.as_bytes()).filter(|written| written.has_time);
    (TimeKind::TimeOfDayWithOffset.microseconds(text))
        .or_else(|| dated().map(|written| written.instant().0 - written.clock.midnight().0))
        .or_else(|| read_duration(text))
}

fn moment(moment: Moment) -> Option<Cell<'static>> {
    moment.is_readable().then_some(Cell::Integer(moment.0))
}

fn to_fifteen_digits(number: Cell<'static>) -> Option<Cell<'static>> {
    match number {
        Cell::Real(real) if FixedPoint::of(&number).is_none() => {
            read_number(&Cell::Text(format!("{real:.14e}").into()))
        }
        exact => Some(exact),
    }
}

fn arithmetic(
    left: &Cell<'_>,
    right: &Cell<'_>,
    exact: fn(FixedPoint, FixedPoint) -> Option<Cell<'static>>,
    approximate: fn(f64, f64) -> f64,
) -> Option<Cell<'static>> {
    let exact = FixedPoint::of(left).zip(FixedPoint::of(right)).and_then(|(left, right)| exact(left, right));
    exact.or_else(|| Some(Cell::Real(approximate(left.double()?, right.double()?))))
}

/// Rounds the number as it is written, so 2.675 goes up although its double is a hair below.
fn round(number: Cell<'_>, digits: i64) -> Option<Cell<'_>> {
    let Cell::Real(real) = number else { return Some(number) };
    let written: BigDecimal = format!("{real:e}").parse().ok()?;
    Some(Cell::Real(nearest_double(&written.with_scale_round(digits, RoundingMode::HalfUp))))
}

/// One character for one, as the C library does for PostgreSQL: `ß` stays, and a sigma ignores its place in the word.
fn map_case<I: ExactSizeIterator<Item = char>>(text: &str, map: impl Fn(char) -> I) -> Cell<'static> {
    let single = |character| Some(map(character)).filter(|mapped| mapped.len() == 1 || character == 'İ')?.next();
    Cell::Text(text.chars().map(|character| single(character).unwrap_or(character)).collect::<String>().into())
}

/// `LIKE` with regard to case. The pattern's first character is its escape.
fn is_like(text: &str, pattern: &str) -> bool {
    let (text, mut pattern) = (text.chars().collect::<Vec<_>>(), pattern.chars());
    let escape = pattern.next();
    // Whether the pattern so far matches the text's start of each length.
    let mut matches: Vec<_> = (0..=text.len()).map(|length| length == 0).collect();
    while let Some(sign) = pattern.next() {
        let is_escaped = Some(sign) == escape;
        if sign == '%' && !is_escaped {
            (1..matches.len()).for_each(|length| matches[length] |= matches[length - 1]);
            continue;
        }
        let wanted = if is_escaped { pattern.next().or(escape) } else { Some(sign).filter(|sign| *sign != '_') };
        for (at, letter) in text.iter().enumerate().rev() {
            matches[at + 1] = matches[at] && wanted.is_none_or(|wanted| wanted == *letter);
        }
        matches[0] = false;
    }
    matches[text.len()]
}

fn zone(name: &Cell<'_>) -> Option<Zone> {
    History::known(name.text()?).map(Zone::Historical)
}

fn unit(name: &Cell<'_>) -> Option<Unit> {
    Unit::ALL.into_iter().find(|unit| name.text() == Some(unit.sql_name()))
}

fn start_of(moment: Moment, unit: Unit) -> Option<Moment> {
    let date = moment.clock()?.date();
    let month = match unit {
        Unit::Year => 1,
        Unit::Quarter => (date.month() - 1) / 3 * 3 + 1,
        Unit::Month => date.month(),
        Unit::Week => {
            return Some(Moment(moment.midnight().0 - i64::from(date.weekday().to_monday_zero_offset()) * DAY));
        }
        _ => return Some(moment.midnight()),
    };
    Some(Moment::of(Date::new(date.year(), month, 1).ok()?.into()))
}

fn part_of(moment: Moment, unit: Unit) -> Option<Cell<'static>> {
    let clock = moment.clock()?;
    Some(Cell::Integer(match unit {
        Unit::Year => clock.year().into(),
        Unit::Quarter => ((clock.month() + 2) / 3).into(),
        Unit::Month => clock.month().into(),
        Unit::Week => clock.date().iso_week_date().week().into(),
        Unit::Day => clock.day().into(),
        Unit::DayOfWeek => clock.weekday().to_monday_one_offset().into(),
        Unit::Hour => clock.hour().into(),
        Unit::Minute => clock.minute().into(),
    }))
}
