//! The rule that names the console's admins. It reads like a dataset's `require`.

use cortex_host_config::{Document, Place, Problems};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

/// Each claim's JSON pointer, with the values that will do. With none, nobody is an admin.
#[derive(Clone, Default)]
pub(crate) struct Admins(Vec<(String, Vec<String>)>);

/// The rest of a claim's declaration is the worker's business.
#[derive(Deserialize)]
struct Declared {
    from: Option<String>,
}

impl Admins {
    pub(super) fn new(rule: IndexMap<String, Value>, document: &Document, problems: &mut Problems) -> Self {
        let place = Place::section("console").key("admins");
        if rule.is_empty() {
            problems.add(place.clone(), "it names no claim; write it like { role = [\"admin\"] }");
        }
        let declared: IndexMap<String, Declared> = document.section("claims", problems);
        let condition = |(name, allowed): (String, Value)| {
            let allowed: Option<Vec<_>> = entries(&allowed).iter().map(as_text).collect();
            let allowed = allowed.unwrap_or_default();
            if allowed.is_empty() {
                problems.add(place.key(&name), "give one or more strings, integers or booleans");
            }
            let pointer = match declared.get(&name).and_then(|claim| claim.from.clone()) {
                Some(pointer) => pointer,
                None if name.starts_with('/') => name,
                None => format!("/{}", name.replace('~', "~0").replace('/', "~1")),
            };
            (pointer, allowed)
        };
        Self(rule.into_iter().map(condition).collect())
    }

    pub(crate) fn include(&self, claims: &str) -> bool {
        let claims: Value = serde_json::from_str(claims).unwrap_or_default();
        let holds = |(pointer, allowed): &(String, Vec<String>)| {
            claims.pointer(pointer).into_iter().flat_map(entries).filter_map(as_text).any(|had| allowed.contains(&had))
        };
        !self.0.is_empty() && self.0.iter().all(holds)
    }
}

fn entries(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
