//! Strings that have an order of their own: lengths of time, times of day and an enum's labels.
//!
//! They stay strings in the language. To compare or sort one, a statement turns it into its *ordinal*, an integer.

use std::sync::Arc;

use bigdecimal::{BigDecimal, ToPrimitive};

use serde::{Deserialize, Serialize};

use crate::calendar::{DAY, DateText, SECOND};

/// About 128,000 years. SQLite adds 5e18 to an ordinal, and the sum must keep its 19 digits.
const LONGEST: i128 = 3_999_999_999_999_999_999;

const HOUR: i64 = 3600 * SECOND;

/// A month and a year count as they do when PostgreSQL compares intervals.
const UNITS: [(&[&str], i64); 9] = [
    (&["microsecond", "us"], 1),
    (&["millisecond", "ms"], 1000),
    (&["second", "sec", "s"], SECOND),
    (&["minute", "min", "m"], 60 * SECOND),
    (&["hour", "hr", "h"], HOUR),
    (&["day", "d"], DAY),
    (&["week", "w"], 7 * DAY),
    (&["month", "mon"], 30 * DAY),
    (&["year", "yr", "y"], 360 * DAY),
];

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) enum Scale {
    /// Its ordinal is in microseconds.
    Time(TimeKind),
    /// Its ordinal is the label's position, from 1.
    Labels(Arc<[String]>),
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) enum TimeKind {
    Duration,
    TimeOfDay,
    /// It compares as the time in UTC.
    TimeOfDayWithOffset,
}

impl Scale {
    /// Whether the database can take this very text's ordinal.
    pub(crate) fn spells(&self, text: &str) -> bool {
        match self {
            Self::Time(kind) => kind.respelt(text).is_some_and(|respelt| respelt == text),
            Self::Labels(labels) => labels.iter().any(|label| label == text),
        }
    }
}

impl TimeKind {
    pub(crate) fn microseconds(self, text: &str) -> Option<i64> {
        let text = text.trim();
        match self {
            Self::Duration => duration(text).filter(|total| total.abs() <= LONGEST).map(|total| total as i64),
            _ if matches!(text, "24:00" | "24:00:00") => Some(DAY),
            _ => {
                // The date is any, and an hour may have one digit.
                let padding = if text.find(':') == Some(1) { "0" } else { "" };
                let written = DateText::parse(format!("1970-01-01 {padding}{text}").as_bytes())?;
                (written.offset.is_none() || self == Self::TimeOfDayWithOffset).then(|| written.instant().0)
            }
        }
    }

    /// The one spelling that every engine reads back, if there is one.
    pub(crate) fn respelt(self, text: &str) -> Option<String> {
        let total = self.microseconds(text)?;
        let (sign, size) = (if total < 0 { "-" } else { "" }, total.abs());
        let clock = format!("{sign}{:02}:{:02}:{:02}", size / HOUR, size / (60 * SECOND) % 60, size / SECOND % 60);
        let fraction = format!(".{:06}", size % SECOND);
        let fits = if self == Self::Duration { size / HOUR <= i32::MAX.into() } else { (0..=DAY).contains(&total) };
        let offset = if self == Self::TimeOfDayWithOffset { "+00" } else { "" };
        fits.then(|| format!("{clock}{}{offset}", fraction.trim_end_matches('0').trim_end_matches('.')))
    }

    pub(crate) fn advice(self) -> &'static str {
        match self {
            Self::Duration => "a length of time. Write it like '01:30:00', '2 days 4 hours' or 'PT90M'",
            Self::TimeOfDay => "a time of day. Write it like '09:30' or '17:00:00', with no offset",
            Self::TimeOfDayWithOffset => "a time of day. Write it like '09:30' for UTC, or '17:00:00+02:00'",
        }
    }
}

/// Terms such as `2 days`, `90min` and `-01:30:00`, each with its own sign, or ISO 8601.
fn duration(text: &str) -> Option<i128> {
    if text.trim_start_matches(['-', '+']).starts_with('P') {
        return iso_duration(&text.parse().ok()?);
    }
    let (mut rest, mut total) = (text, None);
    while !rest.is_empty() {
        let (number, after) = split_while(rest, |letter| letter.is_ascii_digit() || "+-.:".contains(letter));
        let (unit, after) = split_while(after.trim_start(), |letter| letter.is_ascii_alphabetic());
        let term = if unit.is_empty() { clock(number)? } else { multiple(number, size_of_unit(unit)?)? };
        total = Some(total.unwrap_or(0) + term);
        rest = after.trim_start_matches([' ', ',']);
    }
    total
}

fn iso_duration(span: &jiff::Span) -> Option<i128> {
    let days = i64::from(span.get_years()) * 360
        + i64::from(span.get_months()) * 30
        + i64::from(span.get_weeks()) * 7
        + i64::from(span.get_days());
    let time = jiff::SignedDuration::try_from(span.years(0).months(0).weeks(0).days(0)).ok()?;
    Some(i128::from(days) * i128::from(DAY) + time.as_micros())
}

fn clock(text: &str) -> Option<i128> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text.strip_prefix('+').unwrap_or(text)), |rest| (-1, rest));
    let (hours, rest) = text.split_once(':')?;
    let within_the_hour = DateText::parse(format!("1970-01-01 00:{rest}").as_bytes())?;
    let hours = hours.parse::<u64>().ok().filter(|_| within_the_hour.offset.is_none())?;
    Some(sign * (i128::from(hours) * i128::from(HOUR) + i128::from(within_the_hour.clock.0)))
}

fn multiple(number: &str, unit: i64) -> Option<i128> {
    let number: BigDecimal = Some(number).filter(|number| number.len() <= 20)?.parse().ok()?;
    (number * unit).round(0).to_i64().map(i128::from)
}

fn size_of_unit(word: &str) -> Option<i64> {
    let word = word.to_ascii_lowercase();
    let is_it = |name: &&str| word == *name || (name.len() > 1 && word.strip_suffix('s') == Some(name));
    UNITS.iter().find(|(names, _)| names.iter().any(is_it)).map(|(_, size)| *size)
}

fn split_while(text: &str, holds: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|letter| !holds(letter)).unwrap_or(text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_is_read_or_refused() {
        use TimeKind::*;
        for (kind, text, expected) in [
            (Duration, "100 hours", Some("100:00:00")),
            (Duration, "1.5 days", Some("36:00:00")),
            (Duration, "1h30m", Some("01:30:00")),
            (Duration, "1 day, 2:00:00.50", Some("26:00:00.5")),
            (Duration, "-1 years -2 mons +00:10", Some("-10079:50:00")),
            (Duration, "-P1DT0.25S", Some("-24:00:00.25")),
            (Duration, "-00:30", Some("-00:30:00")),
            (Duration, "90", None),
            (Duration, "1:75", None),
            (Duration, "2 fortnights", None),
            (Duration, "99999999999 years", None),
            (Duration, "é", None),
            (Duration, "", None),
            (TimeOfDay, "9:30", Some("09:30:00")),
            (TimeOfDay, "24:00", Some("24:00:00")),
            (TimeOfDay, "25:00", None),
            (TimeOfDay, "09:30Z", None),
            (TimeOfDay, "noon", None),
            (TimeOfDayWithOffset, "09:30+02", Some("07:30:00+00")),
        ] {
            assert_eq!(kind.respelt(text).as_deref(), expected, "{text}");
        }
    }
}
