//! An optional field of a patch.

use serde::{Deserialize, Deserializer, Serialize, Serializer, ser};

/// Tells a field that is left alone from one that is cleared.
///
/// In your own types, mark it `#[serde(default, skip_serializing_if = "Field::is_unset")]`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Field<T> {
    /// Not sent, so it keeps its value.
    #[default]
    Unset,
    /// Sent as null, which clears it.
    Null,
    /// Sent, which replaces its whole value.
    Set(T),
}

impl<T> Field<T> {
    /// Whether it is not to be sent.
    pub fn is_unset(&self) -> bool {
        matches!(self, Self::Unset)
    }
}

impl<T: Serialize> Serialize for Field<T> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        match self {
            // Writing null here would clear what the caller meant to keep.
            Self::Unset => Err(ser::Error::custom("a Field needs skip_serializing_if = \"Field::is_unset\"")),
            Self::Null => json.serialize_none(),
            Self::Set(value) => value.serialize(json),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Field<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        Ok(Option::deserialize(json)?.map_or(Self::Null, Self::Set))
    }
}
