//! The little that the gateway itself reads in a user's claims.

use std::borrow::Cow;

use cortex_host_ops::Terms;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::refusal::Refusal;

/// These are about the token, and would be wrong once it has been traded for another.
const ABOUT_THE_TOKEN: [&str; 8] = ["exp", "iat", "nbf", "jti", "nonce", "at_hash", "c_hash", "sid"];

pub(super) type Claims<'c> = IndexMap<Cow<'c, str>, &'c RawValue>;

/// The `sub` as text. It is empty unless that is a string or a number.
pub(crate) fn subject(claims: &str) -> String {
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

pub(super) fn is_meant_for(claims: &str, audiences: &[impl AsRef<str>]) -> Result<(), Refusal> {
    #[derive(Deserialize)]
    struct Audience {
        aud: Value,
    }
    let Ok(Audience { aud: aud @ (Value::String(_) | Value::Array(_)) }) = serde_json::from_str(claims) else {
        return Err(Refusal::forbidden("The end-user token has no valid 'aud'."));
    };
    let named = aud.as_array().map_or(std::slice::from_ref(&aud), Vec::as_slice);
    match audiences.iter().any(|audience| named.iter().any(|name| name == audience.as_ref())) {
        true => Ok(()),
        false => Err(Refusal::forbidden("The end-user token is meant for another audience.")),
    }
}

pub(super) fn parse(claims: &str) -> Result<Claims<'_>, Refusal> {
    serde_json::from_str(claims)
        .map_err(|error| Refusal::invalid(format!("The claims are not a JSON object: {error}.")))
}

/// The terms of a grant for the user whose token has this payload.
pub fn terms(payload: &str, label: &str) -> Result<Terms, Refusal> {
    let mut claims = parse(payload)?;
    claims.retain(|name, _| !ABOUT_THE_TOKEN.contains(&&**name));
    let claims = serde_json::to_string(&claims).unwrap_or_default();
    Ok(Terms { subject: subject(&claims), claims, label: label.to_owned(), ..Terms::default() })
}
