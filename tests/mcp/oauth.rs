//! The OAuth server, from registration to revocation.

use std::sync::Arc;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use super::lifetimes::expiring_in;
use super::{Site, on_each_store, rival};
use crate::support::{Authority, Browser, Engine, Host, Mcp, Page, Reply, Server, eventually};

on_each_store!(a_code_works_once_for_its_own_client, a_refresh_token_works_until_its_successor_is_used);

/// The pair from RFC 7636's appendix.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

const REDIRECT: &str = "http://127.0.0.1:9/back?own=1";

type Fields<'f> = &'f [(&'f str, &'f str)];

struct Client<'h> {
    host: &'h Host,
    id: String,
}

async fn register(host: &Host, metadata: Value) -> Reply {
    Reply::to(host.bare(Method::POST, "/oauth/register").body(metadata.to_string())).await
}

fn overlaid<'f>(usual: Fields<'f>, changes: Fields<'f>) -> Vec<(&'f str, &'f str)> {
    usual
        .iter()
        .filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name))
        .chain(changes)
        .copied()
        .collect()
}

impl<'h> Client<'h> {
    async fn new(host: &'h Host) -> Self {
        let registered =
            register(host, json!({ "client_name": "Notes", "redirect_uris": [REDIRECT, "https://app.example/cb"] }))
                .await;
        Self { host, id: registered.json()["client_id"].as_str().unwrap().to_owned() }
    }

    fn authorize(&self, changes: Fields<'_>) -> String {
        let resource = format!("http://{}/mcp", self.host.gateway.address);
        let usual = [
            ("client_id", &*self.id),
            ("response_type", "code"),
            ("redirect_uri", REDIRECT),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
            ("resource", &resource),
            ("state", "a&b"),
        ];
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(overlaid(&usual, changes)).finish();
        format!("/oauth/authorize?{query}")
    }

    async fn code(&self, browser: &Browser<'_>) -> String {
        browser.post(&self.authorize(&[]), &[("decision", "allow")]).await.passes_on("code").unwrap()
    }

    async fn post(&self, path: &str, usual: Fields<'_>, changes: Fields<'_>) -> Reply {
        let usual = [usual, &[("client_id", &self.id)]].concat();
        Reply::to(self.host.bare(Method::POST, path).form(&overlaid(&usual, changes))).await
    }

    async fn redeem(&self, code: &str, changes: Fields<'_>) -> Reply {
        let usual = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", VERIFIER),
            ("redirect_uri", REDIRECT),
        ];
        self.post("/oauth/token", &usual, changes).await
    }

    async fn refresh(&self, tokens: &Reply, changes: Fields<'_>) -> Reply {
        let usual = [("grant_type", "refresh_token"), ("refresh_token", &tokens.token("refresh_token"))];
        self.post("/oauth/token", &usual, changes).await
    }

    fn mcp(&self, tokens: &Reply) -> Mcp<'h> {
        self.host.mcp(&tokens.token("access_token"))
    }
}

impl Reply {
    #[track_caller]
    fn token(&self, name: &str) -> String {
        self.json()[name].as_str().unwrap_or_else(|| panic!("{self:?}")).to_owned()
    }
}

async fn a_code_works_once_for_its_own_client(engine: Engine) {
    let site = Site::with(engine, |config| config).await;
    let (client, other) = (Client::new(&site.host).await, Client::new(&site.host).await);
    let browser = Browser::signed_in(&site.host, &rival()).await;
    browser.get(&client.authorize(&[])).await.assert_says(200, "Allow “Notes” to act as you?");
    let back = browser.post(&client.authorize(&[]), &[("decision", "allow")]).await;
    assert_eq!(["own", "state", "iss"].map(|name| back.passes_on(name).unwrap()), ["1", "a&b", &site.url("")]);
    let code = back.passes_on("code").unwrap();
    assert_eq!(site.host.mcp(&code).status().await, 401);

    for (change, error) in [
        (("code_verifier", &*"x".repeat(43)), "invalid_grant"),
        (("code_verifier", CHALLENGE), "invalid_grant"),
        (("code_verifier", ""), "invalid_request"),
        (("client_id", &other.id), "invalid_grant"),
        (("client_id", "https://app.example/client"), "invalid_grant"),
        (("client_id", "\0"), "invalid_client"),
        (("redirect_uri", "https://app.example/cb"), "invalid_grant"),
        (("resource", &site.url("/mcp/p/garage/b/main")), "invalid_target"),
        (("grant_type", "password"), "unsupported_grant_type"),
    ] {
        assert_eq!(client.redeem(&code, &[change]).await.json()["error"], error, "{change:?}");
    }
    let tokens = client.redeem(&code, &[]).await;
    let user = client.mcp(&tokens);
    assert_eq!(user.query("sites", r#"{"select": ["id"]}"#).await.output()["rows"], json!([{ "id": 90 }]));
    assert_eq!(Mcp { path: "/mcp/p/garage/b/main", ..client.mcp(&tokens) }.status().await, 401);
    assert_eq!(site.host.mcp(&tokens.token("refresh_token")).status().await, 401);
    let as_cookie = Browser { cookie: format!("cortex_session={}", user.token), ..Browser::new(&site.host) };
    assert_eq!(as_cookie.get("/console").await.status, 303);

    assert_eq!(client.redeem(&code, &[]).await.json()["error"], "invalid_grant");
    assert_eq!(user.status().await, 401);
}

async fn a_refresh_token_works_until_its_successor_is_used(engine: Engine) {
    let site = Site::with(engine, |config| config).await;
    let (client, twin) = (Client::new(&site.host).await, site.twin());
    let (elsewhere, browser) =
        (Client { host: &twin, id: client.id.clone() }, Browser::signed_in(&twin, &Value::Null).await);
    let browser = Browser { host: &site.host, ..browser };
    let first = elsewhere.redeem(&client.code(&browser).await, &[]).await;
    assert_eq!(Client::new(&twin).await.refresh(&first, &[]).await.json()["error"], "invalid_grant");
    let second = client.refresh(&first, &[]).await;
    let third = client.refresh(&second, &[]).await;
    assert_eq!(client.mcp(&third).status().await, 200);
    assert_eq!(elsewhere.refresh(&first, &[]).await.json()["error"], "invalid_grant");
    assert_eq!((client.mcp(&third).status().await, client.refresh(&third, &[]).await.status), (401, 400));

    // Two calls, or two processes, find together that their token has expired.
    let tokens = client.redeem(&client.code(&browser).await, &[]).await;
    let (one, other) = tokio::join!(client.refresh(&tokens, &[]), elsewhere.refresh(&tokens, &[]));
    for tokens in [&one, &other] {
        assert_eq!(client.mcp(&client.refresh(tokens, &[]).await).status().await, 200);
    }

    let tokens = client.redeem(&client.code(&browser).await, &[]).await;
    let next = client.refresh(&tokens, &[]).await;
    site.in_store("UPDATE cortex_secrets SET is_used = is_used - 601000 WHERE is_used > 0").await;
    assert_eq!((client.refresh(&tokens, &[]).await.status, client.mcp(&next).status().await), (400, 401));

    let tokens = client.redeem(&client.code(&browser).await, &[]).await;
    let revoke = [("token", &*tokens.token("refresh_token"))];
    for (who, status) in [(&Client::new(&twin).await, 200), (&client, 401)] {
        assert_eq!(who.post("/oauth/revoke", &revoke, &[]).await.status, 200);
        assert_eq!(client.mcp(&tokens).status().await, status);
    }
}

#[tokio::test]
async fn refreshing_does_not_outlast_the_grant() {
    let site = Site::with(Engine::Sqlite, |config| config + "[mcp]\ngrant_lifetime = '2s'").await;
    let (client, browser) = (Client::new(&site.host).await, Browser::signed_in(&site.host, &Value::Null).await);
    let mut tokens = client.redeem(&client.code(&browser).await, &[]).await;
    assert!(tokens.json()["expires_in"].as_u64().unwrap() <= 2);
    eventually("the grant ends", async || {
        tokens = client.refresh(&tokens, &[]).await;
        tokens.status == 400
    })
    .await;
}

#[tokio::test]
async fn a_grant_ends_with_the_token_that_its_user_signed_in_with() {
    let site = Site::start().await;
    let (client, browser) = (Client::new(&site.host).await, Browser::signed_in(&site.host, &expiring_in(4)).await);
    let tokens = client.redeem(&client.code(&browser).await, &[]).await;
    assert!(tokens.json()["expires_in"].as_u64().unwrap() <= 4, "{tokens:?}");
    eventually("it ends", async || client.mcp(&tokens).status().await == 401).await;
    assert_eq!(client.refresh(&tokens, &[]).await.json()["error"], "invalid_grant");
}

#[tokio::test]
async fn a_faulty_request_gets_no_code_and_a_foreign_redirect_no_visit() {
    let site = Site::start().await;
    let (client, browser) = (Client::new(&site.host).await, Browser::signed_in(&site.host, &Value::Null).await);
    let allow = async |changes: Fields<'_>| browser.post(&client.authorize(changes), &[("decision", "allow")]).await;
    for change in [
        ("redirect_uri", "https://other.example/cb"),
        ("redirect_uri", "http://127.0.0.2:9/back?own=1"),
        ("redirect_uri", ""),
        ("client_id", "0123"),
    ] {
        for page in [browser.get(&client.authorize(&[change])).await, allow(&[change]).await] {
            assert_eq!((page.status, page.header("location")), (400, ""), "{change:?}");
        }
    }
    for (change, error) in [
        (("code_challenge", ""), "invalid_request"),
        (("code_challenge_method", "plain"), "invalid_request"),
        (("response_type", "token"), "unsupported_response_type"),
        (("resource", "https://other.example/mcp"), "invalid_target"),
    ] {
        let page = allow(&[change]).await;
        assert_eq!((page.passes_on("error").as_deref(), page.passes_on("code")), (Some(error), None));
        allow(&[change, ("redirect_uri", "https://app.example/cb")]).await.assert_says(400, "Tell the client");
    }
    browser.get(&(client.authorize(&[]) + "&state=2")).await.assert_says(400, "is repeated");
    assert_eq!(browser.post(&client.authorize(&[]), &[]).await.passes_on("error").unwrap(), "access_denied");
    let forged = Browser { csrf: String::new(), cookie: browser.cookie.clone(), host: &site.host };
    assert_eq!(forged.post(&client.authorize(&[]), &[("decision", "allow")]).await.status, 403);
}

#[tokio::test]
async fn registration_is_checked_and_bounded() {
    let site = Site::start().await;
    for (metadata, error) in [
        (json!({}), "invalid_redirect_uri"),
        (json!({ "redirect_uris": ["http://app.example/cb"] }), "invalid_redirect_uri"),
        (json!({ "redirect_uris": vec![REDIRECT; 11] }), "invalid_redirect_uri"),
        (json!({ "redirect_uris": [REDIRECT], "grant_types": ["implicit"] }), "invalid_client_metadata"),
        (json!({ "redirect_uris": [REDIRECT], "client_name": "x".repeat(20_000) }), "invalid_request"),
    ] {
        assert_eq!(register(&site.host, metadata).await.json()["error"], error);
    }
    let metadata = json!({ "redirect_uris": [REDIRECT], "token_endpoint_auth_method": "client_secret_basic" });
    let registered = register(&site.host, metadata.clone()).await;
    let client = Client { host: &site.host, id: registered.token("client_id") };
    let code = client.code(&Browser::signed_in(&site.host, &Value::Null).await).await;
    assert_eq!(client.redeem(&code, &[]).await.status, 401);
    let tokens = client.redeem(&code, &[("client_secret", &registered.token("client_secret"))]).await;
    let refresh =
        site.host.bare(Method::POST, "/oauth/token").basic_auth(&client.id, Some(registered.token("client_secret")));
    let fields = [("grant_type", "refresh_token"), ("refresh_token", &tokens.token("refresh_token"))];
    assert_eq!(Reply::to(refresh.form(&fields)).await.status, 200);
    eventually("a flood is turned away", async || {
        let flood = futures_util::future::join_all((0..20).map(|_| register(&site.host, metadata.clone()))).await;
        flood.iter().any(|reply| reply.status == 429)
    })
    .await;
}

/// Serves the same document at every path, over TLS. Gives the URL that the document names.
async fn publish(authority: &Authority) -> String {
    let (certificate, key) = authority.issue("127.0.0.1");
    let chain = vec![PemObject::from_pem_slice(certificate.as_bytes()).unwrap()];
    let config =
        ServerConfig::builder_with_provider(Arc::new(tokio_rustls::rustls::crypto::aws_lc_rs::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(chain, PemObject::from_pem_slice(key.as_bytes()).unwrap()).unwrap();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let id = format!("https://{}/client.json", listener.local_addr().unwrap());
    // ChatGPT's prefers a method that the host lacks, and Copilot's names a port that it may not get.
    let document = json!({
        "client_id": id,
        "client_name": "Published",
        "redirect_uris": ["http://127.0.0.1:33418/back?own=1"],
        "token_endpoint_auth_method": "private_key_jwt",
        "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
    })
    .to_string();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    tokio::spawn(async move {
        while let Ok(mut stream) = acceptor.accept(listener.accept().await.unwrap().0).await {
            assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
            let response = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{document}", document.len());
            stream.write_all(response.as_bytes()).await.unwrap();
            stream.shutdown().await.unwrap();
        }
    });
    id
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux takes its authorities from SSL_CERT_FILE")]
async fn a_client_may_be_known_by_its_metadata_document() {
    let site = Site::with(Engine::Sqlite, |config| config + "[mcp]\nprivate_client_hosts = ['127.0.0.1']").await;
    let authority = Authority::new();
    let trusted = site.database.write("authority.pem", &authority.pem());
    let host = Host::at(Server::start(site.command(&["serve"]).env("SSL_CERT_FILE", trusted)));
    let client = Client { host: &host, id: publish(&authority).await };
    let stranger = Page::of(host.bare(Method::GET, &client.authorize(&[]))).await;
    assert!(stranger.header("location").starts_with("/console/sign-in?next=%2Foauth%2Fauthorize"));

    let browser = Browser::signed_in(&host, &Value::Null).await;
    browser.get(&client.authorize(&[])).await.assert_says(200, "is published by <strong>127.0.0.1");
    browser
        .get(&client.authorize(&[("client_id", &format!("{}2", client.id))]))
        .await
        .assert_says(400, "another client_id");
    let tokens = client.redeem(&client.code(&browser).await, &[]).await;
    assert_eq!(client.mcp(&client.refresh(&tokens, &[]).await).status().await, 200);
}
