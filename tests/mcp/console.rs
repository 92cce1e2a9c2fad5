//! The console's pages, without a browser.

use reqwest::Method;
use serde_json::{Value, json};

use super::{Site, admin, on_each_store, rival};
use crate::support::{Browser, Collector, Engine, Page, Reply, token};

on_each_store!(a_user_sees_their_own_activity_and_an_admin_everyones);

async fn a_user_sees_their_own_activity_and_an_admin_everyones(engine: Engine) {
    let site = Site::with(engine, |config| config.replace("[gateway]", "[gateway]\nserver_key = 'key'")).await;
    let named = |name: &str| json!({ "filter": { "col": "name", "op": "eq", "value": name } });
    Reply::to(site.host.request("sites", named("by-cortex")).header("traceparent", Collector::traceparent()))
        .await
        .rows();
    site.user().query("wages", named("by-mcp")).await.tool_error();
    site.user().call("look", r#"{"at": "by-tool"}"#).await.output();
    site.host.mcp(&site.mint(&rival())).query("no\\u0000such", named("by-rival")).await.tool_error();
    let unverified = json!({ "input": { "at": "by-namesake" }, "context": { "agent": "a", "user": { "id": "u1" } } });
    Reply::to(site.host.bare(Method::POST, "/api/cortex/tools/look").bearer_auth("key").body(unverified.to_string()))
        .await;

    let marks = ["by-cortex", Collector::TRACE, "by-mcp", "forbidden", "by-tool", "by-rival", "by-namesake", "SELECT"];
    for (claims, path, seen) in [
        (Value::Null, "/console/audit?user=u2", &marks[..5]),
        (rival(), "/console/audit", &marks[5..6]),
        (admin(), "/console/audit", &marks[..]),
        (admin(), "/console/audit?user=u2", &marks[5..6]),
    ] {
        let page = Browser::signed_in(&site.host, &claims).await.get(path).await;
        assert_eq!(marks.into_iter().filter(|mark| page.html.contains(mark)).collect::<Vec<_>>(), seen, "{claims}");
    }
}

#[tokio::test]
async fn pages_show_what_the_user_may_read_and_escape_it() {
    let site = Site::start().await;
    site.database.execute("UPDATE site SET name = '<script>x</script>' WHERE id = 1").await;
    let (user, boss) = (
        Browser::signed_in(&site.host, &json!({ "name": "<script>" })).await,
        Browser::signed_in(&site.host, &admin()).await,
    );
    let run =
        [("dataset", "sites"), ("query", r#"{"filter": {"col": "name", "op": "ne", "value": "</textarea><script>"}}"#)];
    let answered = user.post("/console/playground", &run).await;
    answered.assert_says(200, "<td>&lt;script&gt;x&lt;/script&gt;</td>");
    boss.post("/console/playground", &run).await.assert_says(200, "SELECT");
    user.get("/console/tools").await.assert_says(200, "&lt;look&gt;");
    user.get("/console/datasets/wages").await.assert_says(403, "may not read");

    let mut pages = vec![answered, user.post("/console/settings", &[("label", "<script>"), ("seconds", "60")]).await];
    for path in [
        "",
        "/datasets/jobs",
        "/datasets/%3Cscript%3E",
        "/audit",
        "/playground?query=%3Cscript%3E",
        "/sign-in?next=/console?%22%3E%3Cscript%3E",
    ] {
        pages.push(user.get(&format!("/console{path}")).await);
    }
    for page in pages {
        assert!(page.header("content-security-policy").starts_with("default-src 'none'; script-src 'self';"));
        for hidden in ["<script>", "Rival", "wages", "margin", "SELECT"] {
            assert!(!page.html.contains(hidden), "{hidden}: {page:?}");
        }
    }
}

#[tokio::test]
async fn a_form_must_come_from_the_users_own_page() {
    let site = Site::start().await;
    let (user, other) =
        (Browser::signed_in(&site.host, &Value::Null).await, Browser::signed_in(&site.host, &rival()).await);
    let mint = [("label", "mine"), ("seconds", "3600")];
    let forged = Browser { cookie: user.cookie.clone(), csrf: other.csrf.clone(), host: &site.host };
    forged.post("/console/settings", &mint).await.assert_says(403, "not from this session");
    for request in
        [user.posting("/console/settings", &mint), user.posting("/console/sign-in", &[("token", &token(&rival()))])]
    {
        Page::of(request.header("Origin", "http://127.0.0.1:9")).await.assert_says(403, "not sent from a page");
    }
    assert_eq!(
        Page::of(site.host.bare(Method::GET, "/console/sign-in").header("Host", "other.example")).await.status,
        403
    );
    user.post("/console/settings", &[mint[0], ("seconds", "99999999")]).await.assert_says(400, "lifetimes");
    assert_eq!(site.token_command(&["list"]).stdout, "no tokens\n");

    let minted = site.host.mcp(&user.post("/console/settings", &mint).await.between("<pre>", "<"));
    let prefix = minted.token.rsplit_once('_').unwrap().0;
    assert!(!other.get("/console/settings").await.html.contains(prefix));
    for (who, status) in [(&other, 200), (&user, 401)] {
        who.post("/console/settings/revoke", &[("prefix", prefix)]).await;
        assert_eq!(minted.status().await, status);
    }
    user.post("/console/sign-out", &[]).await;
    assert_eq!(user.get("/console/tools").await.header("location"), "/console/sign-in?next=%2Fconsole%2Ftools");
}

#[tokio::test]
async fn signing_in_takes_a_good_token_and_leads_to_our_own_pages() {
    let site = Site::with(Engine::Sqlite, |config| {
        config.replace("[gateway]", "[gateway]\npublic_url = 'https://host.example'")
    })
    .await;
    let browser = Browser::new(&site.host);
    let sign_in = async |claims: Value, next| {
        browser.post("/console/sign-in", &[("token", &token(&claims)), ("next", next)]).await
    };
    sign_in(json!({ "exp": 1 }), "").await.assert_says(403, "has expired");
    sign_in(json!({ "sub": null }), "").await.assert_says(403, "needs the claim");
    for foreign in ["https://other.example", "//other.example", "/console/../..//other.example", "/console\r\nX: y"] {
        assert_eq!(sign_in(Value::Null, foreign).await.header("location"), "/console");
    }
    let page = sign_in(Value::Null, "/console/audit?user=a.b").await;
    assert_eq!(page.header("location"), "/console/audit?user=a.b");
    assert!(
        page.cookie().starts_with("__Host-") && page.header("set-cookie").ends_with("; HttpOnly; SameSite=Lax; Secure")
    );
}
