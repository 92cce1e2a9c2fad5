//! What rules may know about a user: the declared claims, read from a token's payload with their types checked.

use std::fmt;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value as Json;
use uuid::Uuid;

use crate::hints::{quoted, suggestion};
use crate::{Location, Problems};

const MAX_LIST_ENTRIES: usize = 10_000;

/// A claim's position among the declared ones.
pub type ClaimId = usize;

/// One entry of `[claims]`, as written.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ClaimSettings {
    #[serde(rename = "type")]
    ty: Option<ClaimType>,
    from: Option<String>,
    #[serde(default)]
    list: bool,
    #[serde(default)]
    optional: bool,
}

/// A `require` as written: for each claim, the value or the list of values that will do.
pub type RequireSettings = IndexMap<String, Json>;

/// The type that a claim is declared with.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names say it")]
pub enum ClaimType {
    String,
    Integer,
    Boolean,
    Uuid,
}

/// A claim's value, or one entry of a list.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names say it")]
pub enum ClaimValue {
    Text(String),
    Integer(i64),
    Boolean(bool),
    Uuid(Uuid),
}

/// The `[claims]` section.
#[derive(Clone)]
pub struct DeclaredClaims(IndexMap<String, DeclaredClaim>);

/// One declared claim.
#[derive(Clone)]
pub struct DeclaredClaim {
    /// The type of its value, or of each entry.
    pub ty: ClaimType,
    /// Whether it holds a list.
    pub list: bool,
    /// Where it is in a token's payload, as a JSON pointer.
    pub pointer: String,
    /// Whether a rule that reads it still admits a user who lacks it.
    pub optional: bool,
    /// Whether a single value will do for a list.
    is_inferred: bool,
}

/// One user's claims. A missing claim is `None`, and a claim that is no list has one entry.
pub struct Claims<'c> {
    declared: &'c DeclaredClaims,
    values: Vec<Option<Vec<ClaimValue>>>,
}

/// A `require` rule: each of its claims must hold one of the allowed values.
#[derive(Clone, Debug, Default)]
pub struct Requirement(Vec<(ClaimId, Vec<ClaimValue>)>);

impl DeclaredClaims {
    /// Checks the section as written.
    pub fn new(settings: IndexMap<String, ClaimSettings>, problems: &mut Problems) -> Self {
        let declare = |(name, claim): (String, ClaimSettings)| {
            let location = Location::section("claims").key(&name);
            if name == "self" {
                problems
                    .add(location.clone(), "{{self}} is the table's alias; use another name, with from = \"/self\"");
            }
            if claim.ty.is_none() {
                problems.add(location.key("type"), "a claim needs a type: string, integer, boolean or uuid");
            }
            let pointer = claim.from.unwrap_or_else(|| top_level_pointer(&name));
            if !pointer.starts_with('/') {
                problems.add(location.key("from"), "a JSON pointer starts with a slash, as in \"/app_metadata/role\"");
            }
            let ty = claim.ty.unwrap_or(ClaimType::String);
            (name, DeclaredClaim { ty, list: claim.list, pointer, optional: claim.optional, is_inferred: false })
        };
        Self(settings.into_iter().map(declare).collect())
    }

    /// Only the claims that a rule names. One that is not declared has the type of the rule's values, and may be a list.
    /// It is the top-level claim of that name, unless the name is a JSON pointer.
    pub fn named_or_inferred(&self, rule: &RequireSettings) -> Self {
        let infer = |name: &String, allowed: &Json| DeclaredClaim {
            ty: match allowed.get(0).unwrap_or(allowed) {
                Json::Number(_) => ClaimType::Integer,
                Json::Bool(_) => ClaimType::Boolean,
                _ => ClaimType::String,
            },
            list: true,
            pointer: if name.starts_with('/') { name.clone() } else { top_level_pointer(name) },
            optional: false,
            is_inferred: true,
        };
        let declare = |(name, allowed): (&String, &Json)| {
            (name.clone(), self.0.get(name).cloned().unwrap_or_else(|| infer(name, allowed)))
        };
        Self(rule.iter().map(declare).collect())
    }

    /// The claim of this name, or a sentence that offers the nearest.
    pub fn find(&self, name: &str) -> Result<(ClaimId, &DeclaredClaim), String> {
        let (id, _, declared) = self.0.get_full(name).ok_or_else(|| {
            let offer = suggestion(name, "declared claims", self.0.keys().map(String::as_str));
            format!("{} is not declared under [claims]. {offer}", quoted(name))
        })?;
        Ok((id, declared))
    }

    /// Refuses a user who has any declared claim of the wrong type, whether or not the query needs it.
    pub fn read(&self, payload: &Json) -> Result<Claims<'_>, String> {
        let read = |(name, declared): (&String, &DeclaredClaim)| {
            let Some(found) = payload.pointer(&declared.pointer).filter(|found| !found.is_null() && *found != "")
            else {
                return Ok(None);
            };
            declared.read(found).map(Some).ok_or_else(|| {
                let one = declared.ty.described();
                let wanted = match declared.list {
                    true => format!("a list of at most {MAX_LIST_ENTRIES} entries, each {one}"),
                    false => one.to_owned(),
                };
                format!("The user's claim {} is not {wanted}.", quoted(name))
            })
        };
        Ok(Claims { declared: self, values: self.0.iter().map(read).collect::<Result<_, String>>()? })
    }

    /// Each claim with its name, in the order of the file.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &DeclaredClaim)> {
        self.0.iter().map(|(name, declared)| (name.as_str(), declared))
    }

    /// Made-up claims of the right types, for asking the database whether a rule's SQL is valid.
    pub fn samples(&self) -> Claims<'_> {
        let sample = |declared: &DeclaredClaim| {
            let value = match declared.ty {
                ClaimType::String => ClaimValue::Text("0".to_owned()),
                ClaimType::Integer => ClaimValue::Integer(1),
                ClaimType::Boolean => ClaimValue::Boolean(true),
                ClaimType::Uuid => ClaimValue::Uuid(Uuid::nil()),
            };
            Some(vec![value; if declared.list { 2 } else { 1 }])
        };
        Claims { declared: self, values: self.0.values().map(sample).collect() }
    }

    /// Checks a `require` against the declared claims.
    pub fn requirement(&self, settings: &RequireSettings, location: &Location, problems: &mut Problems) -> Requirement {
        if settings.is_empty() {
            problems.add(location.clone(), "it names no claim; write it like { role = [\"admin\"] }");
        }
        let mut rules = Vec::new();
        for (name, allowed) in settings {
            let rule = self.find(name).and_then(|(id, declared)| {
                let allowed = allowed.as_array().map_or(std::slice::from_ref(allowed), Vec::as_slice);
                let values: Option<Vec<_>> = allowed.iter().map(|value| declared.ty.read(value)).collect();
                let values = values.filter(|values| !values.is_empty());
                Ok((id, values.ok_or_else(|| format!("give one or more values, each {}", declared.ty.described()))?))
            });
            match rule {
                Ok(rule) => rules.push(rule),
                Err(message) => problems.add(location.key(name), message),
            }
        }
        Requirement(rules)
    }
}

impl DeclaredClaim {
    fn read(&self, found: &Json) -> Option<Vec<ClaimValue>> {
        let entries = match self.list && (found.is_array() || !self.is_inferred) {
            true => found.as_array().filter(|entries| entries.len() <= MAX_LIST_ENTRIES)?,
            false => std::slice::from_ref(found),
        };
        entries.iter().map(|entry| self.ty.read(entry)).collect()
    }
}

impl ClaimType {
    fn read(self, found: &Json) -> Option<ClaimValue> {
        match (self, found) {
            (Self::String, Json::String(text)) if !text.is_empty() && !text.contains('\0') => {
                Some(ClaimValue::Text(text.clone()))
            }
            (Self::Integer, Json::Number(number)) => number.as_i64().map(ClaimValue::Integer),
            (Self::Integer, Json::String(text)) => plain_integer(text).map(ClaimValue::Integer),
            (Self::Boolean, Json::Bool(truth)) => Some(ClaimValue::Boolean(*truth)),
            (Self::Uuid, Json::String(text)) => text.parse().ok().map(ClaimValue::Uuid),
            _ => None,
        }
    }

    fn described(self) -> &'static str {
        match self {
            Self::String => "a string",
            Self::Integer => "an integer",
            Self::Boolean => "a boolean",
            Self::Uuid => "a UUID",
        }
    }
}

impl Claims<'_> {
    /// A claim's entries, unless the user lacks it.
    pub fn get(&self, id: ClaimId) -> Option<&[ClaimValue]> {
        self.values[id].as_deref()
    }

    /// A claim's name.
    pub fn name(&self, id: ClaimId) -> &str {
        self.declared.0.get_index(id).map_or("", |(name, _)| name)
    }

    /// Whether each claim of the rule holds one of its values.
    pub fn meet(&self, requirement: &Requirement) -> bool {
        let holds = |(id, allowed): &(ClaimId, Vec<ClaimValue>)| {
            self.get(*id).is_some_and(|values| values.iter().any(|value| allowed.contains(value)))
        };
        requirement.0.iter().all(holds)
    }

    /// The name of the first claim in `needed` that is missing and not optional.
    pub fn first_missing(&self, needed: impl IntoIterator<Item = ClaimId>) -> Option<&str> {
        let missing = needed.into_iter().find(|id| self.values[*id].is_none() && !self.declared.0[*id].optional)?;
        self.declared.0.get_index(missing).map(|(name, _)| name.as_str())
    }
}

impl Requirement {
    /// Adds another rule that must hold as well.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }
}

impl fmt::Display for ClaimValue {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(out),
            Self::Integer(number) => number.fmt(out),
            Self::Boolean(truth) => truth.fmt(out),
            Self::Uuid(uuid) => uuid.fmt(out),
        }
    }
}

/// Where a payload has the claim of this name, unless its declaration says otherwise.
pub fn top_level_pointer(name: &str) -> String {
    format!("/{}", name.replace('~', "~0").replace('/', "~1"))
}

/// Only the plain spelling, or the users "7" and "007" would be one.
pub fn plain_integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}
