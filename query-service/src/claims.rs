//! What rules may know about a user: the declared claims, read from a token's payload with their types checked.

use std::hash::{DefaultHasher, Hash, Hasher};

use cortex_host_config::{Place, Problems};
use indexmap::IndexMap;
use serde_json::Value as Json;

use crate::admission::UserKey;
use crate::failure::{Failure, Outcome};
use crate::names::{quoted, suggestion};
use crate::settings::{ClaimSettings, ClaimType, RequireSettings};
use crate::value::{Value, plain_integer};

const MAX_LIST_ENTRIES: usize = 10_000;

/// A claim's position among the declared ones.
pub(crate) type ClaimId = usize;

#[derive(Clone)]
pub(crate) struct DeclaredClaims(IndexMap<String, Declared>);

#[derive(Clone)]
pub(crate) struct Declared {
    pub(crate) ty: ClaimType,
    pub(crate) list: bool,
    pointer: String,
    optional: bool,
}

/// One user's claims. A missing claim is `None`, and a claim that is no list has one entry.
pub(crate) struct Claims<'c> {
    declared: &'c DeclaredClaims,
    values: Vec<Option<Vec<Value>>>,
}

/// A `require` rule: each of its claims must hold one of the allowed values.
#[derive(Clone, Debug, Default)]
pub(crate) struct Requirement(Vec<(ClaimId, Vec<Value>)>);

pub(crate) fn payload(claims_json: &str) -> Outcome<Json> {
    match serde_json::from_str(if claims_json.is_empty() { "{}" } else { claims_json }) {
        Ok(payload @ Json::Object(_)) => Ok(payload),
        _ => Err(Failure::forbidden("The user's claims are not a JSON object.")),
    }
}

impl DeclaredClaims {
    pub(crate) fn new(settings: IndexMap<String, ClaimSettings>, problems: &mut Problems) -> Self {
        let declare = |(name, claim): (String, ClaimSettings)| {
            let place = Place::section("claims").key(&name);
            if name == "self" {
                problems.add(place.clone(), "{{self}} is the table's alias; use another name, with from = \"/self\"");
            }
            if claim.ty.is_none() {
                problems.add(place.key("type"), "a claim needs a type: string, integer, boolean or uuid");
            }
            let pointer = claim.from.unwrap_or_else(|| format!("/{}", name.replace('~', "~0").replace('/', "~1")));
            if !pointer.starts_with('/') {
                problems.add(place.key("from"), "a JSON pointer starts with a slash, as in \"/app_metadata/role\"");
            }
            let ty = claim.ty.unwrap_or(ClaimType::String);
            (name, Declared { ty, list: claim.list, pointer, optional: claim.optional })
        };
        Self(settings.into_iter().map(declare).collect())
    }

    pub(crate) fn find(&self, name: &str) -> Result<(ClaimId, &Declared), String> {
        let (id, _, declared) = self.0.get_full(name).ok_or_else(|| {
            let offer = suggestion(name, "declared claims", self.0.keys().map(String::as_str));
            format!("{} is not declared under [claims]. {offer}", quoted(name))
        })?;
        Ok((id, declared))
    }

    /// Refuses a user who has any declared claim of the wrong type, whether or not the query needs it.
    pub(crate) fn read(&self, payload: &Json) -> Outcome<Claims<'_>> {
        let read = |(name, declared): (&String, &Declared)| {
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
                Failure::forbidden(format!("The user's claim {} is not {wanted}.", quoted(name)))
            })
        };
        Ok(Claims { declared: self, values: self.0.iter().map(read).collect::<Outcome<_>>()? })
    }

    /// Users are told apart by their `sub`, or without one by their declared claims.
    pub(crate) fn user_key(&self, payload: &Json) -> UserKey {
        let mut hasher = DefaultHasher::new();
        match payload.get("sub").filter(|subject| !subject.is_null()) {
            Some(subject) => subject.hash(&mut hasher),
            None => self.0.values().for_each(|declared| payload.pointer(&declared.pointer).hash(&mut hasher)),
        }
        hasher.finish()
    }

    /// Made-up claims of the right types, for asking the database whether a rule's SQL is valid.
    pub(crate) fn samples(&self) -> Claims<'_> {
        let sample = |declared: &Declared| {
            let value = match declared.ty {
                ClaimType::String => Value::Text("0".to_owned()),
                ClaimType::Integer => Value::Integer(1),
                ClaimType::Boolean => Value::Boolean(true),
                ClaimType::Uuid => Value::Uuid(uuid::Uuid::nil()),
            };
            Some(vec![value; if declared.list { 2 } else { 1 }])
        };
        Claims { declared: self, values: self.0.values().map(sample).collect() }
    }

    pub(crate) fn requirement(
        &self,
        settings: &RequireSettings,
        place: &Place,
        problems: &mut Problems,
    ) -> Requirement {
        if settings.is_empty() {
            problems.add(place.clone(), "it names no claim; write it like { role = [\"admin\"] }");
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
                Err(message) => problems.add(place.key(name), message),
            }
        }
        Requirement(rules)
    }
}

impl Declared {
    fn read(&self, found: &Json) -> Option<Vec<Value>> {
        let entries = match self.list {
            true => found.as_array().filter(|entries| entries.len() <= MAX_LIST_ENTRIES)?,
            false => std::slice::from_ref(found),
        };
        entries.iter().map(|entry| self.ty.read(entry)).collect()
    }
}

impl ClaimType {
    fn read(self, found: &Json) -> Option<Value> {
        match (self, found) {
            (Self::String, Json::String(text)) if !text.is_empty() && !text.contains('\0') => {
                Some(Value::Text(text.clone()))
            }
            (Self::Integer, Json::Number(number)) => number.as_i64().map(Value::Integer),
            (Self::Integer, Json::String(text)) => plain_integer(text).map(Value::Integer),
            (Self::Boolean, Json::Bool(truth)) => Some(Value::Boolean(*truth)),
            (Self::Uuid, Json::String(text)) => text.parse().ok().map(Value::Uuid),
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
    pub(crate) fn get(&self, id: ClaimId) -> Option<&[Value]> {
        self.values[id].as_deref()
    }

    pub(crate) fn meet(&self, requirement: &Requirement) -> bool {
        let holds = |(id, allowed): &(ClaimId, Vec<Value>)| {
            self.get(*id).is_some_and(|values| values.iter().any(|value| allowed.contains(value)))
        };
        requirement.0.iter().all(holds)
    }

    /// The name of the first claim in `needed` that is missing and not optional.
    pub(crate) fn first_missing(&self, needed: impl IntoIterator<Item = ClaimId>) -> Option<&str> {
        let missing = needed.into_iter().find(|id| self.values[*id].is_none() && !self.declared.0[*id].optional)?;
        self.declared.0.get_index(missing).map(|(name, _)| name.as_str())
    }
}

impl Requirement {
    /// Adds another rule that must hold as well.
    pub(crate) fn extend(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }
}
