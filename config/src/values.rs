//! Kinds of value that several sections share.

use std::fmt;
use std::time::Duration;

use serde::Deserialize;
use subtle::{Choice, ConstantTimeEq};

use crate::problems::{Location, Problems};

/// One string, or a list of at least one.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Spelling")]
pub struct OneOrMany(Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum Spelling {
    One(String),
    Many(Vec<String>),
}

impl TryFrom<Spelling> for OneOrMany {
    type Error = &'static str;

    fn try_from(spelling: Spelling) -> Result<Self, Self::Error> {
        let entries = match spelling {
            Spelling::One(entry) => vec![entry],
            Spelling::Many(entries) => entries,
        };
        if entries.is_empty() {
            return Err("the list is empty");
        }
        if entries.iter().any(|entry| entry.trim().is_empty()) {
            return Err("it must not be blank");
        }
        Ok(Self(entries))
    }
}

impl OneOrMany {
    /// The strings in the order written: at least one, none blank.
    pub fn as_slice(&self) -> &[String] {
        &self.0
    }
}

/// A key that travels in a header, or several during a rotation: the first is sent and any is accepted.
#[derive(Clone, Deserialize)]
#[serde(try_from = "OneOrMany")]
pub struct Keys(OneOrMany);

impl TryFrom<OneOrMany> for Keys {
    type Error = &'static str;

    fn try_from(keys: OneOrMany) -> Result<Self, Self::Error> {
        let fits_a_header = |key: &String| key.trim() == key && key.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        if !keys.0.iter().all(fits_a_header) {
            return Err("a key travels in a header, so it must be printable ASCII with no space at either end");
        }
        Ok(Self(keys))
    }
}

impl Keys {
    /// Fails if there is none, or if one is blank or could not be sent in a header.
    pub fn new(keys: Vec<String>) -> Result<Self, &'static str> {
        OneOrMany::try_from(Spelling::Many(keys))?.try_into()
    }

    /// The key to send.
    pub fn first(&self) -> &str {
        &self.0.0[0]
    }

    /// Whether `offered` is one of the keys. The time taken does not depend on how much of a key it matches.
    pub fn accept(&self, offered: &[u8]) -> bool {
        self.0.0.iter().fold(Choice::from(0), |found, key| found | key.as_bytes().ct_eq(offered)).into()
    }

    /// Whether an `Authorization` header carries one of the keys as its bearer.
    pub fn accept_bearer(&self, header: &[u8]) -> bool {
        const SCHEME: &[u8] = b"Bearer ";
        header
            .split_at_checked(SCHEME.len())
            .is_some_and(|(scheme, key)| scheme.eq_ignore_ascii_case(SCHEME) && self.accept(key.trim_ascii_start()))
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Keys(..)")
    }
}

/// A length of time with its unit, such as `"10s"` or `"250ms"`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Interval(pub Duration);

impl Interval {
    /// The setting, or `default` if it is absent or is reported as out of range.
    pub fn checked_or(
        set: Option<Self>,
        default: Duration,
        max_hours: u64,
        location: Location,
        problems: &mut Problems,
    ) -> Duration {
        let checked = set.map(|set| set.up_to_hours(max_hours).map_err(|cause| problems.add(location, cause)));
        checked.and_then(Result::ok).unwrap_or(default)
    }

    /// Its length, if that is from a millisecond to this many hours.
    pub fn up_to_hours(self, hours: u64) -> Result<Duration, String> {
        let is_in_range = (Duration::from_millis(1)..=Duration::from_hours(hours)).contains(&self.0);
        let longest = if hours > 48 { format!("{}d", hours / 24) } else { format!("{hours}h") };
        is_in_range.then_some(self.0).ok_or(format!("it must be from 1ms to {longest}"))
    }
}

impl TryFrom<String> for Interval {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_duration(&text).map(Self).map_err(|error| format!("{error}; write it like \"10s\""))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(value: impl Into<toml::Value>) -> Result<Keys, toml::de::Error> {
        value.into().try_into()
    }

    #[test]
    fn sends_the_first_key_and_accepts_any_whole_one() {
        let keys = keys(vec!["new-key", "old-key"]).unwrap();
        assert_eq!(keys.first(), "new-key");
        assert!(keys.accept_bearer(b"Bearer new-key") && keys.accept_bearer(b"bearer old-key"));
        for wrong in ["Bearer new", "Bearer new-key2", "Bearer ", "new-key", "Basic  new-key", ""] {
            assert!(!keys.accept_bearer(wrong.as_bytes()), "{wrong}");
        }
    }

    #[test]
    fn refuses_keys_that_could_not_be_sent() {
        for wrong in [vec![], vec![""], vec!["good", " "], vec!["line\n"], vec!["clé"]] {
            assert!(keys(wrong.clone()).is_err(), "{wrong:?}");
        }
    }
}
