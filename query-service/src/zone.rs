//! The user's time zone: at one offset for every row, or with the offset that it had at each time.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::calendar::{Moment, SECOND};
use crate::failure::{Outcome, refuse};
use crate::names::quoted;
use crate::settings::ZoneOffsets;

/// 2100-01-01, in seconds since 1970.
const HORIZON: i64 = 4_102_444_800;

/// Each zone that has been asked for. There are about 600, and each takes at most 16 KiB.
static HISTORIES: RwLock<BTreeMap<String, &'static History>> = RwLock::new(BTreeMap::new());

#[derive(Clone, Copy, Debug)]
pub(crate) enum Zone {
    /// Seconds ahead of UTC.
    Fixed(i32),
    Historical(&'static History),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ShiftDirection {
    Local,
    Instant,
}

/// A zone's changes of offset before 2100, as tables that a database can search.
///
/// Later changes follow rules like "the second Sunday of March". So SQL looks a later date up in the year whose 1 March
/// falls on the same weekday: 2094, 2095, 2090, 2096, 2097, 2098 or 2099, from Monday to Sunday.
#[derive(Debug, PartialEq)]
pub(crate) struct History {
    zone: TimeZone,
    to_local: Steps,
    to_instant: Steps,
}

/// A clock that has passed `n` of the starts, which are seconds since 1970, moves by `shifts[n]` seconds.
#[derive(Debug, PartialEq)]
pub(crate) struct Steps {
    pub(crate) starts: Vec<i64>,
    pub(crate) shifts: Vec<i64>,
}

impl Default for Zone {
    fn default() -> Self {
        Self::Fixed(0)
    }
}

impl Zone {
    pub(crate) fn named(name: &str, offsets: ZoneOffsets, now: Timestamp) -> Outcome<Self> {
        let Some(zone) = TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()) else {
            return refuse(format!("{} is not an IANA time zone such as 'Europe/Paris' or 'UTC'.", quoted(name)));
        };
        Ok(match offsets {
            ZoneOffsets::Historical if zone.following(Timestamp::MIN).next().is_some() => {
                Self::Historical(History::of(zone))
            }
            _ => Self::Fixed(zone.to_offset(now).seconds()),
        })
    }

    pub(crate) fn offset_at(self, instant: Moment) -> i32 {
        match self {
            Self::Fixed(offset) => offset,
            Self::Historical(history) => {
                // Jiff's instants stop a day short of the end of 9999.
                let timestamp = Timestamp::from_second(instant.0.div_euclid(SECOND)).unwrap_or(Timestamp::MAX);
                history.zone.to_offset(timestamp).seconds()
            }
        }
    }

    pub(crate) fn local_of(self, instant: Moment) -> Moment {
        instant.shifted(self.offset_at(instant))
    }

    /// A time that the clocks skipped or showed twice has the offset from before the change.
    pub(crate) fn instant_of(self, local: Moment) -> Moment {
        use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
        let offset = match (self, local.clock()) {
            (Self::Historical(history), Some(clock)) => match history.zone.to_ambiguous_timestamp(clock).offset() {
                Unambiguous { offset } | Gap { before: offset, .. } | Fold { before: offset, .. } => offset.seconds(),
            },
            _ => self.offset_at(local),
        };
        local.shifted(-offset)
    }

    /// A day's first instant. Where the clocks jumped from before midnight to after it, that is the jump.
    pub(crate) fn start_of_day(self, midnight: Moment) -> Moment {
        let start = self.instant_of(midnight);
        let jump = match (self, Timestamp::from_microsecond(start.0 + 1)) {
            (Self::Historical(history), Ok(after)) if self.local_of(start) > midnight => {
                history.zone.preceding(after).next()
            }
            _ => None,
        };
        jump.map_or(start, |jump| Moment(jump.timestamp().as_microsecond()))
    }
}

impl History {
    fn of(zone: TimeZone) -> &'static Self {
        let name = zone.iana_name().unwrap_or_default();
        Self::known(name).unwrap_or_else(|| {
            let mut all = HISTORIES.write().unwrap_or_else(PoisonError::into_inner);
            all.entry(name.to_owned()).or_insert_with(|| Box::leak(Box::new(Self::new(zone.clone()))))
        })
    }

    /// The history that has this [`Self::name`].
    pub(crate) fn known(name: &str) -> Option<&'static Self> {
        HISTORIES.read().unwrap_or_else(PoisonError::into_inner).get(name).copied()
    }

    fn new(zone: TimeZone) -> Self {
        let mut before = i64::from(zone.to_offset(Timestamp::MIN).seconds());
        let mut to_local = Steps { starts: Vec::new(), shifts: vec![before] };
        let mut to_instant = Steps { starts: Vec::new(), shifts: vec![-before] };
        let changes = zone.following(Timestamp::MIN).map(|change| (change.timestamp().as_second(), change.offset()));
        for (start, after) in changes.take_while(|(start, _)| *start < HORIZON) {
            let after = i64::from(after.seconds());
            to_local.starts.push(start);
            to_local.shifts.push(after);
            to_instant.starts.push(start + before.max(after));
            to_instant.shifts.push(-after);
            before = after;
        }
        Self { zone, to_local, to_instant }
    }

    pub(crate) fn name(&self) -> &str {
        self.zone.iana_name().unwrap_or_default()
    }

    pub(crate) fn steps(&self, direction: ShiftDirection) -> &Steps {
        match direction {
            ShiftDirection::Local => &self.to_local,
            ShiftDirection::Instant => &self.to_instant,
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn a_zone_has_its_offset_now() {
        let offset = |name, now: &str| {
            Zone::named(name, ZoneOffsets::Current, now.parse().unwrap()).map(|zone| zone.offset_at(Moment(0))).ok()
        };
        assert_eq!(offset("America/New_York", "2025-01-01T00:00Z"), Some(-5 * 3600));
        assert_eq!(offset("America/New_York", "2025-07-01T00:00Z"), Some(-4 * 3600));
        assert_eq!(offset("Etc/Unknown", "2025-07-01T00:00Z"), None);
    }

    /// This is what lets SQL look a far date up in an earlier year, and new zone data could break it.
    #[test]
    fn every_zone_repeats_itself_past_the_horizon() {
        for name in jiff::tz::db().available() {
            let zone = TimeZone::get(name.as_str()).unwrap();
            let changes = |year: i16| -> Vec<_> {
                let start = date(year, 1, 1).to_zoned_datetime(TimeZone::UTC).unwrap().timestamp();
                let all = zone.following(start).map(|change| (TimeZone::UTC.to_datetime(change.timestamp()), change));
                (all.take_while(|(at, _)| at.year() == year))
                    .map(|(at, change)| (at.month(), at.day(), at.time(), change.offset()))
                    .collect()
            };
            for year in 2100..2128 {
                let weekday = date(year, 3, 1).weekday().to_monday_zero_offset();
                let earlier = [2094, 2095, 2090, 2096, 2097, 2098, 2099][weekday as usize];
                assert_eq!(changes(year), changes(earlier), "{name} in {year}");
            }
        }
    }
}
