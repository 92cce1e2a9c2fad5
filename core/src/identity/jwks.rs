//! An identity provider's published keys, cached. However many tokens name unknown keys, the provider is asked rarely.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use reqwest::{Client, Url};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::upstream::fetch;
use crate::upstream::root_cause;

const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// A withdrawn key stops working this long after it was last fetched.
const FRESH_FOR: Duration = Duration::from_secs(5 * 60);

/// While the provider is down, the keys last fetched stay in use for this long.
const USABLE_FOR: Duration = Duration::from_secs(24 * 3600);

/// The pause after a fetch that failed, or that an unknown key id caused.
const COOLDOWN: Duration = Duration::from_secs(5);

pub(super) struct KeySet {
    url: Url,
    client: Client,
    rules: Validation,
    cached: RwLock<Option<(Arc<[Key]>, Instant)>>,
    /// When the next fetch may start. It is held during a fetch, so that there is one at a time.
    next_fetch: Arc<Mutex<Instant>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Cache {
    Good,
    Stale,
    LacksKey,
    Empty,
}

/// A key, with what a token under it must satisfy.
pub(super) struct Key {
    pub(super) id: Option<String>,
    pub(super) key: DecodingKey,
    pub(super) validation: Validation,
}

impl Key {
    /// With no `algorithm`, any of the key's family will do.
    pub(super) fn new(id: Option<String>, key: DecodingKey, algorithm: Option<Algorithm>, rules: &Validation) -> Self {
        let mut validation = rules.clone();
        validation.algorithms =
            algorithm.map_or_else(|| key.family().algorithms().to_vec(), |algorithm| vec![algorithm]);
        Self { id, key, validation }
    }
}

impl KeySet {
    pub(super) fn new(url: &str, rules: Validation) -> Result<Self, String> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("it must be an http:// or https:// URL")?;
        let client = Client::builder().timeout(FETCH_TIMEOUT).https_only(url.scheme() == "https").build();
        let client = client.map_err(|error| root_cause(&error).to_string())?;
        Ok(Self { url, client, rules, cached: RwLock::new(None), next_fetch: Arc::new(Mutex::new(Instant::now())) })
    }

    /// The keys to verify a token with this key id by, or `None` if the provider's keys cannot be had.
    pub(super) async fn current(self: &Arc<Self>, id: Option<&str>) -> Option<Arc<[Key]>> {
        let turn = match self.look_up(id) {
            (Cache::Good, keys) => return keys,
            // One call waits for the fetch. The others go on with the keys that there are.
            (Cache::Stale, _) => Arc::clone(&self.next_fetch).try_lock_owned().ok(),
            (Cache::LacksKey | Cache::Empty, _) => Some(Arc::clone(&self.next_fetch).lock_owned().await),
        };
        let (cache, keys) = self.look_up(id);
        let Some(mut next_fetch) = turn.filter(|next_fetch| cache != Cache::Good && **next_fetch <= Instant::now())
        else {
            return keys;
        };
        let this = Arc::clone(self);
        // In a task of its own, or a caller who hangs up would escape the cooldown.
        let fetch = tokio::spawn(async move {
            let fetched = this.fetch().await;
            if fetched.is_err() || cache == Cache::LacksKey {
                *next_fetch = Instant::now() + COOLDOWN;
            }
            match fetched {
                Ok(keys) => *this.cached.write().unwrap_or_else(PoisonError::into_inner) = Some((keys, Instant::now())),
                Err(cause) => tracing::warn!(cause, "the identity provider's keys could not be fetched"),
            }
        });
        fetch.await.ok()?;
        self.look_up(id).1
    }

    fn look_up(&self, id: Option<&str>) -> (Cache, Option<Arc<[Key]>>) {
        let cached = self.cached.read().unwrap_or_else(PoisonError::into_inner);
        let Some((keys, fetched)) = cached.as_ref().filter(|(_, fetched)| fetched.elapsed() < USABLE_FOR) else {
            return (Cache::Empty, None);
        };
        let cache = if id.is_some() && !keys.iter().any(|key| key.id.as_deref() == id) {
            Cache::LacksKey
        } else if fetched.elapsed() >= FRESH_FOR {
            Cache::Stale
        } else {
            Cache::Good
        };
        (cache, Some(Arc::clone(keys)))
    }

    pub(super) async fn fetch(&self) -> Result<Arc<[Key]>, String> {
        let document = fetch::json(self.client.get(self.url.clone()), "the keys", MAX_DOCUMENT_BYTES).await?;
        let document: Value = serde_json::from_str(document.get()).unwrap_or_default();
        let keys = document["keys"].as_array().ok_or("the key set has no list of \"keys\"")?;
        Ok(keys.iter().filter_map(|key| self.signing_key(key)).collect())
    }

    /// A key of a kind that we do not know is skipped, so that it cannot spoil the others.
    fn signing_key(&self, published: &Value) -> Option<Key> {
        let jwk: Jwk = serde_json::from_value(published.clone()).ok()?;
        // Whoever can read a published secret could sign with it.
        let is_secret = matches!(jwk.algorithm, AlgorithmParameters::OctetKey(_));
        if is_secret || jwk.common.public_key_use.as_ref().is_some_and(|usage| *usage != PublicKeyUse::Signature) {
            return None;
        }
        let algorithm = published["alg"].as_str().map(str::parse).transpose().ok()?;
        Some(Key::new(jwk.common.key_id.clone(), DecodingKey::from_jwk(&jwk).ok()?, algorithm, &self.rules))
    }
}
