//! The claims that come with a call.

use std::hash::{DefaultHasher, Hash, Hasher};

pub(crate) use cortex_host_config::claims::{ClaimId, ClaimType, ClaimValue, Claims, DeclaredClaims, Requirement};
use serde_json::Value as Json;

use crate::admission::UserKey;
use crate::failure::{Failure, Outcome};
use crate::value::Value;

pub(crate) fn payload(claims_json: &str) -> Outcome<Json> {
    match serde_json::from_str(if claims_json.is_empty() { "{}" } else { claims_json }) {
        Ok(payload @ Json::Object(_)) => Ok(payload),
        _ => Err(Failure::forbidden("The user's claims are not a JSON object.")),
    }
}

/// Users are told apart by their `sub`, or without one by their declared claims.
pub(crate) fn user_key(declared: &DeclaredClaims, payload: &Json) -> UserKey {
    let mut hasher = DefaultHasher::new();
    match payload.get("sub").filter(|subject| !subject.is_null()) {
        Some(subject) => subject.hash(&mut hasher),
        None => declared.iter().for_each(|(_, claim)| payload.pointer(&claim.pointer).hash(&mut hasher)),
    }
    hasher.finish()
}

impl From<&ClaimValue> for Value {
    fn from(claim: &ClaimValue) -> Self {
        match claim {
            ClaimValue::Text(text) => Self::Text(text.clone()),
            ClaimValue::Integer(number) => Self::Integer(*number),
            ClaimValue::Boolean(truth) => Self::Boolean(*truth),
            ClaimValue::Uuid(uuid) => Self::Uuid(*uuid),
        }
    }
}
