//! The little that the host itself reads in a user's claims.

use std::borrow::Cow;

use cortex_host_ops::{GrantTerms, Person};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::error::Error;

/// These are about the token, and would be wrong once it has been traded for another.
const ABOUT_THE_TOKEN: [&str; 8] = ["exp", "iat", "nbf", "jti", "nonce", "at_hash", "c_hash", "sid"];

pub(super) type Claims<'c> = IndexMap<Cow<'c, str>, &'c RawValue>;

/// The `sub` as text. It is empty unless that is a string or a number.
pub(super) fn subject(claims: &str) -> String {
    #[derive(Deserialize)]
    struct Subject<'c> {
        #[serde(borrow)]
        sub: &'c RawValue,
    }
    match serde_json::from_str(claims).map(|Subject { sub }| sub.get()) {
        Ok(number) if number.starts_with(|first: char| first == '-' || first.is_ascii_digit()) => number.to_owned(),
        Ok(text) => serde_json::from_str(text).unwrap_or_default(),
        Err(_) => String::new(),
    }
}

/// With no `audiences`, only a token that names none will do: RFC 7519, section 4.1.3.
///
/// Cognito and Clerk give no `aud`, but name the client. With `or_client`, that counts in its place.
pub(super) fn is_meant_for(claims: &str, audiences: &[impl AsRef<str>], or_client: bool) -> Result<(), Error> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct AudienceClaims {
        aud: Value,
        azp: Value,
        client_id: Value,
    }
    let malformed = || Error::forbidden("The end-user token has no valid 'aud'.");
    let AudienceClaims { aud, azp, client_id } = serde_json::from_str(claims).map_err(|_| malformed())?;
    let named = match aud {
        Value::Null if audiences.is_empty() => return Ok(()),
        _ if audiences.is_empty() => {
            let why = format!(
                "The end-user token is made out to {:.200}. If that is this host, set identity.audience to it.",
                aud.to_string()
            );
            return Err(Error::forbidden(why));
        }
        Value::Null if or_client && (azp.is_string() || client_id.is_string()) => vec![azp, client_id],
        Value::String(_) => vec![aud],
        Value::Array(all) => all,
        _ => return Err(malformed()),
    };
    match audiences.iter().any(|audience| named.iter().any(|name| name == audience.as_ref())) {
        true => Ok(()),
        false => Err(Error::forbidden("The end-user token is meant for another audience.")),
    }
}

/// When a token with this payload expires, by the store's clock.
pub(super) fn expiry(payload: &str) -> Option<i64> {
    let seconds: f64 = parse(payload).ok()?.get("exp")?.get().parse().ok()?;
    Some((seconds * 1000.0) as i64)
}

/// An answer about a user need not repeat their `sub`.
pub(super) fn with_subject_of(answer: &str, asked: &str) -> Result<String, Error> {
    let mut claims = parse(answer)?;
    if let Some((name, subject)) = parse(asked)?.swap_remove_entry("sub") {
        claims.entry(name).or_insert(subject);
    }
    Ok(serde_json::to_string(&claims).unwrap_or_default())
}

pub(super) fn parse(claims: &str) -> Result<Claims<'_>, Error> {
    serde_json::from_str(claims).map_err(|error| Error::invalid(format!("The claims are not a JSON object: {error}.")))
}

/// The terms of a grant for the user whose token has this payload. Their tenant is left to be found.
pub fn grant_terms(payload: &str, label: &str) -> Result<GrantTerms, Error> {
    let mut claims = parse(payload)?;
    claims.retain(|name, _| !ABOUT_THE_TOKEN.contains(&&**name));
    let claims = serde_json::to_string(&claims).unwrap_or_default();
    let person = Person { subject: subject(&claims), tenant: String::new() };
    Ok(GrantTerms {
        person,
        claims,
        vouched_until: expiry(payload).unwrap_or(0),
        label: label.to_owned(),
        ..GrantTerms::default()
    })
}
