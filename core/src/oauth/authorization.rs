//! An authorization request: checked before the person is shown it, and again when they decide.

use std::time::Duration;

use cortex_host_ops::{Client, GrantKind, GrantTerms};
use url::Url;

use super::server::{OAuthServer, canonical};
use super::{client_document, redirect};
use crate::error::Error;
use crate::identity::Caller;

const CODE_LIFETIME: Duration = Duration::from_secs(120);

/// The length of a SHA-256 in base64url.
const CHALLENGE_LENGTH: usize = 43;

/// The parameters of an authorization request.
#[derive(Default)]
#[allow(missing_docs, reason = "RFC 6749, 7636 and 8707 define them")]
pub struct AuthorizationRequest<'r> {
    pub client_id: &'r str,
    pub response_type: &'r str,
    pub code_challenge: &'r str,
    pub code_challenge_method: &'r str,
    pub redirect_uri: Option<&'r str>,
    pub state: Option<&'r str>,
    pub resource: Option<&'r str>,
}

/// A request that has passed every check, and waits for the person's decision.
pub struct Authorization {
    client: Client,
    /// As the client wrote it.
    redirect_uri: String,
    /// The redirect URI with the parameters that every response carries.
    back: Url,
    challenge: String,
    audience: String,
}

/// Why an authorization request gets no code.
pub enum AuthorizationError {
    /// The client or its redirect is in doubt, so the browser must not be sent there.
    Untrusted(Error),
    /// The client is to be told.
    ForClient {
        /// What is wrong.
        description: String,
        /// The redirect URI with the error.
        back: Url,
        /// Anyone can register a redirect, so only one to the person's own machine may be followed without a click.
        is_local: bool,
    },
}

impl From<Error> for AuthorizationError {
    fn from(error: Error) -> Self {
        Self::Untrusted(error)
    }
}

impl OAuthServer {
    /// Checks a request. `None` means that a person must sign in first: only they may make the host fetch a document.
    pub async fn check_request(
        &self,
        request: &AuthorizationRequest<'_>,
        caller: Option<&Caller>,
    ) -> Result<Option<Authorization>, AuthorizationError> {
        let id = request.client_id;
        let client = match client_document::is_url(id) {
            true if caller.is_none() => return Ok(None),
            true => client_document::client(id, &self.private_client_hosts).await.map_err(Error::invalid)?,
            false => self.authenticator.store.client(id).await.map_err(Error::from)?.ok_or_else(|| {
                Error::invalid("This client is not registered here. Remove the server from it, and add it again.")
            })?,
        };
        let redirect_uri = match (request.redirect_uri, &client.redirect_uris[..]) {
            (None, [only]) => Some(only.as_str()),
            (asked, all) => asked.filter(|asked| all.iter().any(|registered| redirect::matches(registered, asked))),
        };
        let (redirect_uri, mut back) = (redirect_uri.and_then(|uri| Some((uri.to_owned(), Url::parse(uri).ok()?))))
            .ok_or_else(|| Error::invalid("The redirect_uri is not one that this client has registered."))?;
        let state = request.state.map(|state| ("state", state));
        back.query_pairs_mut().extend_pairs(state).append_pair("iss", &self.urls.issuer);

        let fail = |code, description: &str| {
            let is_local = redirect::is_loopback(&back);
            let fields = [("error", code), ("error_description", description)];
            Err(AuthorizationError::ForClient {
                description: description.to_owned(),
                back: with(&back, &fields),
                is_local,
            })
        };
        if request.response_type != "code" {
            return fail("unsupported_response_type", "The response_type must be code.");
        }
        let challenge = request.code_challenge.to_owned();
        let is_base64url = challenge.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if request.code_challenge_method != "S256" || challenge.len() != CHALLENGE_LENGTH || !is_base64url {
            return fail("invalid_request", "It takes a code_challenge, with the code_challenge_method S256.");
        }
        let resources = &self.urls.resources;
        let audience = match request.resource.map(canonical) {
            // Clients of revision 2025-03-26 name none.
            None => resources.join(" "),
            Some(resource) if resources.contains(&resource) => resource,
            Some(_) => {
                let why =
                    format!("The resource must be one of {}, as gateway.public_url has it.", resources.join(", "));
                return fail("invalid_target", &why);
            }
        };
        Ok(Some(Authorization { client, redirect_uri, back, challenge, audience }))
    }

    /// The longest that a grant which the caller gives now can last.
    pub async fn grant_lifetime(&self, caller: &Caller) -> Result<Duration, Error> {
        let time_left = self.authenticator.revalidator.time_left(&caller.session()?.terms).await?;
        Ok(time_left.map_or(self.grant_lifetime, |left| left.min(self.grant_lifetime)))
    }

    /// Gives the client the caller's access. Returns where to send the browser with the code.
    pub async fn allow(&self, caller: &Caller, authorization: Authorization) -> Result<Url, Error> {
        let Authorization { client, redirect_uri, back, challenge, audience } = authorization;
        let terms = GrantTerms { client_id: client.id, audience, ..caller.delegated_terms(&client.name)? };
        let binding = format!("{challenge} {redirect_uri}");
        let code = self.authenticator.store.grant(GrantKind::Consent, &terms, CODE_LIFETIME, &binding).await?;
        Ok(with(&back, &[("code", &code)]))
    }
}

impl Authorization {
    /// The name that the client gives itself.
    pub fn client_name(&self) -> &str {
        &self.client.name
    }

    /// Who gets the code, in words that the client cannot choose freely.
    pub fn destination(&self) -> String {
        match (self.back.scheme(), self.back.host_str()) {
            ("https", Some(host)) => host.to_owned(),
            ("http", Some(host)) => format!("a program on this computer ({host})"),
            (scheme, _) => format!("the app that opens {scheme}: links"),
        }
    }

    /// The host that vouches for the client's name, if any does.
    pub fn publisher(&self) -> Option<String> {
        Url::parse(&self.client.id).ok()?.host_str().map(str::to_owned)
    }

    /// Where to send the browser if the person refuses.
    pub fn deny(self) -> Url {
        with(&self.back, &[("error", "access_denied")])
    }
}

fn with(url: &Url, fields: &[(&str, &str)]) -> Url {
    let mut url = url.clone();
    url.query_pairs_mut().extend_pairs(fields);
    url
}
