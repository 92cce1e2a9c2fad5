//! The types of the query language, and the constants that become bound parameters.

use std::fmt;

use bigdecimal::{BigDecimal, ToPrimitive};
use uuid::Uuid;

use serde::{Deserialize, Serialize};

use crate::calendar::Moment;

/// The numbers are in order of width: two of them mix into the later one.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) enum Type {
    Integer,
    /// A sum of integers, which some engines carry past 64 bits, or an unsigned 64-bit column.
    WideInteger,
    Decimal,
    Float,
    Text,
    Boolean,
    Date,
    Instant,
    LocalDateTime,
}

impl Type {
    pub(crate) fn is_number(self) -> bool {
        self <= Self::Float
    }

    pub(crate) fn is_integer(self) -> bool {
        self <= Self::WideInteger
    }

    pub(crate) fn is_date(self) -> bool {
        matches!(self, Self::Date | Self::Instant | Self::LocalDateTime)
    }

    /// The type that holds values of both, if they may mix.
    pub(crate) fn shared_with(self, other: Self) -> Option<Self> {
        (self == other || (self.is_number() && other.is_number())).then(|| self.max(other))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Integer | Self::WideInteger => "an integer",
            Self::Decimal | Self::Float => "a number",
            Self::Text => "a string",
            Self::Boolean => "a boolean",
            Self::Date => "a date",
            Self::Instant => "a date with a time",
            Self::LocalDateTime => "a local date-time",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value {
    Integer(i64),
    Decimal(BigDecimal),
    Float(f64),
    Text(String),
    Boolean(bool),
    Uuid(Uuid),
    /// The day's midnight.
    Date(Moment),
    Instant(Moment),
    LocalDateTime(Moment),
    /// Rows to skip.
    Offset(i64),
    /// Seconds to move a clock by.
    Shift(i32),
    /// A column of a zone's table of offsets.
    Seconds(&'static [i64]),
}

impl Value {
    pub(crate) fn ty(&self) -> Type {
        match self {
            Self::Integer(_) | Self::Offset(_) | Self::Shift(_) | Self::Seconds(_) => Type::Integer,
            Self::Decimal(_) => Type::Decimal,
            Self::Float(_) => Type::Float,
            Self::Text(_) | Self::Uuid(_) => Type::Text,
            Self::Boolean(_) => Type::Boolean,
            Self::Date(_) => Type::Date,
            Self::Instant(_) => Type::Instant,
            Self::LocalDateTime(_) => Type::LocalDateTime,
        }
    }

    /// The number's value if it is a whole one that fits 64 bits, however it was written.
    pub(crate) fn whole(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(*number),
            Self::Decimal(number) if number.is_integer() => number.to_i64(),
            _ => None,
        }
    }

    pub(crate) fn moment(&self) -> Option<Moment> {
        match self {
            Self::Date(moment) | Self::Instant(moment) | Self::LocalDateTime(moment) => Some(*moment),
            _ => None,
        }
    }
}

/// The double that is nearest to a decimal. Parsing rounds correctly, which arithmetic on the digits would not.
pub(crate) fn nearest_double(decimal: &BigDecimal) -> f64 {
    decimal.to_scientific_notation().parse().unwrap_or(f64::NAN)
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) | Self::Offset(number) => write!(out, "{number}"),
            Self::Decimal(number) => write!(out, "{number}"),
            Self::Float(number) => write!(out, "{number:?}"),
            Self::Text(text) => write!(out, "{text:?}"),
            Self::Boolean(truth) => write!(out, "{truth}"),
            Self::Uuid(uuid) => write!(out, "{uuid}"),
            Self::Date(moment) | Self::LocalDateTime(moment) => write!(out, "{moment}"),
            Self::Instant(moment) => write!(out, "{moment}Z"),
            Self::Shift(seconds) => write!(out, "{seconds} seconds"),
            Self::Seconds(all) => write!(out, "{} numbers from the time zone's history", all.len()),
        }
    }
}
