//! The dataset key, and each way of finding out who the user is.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use axum::http::StatusCode;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Browser, Database, Engine, Host, Reply, SECRET, mock_server};

const SCHEMA: &str = "CREATE TABLE memo (author text, org integer); INSERT INTO memo VALUES ('u1', 1), ('u2', 2)";

const DATASETS: &str = r#"
[claims]
sub = { type = "string" }
org = { type = "integer" }
[datasets]
mine = { table = "memo", scope = "author = {{sub}}", primary = true }
ours = { table = "memo", scope = "org = {{org}}" }
everyones = { table = "memo", public = true }
"#;

struct Signer {
    header: Header,
    key: EncodingKey,
    public_pem: String,
}

impl Signer {
    fn secret(secret: &[u8]) -> Self {
        Self { header: Header::default(), key: EncodingKey::from_secret(secret).unwrap(), public_pem: String::new() }
    }

    fn generate(algorithm: Algorithm, id: &str) -> Self {
        let pem = |tag: &str, der: &[u8]| pem::encode(&pem::Pem::new(tag, der));
        let private = |der: &[u8]| pem("PRIVATE KEY", der).into_bytes();
        let (key, public) = match algorithm {
            Algorithm::RS256 => {
                let pair = RsaKeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap();
                (EncodingKey::from_rsa_pem(&private(pair.as_der().unwrap().as_ref())), pair.public_key().as_der())
            }
            Algorithm::ES256 => {
                let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
                (EncodingKey::from_ec_pem(&private(pair.to_pkcs8v1().unwrap().as_ref())), pair.public_key().as_der())
            }
            _ => {
                let pair = Ed25519KeyPair::generate().unwrap();
                (EncodingKey::from_ed_pem(&private(pair.to_pkcs8v1().unwrap().as_ref())), pair.public_key().as_der())
            }
        };
        let header = Header { kid: Some(id.to_owned()), ..Header::new(algorithm) };
        Self { header, key: key.unwrap(), public_pem: pem("PUBLIC KEY", public.unwrap().as_ref()) }
    }

    fn jwk(&self) -> Value {
        let mut jwk = json!(Jwk::from_encoding_key(&self.key, self.header.alg).unwrap());
        jwk["kid"] = json!(self.header.kid);
        jwk
    }

    /// A null override removes the claim.
    fn sign(&self, overrides: Value) -> String {
        let mut claims =
            json!({ "sub": "u1", "org": 2, "iss": "idp", "aud": "host", "exp": get_current_timestamp() + 600 });
        let all = claims.as_object_mut().unwrap();
        all.extend(overrides.as_object().cloned().unwrap_or_default());
        all.retain(|_, value| !value.is_null());
        jsonwebtoken::encode(&self.header, &claims, &self.key).unwrap()
    }
}

fn config(database: &Database, gateway: &str, identity: &str) -> String {
    let keys = "dataset_key = [\"next-key\", \"test-dataset-key\"]";
    format!(
        "{}[gateway]\nlisten = \"127.0.0.1:0\"\n{keys}\n{gateway}\n[identity]\n{identity}",
        database.configured(DATASETS)
    )
}

async fn start(identity: &str) -> (Database, Host) {
    let database = Database::new(Engine::Sqlite, SCHEMA).await;
    let host = Host::serving(&database, &config(&database, "", identity));
    (database, host)
}

async fn ask(host: &Host, dataset: &str, token: &str) -> Reply {
    Reply::to(host.post(dataset).header("X-End-User-Token", token).body(r#"{"query": {}}"#)).await
}

#[tokio::test]
async fn secrets_rotate_and_claims_are_checked() {
    let (_database, host) =
        start("resolver = 'jwt'\nhs256_secret = ['new', 'old']\nissuer = 'idp'\naudience = 'host'").await;
    for secret in ["new", "old"] {
        assert_eq!(
            ask(&host, "mine", &Signer::secret(secret.as_bytes()).sign(json!({}))).await.column(),
            json!(["u1"])
        );
    }
    let now = get_current_timestamp();
    for (overrides, mentioning) in [
        (json!({ "exp": now - 30 }), "expired"),
        (json!({ "exp": null }), "no valid 'exp'"),
        (json!({ "nbf": now + 300 }), "not valid yet"),
        (json!({ "iss": "other" }), "another issuer"),
        (json!({ "iss": null }), "no valid 'iss'"),
        (json!({ "aud": ["other"] }), "another audience"),
        (json!({ "aud": null }), "no valid 'aud'"),
    ] {
        ask(&host, "everyones", &Signer::secret(b"old").sign(overrides)).await.assert_refused(403, mentioning);
    }
    ask(&host, "everyones", &Signer::secret(b"other").sign(json!({}))).await.assert_refused(403, "not signed");
    ask(&host, "everyones", "eyJhbGciOiJub25lIn0.eyJzdWIiOiJ1MSJ9.").await.assert_refused(403, "well-formed");
    ask(&host, "everyones", "").await.assert_refused(403, "no end-user token");
    let token = Signer::secret(b"new").sign(json!({}));
    let twice = host.post("mine").header("X-End-User-Token", &token).header("X-End-User-Token", &token);
    Reply::to(twice.body(r#"{"query": {}}"#)).await.assert_refused(403, "more than one");
}

#[tokio::test]
async fn a_token_for_another_application_is_refused_by_default() {
    let (_database, host) = start("resolver = 'jwt'\nhs256_secret = 's'").await;
    let sign = |overrides| Signer::secret(b"s").sign(overrides);
    assert_eq!(ask(&host, "mine", &sign(json!({ "aud": null }))).await.column(), json!(["u1"]));
    for audience in [json!("other"), json!(["other"]), json!([])] {
        let token = sign(json!({ "aud": audience }));
        ask(&host, "mine", &token).await.assert_refused(403, "set identity.audience");
        let page = Browser::new(&host).post("/console/sign-in", &[("token", &token)]).await;
        page.assert_says(403, "set identity.audience");
    }
}

/// Cognito's access tokens and Clerk's session tokens are like these.
#[tokio::test]
async fn a_token_with_no_audience_may_name_the_client_instead() {
    let (_database, host) = start("resolver = 'jwt'\nhs256_secret = 's'\naudience = 'host'").await;
    for (overrides, status) in [
        (json!({ "aud": null, "client_id": "host" }), 200),
        (json!({ "aud": null, "azp": "host" }), 200),
        (json!({ "aud": null, "azp": "other" }), 403),
        (json!({ "aud": "other", "azp": "host" }), 403),
    ] {
        assert_eq!(
            ask(&host, "mine", &Signer::secret(b"s").sign(overrides.clone())).await.status,
            status,
            "{overrides}"
        );
    }
}

#[tokio::test]
async fn public_keys_of_each_family() {
    let database = Database::new(Engine::Sqlite, SCHEMA).await;
    let signers =
        [Algorithm::RS256, Algorithm::ES256, Algorithm::EdDSA].map(|algorithm| Signer::generate(algorithm, "any"));
    for (index, signer) in signers.iter().enumerate() {
        database.write(&format!("{index}.pem"), &signer.public_pem);
    }
    let host = Host::serving(
        &database,
        &config(&database, "", "resolver = 'jwt'\naudience = 'host'\npublic_key_file = ['0.pem', '1.pem', '2.pem']"),
    );
    for signer in &signers {
        assert_eq!(ask(&host, "ours", &signer.sign(json!({}))).await.column(), json!(["u2"]));
        let keyed_with_the_public_key = Signer::secret(signer.public_pem.as_bytes());
        ask(&host, "ours", &keyed_with_the_public_key.sign(json!({}))).await.assert_refused(403, "not signed");
    }
    ask(&host, "ours", &Signer::generate(Algorithm::ES256, "any").sign(json!({})))
        .await
        .assert_refused(403, "not signed");
}

#[derive(Default)]
struct Provider {
    /// With none, it answers 500.
    keys: Mutex<Vec<Value>>,
    fetches: AtomicUsize,
}

impl Provider {
    async fn start(keys: Vec<Value>) -> (Arc<Self>, String) {
        let provider = Arc::new(Self { keys: Mutex::new(keys), ..Self::default() });
        let served = Arc::clone(&provider);
        let publish = async move || {
            served.fetches.fetch_add(1, Ordering::SeqCst);
            let keys = served.keys.lock().unwrap().clone();
            if keys.is_empty() {
                Err(StatusCode::INTERNAL_SERVER_ERROR)
            } else {
                Ok(json!({ "keys": keys }).to_string())
            }
        };
        let url = mock_server(axum::Router::new().route("/keys", axum::routing::get(publish))).await;
        (provider, format!("resolver = 'jwt'\njwks_url = '{url}/keys'\nissuer = 'idp'\naudience = 'host'"))
    }

    fn fetches(&self) -> usize {
        self.fetches.load(Ordering::SeqCst)
    }
}

#[tokio::test]
async fn a_key_set_is_cached_and_refetched_at_a_bounded_rate() {
    let (first, second) = (Signer::generate(Algorithm::RS256, "first"), Signer::generate(Algorithm::ES256, "second"));
    let mut published_secret = Signer::secret(b"published");
    published_secret.header.kid = Some("secret".to_owned());
    let (provider, identity) =
        Provider::start(vec![json!({ "kty": "future" }), first.jwk(), published_secret.jwk()]).await;
    let (_database, host) = start(&identity).await;
    for _ in 0..5 {
        assert_eq!(ask(&host, "mine", &first.sign(json!({}))).await.column(), json!(["u1"]));
    }
    assert_eq!(provider.fetches(), 1);

    provider.keys.lock().unwrap()[1] = second.jwk();
    let started = std::time::Instant::now();
    assert_eq!(ask(&host, "mine", &second.sign(json!({}))).await.column(), json!(["u1"]));
    assert_eq!(provider.fetches(), 2);

    for withdrawn_or_unknown in [&first, &published_secret].repeat(20) {
        ask(&host, "mine", &withdrawn_or_unknown.sign(json!({}))).await.assert_refused(403, "not signed");
    }
    assert!(provider.fetches() as u64 <= 2 + started.elapsed().as_secs() / 5, "{} fetches", provider.fetches());
}

#[tokio::test]
async fn with_the_provider_down_nobody_is_let_in() {
    let (provider, identity) = Provider::start(Vec::new()).await;
    let (_database, host) = start(&identity).await;
    let token = Signer::generate(Algorithm::ES256, "any").sign(json!({}));
    let started = std::time::Instant::now();
    for _ in 0..10 {
        ask(&host, "everyones", &token).await.assert_refused(503, "unavailable");
    }
    assert!((1..=1 + started.elapsed().as_secs() / 5).contains(&(provider.fetches() as u64)));
}

#[tokio::test]
async fn an_unverified_token_yields_its_subject_alone() {
    let (_database, host) = start("resolver = 'unverified_jwt_subject'").await;
    let anyone = Signer::secret(b"whatever");
    assert_eq!(ask(&host, "mine", &anyone.sign(json!({ "sub": "u2" }))).await.column(), json!(["u2"]));
    ask(&host, "ours", &anyone.sign(json!({}))).await.assert_refused(403, "claim 'org'");
    ask(&host, "everyones", &anyone.sign(json!({ "sub": "" }))).await.assert_refused(403, "no subject");
    ask(&host, "everyones", "text").await.assert_refused(403, "well-formed");
}

#[tokio::test]
async fn an_anonymous_call_has_no_claims() {
    let (_database, host) = start("resolver = 'jwt'\nhs256_secret = 's'\nallow_anonymous = true").await;
    assert_eq!(ask(&host, "everyones", "").await.column(), json!(["u1", "u2"]));
    ask(&host, "mine", "").await.assert_refused(403, "claim 'sub'");
    ask(&host, "everyones", &Signer::secret(b"other").sign(json!({}))).await.assert_refused(403, "not signed");
}

#[tokio::test]
async fn the_key_and_the_token_may_come_in_other_headers() {
    let database = Database::new(Engine::Sqlite, SCHEMA).await;
    let identity = format!(
        "resolver = 'jwt'\nhs256_secret = '{SECRET}'\naudience = 'host'\nheader = 'Authorization'\nprefix = 'Bearer '"
    );
    let host = Host::serving(&database, &config(&database, "dataset_key_header = 'X-Api-Key'", &identity));
    let token = Signer::secret(SECRET.as_bytes()).sign(json!({}));
    let call = || host.bare(Method::POST, "/api/datasets/mine").body(r#"{"query": {}}"#);
    assert_eq!(Reply::to(call().header("X-Api-Key", "next-key").bearer_auth(&token)).await.column(), json!(["u1"]));
    Reply::to(call().header("X-Api-Key", "next").bearer_auth(&token)).await.assert_refused(401, "key");
    Reply::to(call().bearer_auth("next-key")).await.assert_refused(401, "key");
}
