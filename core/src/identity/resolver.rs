//! Turns an end user's token into claims, in the way that `identity.resolver` names.

use std::sync::Arc;

use cortex_host_config::{Document, Problems};
use serde_json::{Value, json};

use super::jwt::{self, Verifier};
use super::section::{IdentitySettings, MethodName, location};
use crate::error::Error;
use crate::upstream::tools::ToolServices;

const DEFAULT_HEADER: &str = "X-End-User-Token";

/// The size limit of any token.
pub const MAX_TOKEN_BYTES: usize = 64 * 1024;

pub(crate) struct Resolver {
    /// Where the token comes on Cortex's dataset route.
    pub(crate) header: String,
    prefix: String,
    allow_anonymous: bool,
    method: Method,
}

enum Method {
    Jwt(Box<Verifier>),
    ToolService(Arc<ToolServices>),
    UnverifiedSubject,
}

impl Resolver {
    pub(crate) fn read(document: &Document, tools: &Arc<ToolServices>, problems: &mut Problems) -> Option<Self> {
        let settings: IdentitySettings = document.section("identity", problems);
        let header = settings.header.as_deref().unwrap_or(DEFAULT_HEADER).to_lowercase();
        if header.parse::<http::HeaderName>().is_err() {
            problems.add(location("header"), "it is not a legal name for an HTTP header");
        }
        let method = match settings.resolver {
            Some(MethodName::Jwt) => Method::Jwt(Box::new(Verifier::new(&settings, document, problems)?)),
            Some(MethodName::ToolService) => {
                if tools.count() == 0 {
                    problems.add(location("resolver"), "it needs a [[tool_services]] entry that resolves users");
                }
                Method::ToolService(Arc::clone(tools))
            }
            Some(MethodName::UnverifiedJwtSubject) => {
                tracing::warn!("tokens are not verified, so whoever holds the dataset key can act as any user");
                Method::UnverifiedSubject
            }
            None => {
                problems.add(
                    location("resolver"),
                    "say how users are identified: \"jwt\", \"tool_service\" or \"unverified_jwt_subject\"",
                );
                return None;
            }
        };
        Some(Self { header, prefix: settings.prefix, allow_anonymous: settings.allow_anonymous, method })
    }

    /// Reports a key set that cannot be fetched, and a resolver that no tool service provides.
    pub(crate) async fn check(&self, problems: &mut Problems) {
        match &self.method {
            Method::Jwt(verifier) => {
                verifier.check().await.unwrap_or_else(|cause| problems.add(location("jwks_url"), cause))
            }
            Method::ToolService(tools) => {
                let catalog = tools.catalog();
                if catalog.is_complete && !catalog.manifests().any(|manifest| manifest.resolves_users) {
                    problems.add(location("resolver"), "no tool service says that it resolves users");
                }
            }
            Method::UnverifiedSubject => {}
        }
    }

    /// The claims, as JSON, of the user who asks for `dataset`. An anonymous call has none.
    pub(super) async fn claims(&self, token: Option<&str>, dataset: &str) -> Result<Option<String>, Error> {
        match token {
            Some(token) => self.resolve(token, dataset).await.map(Some),
            None if self.allow_anonymous => Ok(None),
            None => Err(Error::forbidden(format!("The call has no end-user token in the header {}.", self.header))),
        }
    }

    /// Whether it checks a token, and does not only read it.
    pub(crate) fn verifies(&self) -> bool {
        !matches!(self.method, Method::UnverifiedSubject)
    }

    /// The token's claims, if the resolver vouches for them.
    pub(crate) async fn verified_claims(&self, token: &str) -> Result<String, Error> {
        match self.verifies() {
            true => self.resolve(token, "").await,
            false => Err(Error::forbidden("This host does not verify end-user tokens.")),
        }
    }

    /// The payload of a JWT that is made out to `resource`. `None` if this resolver has no keys to tell by.
    pub(crate) async fn verify_for(&self, token: &str, resource: &str) -> Option<Result<String, Error>> {
        let Method::Jwt(verifier) = &self.method else { return None };
        Some(verifier.verify_for(token.as_bytes(), &[resource]).await)
    }

    /// Whether every user's claims come from a tool service.
    pub(crate) fn uses_tool_service(&self) -> bool {
        matches!(self.method, Method::ToolService(_))
    }

    async fn resolve(&self, token: &str, dataset: &str) -> Result<String, Error> {
        let token = match token.split_at_checked(self.prefix.len()) {
            Some((prefix, token)) if prefix.eq_ignore_ascii_case(&self.prefix) && !token.is_empty() => token,
            _ => token,
        };
        match &self.method {
            Method::Jwt(verifier) => verifier.verify(token.as_bytes()).await,
            Method::ToolService(tools) => tools.resolve_user(token, dataset).await,
            Method::UnverifiedSubject => {
                let payload: Value =
                    jsonwebtoken::dangerous::insecure_decode_claims(token).map_err(|_| jwt::malformed())?;
                let subject =
                    payload.get("sub").filter(|sub| sub.is_number() || sub.as_str().is_some_and(|sub| !sub.is_empty()));
                let subject = subject.ok_or_else(|| Error::forbidden("The end-user token names no subject."))?;
                Ok(json!({ "sub": subject }).to_string())
            }
        }
    }
}
