//! Signing in through an OpenID Connect provider that says whatever the test has it say.

use std::sync::{Arc, Mutex};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use super::Site;
use crate::support::{Browser, Engine, mock_server, run};

/// It answers each path with the document of that name.
struct Provider {
    issuer: String,
    key: EncodingKey,
    state: Arc<Mutex<Served>>,
}

#[derive(Default)]
struct Served {
    documents: Value,
    /// The body of each request for tokens.
    requests: Vec<String>,
}

impl Provider {
    async fn start() -> Self {
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap().to_pkcs8v1().unwrap();
        let state = Arc::<Mutex<Served>>::default();
        let answer = async |State(state): State<Arc<Mutex<Served>>>, uri: Uri, body: String| {
            let mut state = state.lock().unwrap();
            state.requests.extend(Some(body).filter(|body| !body.is_empty()));
            let document = &state.documents[uri.path()];
            (if document["error"].is_null() { StatusCode::OK } else { StatusCode::BAD_REQUEST }, document.to_string())
        };
        let issuer = mock_server(axum::Router::new().fallback(answer).with_state(Arc::clone(&state))).await;
        Self { issuer, key: EncodingKey::from_ec_der(key.as_ref()), state }
    }

    async fn site(&self) -> Site {
        let sign_in = format!("[sign_in]\nissuer = '{}'\nclient_id = 'host'", self.issuer);
        Site::with(Engine::Sqlite, |config| config + &sign_in).await
    }

    fn publish(&self) {
        let at = |path| format!("{}/{path}", self.issuer);
        self.state.lock().unwrap().documents = json!({
            "/.well-known/openid-configuration": {
                "issuer": self.issuer, "authorization_endpoint": at("ask"), "token_endpoint": at("token"),
                "jwks_uri": at("keys"), "userinfo_endpoint": at("user"), "scopes_supported": ["openid", "offline_access"],
            },
            "/keys": { "keys": [Jwk::from_encoding_key(&self.key, Algorithm::ES256).unwrap()] },
            "/user": { "sub": "u2", "org": 1, "name": "From userinfo" },
        });
    }

    fn signed(&self, changes: &Value) -> String {
        let mut claims = json!({ "iss": self.issuer, "aud": "host", "sub": "u2", "org": 2, "exp": u32::MAX });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &self.key).unwrap()
    }

    fn will_answer(&self, tokens: Value) {
        self.state.lock().unwrap().documents["/token"] = tokens;
    }

    /// Its ID token has just expired, within the leeway, so the host has to ask again for each request.
    fn will_vouch(&self, mut claims: Value, refresh_token: &str) {
        claims["exp"] = jsonwebtoken::get_current_timestamp().into();
        self.will_answer(
            json!({ "id_token": self.signed(&claims), "access_token": "a", "refresh_token": refresh_token }),
        );
    }

    fn last_request(&self) -> String {
        self.state.lock().unwrap().requests.last().unwrap().clone()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_refresh_token_keeps_claims_true() {
    let provider = Provider::start().await;
    provider.publish();
    let site = provider.site().await;
    let mut browser = Browser::new(&site.host);
    let start = browser.get("/console/sign-in/provider").await;
    assert!(start.passes_on("scope").unwrap().contains("offline_access"));
    provider.will_vouch(json!({ "nonce": start.passes_on("nonce") }), "first-refresh-token");
    browser.cookie = start.cookie();
    let back = format!("/console/sign-in/callback?code=c&state={}", start.passes_on("state").unwrap());
    browser.cookie = browser.get(&back).await.cookie();
    browser.csrf = browser.get("/console").await.between(r#"name="csrf" value=""#, "\"");
    let user = browser.mint().await;

    provider.will_vouch(json!({ "access": { "roles": ["payroll"] } }), "second-refresh-token");
    assert!(user.reads_wages().await);
    provider.will_vouch(json!({ "access": { "roles": ["staff"] } }), "second-refresh-token");
    assert!(!user.reads_wages().await && provider.last_request().contains("refresh_token=second-refresh-token"));
    assert_eq!(
        site.in_store("SELECT count(*) FROM cortex_sign_ins WHERE sealed_token NOT LIKE '%refresh%'").await,
        [1]
    );

    provider.will_answer(json!({ "error": "temporarily_unavailable" }));
    assert_eq!(user.status().await, 503);
    for (claims, status) in [(json!({ "org": 1 }), 401), (json!({}), 200)] {
        provider.will_vouch(claims, "third-refresh-token");
        assert_eq!(user.status().await, status);
    }
    provider.will_answer(json!({ "error": "invalid_grant" }));
    assert_eq!(user.status().await, 401);
    provider.will_vouch(json!({}), "fourth-refresh-token");
    assert_eq!((user.status().await, browser.get("/console").await.status), (401, 303));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_an_id_token_for_this_very_attempt_signs_in() {
    let provider = Provider::start().await;
    let site = provider.site().await;
    assert!(run(&mut site.command(&["check"])).stderr.contains("sign_in.issuer: cannot read the provider's metadata"));
    provider.publish();
    assert_eq!(run(&mut site.command(&["check"])).code, Some(0));

    let mut browser = Browser::new(&site.host);
    let start = browser.get("/console/sign-in/provider?next=/console/tools").await;
    let (nonce, back) = (
        start.passes_on("nonce"),
        format!("/console/sign-in/callback?code=c&state={}", start.passes_on("state").unwrap()),
    );
    let issue =
        |claims: Value| provider.will_answer(json!({ "id_token": provider.signed(&claims), "access_token": "a" }));
    for wrong in [
        json!({ "nonce": "old" }),
        json!({ "aud": "app" }),
        json!({ "azp": "app" }),
        json!({ "iss": "x" }),
        json!({ "exp": 1 }),
        json!({ "sub": "u1" }),
    ] {
        let mut claims = wrong.clone();
        claims.as_object_mut().unwrap().entry("nonce").or_insert(json!(nonce));
        issue(claims);
        Browser { cookie: start.cookie(), ..Browser::new(&site.host) }
            .get(&back)
            .await
            .assert_says(403, "did not confirm");
    }
    issue(json!({ "nonce": nonce }));
    browser.get(&back).await.assert_says(403, "not begun in this browser");
    browser.cookie = start.cookie();
    browser.get(&format!("{back}0")).await.assert_says(403, "not begun in this browser");
    assert_eq!(browser.get(&format!("{back}&iss=other")).await.status, 403);
    let done = browser.get(&back).await;
    assert_eq!(done.header("location"), "/console/tools");
    browser.cookie = done.cookie();
    browser.csrf = browser.get("/console").await.between(r#"name="csrf" value=""#, "\"");
    let page = browser.post("/console/playground", &[("dataset", "sites"), ("query", "{}")]).await;
    assert!(page.html.contains("From userinfo") && page.html.contains("Rival Yard") && !page.html.contains("Depot"));

    for (audience, status) in [(site.url("/mcp"), 200), ("host".to_owned(), 401)] {
        assert_eq!(site.host.mcp(&provider.signed(&json!({ "aud": audience }))).status().await, status);
    }
}
