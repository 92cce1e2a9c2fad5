//! JSON as the caller wrote it. `serde_json::Value` would drop a repeated key and round a long number.

use std::collections::HashSet;
use std::fmt::{self, Write};

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::Error;

const MAX_QUOTED: usize = 100;
const MAX_BODY_LEVELS: usize = 64;

/// A JSON value whose numbers keep their digits, and whose objects keep repeated keys.
#[derive(Debug)]
#[allow(missing_docs, reason = "they are JSON's own types")]
pub enum Json {
    Null,
    Boolean(bool),
    Number(String),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ParseError {
    #[error("{0}")]
    Syntax(#[from] serde_json::Error),
    #[error("it is nested too deeply")]
    TooDeep,
}

impl Json {
    /// `levels` is how deep lists and objects may nest. serde_json checks the syntax first, without recursion.
    pub(crate) fn parse(bytes: &[u8], levels: usize) -> Result<Self, ParseError> {
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        Self::from_raw(serde_json::from_slice(bytes)?, levels)
    }

    /// Parses a tool's input, or a body around one.
    pub fn parse_body(body: &[u8]) -> Result<Self, Error> {
        let body = Self::parse(body, MAX_BODY_LEVELS).map_err(|error| match error {
            ParseError::Syntax(error) => Error::invalid(format!("The body is not valid JSON: {error}.")),
            ParseError::TooDeep => {
                Error::invalid(format!("The body is nested more than {MAX_BODY_LEVELS} levels deep."))
            }
        })?;
        // The validator and the tool could each read a different one of them.
        match body.repeated_key() {
            Some(key) => Err(Error::invalid(format!("The key {} is repeated.", Quoted(key)))),
            None => Ok(body),
        }
    }

    /// Refuses anything but an object. `path` names the value in the message.
    pub fn expect_object(&self, path: &str) -> Result<(), Error> {
        match self {
            Self::Object(_) => Ok(()),
            other => Err(Error::invalid(format!("{path}: Expected an object, found {}.", other.described()))),
        }
    }

    fn from_raw(raw: &RawValue, levels: usize) -> Result<Self, ParseError> {
        let text = raw.get();
        let inner = |raw| Self::from_raw(raw, levels - 1);
        Ok(match text.as_bytes().first() {
            Some(b'{' | b'[') if levels == 0 => return Err(ParseError::TooDeep),
            Some(b'{') => {
                let entries = serde_json::Deserializer::from_str(text).deserialize_map(Entries)?;
                Self::Object(
                    entries.into_iter().map(|(key, raw)| Ok((key, inner(raw)?))).collect::<Result<_, ParseError>>()?,
                )
            }
            Some(b'[') => {
                Self::List(serde_json::from_str::<Vec<_>>(text)?.into_iter().map(inner).collect::<Result<_, _>>()?)
            }
            Some(b'"') => Self::Text(serde_json::from_str(text)?),
            Some(b'n') => Self::Null,
            Some(b't' | b'f') => Self::Boolean(text == "true"),
            _ => Self::Number(text.to_owned()),
        })
    }

    pub(crate) fn entries(&self) -> &[(String, Self)] {
        if let Self::Object(entries) = self { entries } else { &[] }
    }

    /// The first value under this key, if this is an object.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(known, _)| known == key).map(|(_, value)| value)
    }

    /// The path from here to a value inside, as in `.query.sort[0]`. Searching for it spares sound input any bookkeeping.
    pub(crate) fn path_to(&self, wanted: &Self) -> Option<String> {
        match self {
            _ if std::ptr::eq(self, wanted) => Some(String::new()),
            Self::List(items) => {
                items.iter().zip(0..).find_map(|(item, index)| Some(format!("[{index}]{}", item.path_to(wanted)?)))
            }
            Self::Object(entries) => {
                entries.iter().find_map(|(key, value)| value.path_to(wanted).map(|rest| format!(".{key}{rest}")))
            }
            _ => None,
        }
    }

    /// How deep its lists and objects nest.
    pub(crate) fn levels(&self) -> usize {
        match self {
            Self::List(items) => 1 + items.iter().map(Self::levels).max().unwrap_or(0),
            Self::Object(entries) => 1 + entries.iter().map(|(_, value)| value.levels()).max().unwrap_or(0),
            _ => 0,
        }
    }

    /// A key that some object inside has twice.
    pub(crate) fn repeated_key(&self) -> Option<&str> {
        match self {
            Self::List(items) => items.iter().find_map(Self::repeated_key),
            Self::Object(entries) => {
                let mut seen = HashSet::new();
                entries.iter().find_map(|(key, value)| if seen.insert(key) { value.repeated_key() } else { Some(key) })
            }
            _ => None,
        }
    }

    /// The text of an object with these entries.
    pub(crate) fn object_text<'j>(entries: impl Iterator<Item = &'j (String, Self)>) -> String {
        let mut text = String::new();
        // Writing to memory cannot fail.
        let _ = write_object(&mut text, entries);
        text
    }

    /// What kind of value it is, for a message.
    pub(crate) fn described(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "a list",
            Self::Object(_) => "an object",
        }
    }
}

impl fmt::Display for Json {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => out.write_str("null"),
            Self::Boolean(truth) => truth.fmt(out),
            Self::Number(number) => out.write_str(number),
            Self::Text(text) => Value::from(text.as_str()).fmt(out),
            Self::List(items) => {
                out.write_char('[')?;
                items
                    .iter()
                    .enumerate()
                    .try_for_each(|(index, item)| write!(out, "{}{item}", if index == 0 { "" } else { "," }))?;
                out.write_char(']')
            }
            Self::Object(entries) => write_object(out, entries.iter()),
        }
    }
}

fn write_object<'j>(out: &mut dyn Write, entries: impl Iterator<Item = &'j (String, Json)>) -> fmt::Result {
    out.write_char('{')?;
    for (index, (key, value)) in entries.enumerate() {
        write!(out, "{}{}:{value}", if index == 0 { "" } else { "," }, Value::from(key.as_str()))?;
    }
    out.write_char('}')
}

/// A caller's text in quotes, cut short if it is long.
pub struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "'{:.MAX_QUOTED$}", self.0)?;
        if self.0.chars().nth(MAX_QUOTED).is_some() {
            out.write_char('…')?;
        }
        out.write_char('\'')
    }
}

struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
