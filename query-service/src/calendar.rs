//! Dates as microseconds on a clock, and the ISO 8601 spellings that callers and SQLite cells use for them.

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time, datetime};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const DAY: i64 = 86_400 * SECOND;

const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

/// Microseconds since a clock read 1970-01-01T00:00:00. For an instant the clock is UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) i64);

impl Moment {
    const YEAR_1: Self = Self(-719_162 * DAY);
    const YEAR_10000: Self = Self(2_932_897 * DAY);

    pub(crate) fn of(clock: DateTime) -> Self {
        let since = clock.duration_since(EPOCH);
        Self(since.as_nanos().div_euclid(1000) as i64)
    }

    /// Whether it falls in the years 1 to 9999. Any other stored date counts as null.
    pub(crate) fn is_readable(self) -> bool {
        (Self::YEAR_1..Self::YEAR_10000).contains(&self)
    }

    pub(crate) fn clock(self) -> Option<DateTime> {
        self.is_readable().then(|| EPOCH.checked_add(SignedDuration::from_micros(self.0)).ok()).flatten()
    }

    /// A user's zone can move a literal a few hours off the calendar, for which MySQL has no spelling.
    pub(crate) fn nearest_clock(self) -> DateTime {
        self.clamp(Self::YEAR_1, Self(Self::YEAR_10000.0 - 1)).clock().unwrap_or(EPOCH)
    }

    pub(crate) fn shifted(self, seconds: i32) -> Self {
        Self(self.0.saturating_add(i64::from(seconds) * SECOND))
    }

    pub(crate) fn midnight(self) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(DAY)))
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.clock() {
            Some(clock) => write!(out, "{clock}"),
            None => write!(out, "{} microseconds from 1970", self.0),
        }
    }
}

/// A date as someone wrote it: `2024-03-31`, then perhaps a time, then perhaps an offset.
#[derive(Debug, PartialEq)]
pub(crate) struct DateText {
    /// What the clock read. Digits past the microsecond are dropped.
    pub(crate) clock: Moment,
    pub(crate) has_time: bool,
    pub(crate) offset: Option<i32>,
}

impl DateText {
    /// Jiff's parser is not used: it refuses the space that many drivers put before an offset, and takes spellings
    /// such as `20240331` that do not sort among the others, which SQLite's index ranges rely on.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let mut rest = Scanner(text);
        let year = rest.digits(4)?;
        let (month, day) = (rest.after(b"-")?.digits(2)?, rest.after(b"-")?.digits(2)?);
        let date = Date::new(year as i16, month as i8, day as i8).ok()?;
        if rest.0.is_empty() {
            return Some(Self { clock: Moment::of(date.into()), has_time: false, offset: None });
        }
        let time = rest.after(b"Tt ")?.time()?;
        let offset = if rest.0.is_empty() { None } else { Some(rest.offset()?) };
        Some(Self { clock: Moment::of(date.to_datetime(time)), has_time: true, offset })
    }

    /// The instant, where no offset means UTC.
    pub(crate) fn instant(&self) -> Moment {
        self.clock.shifted(-self.offset.unwrap_or(0))
    }
}

struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    fn after(&mut self, any_of: &[u8]) -> Option<&mut Self> {
        self.0 = self.0.split_first().filter(|(first, _)| any_of.contains(first))?.1;
        Some(self)
    }

    fn digits(&mut self, count: usize) -> Option<i32> {
        let (digits, rest) =
            self.0.split_at_checked(count).filter(|(digits, _)| digits.iter().all(u8::is_ascii_digit))?;
        self.0 = rest;
        Some(digits.iter().fold(0, |number, digit| number * 10 + i32::from(digit - b'0')))
    }

    fn time(&mut self) -> Option<Time> {
        let (hour, minute) = (self.digits(2)?, self.after(b":")?.digits(2)?);
        let (mut second, mut nanosecond) = (0, 0);
        if self.after(b":").is_some() {
            second = self.digits(2)?;
            if self.after(b".").is_some() {
                let count = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count().clamp(1, 9);
                nanosecond = self.digits(count)? * 10_i32.pow(9 - count as u32);
            }
        }
        Time::new(hour as i8, minute as i8, second as i8, nanosecond).ok()
    }

    fn offset(&mut self) -> Option<i32> {
        self.after(b" ");
        if matches!(self.0, b"Z" | b"z" | b"UTC") {
            return Some(0);
        }
        let sign = if self.0.starts_with(b"-") { -1 } else { 1 };
        let hours = self.after(b"+-")?.digits(2)?;
        let minutes = if self.after(b":").is_some() { self.digits(2)? } else { self.digits(2).unwrap_or(0) };
        // Go's drivers go on with the zone's abbreviation: "+0100 CET".
        let ends = matches!(self.0, [] | [b' ', b'A'..=b'Z' | b'+' | b'-', ..]);
        (ends && hours < 24 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instant(text: &str) -> Option<String> {
        DateText::parse(text.as_bytes()).map(|written| written.instant().to_string())
    }

    #[test]
    fn reads_the_spellings_that_drivers_write() {
        for spelling in [
            "2024-03-05 11:00:00",
            "2024-03-05T11:00",
            "2024-03-05T11:00:00.000Z",
            "2024-03-05 13:00:00+02:00",
            "2024-03-05 16:30:00.000 +05:30",
            "2024-03-05 06:00:00-05",
            "2024-03-05 12:00:00 +0100 CET",
            "2024-03-05 11:00:00.000000999 UTC",
        ] {
            assert_eq!(instant(spelling).as_deref(), Some("2024-03-05T11:00:00"), "{spelling}");
        }
        assert_eq!(instant("1969-12-31 23:59:59.9999999").as_deref(), Some("1969-12-31T23:59:59.999999"));
        assert_eq!(instant("9999-12-31 23:59:59").as_deref(), Some("9999-12-31T23:59:59"));
        assert_eq!(instant("0001-01-01").as_deref(), Some("0001-01-01T00:00:00"));
    }

    #[test]
    fn refuses_what_is_not_on_the_calendar() {
        for wrong in
            ["", "2023-02-29", "0000-00-00", "2024-3-5", "20240305", "2024-03-05T24:00", "2024-03-05 11:00:00 PM"]
        {
            assert_eq!(instant(wrong), None, "{wrong}");
        }
    }
}
