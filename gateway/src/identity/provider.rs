//! The application's OpenID Connect provider, to which the host is a client that uses the code flow with PKCE.

use std::sync::Arc;
use std::time::Duration;

use cortex_host_ops::digest;
use reqwest::{Client, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::form_urlencoded::byte_serialize;

use super::claims;
use super::jwt::Verifier;
use crate::fetch;
use crate::oauth::challenge_of;
use crate::refusal::Refusal;

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 256 * 1024;

/// The pause after discovery has failed.
const COOLDOWN: Duration = Duration::from_secs(5);

pub(crate) struct Provider {
    pub(crate) issuer: String,
    pub(crate) client_id: String,
    pub(crate) client_secret: Option<String>,
    pub(crate) scopes: String,
    pub(crate) reads_userinfo: bool,
    pub(crate) discovery: Discovery,
}

/// What was found out, or when that was last tried.
#[derive(Default)]
pub(crate) struct Discovery(Mutex<(Option<Arc<Discovered>>, Option<Instant>)>);

struct Discovered {
    metadata: Metadata,
    authorization: Url,
    verifier: Verifier,
    client: Client,
}

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    jwks_uri: String,
    userinfo_endpoint: Option<String>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: Option<String>,
}

/// One try at signing in. All that it needs follows from a secret in the browser's cookie, so no gateway stores any.
pub(crate) struct Attempt<'a> {
    pub(crate) secret: &'a str,
    pub(crate) callback: String,
}

impl Attempt<'_> {
    pub(crate) fn derived(&self, what: &str) -> String {
        digest(&format!("{what} {}", self.secret))
    }
}

impl Provider {
    pub(crate) async fn check(&self) -> Result<(), String> {
        self.discover().await?.verifier.check().await
    }

    /// Where to send the browser.
    pub(crate) async fn start(&self, attempt: &Attempt<'_>) -> Result<Url, Refusal> {
        let mut url = self.discovered().await?.authorization.clone();
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", &attempt.callback),
            ("scope", &self.scopes),
            ("state", &attempt.derived("state")),
            ("nonce", &attempt.derived("nonce")),
            ("code_challenge", &challenge_of(&attempt.derived("verifier"))),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    /// The user's claims: the ID token's, laid over those from the userinfo endpoint.
    pub(crate) async fn finish(&self, attempt: &Attempt<'_>, code: &str) -> Result<String, Refusal> {
        let failed = |cause: String| {
            tracing::warn!(cause, "a sign-in through the provider failed");
            Refusal::forbidden("The identity provider did not confirm the sign-in. Try again.")
        };
        let discovered = self.discovered().await?;
        let tokens = self.redeem(&discovered, attempt, code).await.map_err(failed)?;
        let signed = discovered.verifier.verify_for(tokens.id_token.as_bytes(), &[&self.client_id]).await;
        let signed = signed.map_err(|refusal| failed(refusal.detail))?;
        let payload: Value = serde_json::from_str(&signed).unwrap_or_default();
        if payload["nonce"] != attempt.derived("nonce") || payload.get("azp").is_some_and(|to| *to != self.client_id) {
            return Err(failed("the ID token is for another sign-in".to_owned()));
        }
        let userinfo = discovered.metadata.userinfo_endpoint.as_ref().filter(|_| self.reads_userinfo);
        let Some((endpoint, bearer)) = userinfo.zip(tokens.access_token) else { return Ok(signed) };
        let more = fetch::json(discovered.client.get(endpoint).bearer_auth(bearer), "the userinfo", MAX_DOCUMENT_BYTES);
        let more = more.await.map_err(failed)?;
        if claims::subject(more.get()) != claims::subject(&signed) {
            return Err(failed("the userinfo is another user's".to_owned()));
        }
        let mut all = claims::parse(more.get())?;
        all.extend(claims::parse(&signed)?);
        Ok(serde_json::to_string(&all).unwrap_or_default())
    }

    /// The payload of one of the provider's own access tokens. `None` if the token does not claim to be one.
    pub(crate) async fn verify_for(&self, token: &str, resource: &str) -> Option<Result<String, Refusal>> {
        let unverified: Value = jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?;
        let verified = async { self.discovered().await?.verifier.verify_for(token.as_bytes(), &[resource]).await };
        if unverified["iss"] == self.issuer { Some(verified.await) } else { None }
    }

    async fn redeem(&self, discovered: &Discovered, attempt: &Attempt<'_>, code: &str) -> Result<Tokens, String> {
        let (Discovered { metadata, client, .. }, verifier) = (discovered, attempt.derived("verifier"));
        let mut request = client.post(&metadata.token_endpoint);
        let mut fields = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &attempt.callback),
            ("code_verifier", &verifier),
        ];
        let methods = metadata.token_endpoint_auth_methods_supported.as_ref();
        match &self.client_secret {
            Some(secret) if methods.is_none_or(|methods| methods.iter().any(|name| name == "client_secret_basic")) => {
                let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
                request = request.basic_auth(encoded(&self.client_id), Some(encoded(secret)));
            }
            Some(secret) => fields.extend([("client_id", &*self.client_id), ("client_secret", secret)]),
            None => fields.push(("client_id", &self.client_id)),
        }
        read(request.form(&fields), "the tokens").await
    }

    async fn discovered(&self) -> Result<Arc<Discovered>, Refusal> {
        let (found, tried) = &mut *self.discovery.0.lock().await;
        if found.is_none() && tried.is_none_or(|tried| tried.elapsed() > COOLDOWN) {
            // Also before, or a caller who hangs up would escape the cooldown.
            *tried = Some(Instant::now());
            let report = |cause| tracing::warn!(cause, "the identity provider cannot be used");
            *found = self.discover().await.map_err(report).ok().map(Arc::new);
            *tried = Some(Instant::now());
        }
        found.clone().ok_or_else(Refusal::unavailable)
    }

    async fn discover(&self) -> Result<Discovered, String> {
        let client = Client::builder().timeout(FETCH_TIMEOUT).https_only(self.issuer.starts_with("https:"));
        let client = client.redirect(reqwest::redirect::Policy::none()).build().map_err(|error| error.to_string())?;
        let url = format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/'));
        let metadata: Metadata = read(client.get(url), "the provider's metadata").await?;
        if metadata.issuer != self.issuer {
            return Err(format!("the provider calls itself {:?}; write it just so", metadata.issuer));
        }
        let authorization = Url::parse(&metadata.authorization_endpoint);
        let authorization = authorization.map_err(|error| format!("its authorization_endpoint: {error}"))?;
        let verifier = Verifier::of_provider(&metadata.jwks_uri, &self.issuer)?;
        Ok(Discovered { metadata, authorization, verifier, client })
    }
}

async fn read<T: DeserializeOwned>(request: reqwest::RequestBuilder, what: &str) -> Result<T, String> {
    let document = fetch::json(request, what, MAX_DOCUMENT_BYTES).await?;
    serde_json::from_str(document.get()).map_err(|error| format!("cannot read {what}: {error}"))
}
