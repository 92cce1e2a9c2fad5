//! An authorization request: checked before the person is shown it, and again when they decide.

use std::time::Duration;

use cortex_host_ops::{Client, Kind, Terms};
use url::Url;

use super::{canonical, document, redirect};
use crate::form::Form;
use crate::portal::Portal;
use crate::refusal::Refusal;

pub(crate) const AUTHORIZE: &str = "/oauth/authorize";

const CODE_LIFETIME: Duration = Duration::from_secs(120);

/// The length of a SHA-256 in base64url.
const CHALLENGE_LENGTH: usize = 43;

pub(crate) struct Authorization {
    pub(crate) client: Client,
    /// As the client wrote it.
    redirect_uri: String,
    /// That, with what every response carries.
    back: Url,
    challenge: String,
    audience: String,
}

pub(crate) enum Failure {
    /// The client or its redirect is in doubt, so the browser must not be sent there.
    Untrusted(Refusal),
    /// Anyone can register a redirect, so only one to the person's own machine may be followed without a click.
    ForClient { description: String, back: Url, is_local: bool },
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Untrusted(refusal)
    }
}

impl Authorization {
    /// Whether reading the request makes the host fetch something, which only a signed-in person may cause.
    pub(crate) fn needs_a_fetch(request: &Form) -> bool {
        document::is_url(request.text("client_id"))
    }

    pub(crate) async fn read(portal: &Portal, request: &Form) -> Result<Self, Failure> {
        let id = request.text("client_id");
        let client = match document::is_url(id) {
            true => document::client(id, &portal.settings.private_client_hosts).await.map_err(Refusal::invalid)?,
            false => portal.calls.ops.client(id).await.map_err(Refusal::from)?.ok_or_else(|| {
                Refusal::invalid("This client is not registered here. Remove the server from it, and add it again.")
            })?,
        };
        let redirect_uri = match (request.get("redirect_uri"), &client.redirect_uris[..]) {
            (None, [only]) => Some(only.as_str()),
            (asked, all) => asked.filter(|asked| all.iter().any(|registered| redirect::matches(registered, asked))),
        };
        let (redirect_uri, mut back) = (redirect_uri.and_then(|uri| Some((uri.to_owned(), Url::parse(uri).ok()?))))
            .ok_or_else(|| Refusal::invalid("The redirect_uri is not one that this client has registered."))?;
        let state = request.get("state").map(|state| ("state", state));
        back.query_pairs_mut().extend_pairs(state).append_pair("iss", &portal.address.url);

        let fail = |code, description: &str| {
            let (is_local, fields) =
                (redirect::is_loopback(&back), [("error", code), ("error_description", description)]);
            Err(Failure::ForClient { description: description.to_owned(), back: with(&back, &fields), is_local })
        };
        if request.text("response_type") != "code" {
            return fail("unsupported_response_type", "The response_type must be code.");
        }
        let challenge = request.text("code_challenge").to_owned();
        let is_base64url = challenge.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if request.text("code_challenge_method") != "S256" || challenge.len() != CHALLENGE_LENGTH || !is_base64url {
            return fail("invalid_request", "It takes a code_challenge, with the code_challenge_method S256.");
        }
        let resources: Vec<_> = portal.mcp_paths().iter().map(|path| portal.address.of(path)).collect();
        let audience = match request.get("resource").map(canonical) {
            // Clients of revision 2025-03-26 name none.
            None => resources.join(" "),
            Some(resource) if resources.contains(&resource) => resource,
            Some(_) => {
                let why =
                    format!("The resource must be one of {}, as gateway.public_url has it.", resources.join(", "));
                return fail("invalid_target", &why);
            }
        };
        Ok(Self { client, redirect_uri, back, challenge, audience })
    }

    /// Who gets the code, in words that the client cannot choose freely.
    pub(crate) fn destination(&self) -> String {
        match (self.back.scheme(), self.back.host_str()) {
            ("https", Some(host)) => host.to_owned(),
            ("http", Some(host)) => format!("a program on this computer ({host})"),
            (scheme, _) => format!("the app that opens {scheme}: links"),
        }
    }

    /// The host that vouches for the client's name, if any does.
    pub(crate) fn publisher(&self) -> Option<String> {
        Url::parse(&self.client.id).ok()?.host_str().map(str::to_owned)
    }

    /// Where to send the browser, with a code for the access of this user.
    pub(crate) async fn allow(self, portal: &Portal, user: Terms) -> Result<Url, Refusal> {
        let terms = Terms { label: self.client.name, client_id: self.client.id, audience: self.audience, ..user };
        let binding = format!("{} {}", self.challenge, self.redirect_uri);
        let code = portal.calls.ops.grant(Kind::Consent, &terms, CODE_LIFETIME, &binding).await?;
        Ok(with(&self.back, &[("code", &code)]))
    }

    pub(crate) fn deny(self) -> Url {
        with(&self.back, &[("error", "access_denied")])
    }
}

fn with(url: &Url, fields: &[(&str, &str)]) -> Url {
    let mut url = url.clone();
    url.query_pairs_mut().extend_pairs(fields);
    url
}
