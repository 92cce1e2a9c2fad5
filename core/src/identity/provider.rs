//! The application's OpenID Connect provider, to which the host is a client that uses the code flow with PKCE.

use std::sync::Arc;
use std::time::Duration;

use cortex_host_ops::{ProviderSession, digest, now};
use cortex_host_telemetry::Throttle;
use reqwest::{Client, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::form_urlencoded::byte_serialize;

use super::claims;
use super::jwt::Verifier;
use super::pkce::challenge_of;
use crate::error::Error;
use crate::upstream::fetch;

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 256 * 1024;

/// The pause after discovery has failed.
const COOLDOWN: Duration = Duration::from_secs(5);

/// The provider is asked about a person at least this often, and sooner if its ID token expires sooner.
const FRESH_MILLISECONDS: i64 = 4 * 60 * 1000;

/// The scope that asks for a refresh token.
const OFFLINE_ACCESS: &str = "offline_access";

static OUTAGES: Throttle = Throttle::new();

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
    scopes_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: Option<String>,
    access_token: Option<String>,
    refresh_token: Option<String>,
    error: Option<Value>,
}

/// One try at signing in. All that it needs follows from a secret in the browser's cookie, so no gateway stores any.
pub struct SignInAttempt<'a> {
    /// Random, and known only to the browser that began the attempt.
    pub secret: &'a str,
    /// The redirect URI.
    pub callback: String,
}

impl SignInAttempt<'_> {
    /// Whether the provider's `state` belongs to this attempt.
    pub fn has_state(&self, state: &str) -> bool {
        !self.secret.is_empty() && state == self.derived("state")
    }

    fn derived(&self, what: &str) -> String {
        digest(&format!("{what} {}", self.secret))
    }
}

impl Provider {
    pub(crate) async fn check(&self) -> Result<(), String> {
        self.discover().await?.verifier.check().await
    }

    /// Where to send the browser.
    pub(crate) async fn start(&self, attempt: &SignInAttempt<'_>) -> Result<Url, Error> {
        let discovered = self.discovered().await?;
        let (mut url, mut scopes) = (discovered.authorization.clone(), self.scopes.clone());
        if self.scopes.split(' ').any(|scope| scope == OFFLINE_ACCESS) {
            // A strict provider ignores the scope without this, and a lenient one may then want an admin's consent.
            url.query_pairs_mut().append_pair("prompt", "consent");
        } else if discovered.metadata.scopes_supported.iter().flatten().any(|scope| scope == OFFLINE_ACCESS) {
            scopes += &format!(" {OFFLINE_ACCESS}");
        }
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", &attempt.callback),
            ("scope", &scopes),
            ("state", &attempt.derived("state")),
            ("nonce", &attempt.derived("nonce")),
            ("code_challenge", &challenge_of(&attempt.derived("verifier"))),
            ("code_challenge_method", "S256"),
        ]);
        Ok(url)
    }

    /// The user's claims. The refresh token is empty if the provider gave none.
    pub(crate) async fn finish(&self, attempt: &SignInAttempt<'_>, code: &str) -> Result<ProviderSession, Error> {
        let discovered = self.discovered().await?;
        let confirmed = async {
            let verifier = attempt.derived("verifier");
            let fields = vec![
                ("grant_type", "authorization_code"),
                ("code", code),
                ("redirect_uri", &attempt.callback),
                ("code_verifier", &verifier),
            ];
            let tokens = self.tokens(&discovered, fields).await?;
            let signed = tokens
                .id_token
                .as_ref()
                .ok_or_else(|| format!("it gave no ID token, but the error {:?}", tokens.error))?;
            let signed = self.id_token(&discovered, signed).await?;
            if serde_json::from_str::<Value>(&signed).unwrap_or_default()["nonce"] != attempt.derived("nonce") {
                return Err("the ID token is for another sign-in".to_owned());
            }
            let claims = self.with_userinfo(&discovered, Some(signed), &tokens).await?.unwrap_or_default();
            Ok(ProviderSession {
                refresh_token: tokens.refresh_token.unwrap_or_default(),
                fresh_until: fresh_until(&claims),
                claims,
            })
        };
        confirmed.await.map_err(|cause| {
            tracing::warn!(cause, "a sign-in through the provider failed");
            Error::forbidden("The identity provider did not confirm the sign-in. Try again.")
        })
    }

    /// Brings `last` up to date, or says false if the provider no longer vouches for the user. Even after a failure,
    /// `last` has the refresh token to use next.
    pub(crate) async fn refresh(&self, last: &mut ProviderSession) -> Result<bool, Error> {
        let discovered = self.discovered().await?;
        let refreshed = async {
            let fields = vec![("grant_type", "refresh_token"), ("refresh_token", last.refresh_token.as_str())];
            let mut tokens = self.tokens(&discovered, fields).await?;
            if let Some(error) = &tokens.error {
                return if error == "invalid_grant" {
                    Ok(false)
                } else {
                    Err(format!("it answers {:.100}", error.to_string()))
                };
            }
            if tokens.access_token.is_none() && tokens.id_token.is_none() {
                return Err("it gave neither a token nor an error".to_owned());
            }
            if let Some(next) = tokens.refresh_token.take() {
                last.refresh_token = next;
            }
            let signed = match &tokens.id_token {
                Some(signed) => Some(self.id_token(&discovered, signed).await?),
                None => None,
            };
            let Some(claims) = self.with_userinfo(&discovered, signed, &tokens).await? else { return Ok(false) };
            (last.fresh_until, last.claims) = (fresh_until(&claims), claims);
            Ok(true)
        };
        refreshed.await.map_err(|cause: String| {
            if let Some(left_out) = OUTAGES.pass() {
                tracing::warn!(cause, left_out, "the identity provider could not be asked about a user");
            }
            Error::unavailable()
        })
    }

    async fn id_token(&self, discovered: &Discovered, token: &str) -> Result<String, String> {
        let signed = discovered.verifier.verify_for(token.as_bytes(), &[&self.client_id]).await;
        let signed = signed.map_err(|error| error.detail)?;
        match serde_json::from_str::<Value>(&signed).unwrap_or_default().get("azp") {
            Some(client) if *client != self.client_id => Err("the ID token is for another client".to_owned()),
            _ => Ok(signed),
        }
    }

    /// The ID token's claims, laid over those from the userinfo endpoint. `None` if there are neither.
    async fn with_userinfo(
        &self,
        discovered: &Discovered,
        signed: Option<String>,
        tokens: &Tokens,
    ) -> Result<Option<String>, String> {
        let userinfo = discovered.metadata.userinfo_endpoint.as_ref().filter(|_| self.reads_userinfo);
        let Some((endpoint, bearer)) = userinfo.zip(tokens.access_token.as_ref()) else { return Ok(signed) };
        let more = fetch::json(discovered.client.get(endpoint).bearer_auth(bearer), "the userinfo", MAX_DOCUMENT_BYTES)
            .await?;
        let signed = signed.as_deref().unwrap_or(more.get());
        if claims::subject(more.get()) != claims::subject(signed) {
            return Err("the userinfo is another user's".to_owned());
        }
        let mut all = claims::parse(more.get()).map_err(|error| error.detail)?;
        all.extend(claims::parse(signed).map_err(|error| error.detail)?);
        Ok(serde_json::to_string(&all).ok())
    }

    /// The payload of one of the provider's own access tokens. `None` if the token does not claim to be one.
    pub(crate) async fn verify_for(&self, token: &str, resource: &str) -> Option<Result<String, Error>> {
        let unverified: Value = jsonwebtoken::dangerous::insecure_decode_claims(token).ok()?;
        let verified = async { self.discovered().await?.verifier.verify_for(token.as_bytes(), &[resource]).await };
        if unverified["iss"] == self.issuer { Some(verified.await) } else { None }
    }

    /// A refusal is read too, since it tells a token that has ended from a provider that is down.
    async fn tokens<'f>(&'f self, discovered: &Discovered, mut fields: Vec<(&str, &'f str)>) -> Result<Tokens, String> {
        let Discovered { metadata, client, .. } = discovered;
        let mut request = client.post(&metadata.token_endpoint);
        let methods = metadata.token_endpoint_auth_methods_supported.as_ref();
        match &self.client_secret {
            Some(secret) if methods.is_none_or(|methods| methods.iter().any(|name| name == "client_secret_basic")) => {
                let encoded = |text: &str| byte_serialize(text.as_bytes()).collect::<String>();
                request = request.basic_auth(encoded(&self.client_id), Some(encoded(secret)));
            }
            Some(secret) => fields.extend([("client_id", &*self.client_id), ("client_secret", secret)]),
            None => fields.push(("client_id", &self.client_id)),
        }
        let answer = fetch::json_or_refusal(request.form(&fields), "the tokens", MAX_DOCUMENT_BYTES).await?;
        serde_json::from_str(answer.get()).map_err(|error| format!("cannot read the tokens: {error}"))
    }

    async fn discovered(&self) -> Result<Arc<Discovered>, Error> {
        let (found, tried) = &mut *self.discovery.0.lock().await;
        if found.is_none() && tried.is_none_or(|tried| tried.elapsed() > COOLDOWN) {
            // The time is also noted before the fetch, or a caller who hangs up would escape the cooldown.
            *tried = Some(Instant::now());
            let report = |cause| tracing::warn!(cause, "the identity provider cannot be used");
            *found = self.discover().await.map_err(report).ok().map(Arc::new);
            *tried = Some(Instant::now());
        }
        found.clone().ok_or_else(Error::unavailable)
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

fn fresh_until(claims: &str) -> i64 {
    claims::expiry(claims).unwrap_or(i64::MAX).min(now() + FRESH_MILLISECONDS)
}

async fn read<T: DeserializeOwned>(request: reqwest::RequestBuilder, what: &str) -> Result<T, String> {
    let document = fetch::json(request, what, MAX_DOCUMENT_BYTES).await?;
    serde_json::from_str(document.get()).map_err(|error| format!("cannot read {what}: {error}"))
}
