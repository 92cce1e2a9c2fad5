//! The claims that come with a call.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

pub(crate) use cortex_host_config::claims::{ClaimId, ClaimType, ClaimValue, Claims, DeclaredClaims, Requirement};
use cortex_host_proto::query::v1 as wire;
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

/// Users are told apart by their `sub` and their tenant, or without a `sub` by all their declared claims.
pub(crate) fn user_key(declared: &[wire::Claim], payload: &Json) -> UserKey {
    let (mut hasher, subject) = (DefaultHasher::new(), payload.get("sub").filter(|subject| !subject.is_null()));
    subject.hash(&mut hasher);
    for claim in declared.iter().filter(|claim| claim.implies_tenant || subject.is_none()) {
        payload.pointer(&claim.pointer).hash(&mut hasher);
    }
    hasher.finish()
}

/// `read` are the claims that row rules read.
pub(crate) fn describe(
    declared: &DeclaredClaims,
    read: &HashSet<ClaimId>,
    has_claims_query: bool,
) -> wire::DescribeClaimsResponse {
    let claims = declared.iter().enumerate().map(|(id, (name, declared))| wire::Claim {
        name: name.to_owned(),
        pointer: declared.pointer.clone(),
        r#type: match declared.ty {
            ClaimType::String => wire::ClaimType::String,
            ClaimType::Integer => wire::ClaimType::Integer,
            ClaimType::Boolean => wire::ClaimType::Boolean,
            ClaimType::Uuid => wire::ClaimType::Uuid,
        } as i32,
        list: declared.list,
        optional: declared.optional,
        implies_tenant: read.contains(&id)
            && !declared.list
            && !declared.optional
            && name != "sub"
            && declared.pointer != "/sub",
    });
    wire::DescribeClaimsResponse { claims: claims.collect(), has_claims_query }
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
