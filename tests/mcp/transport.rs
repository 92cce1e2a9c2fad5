//! The revisions, the checks before the token, and the application's tools.

use reqwest::Method;
use serde_json::json;
use tonic::Status;

use super::Site;
use crate::support::{Collector, Engine, Host, Mcp, Page, Reply, Server, eventually};

#[tokio::test]
async fn every_revision_is_served_on_both_routes() {
    let site = Site::start().await;
    let user = Mcp { path: "/mcp/p/garage/b/main", ..site.user() };
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        assert_eq!(Reply::to(user.initialize(version, json!({}))).await.result()["protocolVersion"], version);
        let listed = Reply::to(user.calling("list_datasets", "{}").header("MCP-Protocol-Version", version)).await;
        assert!(listed.output()["datasets"].is_array() && listed.result().get("resultType").is_none());
    }
    let discovered = Reply::to(user.modern("server/discover", json!({}), json!({}))).await.result();
    assert!(discovered["supportedVersions"].as_array().unwrap().contains(&json!("2026-07-28")));
    assert_eq!(Reply::to(user.modern("tools/list", json!({}), json!({}))).await.result()["cacheScope"], "private");
    let call = || user.modern("tools/call", json!({ "name": "look" }), json!({}));
    assert_eq!(Reply::to(call()).await.result()["resultType"], "complete");
    assert_eq!(Reply::to(call().header("Mcp-Name", "pay")).await.status, 400);
    assert_eq!(site.tool_calls().len(), 1);
    assert_eq!(Mcp { path: "/mcp/p/other/b/main", ..user }.status().await, 404);
}

#[tokio::test]
async fn a_malformed_message_runs_nothing() {
    let site = Site::start().await;
    let user = site.user();
    let twice = r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "look", "arguments": {}, "arguments": {}}}"#;
    for body in ["", "{", "[]", "null", r#"{"jsonrpc": "2.0", "id": "x", "result": {}}"#, twice, &"[".repeat(100_000)] {
        assert_eq!(Reply::to(user.post(body)).await.status, 400, "{body:.80}");
    }
    for (body, code) in [("{", -32700), ("[{}]", -32600), (twice, -32600)] {
        assert_eq!(Reply::to(user.post(body)).await.json()["error"]["code"], code, "{body}");
    }
    assert_eq!(Reply::to(user.post(" ".repeat(5 << 20))).await.status, 413);
    assert_eq!(Reply::to(site.host.bare(Method::GET, "/mcp").bearer_auth(&user.token)).await.status, 405);
    assert_eq!(site.tool_calls(), [""; 0]);
}

#[tokio::test]
async fn only_known_hosts_and_origins_are_served() {
    let names = "[gateway]\npublic_url = 'https://Host.example/'\nallowed_hosts = ['inner']\nallowed_origins = ['https://app.example']";
    let site = Site::with(Engine::Sqlite, |config| config.replace("[gateway]", names)).await;
    let user = site.user();
    for (header, value, status) in [
        ("Host", "host.example", 200),
        ("Host", "INNER:8080", 200),
        ("Host", "other.example", 403),
        ("Host", "localhost.other.example", 403),
        ("Origin", "https://host.example", 200),
        ("Origin", "https://app.example", 200),
        ("Origin", "http://host.example", 403),
        ("Origin", "null", 403),
    ] {
        assert_eq!(Reply::to(user.request("ping", "{}").header(header, value)).await.status, status, "{value}");
    }
    for (path, allowed) in [("/mcp", "https://app.example"), ("/oauth/token", "*"), ("/oauth/register", "*")] {
        let preflight = site.host.bare(Method::OPTIONS, path).header("Origin", "https://app.example");
        let preflight = Page::of(preflight.header("Access-Control-Request-Method", "POST")).await;
        assert_eq!((preflight.status, preflight.header("access-control-allow-origin")), (200, allowed));
    }

    for path in ["/mcp", "/mcp/p/garage/b/main"] {
        let (refused, metadata) = (
            Page::of(site.host.bare(Method::POST, path)).await,
            format!("/.well-known/oauth-protected-resource{path}"),
        );
        let challenge = format!("Bearer resource_metadata=\"https://host.example{metadata}\"");
        assert_eq!((refused.status, refused.header("www-authenticate")), (401, &*challenge));
        let metadata = Reply::to(site.host.bare(Method::GET, &metadata)).await.json();
        assert_eq!(metadata["resource"], format!("https://host.example{path}"));
        assert_eq!(metadata["authorization_servers"], json!(["https://host.example"]));
    }
}

#[tokio::test]
async fn a_tool_gets_the_users_claims_and_every_digit_but_no_token() {
    let site = Site::start().await;
    let user = site.user();
    let tools = user.tools().await;
    assert_eq!(tools[3]["inputSchema"]["properties"]["at"], json!({ "type": "string" }));
    assert_eq!(tools[3]["annotations"], json!({ "readOnlyHint": true, "destructiveHint": false }));
    assert_eq!(tools[4]["annotations"], json!({ "readOnlyHint": false, "destructiveHint": true }));

    site.tools.script().answer = "[0.12345678901234567890123,\n 2]".to_owned();
    let answer = user.call("look", r#"{"exact": 1.00000000000000000000001}"#).await;
    assert!(answer.output().is_array() && answer.text.contains("0.12345678901234567890123"));
    let call = site.tool_calls().remove(0);
    for part in
        ["1.00000000000000000000001", r#"agent_name: "mcp""#, r#"user_id: "u1""#, r#"token: """#, r#"\"org\":1"#]
    {
        assert!(call.contains(part), "{part}: {call}");
    }
    assert!(user.call("look", r#"{"at": 1}"#).await.tool_error().starts_with("input.at: "));
    assert_eq!(user.call("lok", "{}").await.json()["error"]["message"], "There is no tool 'lok'. Did you mean 'look'?");
    site.tools.script().failure = Some(Status::internal("a secret"));
    assert!(!user.call("look", "{}").await.tool_error().contains("secret"));
}

#[tokio::test(flavor = "multi_thread")]
async fn one_trace_reaches_from_the_call_to_the_sql() {
    let (site, collector) = (Site::start().await, Collector::start().await);
    let host = Host::at(Server::start(site.command(&["serve"]).envs(collector.env())));
    let user = host.mcp(&site.user().token);
    let call = user.calling("query_dataset", r#"{"dataset": "sites", "query": {}}"#);
    Reply::to(call.header("traceparent", Collector::traceparent())).await.output();
    let has = |span| collector.tree().lines().any(|line| line == span);
    eventually("the spans arrive", async || has("POST /mcp Server") && has("      SELECT site Client")).await;
    assert!(!collector.text().contains(&user.token));
}

#[tokio::test]
async fn it_can_be_turned_off() {
    let site = Site::with(Engine::Sqlite, |config| config + "[mcp]\nenabled = false").await;
    for path in ["/mcp", "/console/sign-in", "/.well-known/oauth-authorization-server"] {
        assert_eq!(Reply::to(site.host.bare(Method::GET, path)).await.status, 404);
    }
    assert_eq!(site.host.query("sites", "{}").await.status, 200);
}
