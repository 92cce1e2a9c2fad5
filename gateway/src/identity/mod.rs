//! Who is asking: from the end user's token to the claims that a worker is sent.

mod claims;
mod jwks;
mod jwt;
mod provider;

use std::sync::Arc;

use cortex_host_config::{Document, Interval, OneOrMany, Place, Problems};
use http::header::AsHeaderName;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::claims::terms;
pub(crate) use self::claims::{subject, with_subject_of};
use self::jwt::Verifier;
pub(crate) use self::provider::{Attempt, Provider};
use crate::refusal::Refusal;
use crate::tools::ToolServices;

const DEFAULT_HEADER: &str = "X-End-User-Token";
pub(crate) const MAX_TOKEN_BYTES: usize = 64 * 1024;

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
    ToolService,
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
    ToolService(Arc<ToolServices>),
    UnverifiedSubject,
}

impl Identity {
    pub(crate) fn new(
        settings: IdentitySettings,
        document: &Document,
        tools: &Arc<ToolServices>,
        problems: &mut Problems,
    ) -> Option<Self> {
        let header =
            crate::header_name(settings.header.as_deref().unwrap_or(DEFAULT_HEADER), place("header"), problems);
        let resolver = match settings.resolver {
            Some(ResolverName::Jwt) => Resolver::Jwt(Box::new(Verifier::new(&settings, document, problems)?)),
            Some(ResolverName::ToolService) => {
                if tools.is_empty() {
                    problems.add(place("resolver"), "it needs a [[tool_services]] entry that resolves users");
                }
                Resolver::ToolService(Arc::clone(tools))
            }
            Some(ResolverName::UnverifiedJwtSubject) => {
                tracing::warn!("tokens are not verified, so whoever holds the dataset key can act as any user");
                Resolver::UnverifiedSubject
            }
            None => {
                problems.add(
                    place("resolver"),
                    "say how users are identified: \"jwt\", \"tool_service\" or \"unverified_jwt_subject\"",
                );
                return None;
            }
        };
        Some(Self { header: header?, prefix: settings.prefix, allow_anonymous: settings.allow_anonymous, resolver })
    }

    /// Reports a key set that cannot be fetched, and a resolver that no tool service provides.
    pub(crate) async fn check(&self, a_service_resolves_users: Option<bool>, problems: &mut Problems) {
        match &self.resolver {
            Resolver::Jwt(verifier) => {
                verifier.check().await.unwrap_or_else(|cause| problems.add(place("jwks_url"), cause))
            }
            Resolver::ToolService(_) if a_service_resolves_users == Some(false) => {
                problems.add(place("resolver"), "no tool service says that it resolves users");
            }
            Resolver::ToolService(_) | Resolver::UnverifiedSubject => {}
        }
    }

    /// The claims, as JSON, of the user who asks for `dataset`. An anonymous call has none.
    pub(crate) async fn claims(&self, headers: &HeaderMap, dataset: &str) -> Result<String, Refusal> {
        match sole_token(headers, &self.header)? {
            Some(token) => self.resolve(token, dataset).await,
            None if self.allow_anonymous => Ok(String::new()),
            None => Err(Refusal::forbidden(format!("The call has no end-user token in the header {}.", self.header))),
        }
    }

    /// Whether it checks a token, and does not only read it.
    pub(crate) fn verifies(&self) -> bool {
        !matches!(self.resolver, Resolver::UnverifiedSubject)
    }

    /// The token's claims, if the resolver vouches for them.
    pub(crate) async fn verified_claims(&self, token: &str) -> Result<String, Refusal> {
        match self.verifies() {
            true => self.resolve(token, "").await,
            false => Err(Refusal::forbidden("This host does not verify end-user tokens.")),
        }
    }

    /// The payload of a JWT that is made out to `resource`. `None` if this resolver has no keys to tell by.
    pub(crate) async fn verify_for(&self, token: &str, resource: &str) -> Option<Result<String, Refusal>> {
        let Resolver::Jwt(verifier) = &self.resolver else { return None };
        Some(verifier.verify_for(token.as_bytes(), &[resource]).await)
    }

    /// Whether a tool service has the last word on a user's claims.
    pub(crate) fn asks_tools(&self) -> bool {
        matches!(self.resolver, Resolver::ToolService(_))
    }

    async fn resolve(&self, token: &str, dataset: &str) -> Result<String, Refusal> {
        let token = match token.split_at_checked(self.prefix.len()) {
            Some((prefix, token)) if prefix.eq_ignore_ascii_case(&self.prefix) && !token.is_empty() => token,
            _ => token,
        };
        match &self.resolver {
            Resolver::Jwt(verifier) => verifier.verify(token.as_bytes()).await,
            Resolver::ToolService(tools) => tools.resolve_user(token, dataset).await,
            Resolver::UnverifiedSubject => {
                let payload: Value =
                    jsonwebtoken::dangerous::insecure_decode_claims(token).map_err(|_| jwt::malformed())?;
                let subject =
                    payload.get("sub").filter(|sub| sub.is_number() || sub.as_str().is_some_and(|sub| !sub.is_empty()));
                let subject = subject.ok_or_else(|| Refusal::forbidden("The end-user token names no subject."))?;
                Ok(json!({ "sub": subject }).to_string())
            }
        }
    }
}

/// The end user's token in a header. An empty header is no token.
pub(crate) fn sole_token(headers: &HeaderMap, header: impl AsHeaderName) -> Result<Option<&str>, Refusal> {
    let mut values = headers.get_all(header).iter();
    match (values.next().filter(|value| !value.is_empty()), values.next()) {
        // A proxy in front may have checked one of them, and we could not tell which.
        (_, Some(_)) => Err(Refusal::forbidden("The call has more than one end-user token.")),
        (Some(value), _) if value.len() > MAX_TOKEN_BYTES => {
            Err(Refusal::forbidden(format!("The end-user token is larger than {} KiB.", MAX_TOKEN_BYTES / 1024)))
        }
        (value, _) => value
            .map(HeaderValue::to_str)
            .transpose()
            .map_err(|_| Refusal::forbidden("The end-user token is not ASCII.")),
    }
}

fn place(key: &str) -> Place {
    Place::section("identity").key(key)
}
