//! Minted tokens, and the provider's own.

use serde_json::{Value, json};
use tonic::Status;

use super::{Site, on_each_store, rival};
use crate::support::{Browser, Engine, Host, Mcp, eventually, token};

on_each_store!(a_revoked_token_stops_at_once_on_every_gateway);

async fn a_revoked_token_stops_at_once_on_every_gateway(engine: Engine) {
    let site = Site::with(engine, |config| config).await;
    let (twin, tokens) = (site.twin(), [Value::Null, Value::Null, rival()].map(|claims| site.mint(&claims)));
    let browser = Browser::signed_in(&twin, &Value::Null).await;
    let statuses = async || {
        let users: Vec<_> =
            [&site.host, &twin].iter().flat_map(|host| tokens.iter().map(|token| host.mcp(token))).collect();
        futures_util::future::join_all(users.iter().map(Mcp::status)).await
    };
    assert_eq!(statuses().await, [200; 6]);
    let (prefix, secret) = tokens[0].rsplit_once('_').unwrap();
    let listed = site.token_command(&["list"]).stdout;
    assert!(listed.contains(prefix) && !listed.contains(secret) && listed.lines().count() == 4, "{listed}");
    assert_eq!(site.host.mcp(&format!("{prefix}_{}", "0".repeat(64))).status().await, 401);

    assert_eq!(site.token_command(&["revoke", prefix]).code, Some(0));
    assert_eq!(statuses().await, [401, 200, 200].repeat(2));
    assert!(site.token_command(&["revoke", prefix]).stderr.contains("no live token"));
    assert!(site.token_command(&["revoke", "--subject", "u1"]).stdout.contains("revoked: 2"));
    assert_eq!(statuses().await, [401, 401, 200].repeat(2));
    assert_eq!(browser.get("/console").await.status, 303);
}

#[tokio::test]
async fn a_token_expires_is_stored_as_a_hash_and_belongs_to_its_project() {
    let site = Site::start().await;
    let brief = site.token_command(&["create", "--label", "x", "--claims", "{}", "--expires", "1s"]).stdout;
    eventually("it expires", async || site.host.mcp(brief.trim()).status().await == 401).await;

    let user = site.user();
    let files = ["cortex-ops.db", "cortex-ops.db-wal"]
        .map(|name| std::fs::read(site.database.folder().join(name)).unwrap_or_default());
    let (stored, (prefix, secret)) =
        (String::from_utf8_lossy(&files.concat()).into_owned(), user.token.rsplit_once('_').unwrap());
    assert!(stored.contains(prefix) && !stored.contains(secret));

    let config = site.config();
    assert_eq!(user.status().await, 200);
    assert_eq!(
        Host::serving(&site.database, &config.replace("'garage'", "'other'")).mcp(&user.token).status().await,
        401
    );
}

#[tokio::test]
async fn the_command_names_what_is_wrong() {
    let site = Site::start().await;
    for (arguments, told) in [
        (&["create", "--label", "x", "--claims", "[]"][..], "--claims is not a JSON object"),
        (&["create", "--label", "a\nb", "--claims", "{}"], "A label has 1 to 100 characters"),
        (&["create", "--label", "x", "--claims", "{}", "--expires", "99y"], "--expires: it must be from 1ms to 3650d"),
        (&["revoke", "cx_"], "at least 6 characters"),
    ] {
        let outcome = site.token_command(arguments);
        assert!(outcome.code == Some(1) && outcome.stdout.is_empty() && outcome.stderr.contains(told), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_jwt_must_be_made_out_to_the_very_route() {
    let site = Site::start().await;
    for (claims, status) in [
        (json!({ "aud": site.url("/mcp") }), 200),
        (json!({ "aud": ["app", site.url("/mcp")] }), 200),
        (json!({ "aud": site.url("/mcp/p/garage/b/main") }), 401),
        (json!({ "aud": "app" }), 401),
        (json!({}), 401),
        (json!({ "aud": site.url("/mcp"), "exp": 1 }), 401),
    ] {
        assert_eq!(site.host.mcp(&token(&claims)).status().await, status, "{claims}");
    }
    let for_mcp = token(&json!({ "aud": site.url("/mcp") }));
    assert_eq!(Browser::new(&site.host).post("/console/sign-in", &[("token", &for_mcp)]).await.status, 403);
    assert_eq!(site.host.mcp("test-dataset-key").status().await, 401);
}

#[tokio::test]
async fn an_unverified_token_opens_nothing() {
    let site = Site::with(Engine::Sqlite, |config| config.replace("\"jwt\"", "'unverified_jwt_subject'")).await;
    let jwt = token(&json!({ "aud": site.url("/mcp") }));
    assert_eq!(site.host.mcp(&jwt).status().await, 401);
    Browser::new(&site.host).post("/console/sign-in", &[("token", &jwt)]).await.assert_says(403, "signs nobody in");
}

#[tokio::test]
async fn a_tool_service_gives_the_claims_afresh_for_each_request() {
    let site = Site::with(Engine::Sqlite, |config| config.replace("\"jwt\"", "'tool_service'")).await;
    let user = site.user();
    assert_eq!(user.status().await, 500);
    let claims_with = |role: &str| json!({ "org": 1, "access": { "roles": [role] } }).to_string();
    site.tools.script().answer = claims_with("staff");
    site.tools.script().manifest.resolves_subjects = true;
    eventually("the manifest is read again", async || user.status().await == 200).await;
    for (role, is_error) in [("payroll", false), ("staff", true)] {
        site.tools.script().answer = claims_with(role);
        assert_eq!(user.query("wages", "{}").await.result()["isError"], is_error);
    }
    let asked = site.tool_calls().pop().unwrap();
    assert!(asked.starts_with(r#"ResolveSubjectRequest { subject: "u1""#) && asked.contains("[10,20]"), "{asked}");
    assert_eq!(site.host.mcp(&site.mint(&json!({ "sub": null }))).status().await, 401);
    for (failure, status) in [(Status::permission_denied("gone"), 401), (Status::unavailable("down"), 503)] {
        site.tools.script().failure = Some(failure);
        assert_eq!(user.status().await, status);
    }
}
