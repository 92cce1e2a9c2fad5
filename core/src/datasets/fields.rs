//! Strict reading of JSON values. Each fault points at the value that caused it.

use crate::json::{Json, Quoted};

pub(super) struct Fault<'j> {
    pub(super) at: &'j Json,
    pub(super) message: String,
}

pub(super) type Read<'j, T> = Result<T, Fault<'j>>;

pub(super) fn fault<T>(at: &Json, message: impl Into<String>) -> Read<'_, T> {
    Err(Fault { at, message: message.into() })
}

pub(super) fn expected<'j, T>(found: &'j Json, wanted: &str) -> Read<'j, T> {
    let advice = if matches!(found, Json::Null) { " To give none, leave the key out." } else { "" };
    fault(found, format!("Expected {wanted}, found {}.{advice}", found.described()))
}

/// An object in which no known key is repeated.
#[derive(Clone, Copy)]
pub(super) struct Fields<'j>(&'j Json);

impl<'j> Fields<'j> {
    /// Refuses any key that is not among `keys`.
    pub(super) fn only(object: &'j Json, keys: &[&str]) -> Read<'j, Self> {
        if let Some((unknown, _)) =
            object.entries().iter().find(|(key, _)| !keys.iter().any(|known| spells(key, known)))
        {
            let advice = match keys.iter().find(|known| known.eq_ignore_ascii_case(&unknown.replace('_', ""))) {
                Some(known) => format!("Did you mean '{known}'?"),
                None => format!("The keys here are {}.", keys.join(", ")),
            };
            return fault(object, format!("Unknown key {}. {advice}", Quoted(unknown)));
        }
        Self::among_others(object, keys)
    }

    pub(super) fn among_others(object: &'j Json, keys: &[&str]) -> Read<'j, Self> {
        let Json::Object(entries) = object else {
            return expected(object, &format!("an object with keys from: {}", keys.join(", ")));
        };
        for known in keys {
            let mut spellings = entries.iter().map(|(key, _)| key).filter(|key| spells(key, known));
            match (spellings.next(), spellings.next()) {
                (Some(first), Some(second)) if first == second => {
                    return fault(object, format!("The key '{first}' is repeated."));
                }
                (Some(first), Some(second)) => {
                    return fault(
                        object,
                        format!("The key '{first}' is repeated, as '{second}'. Keep only '{known}'."),
                    );
                }
                _ => {}
            }
        }
        Ok(Self(object))
    }

    pub(super) fn get(self, key: &str) -> Option<&'j Json> {
        find(self.0, key)
    }

    pub(super) fn required<T>(self, key: &str, read: impl FnOnce(&'j Json) -> Read<'j, T>) -> Read<'j, T> {
        self.get(key).map_or_else(|| fault(self.0, format!("The key '{key}' is missing.")), read)
    }

    pub(super) fn optional<T>(self, key: &str, read: impl FnOnce(&'j Json) -> Read<'j, T>) -> Read<'j, Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// An absent list is an empty one.
    pub(super) fn list<T>(self, key: &str, read: impl Fn(&'j Json) -> Read<'j, T>) -> Read<'j, Vec<T>> {
        Ok(self.optional(key, |json| list(json, read))?.unwrap_or_default())
    }
}

/// The value under either spelling of a key.
pub(super) fn find<'j>(object: &'j Json, key: &str) -> Option<&'j Json> {
    object.get(key).or_else(|| object.get(second_spelling(key)?))
}

fn spells(written: &str, key: &str) -> bool {
    written == key || second_spelling(key) == Some(written)
}

pub(super) fn list<'j, T>(json: &'j Json, read: impl Fn(&'j Json) -> Read<'j, T>) -> Read<'j, Vec<T>> {
    match json {
        Json::List(items) => items.iter().map(read).collect(),
        other => expected(other, "a list"),
    }
}

pub(super) fn text(json: &Json) -> Read<'_, String> {
    match json {
        Json::Text(text) => Ok(text.clone()),
        other => expected(other, "a string"),
    }
}

/// A count of rows. One too large for 64 bits means as many as there are.
pub(super) fn count(json: &Json) -> Read<'_, u64> {
    let Json::Number(number) = json else { return expected(json, "a whole number") };
    match number.parse::<f64>() {
        Ok(count) if count >= 0.0 && count == count.trunc() => Ok(count as u64),
        _ => fault(json, "It must be a whole number, and not negative."),
    }
}

/// The words that may stand in one place.
pub(super) struct Keywords<T: 'static> {
    pub(super) published: &'static [(&'static str, T)],
    /// Understood, but never offered.
    pub(super) also_read: &'static [(&'static str, T)],
}

impl<T: Copy> Keywords<T> {
    pub(super) fn read<'j>(&self, json: &'j Json) -> Read<'j, T> {
        let choices = || self.published.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", ");
        let Json::Text(written) = json else { return expected(json, &format!("one of {}", choices())) };
        match self.published.iter().chain(self.also_read).find(|(word, _)| word == written) {
            Some((_, meaning)) => Ok(*meaning),
            None => fault(json, format!("{} is not one of {}.", Quoted(written), choices())),
        }
    }
}

/// Another key that is read as this one.
fn second_spelling(key: &str) -> Option<&'static str> {
    match key {
        "filter" => Some("filters"),
        "aggregate" => Some("aggregates"),
        "dir" => Some("direction"),
        "n" => Some("limit"),
        _ => None,
    }
}
