//! Who is asking: from the end user's token to the claims that a worker is sent.

mod jwks;
mod jwt;

use std::path::Path;

use cortex_host_config::{Interval, OneOrMany, Place, Problems};
use http::{HeaderMap, HeaderName};
use serde::Deserialize;
use serde_json::{Value, json};

use self::jwt::Verifier;
use crate::refusal::Refusal;

const DEFAULT_HEADER: &str = "X-End-User-Token";
const MAX_TOKEN_BYTES: usize = 64 * 1024;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct IdentitySettings {
    resolver: Option<ResolverName>,
    hs256_secret: Option<OneOrMany>,
    public_key_file: Option<OneOrMany>,
    jwks_url: Option<String>,
    issuer: Option<OneOrMany>,
    audience: Option<OneOrMany>,
    leeway: Option<Interval>,
    header: Option<String>,
    prefix: String,
    allow_anonymous: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ResolverName {
    Jwt,
    UnverifiedJwtSubject,
}

pub(crate) struct Identity {
    pub(crate) header: HeaderName,
    prefix: String,
    allow_anonymous: bool,
    resolver: Resolver,
}

enum Resolver {
    Jwt(Box<Verifier>),
    UnverifiedSubject,
}

impl Identity {
    pub(crate) fn new(settings: IdentitySettings, directory: &Path, problems: &mut Problems) -> Option<Self> {
        let header =
            crate::header_name(settings.header.as_deref().unwrap_or(DEFAULT_HEADER), place("header"), problems);
        let resolver = match settings.resolver {
            Some(ResolverName::Jwt) => Resolver::Jwt(Box::new(Verifier::new(&settings, directory, problems)?)),
            Some(ResolverName::UnverifiedJwtSubject) => {
                tracing::warn!("tokens are not verified, so whoever holds the dataset key can act as any user");
                Resolver::UnverifiedSubject
            }
            None => {
                problems.add(place("resolver"), "say how users are identified: \"jwt\" or \"unverified_jwt_subject\"");
                return None;
            }
        };
        Some(Self { header: header?, prefix: settings.prefix, allow_anonymous: settings.allow_anonymous, resolver })
    }

    /// Reports a key set that cannot be fetched.
    pub(crate) async fn check(&self, problems: &mut Problems) {
        if let Resolver::Jwt(verifier) = &self.resolver
            && let Err(cause) = verifier.check().await
        {
            problems.add(place("jwks_url"), cause);
        }
    }

    /// The user's claims as JSON, or nothing for an anonymous call.
    pub(crate) async fn claims(&self, headers: &HeaderMap) -> Result<String, Refusal> {
        let Some(token) = self.token(headers)? else {
            return match self.allow_anonymous {
                true => Ok(String::new()),
                false => {
                    Err(Refusal::forbidden(format!("The call has no end-user token in the header {}.", self.header)))
                }
            };
        };
        let claims = match &self.resolver {
            Resolver::Jwt(verifier) => verifier.verify(token).await?,
            Resolver::UnverifiedSubject => {
                let payload: Value =
                    jsonwebtoken::dangerous::insecure_decode_claims(token).map_err(|_| jwt::malformed())?;
                let subject =
                    payload.get("sub").filter(|sub| sub.is_number() || sub.as_str().is_some_and(|sub| !sub.is_empty()));
                json!({ "sub": subject.ok_or_else(|| Refusal::forbidden("The end-user token names no subject."))? })
            }
        };
        Ok(claims.to_string())
    }

    fn token<'h>(&self, headers: &'h HeaderMap) -> Result<Option<&'h [u8]>, Refusal> {
        let mut values = headers.get_all(&self.header).iter().map(http::HeaderValue::as_bytes);
        match (values.next(), values.next()) {
            // A proxy in front may have checked one of them, and we could not tell which.
            (_, Some(_)) => Err(Refusal::forbidden("The call has more than one end-user token.")),
            (None | Some([]), _) => Ok(None),
            (Some(value), _) if value.len() > MAX_TOKEN_BYTES => {
                Err(Refusal::forbidden(format!("The end-user token is larger than {} KiB.", MAX_TOKEN_BYTES / 1024)))
            }
            (Some(value), _) => Ok(Some(match value.split_at_checked(self.prefix.len()) {
                Some((prefix, token)) if prefix.eq_ignore_ascii_case(self.prefix.as_bytes()) => token,
                _ => value,
            })),
        }
    }
}

fn place(key: &str) -> Place {
    Place::section("identity").key(key)
}
