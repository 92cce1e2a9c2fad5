//! Signing in through an OpenID Connect provider that says whatever the test has it say.

use std::sync::{Arc, Mutex};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use axum::extract::{Request, State};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use super::Site;
use crate::support::{Browser, Engine, mock_server, run};

#[tokio::test(flavor = "multi_thread")]
async fn only_an_id_token_for_this_very_attempt_signs_in() {
    let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap().to_pkcs8v1().unwrap();
    let key = EncodingKey::from_ec_der(key.as_ref());
    let documents = Arc::new(Mutex::new(Value::Null));
    let answer = async |State(documents): State<Arc<Mutex<Value>>>, request: Request| {
        documents.lock().unwrap()[request.uri().path()].to_string()
    };
    let issuer = mock_server(axum::Router::new().fallback(answer).with_state(Arc::clone(&documents))).await;
    let site =
        Site::with(Engine::Sqlite, |config| format!("{config}[sign_in]\nissuer = '{issuer}'\nclient_id = 'host'"))
            .await;
    assert!(run(&mut site.command(&["check"])).stderr.contains("sign_in.issuer: cannot read the provider's metadata"));
    let at = |path| format!("{issuer}/{path}");
    *documents.lock().unwrap() = json!({
        "/.well-known/openid-configuration": {
            "issuer": issuer, "authorization_endpoint": at("ask"), "token_endpoint": at("token"), "jwks_uri": at("keys"),
            "userinfo_endpoint": at("user"),
        },
        "/keys": { "keys": [Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap()] },
        "/user": { "sub": "u2", "org": 1, "name": "From userinfo" },
    });
    assert_eq!(run(&mut site.command(&["check"])).code, Some(0));
    let signed = |changes: &Value| {
        let mut claims = json!({ "iss": issuer, "aud": "host", "sub": "u2", "org": 2, "exp": u32::MAX });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &key).unwrap()
    };

    let mut browser = Browser::new(&site.host);
    let start = browser.get("/console/sign-in/provider?next=/console/tools").await;
    let (nonce, back) = (
        start.passes_on("nonce"),
        format!("/console/sign-in/callback?code=c&state={}", start.passes_on("state").unwrap()),
    );
    let issue = |claims: Value| {
        documents.lock().unwrap()["/token"] = json!({ "id_token": signed(&claims), "access_token": "a" })
    };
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
        assert_eq!(site.host.mcp(&signed(&json!({ "aud": audience }))).status().await, status);
    }
}
