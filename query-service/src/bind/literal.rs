//! Reads literals, and converts them to the type of what they meet. It is always the literal that gives way.

use bigdecimal::{BigDecimal, Zero};
use cortex_host_proto::query::v1 as wire;

use crate::calendar::DateText;
use crate::catalog::Column;
use crate::failure::{Failure, Outcome, refuse};
use crate::names::{listing, nearest, quoted};
use crate::schema::Storage;
use crate::value::{Type, Value, nearest_double};
use crate::zone::Zone;

const MAX_NUMBER_LENGTH: usize = 400;

/// From here on JavaScript rounds integers, so a caller may send them as text.
const FIRST_UNSAFE_INTEGER: f64 = 9_007_199_254_740_992.0;

pub(super) fn read(literal: &wire::Literal) -> Outcome<Value> {
    use wire::literal::Kind;
    match &literal.kind {
        Some(Kind::Text(text)) if text.contains('\0') => refuse("A string cannot hold the NUL character."),
        Some(Kind::Text(text)) => Ok(Value::Text(text.clone())),
        Some(Kind::Boolean(truth)) => Ok(Value::Boolean(*truth)),
        Some(Kind::Integer(number)) => Ok(Value::Integer(*number)),
        Some(Kind::Decimal(text)) => decimal(text).map(Value::Decimal),
        None => refuse("A literal cannot be null. Test for null with isNull or isNotNull."),
    }
}

fn decimal(text: &str) -> Outcome<BigDecimal> {
    let out_of_range = || {
        Failure::invalid(format!(
            "{} is out of range: a number has at most {MAX_NUMBER_LENGTH} characters, and a size from 1e-307 to 1e308.",
            quoted(text)
        ))
    };
    if text.len() > MAX_NUMBER_LENGTH {
        return Err(out_of_range());
    }
    let rough: f64 = text.parse().map_err(|_| Failure::invalid(format!("{} is not a number.", quoted(text))))?;
    match text.parse::<BigDecimal>() {
        // Zero may carry any exponent, which later arithmetic would expand.
        Ok(exact) if exact.is_zero() => Ok(BigDecimal::zero()),
        Ok(exact) if rough.is_normal() => Ok(exact),
        _ => Err(out_of_range()),
    }
}

/// Reads text as the number or the date that `wanted` calls for. Any other value is left as it is.
pub(super) fn adapt_text(value: Value, wanted: Type, zone: Zone) -> Outcome<Value> {
    match &value {
        Value::Text(text) if wanted.is_date() => date(text, wanted, zone),
        Value::Text(text) if wanted.is_number() => Ok(large_integer(text).unwrap_or(value)),
        _ => Ok(value),
    }
}

fn large_integer(text: &str) -> Option<Value> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) || digits.parse::<f64>().ok()? < FIRST_UNSAFE_INTEGER {
        return None;
    }
    text.parse().map(Value::Integer).ok().or_else(|| decimal(text).map(Value::Decimal).ok())
}

fn date(text: &str, wanted: Type, zone: Zone) -> Outcome<Value> {
    let Some(written) = DateText::parse(text.as_bytes()).filter(|written| written.clock.is_readable()) else {
        let spellings = "'2024-03-31', '2024-03-31T14:00:00' or '2024-03-31T14:00:00+02:00'";
        return refuse(format!("{} is not a date on the calendar. Write it like {spellings}.", quoted(text)));
    };
    match wanted {
        Type::Instant if written.has_time => Ok(Value::Instant(written.instant())),
        Type::Instant => Ok(Value::Instant(zone.start_of_day(written.clock))),
        Type::Date if written.clock == written.clock.midnight() => Ok(Value::Date(written.clock)),
        Type::Date => refuse(format!("This is a date with no time of day, so write {} as a bare date.", quoted(text))),
        _ if written.offset.is_some() => {
            refuse(format!("This is a local date-time, in no zone, so write {} without its offset.", quoted(text)))
        }
        _ => Ok(Value::LocalDateTime(written.clock)),
    }
}

/// Converts a literal for comparing with an operand of type `ty`, which may be `column` itself.
pub(super) fn fit(value: Value, ty: Type, column: Option<&Column>, zone: Zone) -> Outcome<Value> {
    let value = adapt_text(value, ty, zone)?;
    if ty.shared_with(value.ty()).is_none() {
        let advice = match (&value, ty) {
            (Value::Text(_), Type::Boolean) => "Write true or false without quotes.",
            (Value::Text(_), _) => "Write the number without quotes.",
            (_, Type::Text) => "Put the value in quotes.",
            (_, Type::Boolean) => "Write true or false.",
            _ if ty.is_date() => "Write the date as a string, like '2024-03-31'.",
            _ => "Write a number.",
        };
        return refuse(format!("This is {}, and it is compared with {ty}. {advice}", value.ty()));
    }
    Ok(match (value, ty) {
        (Value::Integer(number), Type::Float) => Value::Float(number as f64),
        (Value::Decimal(number), Type::Float) => Value::Float(nearest_double(&number)),
        (value @ Value::Decimal(_), Type::Integer | Type::WideInteger) => match (value.whole(), column) {
            (Some(number), _) => Value::Integer(number),
            (None, Some(_))
                if ty == Type::WideInteger && matches!(&value, Value::Decimal(wide) if wide.is_integer()) =>
            {
                value
            }
            (None, Some(column)) => {
                return refuse(format!(
                    "{} holds integers, so compare it with a whole 64-bit number.",
                    quoted(&column.name)
                ));
            }
            (None, None) => value,
        },
        (Value::Text(text), _)
            if column.is_some_and(|column| matches!(column.storage, Storage::Uuid | Storage::PackedUuid)) =>
        {
            let not_one =
                |_| Failure::invalid(format!("{} is not a UUID. For a part of one, use contains.", quoted(&text)));
            Value::Text(text.parse::<uuid::Uuid>().map_err(not_one)?.to_string())
        }
        (value, _) => value,
    })
}

/// Refuses a value that the column says it never holds, which would only answer nothing.
pub(super) fn check_listed(value: &Value, column: Option<&Column>) -> Outcome<()> {
    let (Value::Text(text), Some(column)) = (value, column) else { return Ok(()) };
    if column.values.is_empty() || column.values.contains(text) {
        return Ok(());
    }
    // The nearest come first, in case the list has to be cut.
    let near = nearest(text, column.values.iter().map(String::as_str));
    let others = column.values.iter().map(String::as_str).filter(|value| !near.contains(value));
    let values = listing(near.iter().copied().chain(others).map(|value| format!("'{value}'")));
    refuse(format!("{} is not a value of {}. Its values are {values}.", quoted(text), quoted(&column.name)))
}
