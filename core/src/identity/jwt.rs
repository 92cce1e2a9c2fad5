//! Verifies a JWT. The key decides which algorithms are allowed, never the token.

use std::sync::Arc;
use std::time::Duration;

use cortex_host_config::{Document, OneOrMany, Problems};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::value::RawValue;

use super::claims::is_meant_for;
use super::jwks::{Key, KeySet};
use super::section::{IdentitySettings, location};
use crate::error::Error;

const DEFAULT_LEEWAY: Duration = Duration::from_secs(5);
const MAX_LEEWAY: Duration = Duration::from_secs(3600);

pub(super) struct Verifier {
    keys: KeySource,
    /// The audiences that an end-user token may name. If this is empty, a token must have no `aud`.
    audiences: Vec<String>,
}

enum KeySource {
    Fixed(Vec<Key>),
    Published(Arc<KeySet>),
}

impl Verifier {
    pub(super) fn new(settings: &IdentitySettings, document: &Document, problems: &mut Problems) -> Option<Self> {
        const SOURCES: [&str; 3] = ["hs256_secret", "public_key_file", "jwks_url"];
        let leeway = settings.leeway.map_or(DEFAULT_LEEWAY, |leeway| leeway.0);
        if leeway > MAX_LEEWAY {
            problems.add(location("leeway"), "it must be at most 1h");
        }
        let rules = rules(leeway, settings.issuer.as_ref().map(OneOrMany::as_slice));
        let mut fixed =
            |setting: &str, entries: &[String], algorithm, load: &dyn Fn(&str) -> Result<DecodingKey, String>| {
                let keys = entries.iter().map(|entry| Ok(Key::new(None, load(entry)?, algorithm, &rules)));
                keys.collect::<Result<_, String>>()
                    .map_err(|cause| problems.add(location(setting), cause))
                    .ok()
                    .map(KeySource::Fixed)
            };
        let source = match (&settings.hs256_secret, &settings.public_key_file, &settings.jwks_url) {
            (Some(secrets), None, None) => {
                fixed("hs256_secret", secrets.as_slice(), Some(Algorithm::HS256), &|secret| {
                    DecodingKey::from_secret(secret.as_bytes()).map_err(|error| error.to_string())
                })
            }
            (None, Some(files), None) => {
                fixed("public_key_file", files.as_slice(), None, &|file| public_key(file, &document.read_file(file)?))
            }
            (None, None, Some(url)) => {
                for (setting, given) in [("issuer", &settings.issuer), ("audience", &settings.audience)] {
                    if given.is_none() {
                        problems.add(
                            location(setting),
                            "jwks_url needs it, or the provider's tokens for other apps would pass",
                        );
                    }
                }
                let keys = KeySet::new(url, rules).map_err(|cause| problems.add(location("jwks_url"), cause));
                keys.ok().map(|keys| KeySource::Published(Arc::new(keys)))
            }
            _ if SOURCES.iter().any(|setting| problems.is_unreadable(&location(setting))) => None,
            _ => {
                problems.add(location("resolver"), format!("\"jwt\" needs exactly one of {}", SOURCES.join(", ")));
                None
            }
        };
        let audiences = settings.audience.as_ref().map(|audiences| audiences.as_slice().to_vec()).unwrap_or_default();
        source.map(|keys| Self { keys, audiences })
    }

    pub(super) fn of_provider(jwks_url: &str, issuer: &str) -> Result<Self, String> {
        let keys = KeySet::new(jwks_url, rules(DEFAULT_LEEWAY, Some(&[issuer.to_owned()])));
        let keys = keys.map_err(|cause| format!("its jwks_uri: {cause}"))?;
        Ok(Self { keys: KeySource::Published(Arc::new(keys)), audiences: Vec::new() })
    }

    pub(super) async fn check(&self) -> Result<(), String> {
        match &self.keys {
            KeySource::Fixed(_) => Ok(()),
            KeySource::Published(keys) => keys.fetch().await.map(drop),
        }
    }

    /// Gives the payload as it was signed.
    pub(super) async fn verify(&self, token: &[u8]) -> Result<String, Error> {
        let payload = self.payload(token).await?;
        is_meant_for(&payload, &self.audiences, true).map(|()| payload)
    }

    /// Verifies a token that must name one of `audiences`, instead of the configured ones.
    pub(super) async fn verify_for(&self, token: &[u8], audiences: &[impl AsRef<str>]) -> Result<String, Error> {
        let payload = self.payload(token).await?;
        is_meant_for(&payload, audiences, false).map(|()| payload)
    }

    async fn payload(&self, token: &[u8]) -> Result<String, Error> {
        match &self.keys {
            KeySource::Fixed(keys) => verify_with(keys.iter(), token),
            KeySource::Published(keys) => {
                let id = jsonwebtoken::decode_header(token).map_err(|_| malformed())?.kid;
                let keys = keys.current(id.as_deref()).await.ok_or_else(Error::unavailable)?;
                verify_with(keys.iter().filter(|key| id.is_none() || key.id == id), token)
            }
        }
    }
}

/// jsonwebtoken checks `iss` only when a token has one, and `nbf` only when asked. The audience depends on the route.
fn rules(leeway: Duration, issuers: Option<&[String]>) -> Validation {
    let mut rules =
        Validation { leeway: leeway.as_secs(), validate_nbf: true, validate_aud: false, ..Validation::default() };
    if let Some(issuers) = issuers {
        rules.set_issuer(issuers);
        rules.required_spec_claims.insert("iss".to_owned());
    }
    rules
}

fn public_key(file: &str, pem: &str) -> Result<DecodingKey, String> {
    if pem.contains("PRIVATE KEY") {
        return Err(format!("{file} holds a private key; give the public one"));
    }
    let pem = pem.as_bytes();
    let key = DecodingKey::from_rsa_pem(pem)
        .or_else(|_| DecodingKey::from_ec_pem(pem))
        .or_else(|_| DecodingKey::from_ed_pem(pem));
    key.map_err(|_| format!("{file} is not an RSA, EC or Ed25519 public key in PEM"))
}

fn verify_with<'k>(keys: impl Iterator<Item = &'k Key>, token: &[u8]) -> Result<String, Error> {
    for key in keys {
        let error = match jsonwebtoken::decode::<Box<RawValue>>(token, &key.key, &key.validation) {
            Ok(verified) if verified.claims.get().starts_with('{') => {
                return Ok(Box::<str>::from(verified.claims).into());
            }
            Ok(_) => return Err(malformed()),
            Err(error) => error,
        };
        // The claims are checked after the signature, so these faults mean that this was the right key.
        let fault = match error.kind() {
            ErrorKind::ExpiredSignature => "has expired".to_owned(),
            ErrorKind::ImmatureSignature => "is not valid yet".to_owned(),
            ErrorKind::InvalidIssuer => "comes from another issuer".to_owned(),
            ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
                format!("has no valid '{claim}'")
            }
            ErrorKind::InvalidToken | ErrorKind::Base64(_) | ErrorKind::Json(_) | ErrorKind::Utf8(_) => {
                return Err(malformed());
            }
            _ => continue,
        };
        return Err(Error::forbidden(format!("The end-user token {fault}.")));
    }
    Err(Error::forbidden("The end-user token is not signed by a key that this host trusts."))
}

pub(super) fn malformed() -> Error {
    Error::forbidden("The end-user token is not a well-formed, signed JWT.")
}
