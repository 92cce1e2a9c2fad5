//! Claims last no longer than what vouched for them, unless the host can ask again.

use serde_json::{Value, json};
use tonic::Status;

use super::Site;
use crate::support::{Browser, Engine, Mcp, eventually, on_each_engine, run};

on_each_engine!(the_claims_query_keeps_claims_true);

pub(super) fn expiring_in(seconds: u64) -> Value {
    json!({ "exp": jsonwebtoken::get_current_timestamp() + seconds })
}

impl Browser<'_> {
    /// Asks Settings for a token of 90 days.
    pub(super) async fn mint(&self) -> Mcp<'_> {
        let page = self.post("/console/settings", &[("label", "mine"), ("seconds", "7776000")]).await;
        let shown = page.between(r#"id="token""#, "</div>");
        let token = shown[shown.find("cx_").unwrap()..].split('<').next().unwrap();
        self.host.mcp(token)
    }
}

impl Mcp<'_> {
    /// Only the roles `owner` and `payroll` may.
    pub(super) async fn reads_wages(&self) -> bool {
        self.query("wages", "{}").await.result()["isError"] == false
    }
}

/// A session whose JWT has been refused for a while, and a token that was made in it.
async fn outlived_sign_in(site: &Site) -> (Browser<'_>, String) {
    let brief = expiring_in(3);
    let browser = Browser::signed_in(&site.host, &brief).await;
    browser.get("/console/settings").await.assert_says(200, "It ends sooner if your access does");
    let token = browser.mint().await.token;
    eventually("the JWT expires", async || jsonwebtoken::get_current_timestamp() > brief["exp"].as_u64().unwrap())
        .await;
    (browser, token)
}

#[tokio::test]
async fn a_session_and_its_tokens_end_with_the_jwt() {
    let site = Site::start().await;
    let (browser, of_the_operator) = (Browser::signed_in(&site.host, &expiring_in(4)).await, site.user());
    browser.get("/console/settings").await.assert_says(200, "until the token that you signed in with expires");
    let user = browser.mint().await;
    assert_eq!(user.status().await, 200);
    eventually("the token ends", async || user.status().await == 401).await;
    eventually("the session ends", async || browser.get("/console").await.status == 303).await;
    assert_eq!(of_the_operator.status().await, 200);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tool_service_is_asked_under_any_resolver() {
    let site = Site::start().await;
    let answer = |claims: Value| site.tools.script().answer = claims.to_string();
    answer(json!({ "org": 1, "access": { "roles": ["staff"] } }));
    site.tools.script().manifest.resolves_subjects = true;
    eventually("the manifest is read again", async || {
        Browser::signed_in(&site.host, &Value::Null).await;
        !site.tool_calls().is_empty()
    })
    .await;
    let (browser, token) = outlived_sign_in(&site).await;
    let user = site.host.mcp(&token);
    assert!(!user.reads_wages().await && browser.get("/console").await.status == 200);
    answer(json!({ "org": 1, "access": { "roles": ["payroll"] } }));
    assert!(user.reads_wages().await);

    for someone_else in [json!({ "org": 2 }), json!({ "org": 1, "sub": "u2" }), json!({})] {
        answer(someone_else);
        assert_eq!(user.status().await, 401);
    }
    for (failure, status) in [(Status::permission_denied("gone"), 401), (Status::unavailable("down"), 503)] {
        site.tools.script().failure = Some(failure);
        assert_eq!(user.status().await, status);
        assert_ne!(browser.get("/console").await.status, 200);
    }
}

async fn the_claims_query_keeps_claims_true(engine: Engine) {
    let mut site = Site::with(engine, |config| config).await;
    let members = r#"CREATE TABLE person (login varchar(20), org integer, roles varchar(50));
        INSERT INTO person VALUES ('u1', 1, '["staff"]'), ('U1', 2, '["owner"]')"#;
    site.database.execute(members).await;
    let config = site.config();
    let with_query = |query: &str| config.replacen("[database]", &format!("[database]\nclaims_query = '{query}'"), 1);
    site.host.gateway.kill();
    for (query, told) in [
        ("SELECT org FROM person", "reads no claim"),
        ("SELECT roles AS rolse FROM person WHERE login = {{sub}}", "no declared claim"),
        ("DELETE FROM person WHERE login = {{sub}}", "database.claims_query"),
    ] {
        site.database.write("serve.toml", &with_query(query));
        let checked = run(&mut site.command(&["check"]));
        assert!(checked.code == Some(1) && checked.stderr.contains(told), "{checked:?}");
    }
    site.database.write("serve.toml", &with_query("SELECT org, roles FROM person WHERE login = {{sub}}"));
    site.host = site.twin();

    let (browser, token) = outlived_sign_in(&site).await;
    let user = site.host.mcp(&token);
    assert!(!user.reads_wages().await && browser.get("/console").await.status == 200);
    let nightly_job = site.host.mcp(&site.mint(&json!({ "sub": "job" })));
    assert_eq!(nightly_job.status().await, 200);
    site.database.execute(r#"UPDATE person SET roles = '["payroll"]'"#).await;
    eventually("the new role counts", async || user.reads_wages().await).await;

    for (ending, undoing) in [
        ("UPDATE person SET org = org + 5", "UPDATE person SET org = org - 5"),
        ("INSERT INTO person VALUES ('u1', 1, '[]')", "DELETE FROM person WHERE roles = '[]'"),
        ("UPDATE person SET login = 'gone' WHERE org = 1", "UPDATE person SET login = 'u1' WHERE org = 1"),
    ] {
        site.database.execute(ending).await;
        eventually(ending, async || user.status().await == 401).await;
        site.database.execute(undoing).await;
        eventually(undoing, async || user.status().await == 200).await;
    }
    site.database.execute("DROP TABLE person").await;
    eventually("it fails closed", async || user.status().await == 503).await;
}
