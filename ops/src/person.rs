//! A person is their `sub` together with their tenant, since two tenants may each have a user 7.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::form_urlencoded;

use crate::digest;

/// The one tenant of a host whose tenancy has no claims.
const ONLY: &str = "-";
/// Starts what stands for the tenant of a user who lacks one of its claims.
const LACKING: char = '?';
const MAX_TENANT_BYTES: usize = 512;

/// These differ between two tokens of one user.
const PASSING_CLAIMS: [&str; 11] =
    ["at_hash", "aud", "auth_time", "azp", "c_hash", "exp", "iat", "jti", "nbf", "nonce", "sid"];

/// Whose something is.
#[derive(Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Person {
    /// Empty when the user is anonymous or has no `sub`.
    pub subject: String,
    /// As [`Tenancy`] writes it, such as `org=2`. Empty when it is not known.
    pub tenant: String,
}

/// The claims that make up a tenant, in order of name.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Tenancy(Vec<TenantClaim>);

/// One of a tenancy's claims. It is stored as JSON, so its fields must keep their names.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct TenantClaim {
    /// Its name in the configuration.
    pub name: String,
    /// Where it is in a token's payload.
    pub pointer: String,
    /// A UUID has several spellings.
    pub is_uuid: bool,
}

impl Person {
    /// Whether the tenant is one that others can be of too.
    pub fn has_tenant(&self) -> bool {
        !self.tenant.is_empty() && !self.tenant.starts_with(LACKING)
    }

    /// Someone with no `sub`, or whose tenant is not known, is nobody.
    pub fn is(&self, other: &Self) -> bool {
        self == other && !self.subject.is_empty() && !self.tenant.is_empty()
    }
}

impl fmt::Display for Person {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.tenant.as_str() {
            tenant if tenant == ONLY || self.subject.is_empty() => out.write_str(&self.subject),
            "" => write!(out, "{} (tenant unknown)", self.subject),
            _ if !self.has_tenant() => write!(out, "{} (no tenant)", self.subject),
            tenant => write!(out, "{} ({tenant})", self.subject),
        }
    }
}

impl Tenancy {
    /// The order of the claims does not matter.
    pub fn new(mut claims: Vec<TenantClaim>) -> Self {
        claims.sort_by(|one, other| one.name.cmp(&other.name));
        claims.dedup();
        Self(claims)
    }

    /// The claims' names.
    pub fn names(&self) -> Vec<&str> {
        self.0.iter().map(|claim| claim.name.as_str()).collect()
    }

    /// The tenant of the user with these claims. One who lacks a part of it is the same person only as someone whose
    /// claims are all the same, and who so has the same access.
    pub fn tenant_of(&self, claims: &str) -> String {
        if self.0.is_empty() {
            return ONLY.to_owned();
        }
        let payload: Value = serde_json::from_str(claims).unwrap_or_default();
        self.written(|claim| claim.text(payload.pointer(&claim.pointer)?)).unwrap_or_else(|| {
            let lasting =
                payload.as_object().into_iter().flatten().filter(|(name, _)| !PASSING_CLAIMS.contains(&name.as_str()));
            format!("{LACKING}{}", digest(&serde_json::json!(lasting.collect::<BTreeMap<_, _>>()).to_string()))
        })
    }

    /// Whether each part of the tenant that `earlier` has is the same in `later`.
    pub fn agree(&self, earlier: &str, later: &str) -> bool {
        let [earlier, later] = [earlier, later].map(|claims| serde_json::from_str::<Value>(claims).unwrap_or_default());
        self.0.iter().all(|claim| {
            let [earlier, later] = [&earlier, &later].map(|payload| claim.text(payload.pointer(&claim.pointer)?));
            earlier.is_none() || earlier == later
        })
    }

    /// Reads a tenant as people write it: `org=2&region=eu`, a JSON object, or the value alone where there is one claim.
    pub fn parse(&self, text: &str) -> Result<String, String> {
        let given: BTreeMap<String, Value> = match &self.0[..] {
            [] => return Err("This host has no tenants.".to_owned()),
            _ if text.starts_with('{') => serde_json::from_str(text).unwrap_or_default(),
            [only] if !text.contains('=') => [(only.name.clone(), text.into())].into(),
            _ => {
                form_urlencoded::parse(text.as_bytes()).map(|(name, value)| (name.into_owned(), value.into())).collect()
            }
        };
        let tenant = self.written(|claim| claim.text(given.get(&claim.name)?)).filter(|_| given.len() == self.0.len());
        tenant.ok_or_else(|| format!("Write a tenant like {}=….", self.names().join("=…&")))
    }

    fn written(&self, value: impl Fn(&TenantClaim) -> Option<String>) -> Option<String> {
        let pairs: Option<Vec<_>> = self.0.iter().map(|claim| Some((&claim.name, value(claim)?))).collect();
        let tenant = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs?).finish();
        Some(if tenant.len() > MAX_TENANT_BYTES { digest(&tenant) } else { tenant })
    }
}

impl TenantClaim {
    fn text(&self, value: &Value) -> Option<String> {
        match value {
            Value::String(text) if self.is_uuid => Some(text.parse::<uuid::Uuid>().ok()?.to_string()),
            Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
            // A double may stand for several long integers.
            Value::Number(number) if number.is_f64() => None,
            Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
            _ => None,
        }
    }
}
